//! Whole rows as the values of messages, and what their keys are made of.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StructArray};
use arrow::compute::is_null;
use arrow::datatypes::{DataType, Fields, Schema};
use wasmhost_core::connector::{Context, Watch};
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::format::{Format, RecordEncoder};
use wasmhost_core::output::{GROUP_KEY, Output, is_added};
use wasmhost_core::{Diagnostic, Failures, Result};
use wasmhost_formats::{place_of, to_json_texts};
use wasmhost_schemas::{KEY, KeyFormat, Language, Registry, SchemaEncoder, Schemas, VALUE};

pub struct Payload {
    values: Values,
    /// The places of the columns that a value has.
    shown: Vec<usize>,
    /// Without a `keyFormat`, a key is text or bytes.
    keys: Option<Keys>,
}

enum Values {
    Records(Box<dyn RecordEncoder>),
    Schemas(Box<SchemaEncoder>),
}

struct Keys {
    columns: KeyColumns,
    /// Without one they are JSON.
    encoder: Option<SchemaEncoder>,
}

enum KeyColumns {
    /// The column `key`, which is then not in the value.
    Own(usize),
    /// Those that tell rows apart, as a struct.
    OfRow(Vec<usize>),
}

impl Payload {
    pub fn new(
        output: &Output,
        format: &dyn Format,
        topic: Option<&str>,
        options: &mut OptionReader,
        context: &Context,
    ) -> Option<Self> {
        let (schema, key_format) = (&output.schema, KeyFormat::chosen(options));
        let key_language =
            if let Some(KeyFormat::Schemas(it)) = key_format { Some(it) } else { None };
        let locate = &|path: &str| crate::local_path(&context.base, path);
        let registry =
            key_language.or(Language::of(format)).and_then(|_| Registry::new(locate, options));
        let encoder = |language, part, of, options: &mut OptionReader| {
            let schemas = Schemas::new(language, part, topic, registry.as_ref(), locate, options)?;
            let encoder = SchemaEncoder::new(schemas, of, options);
            options
                .check(if context.has_placeholders { Ok(()) } else { encoder.check() })
                .map(|()| encoder)
        };
        let key_columns = match key_format {
            None | Some(KeyFormat::Text) => None,
            _ if context.has_placeholders => Some(KeyColumns::Own(0)),
            _ => options.check(KeyColumns::of(output)),
        };
        let is_own_key = |at| {
            key_format.is_some()
                && place_of(schema.fields(), GROUP_KEY).or(place_of(schema.fields(), KEY.name))
                    == Some(at)
        };
        let shown = (0..schema.fields().len())
            .filter(|at| !is_added(schema.field(*at)) && !is_own_key(*at));
        let shown = Vec::from_iter(shown);
        let values = match Language::of(format) {
            Some(language) => {
                let rows = DataType::Struct(fields_at(schema, &shown));
                encoder(language, VALUE, rows, options).map(|it| Values::Schemas(it.into()))
            }
            None => format
                .encoder(&Schema::new(fields_at(schema, &shown)), options)
                .map(Values::Records),
        };
        let keys = match (key_columns, key_language) {
            (Some(columns), Some(language)) => {
                let encoder = Some(encoder(language, KEY, columns.data_type(schema), options)?);
                Some(Keys { columns, encoder })
            }
            (columns, _) => columns.map(|columns| Keys { columns, encoder: None }),
        };
        Some(Self { values: values?, shown, keys })
    }

    pub fn open(&self, watch: &Watch) -> Result<()> {
        let values =
            if let Values::Schemas(encoder) = &self.values { Some(&**encoder) } else { None };
        let keys = self.keys.as_ref().and_then(|keys| keys.encoder.as_ref());
        values.into_iter().chain(keys).try_for_each(|encoder| encoder.open(watch))
    }

    /// Those of `deletes` are of no use.
    pub fn values(
        &self,
        rows: &RecordBatch,
        deletes: Option<&ArrayRef>,
        failures: &mut Failures,
    ) -> Result<BinaryArray> {
        let shown = rows.project(&self.shown)?;
        match &self.values {
            Values::Records(encoder) => encoder.encode(&shown, failures),
            Values::Schemas(encoder) => {
                let (fields, columns, _) = StructArray::from(shown).into_parts();
                let present =
                    deletes.map(|it| is_null(it)).transpose()?.map(|it| it.into_parts().0.into());
                let rows =
                    StructArray::try_new_with_length(fields, columns, present, rows.num_rows())?;
                encoder.encode(&(Arc::new(rows) as ArrayRef), failures)
            }
        }
    }

    /// `None` unless they have a format.
    pub fn keys(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Option<BinaryArray>> {
        let Some(Keys { columns, encoder }) = &self.keys else { return Ok(None) };
        let keys = match columns {
            KeyColumns::Own(place) => rows.column(*place).clone(),
            KeyColumns::OfRow(places) => Arc::new(StructArray::from(rows.project(places)?)),
        };
        let mut own = Failures::default();
        let keys = match encoder {
            Some(encoder) => encoder.encode(&keys, &mut own)?,
            None => to_json_texts(&keys)?.into(),
        };
        failures.absorb(own.within("its key"), |row| row);
        Ok(Some(keys))
    }
}

impl KeyColumns {
    fn of(output: &Output) -> Result<Self, Diagnostic> {
        let found = match place_of(output.schema.fields(), GROUP_KEY) {
            Some(_) => output.key.clone().map(Self::OfRow),
            None => place_of(output.schema.fields(), KEY.name).map(Self::Own),
        };
        let diagnostic = || Diagnostic::new("`keyFormat` needs the columns of a key");
        found.ok_or_else(|| {
            diagnostic().help("select a column `key`, or give the sink a `PRIMARY KEY (…)`")
        })
    }

    fn data_type(&self, schema: &Schema) -> DataType {
        match self {
            Self::Own(place) => schema.field(*place).data_type().clone(),
            Self::OfRow(places) => DataType::Struct(fields_at(schema, places)),
        }
    }
}

fn fields_at(schema: &Schema, places: &[usize]) -> Fields {
    places.iter().map(|at| schema.fields()[*at].clone()).collect()
}
