//! The columns of a source: Spark's, or those that are read from each value and key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use tracing::warn;
use wasmhost_core::connector::{
    Context, METADATA, changelog_schema, message_fields, message_metadata_field, raw_message_schema,
};
use wasmhost_core::declaration::{Declaration, Kind, OptionReader, flag};
use wasmhost_core::format::{self, Format};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_formats::place_of;
use wasmhost_schemas::KEY;

use super::payload::Payload;
use crate::lookup::look_up;

/// What messages are turned into.
pub struct Columns {
    pub schema: SchemaRef,
    /// What reads the columns out of each message. Without one they are Spark's.
    pub payload: Option<Payload>,
    /// Those that a value has, and the place among all of the one for a key.
    pub of_values: Fields,
    pub key_place: Option<usize>,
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
    /// `topic` is the first that is read.
    pub fn new(
        declared: &Declaration,
        topic: Option<&str>,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Self> {
        let formats = context.formats(|it| it.reads && it.in_messages);
        let has_columns = |format: &dyn Format| {
            format.abilities().has_schemas && !format.abilities().is_changelog
        };
        let diagnostic = match (&declared.columns, format::choose(&formats, options)) {
            (None, None) => {
                let with_headers = options.get("includeHeaders", flag).unwrap_or(false);
                return Some(Self::of(raw_message_schema(with_headers), None));
            }
            (Some(_), None) => {
                "declared columns are read from each value, so they need a `format`, such as 'json'"
            }
            (None, Some(format)) if !has_columns(&*format) => {
                "with this `format`, the columns must be declared in a job file"
            }
            (columns, Some(format)) => {
                let columns = columns.clone().unwrap_or_else(|| Schema::empty().into());
                let payload =
                    Payload::new(declared, &*format, &columns, topic, &context.base, options)?;
                return match format.abilities().is_changelog {
                    true => {
                        Some(Self::of(changelog_schema(declared, &columns).into(), Some(payload)))
                    }
                    false => look_up(options, context, || Self::of_rows(declared, payload)),
                };
            }
        };
        options.abandon(Diagnostic::new(diagnostic));
        None
    }

    fn of(schema: SchemaRef, payload: Option<Payload>) -> Self {
        let of_values = schema.fields().clone();
        Self {
            schema,
            payload,
            of_values,
            key_place: None,
            has_metadata: false,
            namesakes: Vec::new(),
        }
    }

    fn of_rows(declared: &Declaration, payload: Payload) -> Result<Self> {
        let own = declared
            .columns
            .as_ref()
            .map_or_else(|| payload.columns(), |it| Ok(it.fields().clone()));
        let mut fields = own?.to_vec();
        let (mut of_values, mut key_place) = (fields.clone(), None);
        if let Some(keys) = &payload.keys {
            let place = place_of(&fields, KEY.name);
            match place {
                Some(_) if declared.columns.is_none() => {
                    let diagnostic = Diagnostic::new(
                        "the value has a field `key`, which is the name of the key's column",
                    );
                    return Err(diagnostic
                        .help("declare the columns, or leave out `keyFormat`")
                        .into());
                }
                Some(place) => keys.check(of_values.remove(place).data_type())?,
                None => fields.insert(0, Field::new(KEY.name, keys.sql_type()?, true).into()),
            }
            key_place = place.or(Some(0));
        }
        let namesake = |part: &Arc<Field>| {
            let name = part.name();
            let hint = format!(
                "{declared}: column `{name}` is read from within each message's value, and has \
                 been NULL so far; for the message's own, select `{METADATA}.{name}` instead"
            );
            let is_judged = (declared.kind != Kind::Source || declared.columns.is_none()).into();
            Some(Namesake { place: place_of(&of_values, name)?, hint, is_judged })
        };
        let namesakes = message_fields().iter().filter_map(namesake).collect();
        let has_metadata = declared.wants_metadata && place_of(&fields, METADATA).is_none();
        fields.extend(has_metadata.then(|| message_metadata_field().into()));
        let (schema, of_values) = (Schema::new(fields).into(), of_values.into());
        Ok(Self { schema, payload: Some(payload), of_values, key_place, has_metadata, namesakes })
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
