//! Writes the declaration of a source from a sample of its data, with [`Engine::describe`].

use std::path::Path;

use arrow::datatypes::{DataType, Field};
use wasmhost_connectors::Connectors;
use wasmhost_core::declaration::secrets::{credentials, is_public};
use wasmhost_core::declaration::{Declaration, Name, Setting};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_sql::{quoted_name, quoted_text, type_name};

use crate::endpoints::Endpoints;
use crate::engine::Engine;
use crate::job_thread::on_job_thread;

impl Engine {
    /// A `CREATE SOURCE` for what `--from` would read, with these `options`. Those that may be secret are
    /// written as variables of the environment.
    pub fn describe(&self, from: &str, options: &[(String, String)]) -> Result<String> {
        let endpoints = Endpoints { from: Some(from.into()), to: None, options: options.into() };
        on_job_thread(|| {
            let declared = endpoints.declarations(&self.registry)?.pop();
            let mut declared = declared.filter(|_| from != "-").ok_or_else(|| {
                Diagnostic::new("standard input cannot be described")
                    .help("save some of it to a file")
            })?;
            declared.name = Name::new(name_for(from));
            self.registry.resolve(&mut declared);
            let connectors = Connectors::new(&self.registry, Path::new(""), "describe");
            let inferred = connectors.infer(declared)?;
            connectors.try_out(&inferred).map(|()| statement(&inferred))
        })
    }
}

/// The last part of a path or a URL, as far as it is a word.
fn name_for(from: &str) -> String {
    let last = from.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let stem = last.split('.').find(|part| !part.is_empty()).unwrap_or("input");
    stem.replace(|c: char| !c.is_alphanumeric(), "_")
}

fn statement(Declaration { name, columns, connector, options, .. }: &Declaration) -> String {
    let column =
        |field: &Field| format!("\n  {} {}", word(field.name()), spelled(field.data_type()));
    let columns = columns.as_ref().map(|all| {
        format!(" ({}\n)", Vec::from_iter(all.fields().iter().map(|it| column(it))).join(","))
    });
    let options = Vec::from_iter(options.iter().map(option)).join(", ");
    let (name, columns) = (word(&name.text), columns.unwrap_or_default());
    format!("CREATE SOURCE {name}{columns} USING {connector} OPTIONS ({options});")
}

fn option(Setting { key, value }: &Setting) -> String {
    let name = Vec::from_iter(key.text.split('.').map(word)).join(".");
    let is_an_address = key.key().ends_with("url");
    if (is_public(&key.key()) || is_an_address) && credentials(&value.text).is_empty() {
        return format!("{name} = {}", quoted_text(&value.text));
    }
    let variable = key.text.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{name} = '${{{variable}}}'")
}

/// A name, in quotes only if it needs them.
fn word(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.into() } else { quoted_name(name) }
}

fn spelled(of: &DataType) -> String {
    match of {
        DataType::List(item) => format!("ARRAY<{}>", spelled(item.data_type())),
        DataType::Struct(fields) => {
            let field = |it: &Field| format!("{}: {}", word(it.name()), spelled(it.data_type()));
            format!("STRUCT<{}>", Vec::from_iter(fields.iter().map(|it| field(it))).join(", "))
        }
        other => type_name(other),
    }
}
