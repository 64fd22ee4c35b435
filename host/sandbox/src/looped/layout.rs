//! Where the canonical ABI puts values in memory, and where a loop expects its rows.

use crate::shape::Shape;

/// Each row of arguments begins with this many bytes. The first is 1 if the row takes its state from
/// the row before it.
pub(super) const HEADER_BYTES: usize = 8;
/// No value needs more.
const ALIGNMENT: usize = 8;

/// The WIT type of a function that a loop can call.
pub(super) struct Prototype {
    pub(super) parameters: Vec<(String, Shape)>,
    pub(super) value: Shape,
    /// If it returns a `result`. Its first byte is then 0 for the value, and 1 for the error.
    pub(super) error: Option<Shape>,
}

pub(super) struct Arguments {
    pub(super) stride: usize,
    /// Of each parameter, from the start of its row.
    pub(super) offsets: Vec<usize>,
}

pub(super) struct Results {
    pub(super) stride: usize,
    /// The offset of the value, or of the error.
    pub(super) value: usize,
}

impl Prototype {
    pub(super) fn arguments(&self) -> Arguments {
        let shapes = Vec::from_iter(self.parameters.iter().map(|(_, shape)| shape.clone()));
        let offsets = offsets(&shapes).into_iter().map(|offset| HEADER_BYTES + offset).collect();
        let stride = HEADER_BYTES + size(&Shape::Tuple(shapes)).next_multiple_of(ALIGNMENT);
        Arguments { stride, offsets }
    }

    pub(super) fn results(&self) -> Results {
        let (value, bytes) = match &self.error {
            Some(error) => {
                (alignment(&self.value).max(alignment(error)), size(&self.value).max(size(error)))
            }
            None => (0, size(&self.value)),
        };
        Results { stride: (value + bytes).next_multiple_of(ALIGNMENT), value }
    }
}

/// For an option, that is also the offset of its value.
pub(super) fn alignment(shape: &Shape) -> usize {
    match shape {
        Shape::Bool | Shape::S8 | Shape::U8 => 1,
        Shape::S16 | Shape::U16 => 2,
        Shape::S32 | Shape::U32 | Shape::F32 | Shape::Char | Shape::Date => 4,
        Shape::String | Shape::Bytes | Shape::List(_) | Shape::Map(_) => 4,
        Shape::S64 | Shape::U64 | Shape::F64 | Shape::Timestamp | Shape::Decimal => 8,
        Shape::Enum(cases) if cases.len() <= 1 << 8 => 1,
        Shape::Enum(cases) if cases.len() <= 1 << 16 => 2,
        Shape::Enum(_) => 4,
        Shape::Option(value) => alignment(value),
        Shape::Record { fields, .. } | Shape::Tuple(fields) => {
            fields.iter().map(alignment).max().unwrap_or(1)
        }
    }
}

pub(super) fn size(shape: &Shape) -> usize {
    match shape {
        // An address and a length, or two halves.
        Shape::String | Shape::Bytes | Shape::List(_) | Shape::Map(_) | Shape::Decimal => {
            2 * alignment(shape)
        }
        Shape::Option(value) => alignment(value) + size(value),
        Shape::Record { fields, .. } | Shape::Tuple(fields) => {
            let place = |end: usize, field| end.next_multiple_of(alignment(field)) + size(field);
            fields.iter().fold(0, place).next_multiple_of(alignment(shape))
        }
        _ => alignment(shape),
    }
}

/// Of the fields of a record or a tuple.
pub(super) fn offsets(fields: &[Shape]) -> Vec<usize> {
    let place = |end: &mut usize, field| {
        let offset = end.next_multiple_of(alignment(field));
        *end = offset + size(field);
        Some(offset)
    };
    fields.iter().scan(0, place).collect()
}
