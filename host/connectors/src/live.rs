//! The declaration of a table that follows a database.

use wasmhost_core::connector::{LiveTable, Log, Table};
use wasmhost_core::declaration::{Declaration, Kind};
use wasmhost_core::format::Format;
use wasmhost_core::{Diagnostic, types};
use wasmhost_formats::{DEBEZIUM, primary_key};

/// How the options begin that decide which changes are read, and what their values mean.
const DECISIVE: [&str; 8] = [
    "path",
    "subscribe",
    "assign",
    "decimalencoding",
    "timestampunit",
    "encoding",
    "replacenullwithdefault",
    "replicaidentity",
];

/// Such a table needs a primary key. A source has a use for one if it has changes, or versions in time.
pub fn check_key(declared: &Declaration) -> Result<(), Diagnostic> {
    let has_use = declared.is_changelog() || declared.watermark.is_some();
    match declared.primary_key.first() {
        None if declared.kind == Kind::Table && declared.is_changelog() => {
            Err(Diagnostic::new(format!("{declared} needs a primary key"))
                .at(declared.name.span)
                .help("end its columns with the database's own, as in `PRIMARY KEY (id)`"))
        }
        Some(key) if !has_use => {
            let or_else = if declared.kind == Kind::Source { " or a WATERMARK" } else { "" };
            let needs = format!("format = '{}'{or_else}", DEBEZIUM.name());
            Err(Diagnostic::new(format!("{declared} needs {needs} to have a primary key"))
                .at(key.span))
        }
        _ => Ok(()),
    }
}

pub fn table(declared: &Declaration, log: Box<dyn Log>) -> Option<Table> {
    let (columns, key) = (declared.columns.clone()?, primary_key(declared));
    let fields = columns.fields().iter();
    let fields = fields.map(|it| format!("{} {}", it.name(), types::name(it.data_type())));
    let options = declared.options.iter().map(|it| (it.key.key(), &it.value.text));
    let mut options: Vec<_> =
        options.filter(|(key, _)| DECISIVE.iter().any(|it| key.starts_with(it))).collect();
    options.sort();
    let fingerprint = serde_json::json!([Vec::from_iter(fields), key, options]).to_string();
    Some(Table::Live(LiveTable { columns, key, fingerprint, log }))
}
