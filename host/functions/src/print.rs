//! Values as text.

use std::io::Write;

use arrow::array::{Array, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use wasmhost_core::texts::{SHORT, part_of, put_part};
use wasmhost_core::{Error, Result, types};

use crate::calendar::{self, MICROS_PER_DAY};
use crate::interval;

/// Appends the value in a row of some array to a buffer. The value must not be NULL.
pub type Printer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Spark prints timestamps and bytes differently in different places.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// As `CAST(… AS STRING)`: `2024-02-29 13:45:30.25`, and bytes as they are.
    Cast,
    /// As in a data file: `2024-02-29T13:45:30.250Z`, and bytes in Base64.
    File,
    /// As on the console: like a cast, but bytes as `[68 69]` and `NULL` in capitals.
    Console,
}

/// A printer for the values of `array`.
pub fn printer(array: &dyn Array, style: Style) -> Result<Printer<'_>> {
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(|row, out| put(out, if values.value(row) { "true" } else { "false" }))
        }
        DataType::Int8 => each::<Int8Type>(array, integer),
        DataType::Int16 => each::<Int16Type>(array, integer),
        DataType::Int32 => each::<Int32Type>(array, integer),
        DataType::Int64 => each::<Int64Type>(array, integer),
        DataType::Float32 => each::<Float32Type>(array, float),
        DataType::Float64 => each::<Float64Type>(array, float),
        &DataType::Decimal128(_, scale) => {
            each::<Decimal128Type>(array, move |value, out| decimal(value, scale as usize, out))
        }
        DataType::Date32 => each::<Date32Type>(array, |days, out| date(days.into(), out)),
        DataType::Timestamp(_, zone) => {
            let ends_in_zone = style == Style::File && zone.is_some();
            each::<TimestampMicrosecondType>(array, move |micros, out| {
                timestamp(micros, style, out);
                out.extend(ends_in_zone.then_some(b'Z'));
            })
        }
        of if types::is_interval(of) => interval::printer(array)?,
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            Box::new(|row, out| put_part::<SHORT>(out, values.value_data(), part_of(values, row)))
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            Box::new(move |row, out| bytes(values.value(row), style, out))
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let item = nullable(lists.values(), style)?;
            Box::new(move |row, out| {
                let items = lists.value_offsets()[row]..lists.value_offsets()[row + 1];
                enclose(out, *b"[]", ", ", items, |at, out| item(at as usize, out));
            })
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (key, value) = (printer(maps.keys(), style)?, nullable(maps.values(), style)?);
            Box::new(move |row, out| {
                let entries = maps.value_offsets()[row]..maps.value_offsets()[row + 1];
                enclose(out, *b"{}", ", ", entries, |at, out| {
                    key(at as usize, out);
                    put(out, " -> ");
                    value(at as usize, out);
                });
            })
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| nullable(field, style));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| enclose(out, *b"{}", ", ", &fields, |f, out| f(row, out)))
        }
        other => return Err(Error::Internal(format!("cannot print a value of type {other}"))),
    })
}

/// As [`printer`], but it takes NULL too and prints a word for it.
pub fn nullable(array: &dyn Array, style: Style) -> Result<Printer<'_>> {
    let word = if style == Style::Console { "NULL" } else { "null" };
    Ok(or_else(array, word, printer(array, style)?))
}

/// Prints `word` for the NULLs of `array`, and leaves its other values to `printer`.
pub fn or_else<'a>(array: &dyn Array, word: &'static str, printer: Printer<'a>) -> Printer<'a> {
    let Some(nulls) = array.logical_nulls() else { return printer };
    Box::new(move |row, out| if nulls.is_null(row) { put(out, word) } else { printer(row, out) })
}

/// Prints `items` between two brackets, with `separator` between them.
pub fn enclose<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    separator: &str,
    items: impl IntoIterator<Item = T>,
    mut print: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            put(out, separator);
        }
        print(item, out);
    }
    out.push(close);
}

/// One value much as a query would spell it, with quotes around text.
pub fn literal_text(array: &dyn Array, row: usize) -> String {
    let mut out = Vec::new();
    nullable(array, Style::Console).into_iter().for_each(|print| print(row, &mut out));
    let text = String::from_utf8_lossy(&out);
    let is_text = *array.data_type() == DataType::Utf8 && array.is_valid(row);
    if is_text { format!("'{text}'") } else { text.into_owned() }
}

/// As [`literal_text`], but cut to a length that suits a message.
pub fn quote(array: &dyn Array, row: usize) -> String {
    let mut text = literal_text(array, row);
    if let Some((end, _)) = text.char_indices().nth(80) {
        text.replace_range(end.., "…");
    }
    text
}

pub(super) fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    print: impl Fn(T::Native, &mut Vec<u8>) + 'a,
) -> Printer<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| print(values[row], out))
}

pub(super) fn put(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(text.as_bytes());
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    put(out, itoa::Buffer::new().format(value));
}

/// Java's way: plain from 0.001 up to ten million, else as `1.0E7`, and always with a point.
pub(super) fn float<T: ryu::Float + std::fmt::LowerExp + Into<f64>>(value: T, out: &mut Vec<u8>) {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        put(out, if wide > 0.0 { "Infinity" } else { "-Infinity" });
    } else if wide == 0.0 || wide.is_nan() || (1e-3..1e7).contains(&wide.abs()) {
        put(out, ryu::Buffer::new().format(value));
    } else {
        let text = format!("{value:e}");
        put(out, &text.replace('e', if text.contains('.') { "E" } else { ".0E" }));
    }
}

pub(super) fn decimal(value: i128, scale: usize, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    padded(value.unsigned_abs(), scale + 1, out);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

#[inline]
pub(super) fn padded(value: impl itoa::Integer + TryInto<u8>, width: usize, out: &mut Vec<u8>) {
    if let (Ok(small @ ..100), 2) = (value.try_into(), width) {
        return out.extend_from_slice(&[b'0' + small / 10, b'0' + small % 10]);
    }
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    put(out, digits);
}

fn date(days: i64, out: &mut Vec<u8>) {
    let [year, month, day] = calendar::date(days);
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    padded(year.abs(), 4, out);
    for part in [month, day] {
        out.push(b'-');
        padded(part, 2, out);
    }
}

fn timestamp(micros: i64, style: Style, out: &mut Vec<u8>) {
    date(micros.div_euclid(MICROS_PER_DAY), out);
    let [hour, minute, second, fraction] = calendar::time(micros);
    let divider = if style == Style::File { b'T' } else { b' ' };
    for (before, part) in [(divider, hour), (b':', minute), (b':', second)] {
        out.push(before);
        padded(part, 2, out);
    }
    if style == Style::File {
        // Spark always stops at milliseconds. We go on where that would lose something.
        out.push(b'.');
        if fraction % 1000 == 0 {
            padded(fraction / 1000, 3, out)
        } else {
            padded(fraction, 6, out)
        }
    } else if fraction > 0 {
        out.push(b'.');
        padded(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn bytes(value: &[u8], style: Style, out: &mut Vec<u8>) {
    match style {
        Style::Cast => out.extend_from_slice(value),
        Style::File => put(out, &BASE64_STANDARD.encode(value)),
        Style::Console => enclose(out, *b"[]", " ", value, |byte, out| {
            let _ = write!(out, "{byte:02X}");
        }),
    }
}
