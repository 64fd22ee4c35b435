//! Calls one function of a plugin, once.

use arrow::datatypes::DataType;
use wasmhost_connectors::{from_json, to_json};
use wasmhost_core::{Diagnostic, Failures, Result, counted};
use wasmhost_runtime::plugins::{call_error, once};
use wasmhost_sandbox::{Argument, Function, Parameter, Plugin};
use wasmhost_sql::plan::signature;

use crate::job_thread::on_job_thread;

/// Gives the result of the function `name` as JSON, or the reason for which it rejects the record.
///
/// An ARRAY, a MAP or a STRUCT is given as JSON, BINARY as Base64, and other `arguments` as plain
/// text. With `is_json` all are JSON, so that a STRING can be null too.
pub fn call(
    plugin: &Plugin,
    name: &str,
    arguments: &[String],
    is_json: bool,
) -> Result<Result<String, String>> {
    let function = find(plugin, name)?;
    let Function { name, parameters, .. } = function;
    if arguments.len() != parameters.len() {
        let wanted = counted(parameters.len(), "argument");
        let message = format!("`{name}` takes {wanted}, not {}", arguments.len());
        return Err(Diagnostic::new(message).help(signature(function)).into());
    }
    on_job_thread(|| {
        let pairs = parameters.iter().zip(arguments);
        let arguments = pairs.map(|(parameter, text)| argument(parameter, text, is_json));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let answers = once(&mut plugin.instance(), name, None, &arguments).map_err(call_error)?;
        Ok(match answers.failures.first() {
            Some((_, failure)) => Err(format!("{name}: {failure}")),
            None => Ok(to_json(&answers.values, 0)?),
        })
    })
}

fn find<'a>(plugin: &'a Plugin, given: &str) -> Result<&'a Function, Diagnostic> {
    let name = given.to_lowercase().replace('-', "_");
    let found = plugin.function(&name).map(|(_, function)| function);
    found.ok_or_else(|| match plugin.why_unusable(&name) {
        Some(reason) => Diagnostic::new(format!("`{name}` cannot be called: {reason}")),
        None => Diagnostic::new(format!("{} has no function `{given}`", plugin.name()))
            .suggest(&name, plugin.functions().iter().map(|function| function.name.as_str())),
    })
}

fn argument(parameter: &Parameter, text: &str, is_json: bool) -> Result<Argument> {
    let Parameter { name, data_type, .. } = parameter;
    let json = match data_type {
        _ if is_json || data_type.is_nested() => text.to_owned(),
        DataType::Utf8 => serde_json::to_string(text)?,
        _ if text.eq_ignore_ascii_case("null") => "null".to_owned(),
        _ => serde_json::to_string(text)?,
    };
    let mut failures = Failures::default();
    let value = from_json(&json, data_type, &mut failures)?;
    match failures.into_sorted().first() {
        Some((_, problem)) => Err(Diagnostic::new(format!("argument `{name}`: {problem}")).into()),
        None => Ok(Argument::Column(value)),
    }
}
