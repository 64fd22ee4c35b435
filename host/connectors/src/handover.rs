//! Sources, tables and sinks as the Python package needs them to make Spark's, for `--master`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use arrow::datatypes::{Field, Schema};
use serde::Serialize;
use wasmhost_core::connector::{message_metadata_field, metadata_field};
use wasmhost_core::declaration::{Declaration, Kind, OptionReader, STANDARD_INPUT, Setting};
use wasmhost_core::output::{GROUP_KEY, Output};
use wasmhost_core::{Diagnostic, Diagnostics};
use wasmhost_formats::csv::Arrangement;
use wasmhost_formats::{Epoch, debezium, same_name};
use wasmhost_runtime::plan::{not_on_spark, type_name};

use crate::{Connectors, KAFKA, STATSD, kafka, local_path};

/// The options that Spark has no equal of, besides some of Kafka's.
const REFUSED: [&str; 12] = [
    "cleanSource",
    "comment",
    "encoding",
    "locale",
    "maxCompressionRatio",
    "maxNestingDepth",
    "maxRecordBytes",
    "nullPadding",
    "onReplace",
    "skipRows",
    "sourceArchiveDir",
    "timeZone",
];

/// A source, a table or a sink. Its options may hold secrets, so it cannot be printed.
#[derive(Serialize)]
pub struct Handover {
    name: String,
    connector: String,
    /// The name and the type of each.
    columns: Vec<(String, String)>,
    /// By their names in lower case. Kafka's are those of its Java client.
    options: BTreeMap<String, String>,
    /// Absolute, if it is for files.
    path: Option<PathBuf>,
    /// That of the oldest file that is read, if it is CSV.
    arrangement: Option<Arrangement>,
    has_metadata: bool,
    is_keyed_by_group: bool,
}

/// Notes in `diagnostics` what Spark cannot do of all that `declared` asks for.
pub fn check_for_spark(declared: &Declaration, diagnostics: &mut Diagnostics) {
    let connector = declared.connector.key();
    if [STANDARD_INPUT, STATSD].contains(&connector.as_str()) {
        diagnostics.push(not_on_spark(format!("`{connector}`")).at(declared.connector.span));
    }
    for Setting { key, value } in &declared.options {
        let is_refused_value = match (key.key().as_str(), value.key().as_str()) {
            ("format", format) => format == debezium::NAME,
            ("multiline", "true") => connector == "json",
            ("compression", _) if declared.kind != Kind::Sink => true,
            ("timestampformat", format) => Epoch::named(format).is_some(),
            ("compression", "zstd") => connector != "parquet",
            ("delivery", "exactly-once") => true,
            _ => false,
        };
        if is_refused_value {
            diagnostics.push(not_on_spark(format!("`{key} = '{value}'`")).at(value.span));
        } else if REFUSED.iter().any(|name| same_name(name, &key.text))
            || key.key().strip_prefix("kafka.").is_some_and(|name| !kafka::java::knows(name))
        {
            diagnostics.push(not_on_spark(format!("the option `{key}`")).at(key.span));
        }
    }
}

impl Handover {
    /// A source or a table that has been made with these `columns`. Paths are relative to `base`.
    pub fn input(
        declared: &Declaration,
        columns: &Schema,
        base: &Path,
    ) -> Result<Self, Diagnostic> {
        let mut handover = Self::new(declared, columns, base);
        if handover.path.is_some() {
            let input = OptionReader::read(declared, &mut Diagnostics::default(), |options| {
                Connectors::new(base, "").input(&handover.connector, declared, options)
            });
            let input = input.ok_or_else(|| Diagnostic::new(format!("{declared} is gone")))?;
            let sample = input.sample().map_err(|diagnostic| diagnostic.at(declared.name.span))?;
            (handover.connector, handover.arrangement) = (sample.format.into(), sample.arrangement);
        }
        Ok(handover)
    }

    /// A sink that has been made for `output`.
    pub fn output(output: &Output, base: &Path) -> Result<Self, Diagnostic> {
        let handover = Self::new(&output.declaration, &output.schema, base);
        let is_parts = handover.connector == KAFKA && !handover.options.contains_key("format");
        if is_parts && handover.columns.iter().any(|(name, _)| same_name(name, "timestamp")) {
            let diagnostic = not_on_spark("setting a message's `timestamp`");
            return Err(diagnostic.at(output.declaration.name.span).help("leave that column out"));
        }
        Ok(handover)
    }

    /// Whether it is a source of CSV that has no file yet to show how they are laid out.
    pub fn lacks_a_file(&self) -> bool {
        self.connector == "csv" && self.arrangement.is_none()
    }

    fn new(declared: &Declaration, columns: &Schema, base: &Path) -> Self {
        let options = declared.options.iter().map(|it| (it.key.key(), it.value.text.clone()));
        let mut options: BTreeMap<_, _> =
            options.filter(|(key, _)| !key.starts_with("kafka.")).collect();
        options.extend(kafka::java::options(declared));
        let path = options.remove("path").and_then(|path| local_path(base, &path).ok());
        let is_metadata =
            |field: &Field| declared.kind == Kind::Source && *field == metadata_field();
        let is_ours = |field: &Field| {
            field.name() == GROUP_KEY
                || is_metadata(field)
                || declared.kind == Kind::Source && *field == message_metadata_field()
        };
        let fields = columns.fields().iter().filter(|it| !is_ours(it));
        Self {
            name: declared.name.text.clone(),
            connector: declared.connector.key(),
            columns: fields.map(|it| (it.name().clone(), type_name(it.data_type()))).collect(),
            options,
            path: path.and_then(|path| std::path::absolute(path).ok()),
            arrangement: None,
            has_metadata: columns.fields().iter().any(|field| is_metadata(field)),
            is_keyed_by_group: columns.field_with_name(GROUP_KEY).is_ok(),
        }
    }
}
