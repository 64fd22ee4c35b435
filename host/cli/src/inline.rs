//! A job without a file, made of `--from`, `--to`, `--sql` and `--option`.
//!
//! Paths and options go straight into declarations and never through SQL, so they stay text.

use std::path::{Path, PathBuf};

use arrow::datatypes::{DataType, Schema};
use wasmhost_connectors::{BY_NAME, STANDARD_INPUT};
use wasmhost_engine::job::{Declaration, Job, Kind, Name, Setting};
use wasmhost_engine::{Mistake, Result};
use wasmhost_sandbox::Plugin;

use crate::arguments::Run;

const SOURCE: &str = "input";
const SINK: &str = "output";

/// The path that `--from` or `--to` names. `-` is the standard stream.
pub fn path(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|path| *path != "-")
}

/// The source, and the sink if it is not standard output.
pub fn declarations(arguments: &Run) -> Vec<Declaration> {
    let options = arguments.options.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let source = match path(&arguments.from) {
        None => declare(Kind::Source, SOURCE, STANDARD_INPUT, options),
        Some(from) => {
            let (format, options): (Vec<_>, Vec<_>) =
                options.partition(|(key, _)| key.eq_ignore_ascii_case("format"));
            let format = format.last().map_or(BY_NAME, |(_, format)| format);
            declare(Kind::Source, SOURCE, format, [("path", from)].into_iter().chain(options))
        }
    };
    let sink = path(&arguments.to).map(|to| {
        let extension =
            Path::new(to).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match extension.as_str() {
            "tsv" => declare(Kind::Sink, SINK, "csv", [("path", to), ("sep", "\t")]),
            // Those that there is no connector for are then refused by name.
            format @ ("csv" | "parquet" | "avro" | "orc" | "xlsx") => {
                declare(Kind::Sink, SINK, format, [("path", to)])
            }
            _ => declare(Kind::Sink, SINK, "json", [("path", to)]),
        }
    });
    [source].into_iter().chain(sink).collect()
}

fn declare<'a>(
    kind: Kind,
    name: &str,
    connector: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Declaration {
    let options = options
        .into_iter()
        .map(|(key, value)| Setting { key: Name::new(key), value: Name::new(value) });
    Declaration {
        kind,
        name: Name::new(name),
        columns: None,
        connector: Name::new(connector),
        options: options.collect(),
        mode: None,
    }
}

/// Sends the job's bare queries to `--to`, if there is one.
pub fn redirect(job: &mut Job, arguments: &Run) {
    if path(&arguments.to).is_some() {
        job.statements.iter_mut().for_each(|statement| statement.redirect(&Name::new(SINK)));
    }
}

/// The first plugin function that takes one string, on each record. A list that it returns is
/// spread to rows, and a record to columns. With no plugin, the records themselves.
pub fn default_query(plugins: &[Plugin], input: &Schema) -> Result<String> {
    if plugins.is_empty() {
        return Ok(format!("SELECT * FROM {SOURCE}"));
    }
    let help = format!(
        "say what to call with --sql, as in --sql 'SELECT f({}) FROM {SOURCE}'",
        input.field(0).name()
    );
    let mut functions = plugins.iter().flat_map(Plugin::functions);
    let function = functions.find(|function| matches!(function.parameters.as_slice(), [only] if only.data_type == DataType::Utf8));
    let function = function
        .ok_or_else(|| Mistake::new("no function of the plugins takes one string").help(&help))?;
    let column = match input.fields().as_ref() {
        [only] => only.name(),
        _ => input
            .field_with_name("value")
            .map_err(|_| Mistake::new("the input has no column `value`").help(&help))?
            .name(),
    };

    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let name = quoted(&function.name);
    let (call, item) = match (format!("{name}({})", quoted(column)), &function.returns) {
        (call, DataType::List(item)) => (format!("explode({call})"), item.data_type()),
        other => other,
    };
    let rows = format!("SELECT {call} AS {name} FROM {SOURCE}");
    let DataType::Struct(fields) = item else { return Ok(rows) };
    let columns: Vec<_> =
        fields.iter().map(|field| format!("{name}.{}", quoted(field.name()))).collect();
    Ok(format!("SELECT {} FROM ({rows})", columns.join(", ")))
}

/// A folder's name for the checkpoint of this `--from` and `--to`, which no other pair shares.
pub fn checkpoint_name(arguments: &Run) -> PathBuf {
    // `./in/` and `in` are the same job.
    let tidy = |flag| {
        Path::new(path(flag).unwrap_or(STANDARD_INPUT))
            .components()
            .filter(|part| part.as_os_str() != ".")
            .collect::<PathBuf>()
    };
    let (from, to) = (tidy(&arguments.from), tidy(&arguments.to));
    let last = |path: &Path| {
        path.file_name().unwrap_or_default().to_string_lossy().chars().take(24).collect::<String>()
    };
    let both = format!("{}\0{}", from.display(), to.display());
    format!("{}-to-{}-{:08x}", last(&from), last(&to), crc32fast::hash(both.as_bytes())).into()
}
