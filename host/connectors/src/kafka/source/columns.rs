//! The columns of a source: Spark's, or those that are declared and read from each value.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tracing::warn;
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::{
    Context, METADATA, changelog_schema, message_fields, message_metadata_field,
};
use wasmhost_core::declaration::{Declaration, Kind, OptionReader, flag};
use wasmhost_core::format::{self, Decoder};
use wasmhost_formats::same_name;

/// What messages are turned into.
pub struct Columns {
    pub schema: SchemaRef,
    /// What reads the declared columns out of each value. Without one the columns are Spark's.
    pub decoder: Option<Arc<dyn Decoder>>,
    /// The last column is `_metadata`.
    pub has_metadata: bool,
    namesakes: Vec<Namesake>,
}

/// A declared column that is named like a part of a message, and may have been meant as that.
struct Namesake {
    place: usize,
    hint: String,
    is_judged: AtomicBool,
}

impl Columns {
    pub fn new(
        declared: &Declaration,
        options: &mut OptionReader,
        context: &Context,
    ) -> Option<Self> {
        let formats = context.formats(|it| it.reads && it.in_messages);
        let diagnostic = match (&declared.columns, format::choose(&formats, options)) {
            (Some(schema), Some(format)) => {
                let decoder = format.decoder(declared, schema, options)?;
                return Some(match format.abilities().is_changelog {
                    true => Self::of(changelog_schema(declared, schema).into(), Some(decoder)),
                    false => Self::declared(declared, schema, decoder),
                });
            }
            (None, None) => {
                let with_headers = options.get("includeHeaders", flag).unwrap_or(false);
                return Some(Self::of(sparks_columns(with_headers), None));
            }
            (Some(_), None) => {
                "declared columns are read from each value, so they need format = 'json' or 'csv'"
            }
            (None, Some(_)) => "with `format`, the columns must be declared in a job file",
        };
        options.refuse(Diagnostic::new(diagnostic));
        None
    }

    fn of(schema: SchemaRef, decoder: Option<Arc<dyn Decoder>>) -> Self {
        Self { schema, decoder, has_metadata: false, namesakes: Vec::new() }
    }

    fn declared(declared: &Declaration, schema: &Schema, decoder: Arc<dyn Decoder>) -> Self {
        let mut fields = schema.fields().to_vec();
        let place_of = |name: &str| fields.iter().position(|it| same_name(it.name(), name));
        let namesake = |part: &Arc<Field>| {
            let name = part.name();
            let hint = format!(
                "{declared}: column `{name}` is read from within each message's value, and has \
                 been NULL so far; for the message's own, select `{METADATA}.{name}` instead"
            );
            let is_judged = (declared.kind != Kind::Source).into();
            Some(Namesake { place: place_of(name)?, hint, is_judged })
        };
        let namesakes = message_fields().iter().filter_map(namesake).collect();
        let has_metadata = declared.wants_metadata && place_of(METADATA).is_none();
        fields.extend(has_metadata.then(|| message_metadata_field().into()));
        Self { schema: Schema::new(fields).into(), decoder: Some(decoder), has_metadata, namesakes }
    }

    /// Points to `_metadata` for each namesake that the first values to be `parsed` do not fill.
    pub fn judge_namesakes(&self, parsed: &[ArrayRef]) {
        for Namesake { place, hint, is_judged } in &self.namesakes {
            let column = &parsed[*place];
            if !is_judged.swap(true, Ordering::Relaxed) && column.null_count() == column.len() {
                warn!("{hint}");
            }
        }
    }
}

fn sparks_columns(with_headers: bool) -> SchemaRef {
    let mut fields = message_fields().to_vec();
    let headers = fields.pop().filter(|_| with_headers);
    fields.insert(1, Field::new("value", DataType::Binary, true).into());
    fields.push(Field::new("timestampType", DataType::Int32, true).into());
    fields.extend(headers);
    Arc::new(Schema::new(fields))
}
