//! Writes one part of messages: by the schema of a file, by a subject's, or by one made for the columns.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BinaryArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_core::connector::Watch;
use wasmhost_core::declaration::{OptionReader, flag};
use wasmhost_core::{Diagnostic, Error, Failures, Result};
use wasmhost_functions::avro::{self, Style};
use wasmhost_functions::protobuf::{definition, generate};
use wasmhost_functions::wire::full_name;

use super::schema::{Language, Schema};
use super::{Schemas, VALUE, framing};

/// Writes one part of messages.
pub struct SchemaEncoder {
    schemas: Schemas,
    /// The type of what it is given.
    of: DataType,
    /// That of the record or the message that it makes a schema for.
    name: String,
    uses_latest: bool,
    /// The schema, and the framing for it.
    bound: OnceLock<(Schema, Vec<u8>)>,
}

impl SchemaEncoder {
    /// For values of the type `of`. It asks the registry nothing yet.
    pub fn new(schemas: Schemas, of: DataType, options: &mut OptionReader) -> Self {
        let name = match (schemas.language, schemas.part.name == VALUE.name) {
            (Language::Avro, true) => {
                options.get("recordName", full_name).unwrap_or(avro::USUAL_NAME.into())
            }
            (Language::Protobuf, true) => schemas.message.clone().unwrap_or("Value".into()),
            (_, false) => schemas.message.clone().unwrap_or("Key".into()),
        };
        let uses_latest =
            schemas.registry.is_some() && options.get("useLatestVersion", flag) == Some(true);
        Self { schemas, of, name, uses_latest, bound: OnceLock::new() }
    }

    /// Refuses columns that do not fit, as far as that can be told without the registry.
    pub fn check(&self) -> Result<(), Diagnostic> {
        match &self.schemas.file {
            _ if self.uses_latest => Ok(()),
            Some(file) => self.fit(file),
            None => self.made(None).map(drop),
        }
    }

    /// A message of Protobuf needs a field around a plain key.
    fn wrapper(&self) -> Option<Fields> {
        let is_plain =
            self.schemas.language == Language::Protobuf && !matches!(self.of, DataType::Struct(_));
        is_plain.then(|| vec![Field::new(self.schemas.part.name, self.of.clone(), true)].into())
    }

    fn written_type(&self) -> DataType {
        self.wrapper().map_or(self.of.clone(), DataType::Struct)
    }

    fn fit(&self, schema: &Schema) -> Result<(), Diagnostic> {
        schema.check(&self.written_type()).map_err(|cause| self.misfit(cause))
    }

    fn misfit(&self, cause: String) -> Diagnostic {
        Diagnostic::new(format!(
            "the {} cannot be written in {}: {cause}",
            self.schemas.part.name, self.schemas.language
        ))
    }

    /// The text of a schema for the columns, and that schema.
    fn made(&self, earlier: Option<&Schema>) -> Result<(String, Schema), Diagnostic> {
        let earlier =
            if let Some(Schema::Protobuf(message)) = earlier { Some(message) } else { None };
        let text = match (self.schemas.language, self.written_type()) {
            (Language::Protobuf, DataType::Struct(columns)) => {
                generate(&self.name, &columns, earlier)
            }
            (_, of) => avro::Schema::for_type(&of, &self.name, &Style::Evolving).map(|it| it.text),
        };
        let parsed = |text: String| {
            Ok((text.clone(), Schema::parse(self.schemas.language, &text, Vec::new())?))
        };
        text.and_then(parsed).map_err(|cause| self.misfit(cause))
    }

    /// Registers its schema, or finds the subject's.
    pub fn open(&self, watch: &Watch) -> Result<()> {
        let Schemas { language, registry, file, subject, .. } = &self.schemas;
        let Some((registry, subject)) = registry.as_ref().zip(subject.as_ref()) else {
            file.iter().for_each(|file| _ = self.bound.set((file.clone(), Vec::new())));
            return Ok(());
        };
        registry.watch(watch);
        let (id, schema) = if self.uses_latest {
            let absent = || Diagnostic::new(format!("{registry} has no subject `{subject}`"));
            self.schemas.latest()?.ok_or_else(absent)?
        } else {
            let (text, schema, imports) = match file {
                Some(schema @ Schema::Avro(avro)) => {
                    (avro.text.clone(), schema.clone(), Vec::new())
                }
                Some(schema @ Schema::Protobuf(message)) => {
                    let file = message.parent_file();
                    (definition(&file), schema.clone(), file.dependencies().collect())
                }
                None => {
                    let earlier = registry.latest(subject)?.and_then(|(_, schema)| schema.ok());
                    let (text, schema) = self.made(earlier.as_ref())?;
                    (text, schema, Vec::new())
                }
            };
            (registry.register(subject, *language, &text, &imports)?, schema)
        };
        self.fit(&schema)?;
        self.bound.get_or_init(|| (schema.clone(), framing::prefix(id, &schema)));
        Ok(())
    }

    /// NULL stays NULL.
    pub fn encode(&self, values: &ArrayRef, failures: &mut Failures) -> Result<BinaryArray> {
        let (schema, prefix) =
            self.bound.get().ok_or_else(|| Error::Internal("a sink has no schema yet".into()))?;
        let Some(wrapper) = self.wrapper() else { return schema.write(values, prefix, failures) };
        let wrapped: ArrayRef =
            Arc::new(StructArray::try_new(wrapper, vec![values.clone()], values.logical_nulls())?);
        schema.write(&wrapped, prefix, failures)
    }
}
