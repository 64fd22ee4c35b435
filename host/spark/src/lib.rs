//! The sandbox as a Python module. `wasmhost/plugin.py` calls it, and `wasmhost/job/schemas.py` its `messages`.
//!
//! Arrays cross through Arrow's C interface, so no row becomes a Python object. `calls` takes them
//! through the sandbox as the engine would.

mod calls;
mod messages;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{Array, ArrayData, make_array};
use arrow::datatypes::{DataType, Field};
use arrow_pyarrow::PyArrowType;
use bytesize::ByteSize;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use wasmhost_core::lock;
use wasmhost_sandbox::{
    self as sandbox, CacheFolder, Compiler, Convention, Folder, Grants, Kind, Limits, Sandbox, Wasm,
};
use wasmhost_toolchains::{Builder, Source};

pyo3::create_exception!(wasmhost, LoadError, PyValueError, "A file cannot serve as a plugin.");

/// A function's name, its parameters, the type of its result, and whether it has the fast path.
type Signature = (String, Vec<PyArrowType<Field>>, PyArrowType<DataType>, bool);

/// A plugin, with one instance of it.
#[pyclass(frozen, module = "wasmhost._sandbox")]
struct Instance {
    plugin: sandbox::Plugin,
    instance: Mutex<sandbox::Instance>,
}

#[pymethods]
impl Instance {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are those of `Plugin` in Python")]
    fn new(
        python: Python,
        name: &str,
        wasm: &[u8],
        settings: Vec<(String, String)>,
        files: Option<PathBuf>,
        memory_bytes: u64,
        timeout_seconds: f64,
        compiler: (PathBuf, Vec<OsString>),
    ) -> PyResult<Self> {
        let timeout = Duration::try_from_secs_f64(timeout_seconds).ok().filter(|it| !it.is_zero());
        let timeout =
            timeout.ok_or_else(|| PyValueError::new_err("the timeout must be above 0"))?;
        let (limits, has_settings) =
            (Limits { memory: ByteSize(memory_bytes), timeout }, !settings.is_empty());
        let (program, arguments) = compiler;
        let grants = Grants { files: files.map(Folder::open).transpose()?, ..Grants::default() };
        let plugin = python.detach(|| {
            let (wasm, settings) = (Wasm::new(wasm.to_vec()), settings.into_iter().collect());
            let sandbox = Sandbox::new(limits, CacheFolder::user_root().as_deref())?;
            sandbox
                .with_compiler(Compiler { program, arguments })
                .open(&wasm)?
                .load(name, settings, grants)
        });
        let refusal =
            |cause: &str| LoadError::new_err(format!("cannot load plugin {name}: {cause}"));
        match plugin.map_err(|cause| refusal(&cause.to_string()))? {
            plugin if has_settings && !plugin.takes_settings() => {
                Err(refusal("it reads no settings"))
            }
            plugin => Ok(Self { instance: Mutex::new(plugin.instance()), plugin }),
        }
    }

    /// The scalar ones.
    fn functions(&self) -> Vec<Signature> {
        let scalars = self.plugin.functions().iter().filter(|it| it.kind() == Kind::Scalar);
        let signature = |function: &sandbox::Function| {
            let parameters = function.parameters.iter();
            let parameters = parameters.map(|it| Field::new(&it.name, it.data_type.clone(), true));
            let (name, returns) = (function.name.clone(), function.returns.clone());
            let is_fast = function.convention() != Convention::PerRecord;
            (name, parameters.map(PyArrowType).collect(), returns.into(), is_fast)
        };
        scalars.map(signature).collect()
    }

    /// The results, and the reasons of the rows that have none.
    fn call(
        &self,
        python: Python,
        name: &str,
        arguments: Vec<PyArrowType<ArrayData>>,
        rows: usize,
    ) -> PyResult<(PyArrowType<ArrayData>, PyArrowType<ArrayData>)> {
        let arguments = Vec::from_iter(arguments.into_iter().map(|array| make_array(array.0)));
        let answers = python.detach(|| {
            let instance = &mut lock(&self.instance);
            calls::call(instance, name, &arguments, rows)
        });
        let (values, reasons) = answers.map_err(|cause| match cause {
            sandbox::CallError::Mismatch(cause) => pyo3::exceptions::PyTypeError::new_err(cause),
            other => PyRuntimeError::new_err(other.to_string()),
        })?;
        Ok((values.to_data().into(), reasons.to_data().into()))
    }
}

/// The plugin that ships inside wasmhost under this name.
#[pyfunction]
fn bundled(name: &str) -> Option<Vec<u8>> {
    Wasm::bundled(name).map(|wasm| wasm.bytes().to_vec())
}

/// Builds a source file or a project's folder. `None` if `path` is neither.
#[pyfunction]
fn build(python: Python, path: PathBuf) -> PyResult<Option<Vec<u8>>> {
    if !Source::is_at(&path) || !path.exists() {
        return Ok(None);
    }
    let builder = Builder::new(CacheFolder::user_root().as_deref(), Arc::new(|_| Box::new(())));
    let source = Source::new(&builder, &path);
    let wasm = python.detach(|| source.build());
    let refusal = |cause| LoadError::new_err(format!("cannot build {}: {cause}", path.display()));
    Ok(Some(wasm.map_err(refusal)?.bytes().to_vec()))
}

/// Compiles the plugin on standard input, and ends the process.
#[pyfunction]
fn serve_as_compiler() {
    Compiler::serve()
}

#[pymodule]
fn _sandbox(module: &Bound<PyModule>) -> PyResult<()> {
    // What guests print goes to standard error, which in Spark is an executor's log.
    _ = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .without_time()
        .try_init();
    module.add_class::<Instance>()?;
    module.add_class::<messages::Decoder>()?;
    module.add_class::<messages::Encoder>()?;
    module.add_function(wrap_pyfunction!(build, module)?)?;
    module.add_function(wrap_pyfunction!(bundled, module)?)?;
    module.add_function(wrap_pyfunction!(serve_as_compiler, module)?)?;
    module.add("MAX_FILE_BYTES", Wasm::MAX_BYTES)?;
    module.add("LoadError", module.py().get_type::<LoadError>())?;
    module.add("MEMORY_BYTES", Limits::DEFAULT.memory.as_u64())?;
    module.add("TIMEOUT_SECONDS", Limits::DEFAULT.timeout.as_secs_f64())?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))
}
