//! `wasmhost plugin call`: one function, once.

use std::path::Path;

use arrow::datatypes::DataType;
use tracing::error;
use wasmhost_connectors::{from_json, to_json};
use wasmhost_core::{Diagnostic, Failures, Result};
use wasmhost_runtime::plugins::{call_error, once};
use wasmhost_sandbox::{Argument, Function, Parameter, Plugin, Settings};
use wasmhost_sql::plan::signature;

use super::arguments::Call;
use crate::figures::counted;
use crate::loader::{self, Loader};
use crate::report::{Exit, print};

pub fn call(call: &Call) -> Result<Exit> {
    let (_, wasm) = loader::open(&call.file, Path::new(""))?;
    let settings: Settings = call.options.iter().cloned().collect();
    let plugin = Loader::new(&call.limits).load(&call.file, &wasm, settings.clone())?;
    let function = find(&plugin, &call.function)?;
    let (wanted, given) = (function.parameters.len(), call.arguments.len());
    if given != wanted {
        let message = format!(
            "`{}` takes {}, not {given}",
            function.name,
            counted(wanted as u64, "argument")
        );
        return Err(Diagnostic::new(message).help(signature(function)).into());
    }
    let pairs = function.parameters.iter().zip(&call.arguments);
    let arguments = pairs.map(|(parameter, text)| argument(parameter, text, call.json));
    let answers =
        once(&mut plugin.instance(), &function.name, None, &arguments.collect::<Result<Vec<_>>>()?)
            .map_err(call_error)?;
    settings.warn_of_unread(plugin.name());
    if let Some((_, failure)) = answers.failures.first() {
        error!("{}: {failure}", function.name);
        return Ok(Exit::SomeRejected);
    }
    print(&to_json(&answers.values, 0)?)?;
    Ok(Exit::Done)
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
