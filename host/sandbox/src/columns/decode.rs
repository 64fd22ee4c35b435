//! From the buffers that a guest returns to Arrow arrays, trusting nothing in them.

use arrow::array::{ArrayData, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use wasmtime::component::{ComponentType, Lift};

use crate::Settings;

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Answers {
    columns: Vec<Column>,
    failures: Vec<Failure>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Column {
    validity: Vec<u8>,
    offsets: Vec<i32>,
    data: Vec<u8>,
    text: String,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Failure {
    row: u32,
    reason: String,
}

impl Answers {
    /// Fails with the rule that the guest broke.
    pub(super) fn validate(
        self,
        data_type: &DataType,
        rows: usize,
        settings: &Settings,
    ) -> Result<crate::Answers, String> {
        let (mut columns, failures) = (self.columns.into_iter(), self.failures);
        let values = make_array(array(data_type, rows, &mut columns)?);
        require(columns.next().is_none(), "there are too many columns")?;

        require(failures.is_sorted_by(|a, b| a.row < b.row), "`failures` is out of order")?;
        let in_chunk = failures.last().is_none_or(|last| (last.row as usize) < rows);
        require(in_chunk, "`failures` names a row outside the chunk")?;
        let failures = failures
            .into_iter()
            .map(|Failure { row, reason }| {
                (row as usize, crate::Failure::refused(reason, settings))
            })
            .collect();
        Ok(crate::Answers { values, failures })
    }
}

/// Sizes are checked here; Arrow then checks that offsets ascend and keep characters whole.
fn array(
    data_type: &DataType,
    rows: usize,
    columns: &mut impl Iterator<Item = Column>,
) -> Result<ArrayData, String> {
    let Column { validity, offsets, data, text } =
        columns.next().ok_or("there are too few columns")?;
    let mut builder = ArrayData::builder(data_type.clone()).len(rows).align_buffers(true);
    if !validity.is_empty() {
        builder = builder.null_bit_buffer(Some(sized("validity", validity, rows.div_ceil(8))?));
    }
    builder = match data_type {
        DataType::Boolean => builder.add_buffer(sized("data", data, rows.div_ceil(8))?),
        DataType::Utf8 => {
            let text = sized("text", text.into_bytes(), span(&offsets, rows)?)?;
            builder.add_buffer(offsets.into()).add_buffer(text)
        }
        DataType::Binary => {
            let data = sized("data", data, span(&offsets, rows)?)?;
            builder.add_buffer(offsets.into()).add_buffer(data)
        }
        DataType::List(item) => {
            let items = array(item.data_type(), span(&offsets, rows)?, columns)?;
            builder.add_buffer(offsets.into()).add_child_data(items)
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| array(field.data_type(), rows, columns));
            builder.child_data(fields.collect::<Result<_, _>>()?)
        }
        number => {
            let width = number.primitive_width().unwrap_or_default();
            builder.add_buffer(sized("data", data, rows.saturating_mul(width))?)
        }
    };
    builder.build().map_err(|error| error.to_string())
}

fn sized(name: &str, bytes: Vec<u8>, expected: usize) -> Result<Buffer, String> {
    if bytes.len() != expected {
        return Err(format!("`{name}` has {} bytes instead of {expected}", bytes.len()));
    }
    Ok(Buffer::from_vec(bytes))
}

/// The length of what `offsets` point into.
fn span(offsets: &[i32], rows: usize) -> Result<usize, String> {
    require(offsets.len() == rows + 1, "`offsets` must have one entry more than there are rows")?;
    require(offsets[0] == 0, "`offsets` must start at 0")?;
    usize::try_from(offsets[rows]).map_err(|_| "`offsets` must not be negative".to_owned())
}

fn require(rule_holds: bool, complaint: &str) -> Result<(), String> {
    if rule_holds { Ok(()) } else { Err(complaint.to_owned()) }
}
