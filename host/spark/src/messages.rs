//! The values of Kafka's messages in Avro or Protobuf, read and written by the binary's own code.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayData, AsArray, StringArray, StructArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields};
use arrow_pyarrow::PyArrowType;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use wasmhost_core::connector::Watch;
use wasmhost_core::declaration::{Declaration, Kind, Name, OptionReader, Setting};
use wasmhost_core::format::Decoder as _;
use wasmhost_core::{Diagnostics, Failures, Result};
use wasmhost_functions::syntax::types::data_type;
use wasmhost_schemas::{Language, Registry, SchemaDecoder, SchemaEncoder, Schemas, VALUE};

/// Those of a source or a sink, by their names in lower case.
type Options = BTreeMap<String, String>;

/// The results, and the reasons of the rows that have none.
type Answers = (PyArrowType<ArrayData>, PyArrowType<ArrayData>);

/// Reads values as rows.
#[pyclass(frozen, module = "wasmhost._sandbox")]
pub struct Decoder {
    decoder: SchemaDecoder,
    columns: Fields,
}

#[pymethods]
impl Decoder {
    #[new]
    fn new(options: Options, columns: &str) -> PyResult<Self> {
        let decoder = with_schemas(&options, |schemas, _| SchemaDecoder::new(schemas))?;
        Ok(Self { decoder, columns: fields(columns)? })
    }

    fn returns(&self) -> PyArrowType<DataType> {
        DataType::Struct(self.columns.clone()).into()
    }

    fn call(&self, python: Python, values: PyArrowType<ArrayData>) -> PyResult<Answers> {
        answers(python, |failures| {
            let values = cast(&make_array(values.0), &DataType::Binary)?;
            let values = Vec::from_iter(values.as_binary::<i32>());
            let columns = self.decoder.decode(&values, &[], &self.columns, failures)?;
            Ok(StructArray::try_new_with_length(self.columns.clone(), columns, None, values.len())?
                .into())
        })
    }
}

/// Writes rows as values.
#[pyclass(frozen, module = "wasmhost._sandbox")]
pub struct Encoder {
    encoder: SchemaEncoder,
    rows: DataType,
}

#[pymethods]
impl Encoder {
    /// It registers its schema.
    #[new]
    fn new(python: Python, options: Options, columns: &str) -> PyResult<Self> {
        let rows = DataType::Struct(fields(columns)?);
        let encoder = with_schemas(&options, |schemas, options| {
            SchemaEncoder::new(schemas, rows.clone(), options)
        })?;
        let watch = Watch { once: true, control: Default::default() };
        python
            .detach(|| encoder.open(&watch))
            .map_err(|it| PyValueError::new_err(it.to_string()))?;
        Ok(Self { encoder, rows })
    }

    fn returns(&self) -> PyArrowType<DataType> {
        DataType::Binary.into()
    }

    fn call(&self, python: Python, rows: PyArrowType<ArrayData>) -> PyResult<Answers> {
        answers(python, |failures| {
            Ok(self.encoder.encode(&cast(&make_array(rows.0), &self.rows)?, failures)?.into_data())
        })
    }
}

/// The binary has checked the `options`, and made their paths absolute.
fn with_schemas<T>(
    options: &Options,
    make: impl FnOnce(Schemas, &mut OptionReader) -> T,
) -> PyResult<T> {
    let mut declared = Declaration::new(Kind::Source, Name::new(""), Name::new("kafka"));
    declared.options.extend(options.iter().map(|(name, value)| Setting::new(name, value)));
    let is_avro = options.get("format").is_some_and(|it| it.eq_ignore_ascii_case("avro"));
    let language = if is_avro { Language::Avro } else { Language::Protobuf };
    let (topic, locate) = (options.get("topic").map(String::as_str), &|path: &str| Ok(path.into()));
    let made = OptionReader::read(&declared, &mut Diagnostics::default(), |options| {
        let registry = Registry::new(locate, options);
        let schemas = Schemas::new(language, VALUE, topic, registry.as_ref(), locate, options)?;
        Some(make(schemas, options))
    });
    made.ok_or_else(|| {
        PyValueError::new_err("a worker cannot read the file of a schema or a certificate")
    })
}

fn fields(columns: &str) -> PyResult<Fields> {
    match data_type(columns) {
        Ok(DataType::Struct(fields)) => Ok(fields),
        _ => Err(PyValueError::new_err(format!("these are no columns: {columns}"))),
    }
}

fn answers(
    python: Python,
    compute: impl FnOnce(&mut Failures) -> Result<ArrayData> + Send,
) -> PyResult<Answers> {
    let mut failures = Failures::default();
    let values = python.detach(|| compute(&mut failures));
    let values = values.map_err(|cause| PyRuntimeError::new_err(cause.to_string()))?;
    let mut reasons = vec![None; values.len()];
    failures.into_sorted().into_iter().for_each(|(row, reason)| reasons[row] = Some(reason));
    Ok((values.into(), StringArray::from(reasons).into_data().into()))
}
