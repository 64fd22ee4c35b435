//! A schema in either language.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::datatypes::{DataType, Fields};
use wasmhost_core::format::Format;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::avro;
use wasmhost_functions::protobuf::{self, Files, Mapping, MessageDescriptor};

/// What a schema is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// Apache Avro.
    Avro,
    /// Protocol Buffers.
    Protobuf,
}

impl Language {
    /// That of a format's schemas, if it has any.
    pub fn of(format: &dyn Format) -> Option<Self> {
        let is_protobuf = format.name() == super::PROTOBUF.name();
        format.abilities().has_schemas.then_some(if is_protobuf {
            Self::Protobuf
        } else {
            Self::Avro
        })
    }

    /// What a registry calls it.
    pub fn schema_type(self) -> String {
        self.to_string().to_uppercase()
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

#[derive(Clone)]
pub enum Schema {
    Avro(Arc<avro::Schema>),
    Protobuf(MessageDescriptor),
}

impl Schema {
    /// That of its record or message, without a namespace.
    pub fn name(&self) -> String {
        match self {
            Self::Avro(schema) => schema.root().name.clone(),
            Self::Protobuf(message) => message.name().into(),
        }
    }

    pub fn field_names(&self) -> Vec<String> {
        match self {
            Self::Avro(schema) => schema.root().fields().iter().map(|it| it.name.clone()).collect(),
            Self::Protobuf(message) => message.fields().map(|it| it.name().into()).collect(),
        }
    }

    /// `references` have the name and the text of all that it refers to, each after what that refers to.
    pub fn parse(
        language: Language,
        text: &str,
        references: Vec<(String, String)>,
    ) -> Result<Self, String> {
        Ok(match language {
            Language::Avro => {
                let references = Vec::from_iter(references.iter().map(|(_, text)| text.as_str()));
                Self::Avro(avro::Schema::parse(text, &references)?.into())
            }
            Language::Protobuf => Self::Protobuf(protobuf::first_message(
                &Files(references.into_iter().collect()).compile(text)?,
            )?),
        })
    }

    pub fn read(language: Language, path: &Path) -> Result<Self, String> {
        if language == Language::Protobuf {
            return Ok(Self::Protobuf(protobuf::first_message(&Files::read(path)?)?));
        }
        let text = std::fs::read_to_string(path)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        Self::parse(language, &text, Vec::new())
    }

    /// Itself, if it is in that language.
    pub fn of(self, language: Language) -> Result<Self, String> {
        let own = if matches!(self, Self::Avro(_)) { Language::Avro } else { Language::Protobuf };
        if own == language { Ok(self) } else { Err(format!("it is {own}, and not {language}")) }
    }

    /// The message of this name that came with it, if a name is given.
    pub fn named(self, name: Option<&str>) -> Result<Self, String> {
        match (&self, name) {
            (Self::Protobuf(first), Some(name)) => {
                protobuf::message_named(&first.parent_file(), name).map(Self::Protobuf)
            }
            _ => Ok(self),
        }
    }

    pub fn columns(&self) -> Result<Fields, String> {
        match self {
            Self::Avro(schema) => schema.columns(),
            Self::Protobuf(message) => Mapping::SOURCES.columns(message),
        }
    }

    /// That of one column for all of a value.
    pub fn sql_type(&self) -> Result<DataType, String> {
        match self {
            Self::Avro(schema) => schema.sql_type(None),
            Self::Protobuf(_) => self.columns().map(DataType::Struct),
        }
    }

    /// Refuses a type whose values it cannot hold.
    pub fn check(&self, of: &DataType) -> Result<(), String> {
        match self {
            Self::Avro(schema) => schema.check(of),
            Self::Protobuf(message) => protobuf::check(message, of),
        }
    }

    pub fn write(
        &self,
        values: &ArrayRef,
        prefix: &[u8],
        failures: &mut Failures,
    ) -> Result<BinaryArray> {
        match self {
            Self::Avro(schema) => schema.write(values, prefix, failures),
            Self::Protobuf(message) => protobuf::write(message, values, prefix, failures),
        }
    }
}
