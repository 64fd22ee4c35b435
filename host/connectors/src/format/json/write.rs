//! Rows to JSON Lines, as Spark writes them.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Fields};
use wasmhost_engine::Result;
use wasmhost_engine::spark::print::{Printer, Style, enclose, or_else, printer};

/// One line for each of these rows of `table`.
pub fn write(table: &RecordBatch, rows: impl ExactSizeIterator<Item = usize>) -> Result<Vec<u8>> {
    let (print, count) = (object(table.schema_ref().fields(), table.columns())?, rows.len());
    let mut out = Vec::new();
    for (done, row) in rows.enumerate() {
        print(row, &mut out);
        out.push(b'\n');
        // By now the size of a line is known well enough to spare the buffer its growing.
        if done == 31 {
            out.reserve(out.len().min(32 << 10) * count / 30);
        }
    }
    Ok(out)
}

/// Each row by itself, without a line's end.
pub fn values(table: &RecordBatch) -> Result<BinaryArray> {
    let lines = write(table, 0..table.num_rows())?;
    Ok(BinaryArray::from_vec(lines.split(|byte| *byte == b'\n').take(table.num_rows()).collect()))
}

/// The value in one row of `array`.
pub fn to_json(array: &dyn Array, row: usize) -> Result<String> {
    let mut out = Vec::new();
    or_else(array, "null", value(array)?)(row, &mut out);
    Ok(String::from_utf8_lossy(&out).into_owned())
}

/// Leaves out the fields that are NULL.
fn object<'a>(fields: &Fields, columns: &'a [ArrayRef]) -> Result<Printer<'a>> {
    let members = fields.iter().zip(columns).map(|(field, column)| {
        let key = format!("{}:", serde_json::to_string(field.name())?);
        Ok((key, column.logical_nulls(), value(column)?))
    });
    let members = members.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        let present = members
            .iter()
            .filter(|(_, nulls, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        enclose(out, *b"{}", ",", present, |(key, _, print), out| {
            out.extend_from_slice(key.as_bytes());
            print(row, out);
        });
    }))
}

fn value(array: &dyn Array) -> Result<Printer<'_>> {
    Ok(match array.data_type() {
        DataType::Struct(fields) => object(fields, array.as_struct().columns())?,
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let item = or_else(lists.values(), "null", value(lists.values())?);
            Box::new(move |row, out| {
                let items = lists.value_offsets()[row]..lists.value_offsets()[row + 1];
                enclose(out, *b"[]", ",", items, |at, out| item(at as usize, out));
            })
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            // One pass over the whole column, without an early exit so that it is vectorised.
            let needs_escape =
                |any, byte: &u8| any | (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
            if texts.value_data().iter().fold(false, needs_escape) {
                Box::new(|row, out| _ = serde_json::to_writer(out, texts.value(row)))
            } else {
                Box::new(|row, out| {
                    quoted(out, |out| out.extend_from_slice(texts.value(row).as_bytes()))
                })
            }
        }
        DataType::Binary | DataType::Date32 | DataType::Timestamp(..) => {
            let print = printer(array, Style::File)?;
            Box::new(move |row, out| quoted(out, |out| print(row, out)))
        }
        DataType::Float32 | DataType::Float64 => {
            let print = printer(array, Style::File)?;
            Box::new(move |row, out| {
                let start = out.len();
                print(row, out);
                // JSON has no number for NaN or Infinity.
                if out.last().is_some_and(u8::is_ascii_alphabetic) {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
            })
        }
        _ => printer(array, Style::File)?,
    })
}

fn quoted(out: &mut Vec<u8>, print: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    print(out);
    out.push(b'"');
}
