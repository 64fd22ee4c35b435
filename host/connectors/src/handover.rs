//! What all connectors have in common under `--master`. Each adds its own in `hand_over`.

use arrow::datatypes::{Field, FieldRef, Schema};
use wasmhost_core::connector::{Handover, message_metadata_field, metadata_field};
use wasmhost_core::declaration::{Declaration, Kind, ONE_ROW, RESCUED_COLUMN, Setting};
use wasmhost_core::output::{GROUP_KEY, Output, is_added};
use wasmhost_core::{Diagnostic, Diagnostics, types};
use wasmhost_formats::{Epoch, same_name};
use wasmhost_sql::{not_on_spark, type_name};

use crate::registry::Registry;

/// The options of sources, files and formats that Spark has no equal of.
const REFUSED: [&str; 18] = [
    "cleanSource",
    "comment",
    "encoding",
    "idleTimeout",
    "keyFormat",
    "lineSep",
    "locale",
    "maxCompressionRatio",
    "maxNestingDepth",
    "maxRecordBytes",
    "nullPadding",
    "onReplace",
    "rollInterval",
    "rollSize",
    "skipRows",
    "sourceArchiveDir",
    "timeZone",
    "wholetext",
];

/// Notes in `diagnostics` what Spark cannot do of all that `declared` asks for.
pub fn check_for_spark(registry: &Registry, declared: &Declaration, diagnostics: &mut Diagnostics) {
    let Some(connector) = registry.connector(&declared.connector.key()) else { return };
    let abilities = connector.abilities();
    if !abilities.runs_on_spark {
        let diagnostic = match connector.name() {
            ONE_ROW => not_on_spark("a SELECT without FROM"),
            name => not_on_spark(format!("`{name}`")),
        };
        diagnostics.push(diagnostic.at(declared.connector.span));
    }
    for Setting { key, value } in &declared.options {
        let is_refused_value = match (key.key().as_str(), value.key().as_str()) {
            ("format", name) => {
                registry.format(name).is_some_and(|it| !it.abilities().runs_on_spark)
            }
            ("compression", _) if declared.kind != Kind::Sink => true,
            ("timestampformat", format) => Epoch::named(format).is_some(),
            setting => abilities.spark_lacks.contains(&setting),
        };
        if is_refused_value {
            diagnostics.push(not_on_spark(format!("`{key} = '{value}'`")).at(value.span));
        } else if REFUSED.iter().chain(&[RESCUED_COLUMN]).any(|name| same_name(name, &key.text))
            || !connector.spark_knows(&key.key())
        {
            diagnostics.push(not_on_spark(format!("the option `{key}`")).at(key.span));
        }
    }
}

/// The same for the mode of an `output`, which may follow from its query.
pub fn check_mode_for_spark(registry: &Registry, output: &Output, diagnostics: &mut Diagnostics) {
    let Output { declaration: Declaration { name, connector, .. }, mode, .. } = output;
    let abilities = registry.connector(&connector.key()).map(|it| it.abilities());
    if abilities.is_some_and(|it| it.spark_lacks_modes.contains(mode)) {
        diagnostics.push(not_on_spark(format!("{mode} mode for `{connector}`")).at(name.span));
    }
}

/// Refuses a column that would not be read or written there as it is here.
pub fn check_columns(columns: &Schema) -> Result<(), Diagnostic> {
    let has_ntz =
        |field: &&FieldRef| types::has(field.data_type(), |of| *of == types::TIMESTAMP_NTZ);
    columns.fields().iter().find(has_ntz).map_or(Ok(()), |field| {
        let diagnostic = not_on_spark(format!("TIMESTAMP_NTZ in the column `{}`", field.name()));
        Err(diagnostic.help("read and write it as STRING or TIMESTAMP, and cast it in the query"))
    })
}

/// What the declaration and its `columns` say by themselves.
pub fn describe(declared: &Declaration, columns: &Schema) -> Handover {
    let is_source = declared.kind == Kind::Source;
    let is_metadata = |field: &Field| is_source && *field == metadata_field();
    let is_ours = |field: &Field| {
        is_added(field) || is_metadata(field) || is_source && *field == message_metadata_field()
    };
    let fields = columns.fields().iter().filter(|it| !is_ours(it));
    Handover {
        name: declared.name.text.clone(),
        connector: declared.connector.key(),
        columns: fields.map(|it| (it.name().clone(), type_name(it.data_type()))).collect(),
        options: declared.options.iter().map(|it| (it.key.key(), it.value.text.clone())).collect(),
        has_metadata: columns.fields().iter().any(|field| is_metadata(field)),
        is_keyed_by_group: columns.field_with_name(GROUP_KEY).is_ok(),
        ..Handover::default()
    }
}
