//! Builds a job's `CREATE FUNCTION … LANGUAGE PYTHON` statements into one plugin.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde_json::{Value, json};
use wasmhost_core::{Diagnostic, types};
use wasmhost_runtime::plugins::{PluginFile, Provider};
use wasmhost_sandbox::{Grants, Settings, Wasm};
use wasmhost_sql::job::{FunctionBody, FunctionDeclaration, Job as Script, PYTHON_PLUGIN};

use crate::engine::Engine;

/// Makes typed functions of the declarations, within the guest.
const SUPPORT: &str = include_str!("../../../plugins/support/python/job_functions.py");

/// No module can be called so.
const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// A plugin that changes only with the job's text.
struct Fixed(Wasm);

impl Provider for Fixed {
    fn inputs(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn is_in_job(&self) -> bool {
        true
    }

    fn read(&self) -> std::io::Result<Wasm> {
        Ok(self.0.clone())
    }
}

/// `None` if `script` has no function in Python. Errors give lines of the text called `label`.
pub fn plugin(
    engine: &Engine,
    script: &Script,
    label: &str,
) -> Result<Option<(PluginFile, Wasm)>, Diagnostic> {
    let (mut declarations, mut modules, mut first) = (Vec::new(), BTreeSet::new(), None);
    for function in &script.functions {
        if let FunctionBody::Python { code, line } = &function.body {
            first.get_or_insert(function.name.span);
            declarations.push(declaration(function, code, *line)?);
            modules.extend(imported_modules(code));
        }
    }
    let Some(span) = first else { return Ok(None) };
    let file = Path::new(label).file_name().unwrap_or_default().to_string_lossy();
    let text = source(&json!({"file": file, "functions": declarations}), &modules);
    let toolchains = engine.toolchains.as_ref().ok_or_else(|| {
        let diagnostic = Diagnostic::new("a function in Python needs an engine with toolchains");
        diagnostic.at(span).help("set `Engine::toolchains`, or name a plugin's .wasm file")
    })?;
    let wasm = toolchains.build_text("wasmhost_job.py", &text).map_err(|cause| cause.at(span))?;
    let file = PluginFile {
        name: PYTHON_PLUGIN.into(),
        path: PathBuf::new(),
        provider: Arc::new(Fixed(wasm.clone())),
        span,
        settings: Settings::default(),
        grants: Grants::default(),
        pin: None,
    };
    Ok(Some((file, wasm)))
}

/// The author's text is only data here, since a string of JSON is a string of Python too. The
/// support code gets globals of its own, which leaves every name free for a function.
fn source(job: &Value, modules: &BTreeSet<&str>) -> String {
    // They never run. The build reads them, to learn which packages to take along.
    let imports = String::from_iter(modules.iter().map(|it| format!("if False: import {it}\n")));
    let (support, job) = (json!(SUPPORT), json!(job.to_string()));
    format!(
        "{imports}\
         __support__ = {{'__name__': __name__}}\n\
         exec(compile({support}, 'job_functions.py', 'exec'), __support__)\n\
         __all__, __getattr__ = __support__['exports']({job})\n"
    )
}

fn declaration(function: &FunctionDeclaration, code: &str, line: u64) -> Result<Value, Diagnostic> {
    let described = |of| describe(of).map_err(|diagnostic| diagnostic.at(function.name.span));
    let parameters = function.parameters.iter().map(|(name, of)| Ok((&name.text, described(of)?)));
    Ok(json!({
        "name": function.name.key(),
        "parameters": parameters.collect::<Result<Vec<_>, Diagnostic>>()?,
        "returns": function.returns.as_ref().map(described).transpose()?,
        "code": code,
        "line": line,
    }))
}

/// A type as `job_functions.py` reads it.
fn describe(of: &DataType) -> Result<Value, Diagnostic> {
    Ok(match of {
        DataType::Boolean => json!("bool"),
        DataType::Utf8 => json!("str"),
        DataType::Binary => json!("bytes"),
        DataType::Date32 => json!("date"),
        DataType::Timestamp(_, Some(_)) => json!("datetime"),
        DataType::Decimal128(..) => json!("Decimal"),
        _ if of.is_integer() => json!("int"),
        _ if of.is_floating() => json!("float"),
        DataType::List(item) => json!({"list": describe(item.data_type())?}),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|it| Ok((it.name(), describe(it.data_type())?)));
            json!({"struct": fields.collect::<Result<Vec<_>, Diagnostic>>()?})
        }
        _ => match types::map_parts(of) {
            Some((key, value)) if !key.is_nested() => {
                json!({"map": [describe(key)?, describe(value)?]})
            }
            _ => return Err(Diagnostic::new(format!("{} has no form in Python", types::name(of)))),
        },
    })
}

/// The top-level modules that `code` seems to import. One too many does no harm.
fn imported_modules(code: &str) -> impl Iterator<Item = &str> {
    let statements = code.split(['\n', '\r', ';', ':']).map(str::trim_start);
    let paths = statements.flat_map(|it| match it.split_once(char::is_whitespace) {
        Some(("import", paths)) => paths.split(',').collect(),
        Some(("from", path)) => vec![path],
        _ => Vec::new(),
    });
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let names = paths.filter_map(move |path| path.trim_start().split(|c| !is_part(c)).next());
    names.filter(|name| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && KEYWORDS.split(' ').all(|it| it != *name)
    })
}
