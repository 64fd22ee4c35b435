//! The WIT types that have an Arrow form.

use std::fmt;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use wasmtime::component::Type;

/// The only field of the `wit/` package's `date`. Type names do not survive compilation.
pub(crate) const DATE_FIELD: &str = "days-since-epoch";
/// The only field of the `wit/` package's `timestamp`.
pub(crate) const TIMESTAMP_FIELD: &str = "micros-since-epoch";
/// The fields of the `wit/` package's `decimal`.
pub(crate) const DECIMAL_FIELDS: [&str; 2] = ["unscaled-low", "unscaled-high"];
/// The fields of the records in a list that stands for a MAP.
pub(crate) const ENTRY_FIELDS: [&str; 2] = ["map-key", "map-value"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    Bool,
    S8,
    U8,
    S16,
    U16,
    S32,
    U32,
    S64,
    U64,
    F32,
    F64,
    Char,
    String,
    Enum(Vec<String>),
    Bytes,
    Date,
    Timestamp,
    Decimal,
    List(Box<Shape>),
    /// It holds the record of an entry.
    Map(Box<Shape>),
    Record {
        names: Vec<String>,
        fields: Vec<Shape>,
    },
    Tuple(Vec<Shape>),
    Option(Box<Shape>),
}

impl Shape {
    /// Fails with the kind of type that stands in the way.
    pub(crate) fn of(ty: &Type) -> Result<Self, &'static str> {
        Ok(match ty {
            Type::Bool => Self::Bool,
            Type::S8 => Self::S8,
            Type::U8 => Self::U8,
            Type::S16 => Self::S16,
            Type::U16 => Self::U16,
            Type::S32 => Self::S32,
            Type::U32 => Self::U32,
            Type::S64 => Self::S64,
            Type::U64 => Self::U64,
            Type::Float32 => Self::F32,
            Type::Float64 => Self::F64,
            Type::Char => Self::Char,
            Type::String => Self::String,
            Type::Enum(cases) => Self::Enum(cases.names().map(str::to_owned).collect()),
            Type::List(list) => Self::list(Self::of(&list.ty())?),
            Type::Record(record) => Self::record(
                record.fields().map(|field| field.name.to_owned()).collect(),
                Self::of_each(record.fields().map(|field| field.ty))?,
            ),
            Type::Tuple(tuple) => Self::Tuple(Self::of_each(tuple.types())?),
            Type::Option(option) => match Self::of(&option.ty())? {
                Self::Option(_) => return Err("an option of an option"),
                value => Self::Option(Box::new(value)),
            },
            Type::Result(_) => return Err("a `result` that is not the whole return type"),
            Type::Variant(_) => return Err("a variant"),
            Type::Flags(_) => return Err("flags"),
            Type::Map(_) => return Err("a map"),
            Type::FixedLengthList(_) => return Err("a list of fixed length"),
            Type::Own(_) | Type::Borrow(_) => return Err("a resource"),
            Type::Future(_) | Type::Stream(_) | Type::ErrorContext => return Err("an async type"),
        })
    }

    fn of_each(types: impl Iterator<Item = Type>) -> Result<Vec<Self>, &'static str> {
        types.map(|ty| Self::of(&ty)).collect()
    }

    pub(crate) fn list(item: Self) -> Self {
        match &item {
            Self::U8 => Self::Bytes,
            Self::Record { names, fields }
                if *names == ENTRY_FIELDS && !fields[0].is_optional() =>
            {
                Self::Map(Box::new(item))
            }
            _ => Self::List(Box::new(item)),
        }
    }

    pub(crate) fn record(names: Vec<String>, fields: Vec<Self>) -> Self {
        match (names.as_slice(), fields.as_slice()) {
            ([name], [Self::S32]) if name == DATE_FIELD => Self::Date,
            ([name], [Self::S64]) if name == TIMESTAMP_FIELD => Self::Timestamp,
            (_, [Self::U64, Self::S64]) if names == DECIMAL_FIELDS => Self::Decimal,
            _ => Self::Record { names, fields },
        }
    }

    pub(crate) fn is_optional(&self) -> bool {
        matches!(self, Self::Option(_))
    }

    /// Without the option around it, if there is one.
    pub(crate) fn required(&self) -> &Self {
        if let Self::Option(value) = self { value } else { self }
    }

    /// The shapes of a record's or a tuple's fields.
    pub(crate) fn fields(&self) -> &[Self] {
        match self {
            Self::Record { fields, .. } | Self::Tuple(fields) => fields,
            _ => &[],
        }
    }

    pub(crate) fn data_type(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::S8 | Self::U8 | Self::S16 | Self::U16 | Self::S32 => DataType::Int32,
            Self::U32 | Self::S64 | Self::U64 => DataType::Int64,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
            Self::Char | Self::String | Self::Enum(_) => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Decimal => DataType::Decimal128(38, 18),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Map(entry) => {
                let parts = [("key", false), ("value", true)].into_iter().zip(entry.fields());
                let parts = parts
                    .map(|((name, nullable), part)| Field::new(name, part.data_type(), nullable));
                let entry = Field::new("entries", DataType::Struct(parts.collect()), false);
                DataType::Map(entry.into(), false)
            }
            Self::Record { names, fields } => {
                struct_type(names.iter().map(|name| snake_case(name)), fields)
            }
            Self::Tuple(fields) => struct_type((1..).map(|place| format!("_{place}")), fields),
            Self::Option(value) => value.data_type(),
        }
    }
}

/// As in WIT, with each name spelled out. Checkpoints hold this, so its form must not change.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Enum(cases) => write!(f, "enum {{ {} }}", cases.join(", ")),
            Self::Bytes => f.write_str("list<u8>"),
            Self::List(item) | Self::Map(item) => write!(f, "list<{item}>"),
            Self::Option(value) => write!(f, "option<{value}>"),
            Self::Record { names, fields } => {
                let fields = names.iter().zip(fields).map(|(name, of)| format!("{name}: {of}"));
                write!(f, "record {{ {} }}", fields.collect::<Vec<_>>().join(", "))
            }
            Self::Tuple(fields) => {
                let fields: Vec<_> = fields.iter().map(Self::to_string).collect();
                write!(f, "tuple<{}>", fields.join(", "))
            }
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

fn struct_type(names: impl Iterator<Item = String>, fields: &[Shape]) -> DataType {
    let fields = names.zip(fields).map(|(name, field)| Field::new(name, field.data_type(), true));
    DataType::Struct(Fields::from_iter(fields))
}

pub(crate) fn snake_case(wit_name: &str) -> String {
    wit_name.to_ascii_lowercase().replace('-', "_")
}
