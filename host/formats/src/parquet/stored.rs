//! What the values in a file's columns mean, which the types that they are decoded in may not tell.

use ::parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use ::parquet::schema::types::Type;
use arrow::datatypes::{DataType, Fields};
use foldhash::HashMap;
use wasmhost_core::types;

use super::hints::{Hints, Notes};
use super::spans::Span;
use super::times::{Calendar, Ticks};
use crate::columns::places_by;

const VARIANT: &str = "VARIANT";

#[derive(Clone)]
pub enum Stored {
    /// Just what this type says.
    Plain(DataType),
    /// Text, which is decoded as bytes.
    Enum,
    Uuid,
    Date(Calendar),
    /// Arrow's other date.
    DateInMilliseconds,
    Timestamp(Ticks, Calendar),
    Span(Span),
    /// Its name.
    Unsupported(&'static str),
    List(Box<Stored>),
    Map(Box<[Stored; 2]>),
    Struct(Group),
}

/// The columns of a file, or the fields of a struct.
#[derive(Clone)]
pub struct Group {
    pub fields: Vec<(String, Stored)>,
    /// The places of those that have each name, in lower case.
    places: HashMap<String, Vec<usize>>,
}

impl Group {
    /// The columns of the schema at `root`, which are `decoded` in these types.
    pub fn of_file(root: &Type, decoded: &Fields, notes: &Notes) -> Self {
        let mut leaves = Vec::new();
        list_leaves(root, &mut leaves);
        Walk { leaves: leaves.into_iter(), notes }.group(decoded, notes.hints())
    }

    pub fn new(fields: Vec<(String, Stored)>) -> Self {
        let places = places_by(fields.iter().map(|(name, _)| lower_case(name)));
        Self { fields, places }
    }

    /// The places of the fields with this name, in any letter case.
    pub fn places(&self, name: &str) -> &[usize] {
        self.places.get(&lower_case(name)).map_or(&[], Vec::as_slice)
    }
}

pub fn lower_case(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

struct Leaf<'a> {
    node: &'a Type,
    parent: &'a Type,
}

fn list_leaves<'a>(parent: &'a Type, leaves: &mut Vec<Leaf<'a>>) {
    for node in parent.get_fields() {
        if node.is_group() {
            list_leaves(node, leaves);
        } else {
            leaves.push(Leaf { node, parent });
        }
    }
}

/// Goes through the decoded types. Their plain parts are the file's leaves, in order.
struct Walk<'a> {
    leaves: std::vec::IntoIter<Leaf<'a>>,
    notes: &'a Notes,
}

impl Walk<'_> {
    fn group(&mut self, decoded: &Fields, hints: Hints) -> Group {
        let hints = hints.fields();
        let fields = decoded.iter().map(|field| {
            let hints = hints.get(field.name().as_str()).copied().unwrap_or_default();
            (field.name().clone(), self.any(field.data_type(), hints))
        });
        Group::new(fields.collect())
    }

    fn any(&mut self, decoded: &DataType, hints: Hints) -> Stored {
        match decoded {
            DataType::List(item) => Stored::List(self.any(item.data_type(), hints.item()).into()),
            _ if let Some((key, value)) = types::map_parts(decoded) => {
                let key = self.any(key, hints.entry_part(0));
                Stored::Map([key, self.any(value, hints.entry_part(1))].into())
            }
            DataType::Struct(fields) => {
                let group = self.group(fields, hints);
                let has_variant_part = fields.iter().zip(&group.fields).any(|(field, (_, it))| {
                    !field.data_type().is_nested() && matches!(it, Stored::Unsupported(VARIANT))
                });
                let is_variant = has_variant_part
                    || hints.spark_type() == Some("variant")
                    || hints.arrow_extension().is_some_and(|it| it.ends_with("parquet.variant"));
                if is_variant { Stored::Unsupported(VARIANT) } else { Stored::Struct(group) }
            }
            _ => {
                let annotated = self.leaves.next().and_then(|it| self.annotated(&it, hints));
                annotated.unwrap_or_else(|| self.plain(decoded, hints))
            }
        }
    }

    /// What Parquet's own types say, where the decoded type does not.
    fn annotated(&self, Leaf { node, parent }: &Leaf, hints: Hints) -> Option<Stored> {
        let info = node.get_basic_info();
        Some(match (node.get_physical_type(), info.logical_type_ref(), info.converted_type()) {
            _ if let Some(LogicalType::Variant(_)) = parent.get_basic_info().logical_type_ref() => {
                Stored::Unsupported(VARIANT)
            }
            (_, Some(LogicalType::Unknown), _) => return None,
            (Physical::INT96, ..) => {
                Stored::Timestamp(Ticks::Int96, self.notes.int96_calendar.clone())
            }
            (_, Some(LogicalType::Uuid), _) => Stored::Uuid,
            (_, Some(LogicalType::Enum), _) | (_, _, ConvertedType::ENUM) => Stored::Enum,
            (_, _, ConvertedType::INTERVAL) => {
                let is_signed = matches!(hints.arrow_type(), Some(DataType::Interval(_)));
                Stored::Span(Span::Parquet { is_signed })
            }
            _ => return None,
        })
    }

    fn plain(&self, decoded: &DataType, hints: Hints) -> Stored {
        use DataType::*;
        let extension = hints.arrow_extension();
        match (decoded, hints.arrow_type()) {
            (Date32, _) => Stored::Date(self.notes.calendar.clone()),
            // Spark never wrote a timestamp without a zone in its legacy calendar.
            (Timestamp(unit, Some(_)), _) => {
                Stored::Timestamp(Ticks::Of(*unit), self.notes.calendar.clone())
            }
            (Timestamp(unit, None), _) | (Int64, Some(Timestamp(unit, _))) => {
                Stored::Timestamp(Ticks::Of(*unit), Calendar::Gregorian)
            }
            (Int64, Some(Date64)) => Stored::DateInMilliseconds,
            (Time32(unit) | Time64(unit), _)
            | (Int32 | Int64, Some(Time32(unit) | Time64(unit))) => {
                Stored::Span(Span::TimeOfDay(*unit))
            }
            (Int64, Some(Duration(unit))) => Stored::Span(Span::duration(*unit)),
            (Int32 | Int64, _) if let Some(span) = hints.spark_type().and_then(Span::of_spark) => {
                Stored::Span(span)
            }
            (FixedSizeBinary(16), _) if extension == Some("arrow.uuid") => Stored::Uuid,
            _ if extension == Some("pandas.period") => Stored::Unsupported("a period of pandas"),
            _ => Stored::Plain(decoded.clone()),
        }
    }
}
