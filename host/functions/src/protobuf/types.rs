//! The SQL type of a message.

use arrow::datatypes::{DataType, Field, Fields};
use prost_reflect::{FieldDescriptor, Kind, MapKey, MessageDescriptor};
use wasmhost_core::types;

use super::{DATE, DECIMAL, DURATION, TIMESTAMP, is_wrapper};
use crate::wire::{MAX_DEPTH, MAX_FIELDS};

/// How messages become rows. The default is that of Spark's `from_protobuf`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mapping {
    /// A field that cannot be absent is its zero, and not NULL, if the message leaves it out.
    pub emits_defaults: bool,
    /// Unsigned numbers get a type that holds them, and do not wrap around.
    pub widens_unsigned: bool,
    /// `Int32Value` and its kin are plain values.
    pub unwraps: bool,
    /// Enums are numbers.
    pub has_enums_as_ints: bool,
    /// `Any` is JSON.
    pub has_any_as_json: bool,
    /// How often a message may be within itself. Below that it is left out.
    pub recursion: Option<usize>,
    /// Dates and decimals get their own types, and what no column could hold is JSON.
    pub(crate) is_for_sources: bool,
}

impl Mapping {
    /// What loses nothing.
    pub const SOURCES: Self = Self {
        emits_defaults: true,
        widens_unsigned: true,
        unwraps: true,
        has_enums_as_ints: false,
        has_any_as_json: false,
        recursion: None,
        is_for_sources: true,
    };

    /// A column for each field.
    pub fn columns(self, message: &MessageDescriptor) -> Result<Fields, String> {
        let columns = Walk { mapping: self, within: Vec::new(), fields: 0 }.fields(message)?;
        if columns.is_empty() {
            Err(format!("`{}` has no fields", message.name()))
        } else {
            Ok(columns)
        }
    }

    /// That of a kind which is no message.
    pub(super) fn plain_type(self, kind: &Kind) -> DataType {
        match kind {
            Kind::Uint32 | Kind::Fixed32 if self.widens_unsigned => DataType::Int64,
            Kind::Uint64 | Kind::Fixed64 if self.widens_unsigned => DataType::Decimal128(20, 0),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 | Kind::Uint32 | Kind::Fixed32 => {
                DataType::Int32
            }
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint64 | Kind::Fixed64 => {
                DataType::Int64
            }
            Kind::Float => DataType::Float32,
            Kind::Double => DataType::Float64,
            Kind::Bool => DataType::Boolean,
            Kind::Bytes => DataType::Binary,
            Kind::Enum(_) if self.has_enums_as_ints => DataType::Int32,
            Kind::String | Kind::Enum(_) | Kind::Message(_) => DataType::Utf8,
        }
    }
}

struct Walk {
    mapping: Mapping,
    within: Vec<MessageDescriptor>,
    fields: usize,
}

impl Walk {
    fn fields(&mut self, message: &MessageDescriptor) -> Result<Fields, String> {
        self.within.push(message.clone());
        let mut typed = Vec::new();
        // The descriptor lists them by their numbers, and Spark as they are declared.
        let declared = message.descriptor_proto().field.iter();
        for field in declared.filter_map(|it| message.get_field_by_name(it.name())) {
            typed.extend(self.field(&field)?.map(|of| Field::new(field.name(), of, true)));
        }
        self.within.pop();
        Ok(typed.into())
    }

    fn field(&mut self, field: &FieldDescriptor) -> Result<Option<DataType>, String> {
        self.fields += 1;
        if self.fields > MAX_FIELDS || self.within.len() > MAX_DEPTH {
            return Err("it has too many fields, or is nested too deeply".into());
        }
        Ok(match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let key = self.mapping.plain_type(&entry.map_entry_key_field().kind());
                self.single(&entry.map_entry_value_field())?.map(|value| types::map(&key, &value))
            }
            _ if field.is_list() => self.single(field)?.map(|item| types::array(&item)),
            _ => self.single(field)?,
        })
    }

    /// That of one of a field's values.
    fn single(&mut self, field: &FieldDescriptor) -> Result<Option<DataType>, String> {
        let Kind::Message(message) = field.kind() else {
            return Ok(Some(self.mapping.plain_type(&field.kind())));
        };
        let (mapping, times) =
            (self.mapping, self.within.iter().filter(|it| **it == message).count());
        let is_json = message.parent_file().name() == "google/protobuf/struct.proto"
            || message.fields().len() == 0
            || times > 0;
        Ok(Some(match message.full_name() {
            TIMESTAMP => types::timestamp(),
            // Spark has an interval there, which no STRUCT of ours can hold.
            DURATION => DataType::Utf8,
            DATE if mapping.is_for_sources => DataType::Date32,
            DECIMAL if mapping.is_for_sources => declared_decimal(field).unwrap_or(DataType::Utf8),
            "google.protobuf.Any" if mapping.has_any_as_json => DataType::Utf8,
            _ if mapping.is_for_sources && is_json => DataType::Utf8,
            _ if mapping.unwraps && is_wrapper(&message) => {
                return message.get_field(1).map_or(Ok(None), |value| self.single(&value));
            }
            name if times > 0 && mapping.recursion.is_none() => {
                return Err(format!("`{name}` is within itself; set recursive.fields.max.depth"));
            }
            _ if mapping.recursion.is_some_and(|max| times >= max) => return Ok(None),
            _ => match self.fields(&message)? {
                fields if fields.is_empty() => return Ok(None),
                fields => DataType::Struct(fields),
            },
        }))
    }
}

/// As Kafka Connect notes it among the options of a field.
fn declared_decimal(field: &FieldDescriptor) -> Option<DataType> {
    let (options, meta) =
        (field.options(), field.parent_pool().get_extension_by_name("confluent.field_meta")?);
    let meta = options.get_extension(&meta);
    let parameters = meta.as_message()?.get_field_by_name("params")?;
    let number =
        |name: &str| parameters.as_map()?.get(&MapKey::String(name.into()))?.as_str()?.parse().ok();
    let (precision, scale): (u8, u8) =
        (number("precision").unwrap_or(38).clamp(1, 38), number("scale")?);
    (scale <= precision).then_some(DataType::Decimal128(precision, scale as i8))
}
