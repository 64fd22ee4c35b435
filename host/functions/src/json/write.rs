//! Values as JSON.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Date32Type, Fields, TimestampMicrosecondType};
use wasmhost_core::Result;
use wasmhost_core::texts::{SHORT, bytes_of, part_of, put_part};
use wasmhost_core::types::TIMESTAMP_NTZ;

use crate::print::{Printer, Style, each, enclose, or_else, printer, put};
use crate::time_pattern::TimePattern;

/// The options of Spark that say how values are written.
#[derive(Debug, Default, Clone)]
pub struct Notation {
    /// `dateFormat`.
    pub date: Option<TimePattern>,
    /// `timestampFormat`.
    pub timestamp: Option<TimePattern>,
    /// `timestampNTZFormat`.
    pub timestamp_ntz: Option<TimePattern>,
    /// The opposite of `ignoreNullFields`.
    pub null_fields: bool,
}

impl Notation {
    /// The pattern for values of the type `of`, if there is one.
    pub(super) fn pattern(&self, of: &DataType) -> Option<&TimePattern> {
        match of {
            DataType::Date32 => self.date.as_ref(),
            &TIMESTAMP_NTZ => self.timestamp_ntz.as_ref(),
            DataType::Timestamp(..) => self.timestamp.as_ref(),
            _ => None,
        }
    }

    /// A printer for the bare text of values, as a data file has it.
    pub fn printer<'a>(&'a self, array: &'a dyn Array) -> Result<Printer<'a>> {
        Ok(match (array.data_type(), self.pattern(array.data_type())) {
            (DataType::Date32, Some(pattern)) => {
                each::<Date32Type>(array, |days, out| pattern.write_date(days, out))
            }
            (_, Some(pattern)) => {
                each::<TimestampMicrosecondType>(array, |micros, out| pattern.write(micros, out))
            }
            _ => printer(array, Style::File)?,
        })
    }

    /// The rows in which `column` is a member of its object. `None` means all of them.
    pub(super) fn shown(&self, column: &dyn Array) -> Option<NullBuffer> {
        column.logical_nulls().filter(|nulls| !self.null_fields && nulls.null_count() > 0)
    }

    /// The strings of `column`, if each one that is [shown](Self::shown) lacks only its quotes.
    pub(super) fn plain<'a>(&self, column: &'a dyn Array) -> Option<&'a StringArray> {
        let shows_nulls = self.null_fields && column.null_count() > 0;
        column.as_string_opt().filter(|texts| !shows_nulls && !needs_escape(bytes_of(texts)))
    }
}

/// A printer for the rows of `columns`, each as an object.
fn object<'a>(
    fields: &Fields,
    columns: &'a [ArrayRef],
    notation: &'a Notation,
) -> Result<Printer<'a>> {
    let members = fields.iter().zip(columns).map(|(field, column)| {
        let print = match notation.plain(column) {
            Some(texts) => unescaped(texts),
            None => value(column, notation)?,
        };
        Ok((notation.shown(column), key(field.name())?, print))
    });
    let members = members.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        let shown =
            members.iter().filter(|(shown, ..)| shown.as_ref().is_none_or(|it| it.is_valid(row)));
        enclose(out, *b"{}", ",", shown, |(_, key, print), out| {
            put(out, key);
            print(row, out);
        });
    }))
}

/// A printer for strings that need no escapes.
fn unescaped(texts: &StringArray) -> Printer<'_> {
    Box::new(|row, out| {
        quoted(out, |out| put_part::<SHORT>(out, texts.value_data(), part_of(texts, row)));
    })
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

/// What comes before the value of a member.
pub(super) fn key(name: &str) -> Result<String> {
    Ok(serde_json::to_string(name)? + ":")
}

/// A printer for the values of `array`, NULLs among them.
pub fn value<'a>(array: &'a dyn Array, notation: &'a Notation) -> Result<Printer<'a>> {
    Ok(or_else(array, "null", present(array, notation)?))
}

fn present<'a>(array: &'a dyn Array, notation: &'a Notation) -> Result<Printer<'a>> {
    Ok(match array.data_type() {
        DataType::Struct(fields) => object(fields, array.as_struct().columns(), notation)?,
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let item = value(lists.values(), notation)?;
            Box::new(move |row, out| {
                let items = lists.value_offsets()[row]..lists.value_offsets()[row + 1];
                enclose(out, *b"[]", ",", items, |at, out| item(at as usize, out));
            })
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let key = escaped(printer(maps.keys(), Style::Cast)?);
            let item = value(maps.values(), notation)?;
            Box::new(move |row, out| {
                let entries = maps.value_offsets()[row]..maps.value_offsets()[row + 1];
                enclose(out, *b"{}", ",", entries, |at, out| {
                    key(at as usize, out);
                    out.push(b':');
                    item(at as usize, out);
                });
            })
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            Box::new(|row, out| _ = serde_json::to_writer(out, texts.value(row)))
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
        bare if bare.is_numeric() || *bare == DataType::Boolean => printer(array, Style::File)?,
        _ => escaped(notation.printer(array)?),
    })
}

/// One pass without an early exit, so that it is vectorised.
fn needs_escape(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |any, byte| any | (*byte < b' ') | (*byte == b'"') | (*byte == b'\\'))
}

/// Makes a string of whatever `print` writes.
fn escaped(print: Printer) -> Printer {
    Box::new(move |row, out| {
        let start = out.len();
        quoted(out, |out| print(row, out));
        let content = &out[start + 1..out.len() - 1];
        if needs_escape(content) {
            let text = String::from_utf8_lossy(content).into_owned();
            out.truncate(start);
            _ = serde_json::to_writer(out, &text);
        }
    })
}
