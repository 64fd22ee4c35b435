//! What reads the value of a message, and its key.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use wasmhost_core::connector::Watch;
use wasmhost_core::declaration::{Declaration, OptionReader};
use wasmhost_core::format::{Decoder, Format};
use wasmhost_core::{Diagnostic, Failures, Result};
use wasmhost_formats::{DEBEZIUM, JSON, from_objects};
use wasmhost_functions::cast::cast;
use wasmhost_schemas::{
    DebeziumAvro, KEY, KeyFormat, Language, Registry, SchemaDecoder, Schemas, Unframed, VALUE,
    unframed,
};

pub struct Payload {
    pub values: Arc<dyn Decoder>,
    pub keys: Option<Keys>,
    /// What `values` goes by, if its format has schemas.
    schemas: Option<Arc<SchemaDecoder>>,
    registry: Option<Arc<Registry>>,
}

pub enum Keys {
    Text,
    Json,
    Schemas(SchemaDecoder),
}

impl Payload {
    /// `columns` are the declared ones, or none if the format has schemas and they are left out.
    pub fn new(
        declared: &Declaration,
        format: &dyn Format,
        columns: &Schema,
        topic: Option<&str>,
        base: &Path,
        options: &mut OptionReader,
    ) -> Option<Self> {
        let locate = &|path: &str| crate::local_path(base, path);
        let (registry, is_changelog) =
            (Registry::new(locate, options), format.abilities().is_changelog);
        let key_format = if is_changelog { None } else { KeyFormat::chosen(options) };
        let mut decoder = |language, part| {
            Schemas::new(language, part, topic, registry.as_ref(), locate, options)
                .map(SchemaDecoder::new)
        };
        let keys = key_format.map(|format| match format {
            KeyFormat::Text => Some(Keys::Text),
            KeyFormat::Json => Some(Keys::Json),
            KeyFormat::Schemas(language) => decoder(language, KEY).map(Keys::Schemas),
        });
        let schemas = Language::of(format).map(|language| decoder(language, VALUE).map(Arc::new));
        let is_json = [JSON.name(), DEBEZIUM.name()].contains(&format.name());
        let values: Arc<dyn Decoder> = match schemas.clone() {
            Some(avro) if is_changelog => {
                let json = DEBEZIUM.decoder(declared, columns, options);
                Arc::new(DebeziumAvro { avro: avro?, json: json?, has_keys: registry.is_some() })
            }
            Some(decoder) => decoder?,
            None if is_json && registry.is_some() => {
                Arc::new(Unframed(format.decoder(declared, columns, options)?))
            }
            None => format.decoder(declared, columns, options)?,
        };
        let keys = keys.map_or(Some(None), |keys| keys.map(Some))?;
        Some(Self { values, keys, schemas: schemas.flatten(), registry })
    }

    /// Whether a header of a message may say what schema it has.
    pub fn has_registry(&self) -> bool {
        let has_schemas = self.schemas.is_some() || matches!(self.keys, Some(Keys::Schemas(_)));
        self.registry.is_some() && has_schemas
    }

    pub fn open(&self, watch: &Watch) -> Result<()> {
        self.registry.iter().for_each(|registry| registry.watch(watch));
        if let Some(Keys::Schemas(keys)) = &self.keys {
            keys.open()?;
        }
        self.schemas.iter().try_for_each(|values| values.open())
    }

    /// The columns of values, for a source that declares none.
    pub fn columns(&self) -> Result<Fields> {
        self.schemas.as_ref().map_or(Ok(Fields::empty()), |values| values.columns())
    }
}

impl Keys {
    /// That of the column `key`, if it is not declared.
    pub fn sql_type(&self) -> Result<DataType> {
        match self {
            Self::Text => Ok(DataType::Utf8),
            Self::Json => {
                Err(Diagnostic::new("a key in JSON needs a column `key STRUCT<…>`").into())
            }
            Self::Schemas(keys) => keys.sql_type(),
        }
    }

    /// Refuses a column that keys of this format cannot fill.
    pub fn check(&self, of: &DataType) -> Result<()> {
        match (self, of) {
            (Self::Text, _) if of.is_nested() => {
                Err(Diagnostic::new("a key that is a string cannot be nested").into())
            }
            (Self::Json, DataType::Struct(_)) | (Self::Text | Self::Schemas(_), _) => Ok(()),
            (Self::Json, _) => self.sql_type().map(drop),
        }
    }

    pub fn read(
        &self,
        keys: &[Option<&[u8]>],
        to: &Field,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let mut own = Failures::default();
        let column = match (self, to.data_type()) {
            (Self::Schemas(decoder), _) => decoder.column(keys, to, &mut own)?,
            (Self::Json, DataType::Struct(fields)) => {
                let texts: Vec<_> = own.map(keys.iter().copied(), |key| {
                    str::from_utf8(unframed(key)).or(Err("it is not UTF-8".into()))
                });
                let (columns, present) =
                    (from_objects(&texts, fields, &mut own)?, texts.iter().map(Option::is_some));
                Arc::new(StructArray::try_new(fields.clone(), columns, Some(present.collect()))?)
            }
            (_, to) => {
                let bytes: ArrayRef = Arc::new(BinaryArray::from(keys.to_vec()));
                cast(&cast(&bytes, &DataType::Utf8, &mut own)?, to, &mut own)?
            }
        };
        failures.absorb(own.within("its key"), |row| row);
        Ok(column)
    }
}
