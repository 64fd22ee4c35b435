//! Has the sources and tables of a job read sample files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf, absolute};

use arrow::datatypes::{DataType, Field, Schema};
use wasmhost_connectors::Registry;
use wasmhost_core::connector::{message_metadata_field, raw_message_schema};
use wasmhost_core::declaration::{Declaration, Kind, Name, ONE_ROW, Setting};
use wasmhost_core::{Diagnostic, IoContext, Result};
use wasmhost_objects::is_url;

use crate::draft::Draft;

/// The folder among the samples that is none.
const EXPECTED: &str = "expected";

/// The extensions of samples, and their formats.
const FORMATS: [(&str, &str); 4] =
    [("csv", "csv"), ("jsonl", "json"), ("json", "json"), ("txt", "text")];

/// How the names of the options begin that say where records are, and not how they are written.
const OF_THE_PLACE: [&str; 14] = [
    "path",
    "cleansource",
    "sourcearchivedir",
    "compression",
    "maxfiles",
    "kafka.",
    "subscribe",
    "assign",
    "starting",
    "ending",
    "failondataloss",
    "maxoffsets",
    "schema",
    "keyformat",
];
/// Those that any text has.
const OF_VALUES: [&str; 3] = ["dateformat", "timestampformat", "timestampntzformat"];

/// A source without a sample reads the `empty` folder. A table without one stays, if it is in local files.
pub fn place(draft: &mut Draft, registry: &Registry, samples: &Path, empty: &Path) -> Result<()> {
    let mut found = find(samples)?;
    let inputs = draft.script.declarations.iter_mut().filter(|it| it.kind != Kind::Sink);
    for declared in inputs.filter(|it| it.name.text != ONE_ROW) {
        let is_local = declared.option("path").is_some_and(|it| !is_url(Path::new(&it.value.text)));
        let has_columns = declared.columns.is_some() || declared.abilities.has_messages;
        match found.remove(&declared.name.key()) {
            Some(sample) if sample.is_dir() && declared.option("path").is_some() => {
                redirect(declared, &declared.connector.key(), &sample)
            }
            Some(sample) => redirect(declared, format_of(&sample)?, &sample),
            None if declared.kind == Kind::Table && is_local => continue,
            None if declared.kind == Kind::Source
                && (has_columns || declared.connector.key() == "text") =>
            {
                redirect(declared, if has_columns { "json" } else { "text" }, empty)
            }
            None => {
                let (name, folder) = (&declared.name, samples.display());
                let diagnostic = Diagnostic::new(format!("{declared} has no sample in {folder}"));
                return Err(diagnostic
                    .at(name.span)
                    .help(format!("add {name}.csv or {name}.jsonl there"))
                    .into());
            }
        }
        registry.resolve(declared);
        if declared.columns.is_none() && declared.connector.text == "json" {
            *declared = draft.connectors.infer(declared.clone())?;
        }
    }
    let Some((name, sample)) = found.pop_first() else { return Ok(()) };
    let inputs = draft.script.declarations.iter().filter(|it| it.kind != Kind::Sink);
    let diagnostic =
        Diagnostic::new(format!("{} is named for no source or table", sample.display()));
    Err(diagnostic.suggest(&name, inputs.map(|it| it.name.text.as_str())).into())
}

/// The samples by their names in lower case, without their extensions.
fn find(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).doing("list", folder)? {
        let path = entry.doing("list", folder)?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_a_note = name.starts_with('.') || path.extension().is_some_and(|it| it == "md");
        if name != EXPECTED
            && !is_a_note
            && found.insert(name.clone(), absolute(&path).doing("find", &path)?).is_some()
        {
            return Err(Diagnostic::new(format!(
                "{} has two samples for `{name}`",
                folder.display()
            ))
            .into());
        }
    }
    Ok(found)
}

fn format_of(sample: &Path) -> Result<&'static str, Diagnostic> {
    let extension = sample.extension().unwrap_or_default();
    let known = FORMATS.iter().find(|(its, _)| extension.eq_ignore_ascii_case(its));
    known.map(|(_, format)| *format).ok_or_else(|| {
        Diagnostic::new(format!("{} is no sample", sample.display()))
            .help("a sample is .csv, .jsonl or .txt")
    })
}

/// Has `declared` read `path` in this `format`. It keeps the options that apply to that.
fn redirect(declared: &mut Declaration, format: &str, path: &Path) {
    let (is_topic, is_changelog) = (declared.abilities.has_messages, declared.is_changelog());
    let own = declared.option("format").map_or(declared.connector.key(), |it| it.value.key());
    let has_headers = declared.option("includeHeaders").is_some_and(|it| it.value.key() == "true");
    let is_same = own == format || is_changelog && format == "json";
    declared.options.retain(|Setting { key, .. }| match key.key() {
        key if is_same => key != "format" && !OF_THE_PLACE.iter().any(|it| key.starts_with(it)),
        key => OF_VALUES.contains(&key.as_str()) && format != "text",
    });
    declared.options.push(Setting::new("path", &path.to_string_lossy()));
    declared.options.extend(is_changelog.then(|| Setting::new("format", "debezium-json")));
    declared.connector = Name { text: format.into(), ..declared.connector.clone() };
    if is_topic && own == "kafka" && format != "text" {
        declared.columns = Some(Schema::new(messages_as_text(has_headers)).into());
    } else if let Some(columns) =
        declared.columns.as_mut().filter(|_| is_topic && declared.wants_metadata)
    {
        let fields = [&columns.fields()[..], &[message_metadata_field().into()]].concat();
        *columns = Schema::new(fields).into();
    }
}

/// Spark's columns of a topic, but with a key and a value that can be written down.
fn messages_as_text(has_headers: bool) -> Vec<Field> {
    let schema = raw_message_schema(has_headers);
    let fields = schema.fields().iter().map(|it| Field::clone(it));
    let as_text = |it: Field| {
        if *it.data_type() == DataType::Binary { it.with_data_type(DataType::Utf8) } else { it }
    };
    fields.map(as_text).collect()
}
