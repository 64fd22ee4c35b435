//! Columns to packed rows.
//!
//! The rows are measured first. Each column is then written to all of them in a loop of its own.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;

use super::{Packed, by_width, invert, width};
use crate::Result;
use crate::lists::Lists;
use crate::texts::{SHORT, bytes_of, overwrite, part_of};

struct Column<'a> {
    values: Values<'a>,
    nulls: Option<NullBuffer>,
}

enum Values<'a> {
    /// As Arrow has them.
    Numbers {
        bytes: Buffer,
        width: usize,
        is_float: bool,
    },
    Texts(&'a StringArray),
    /// Packed already, but for the byte that says that they are not NULL.
    Other(Packed),
}

impl Packed {
    /// Packs `rows` rows. With no columns each is empty.
    pub fn new(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        if let [only] = columns
            && let Some(texts) = only.as_string_opt().filter(|it| it.null_count() == 0)
        {
            return Ok(Self::of_texts(texts));
        }
        let columns = columns.iter().map(|it| Column::new(it)).collect::<Result<Vec<_>>>()?;
        if let Some(widths) = columns.iter().map(Column::width).collect::<Option<Vec<_>>>() {
            return Ok(Self::of_even(&columns, &widths, rows));
        }
        let mut ends = vec![columns.len(); rows];
        columns.iter().for_each(|column| column.measure(&mut ends));
        let mut size = 0;
        for end in &mut ends {
            size += std::mem::replace(end, size);
        }
        let mut bytes = vec![0; size];
        columns.iter().for_each(|column| column.write(&mut bytes, &mut ends));
        Ok(Self { bytes, ends })
    }

    /// Rows of one size need not be measured, and each value has the same place in all.
    fn of_even(columns: &[Column], widths: &[usize], rows: usize) -> Self {
        let size = widths.iter().map(|width| 1 + width).sum::<usize>();
        let (mut bytes, mut start) = (vec![1; size * rows], 1);
        for (column, width) in columns.iter().zip(widths) {
            let places = bytes.chunks_exact_mut(size).map(move |row| &mut row[start..]);
            match &column.values {
                Values::Numbers { bytes, is_float, .. } => {
                    by_width!(*width, write_even(bytes, *is_float, places));
                }
                Values::Other(values) => {
                    places
                        .zip(values.iter())
                        .for_each(|(out, it)| out[..*width].copy_from_slice(it));
                }
                Values::Texts(_) => {}
            }
            start += 1 + width;
        }
        Self { bytes, ends: (1..rows + 1).map(|row| row * size).collect() }
    }

    /// The most usual key is one string, and the size of that is known beforehand.
    fn of_texts(texts: &StringArray) -> Self {
        let size = bytes_of(texts).len() + 2 * texts.len();
        let (mut bytes, mut end) = (vec![0; size + SHORT], 0);
        let (out, source) = (&mut bytes[..], texts.value_data());
        let ends = Vec::from_iter(texts.offsets().windows(2).map(move |bounds| {
            out[end] = 0;
            end = overwrite::<SHORT>(out, end + 1, source, bounds[0] as usize..bounds[1] as usize);
            out[end] = u8::MAX;
            end += 1;
            end
        }));
        bytes.truncate(size);
        // This also makes a 1 of the 0 before each string, and a 0 of the 255 after it.
        bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
        Self { bytes, ends }
    }

    fn of_each(rows: usize, write: impl Fn(usize, &mut Vec<u8>)) -> Self {
        let mut packed = Self::default();
        (0..rows).for_each(|row| packed.push(|out| write(row, out)));
        packed
    }
}

impl<'a> Column<'a> {
    fn new(array: &'a dyn Array) -> Result<Self> {
        let rows = array.len();
        let values = match array.data_type() {
            DataType::Utf8 => Values::Texts(array.as_string()),
            DataType::Null => Values::Other(Packed::new(&[], rows)?),
            DataType::Struct(_) => Values::Other(Packed::new(array.as_struct().columns(), rows)?),
            DataType::Boolean => {
                let truths = array.as_boolean();
                Values::Other(Packed::of_each(rows, |row, out| out.push(truths.value(row).into())))
            }
            DataType::Binary => {
                let values = array.as_binary::<i32>();
                Values::Other(Packed::of_each(rows, |at, out| write_binary(out, values.value(at))))
            }
            DataType::List(_) | DataType::Map(..) => {
                let lists = Lists::of(array)?;
                let items = Packed::new(std::slice::from_ref(&lists.items), lists.items.len())?;
                Values::Other(Packed::of_each(rows, |row, out| {
                    for item in lists.row(row).unwrap_or_default() {
                        out.push(1);
                        out.extend_from_slice(items.get(item));
                    }
                    out.push(0);
                }))
            }
            other => {
                let (width, data) = (width(other)?, array.to_data());
                let bytes = data.buffers()[0].slice(data.offset() * width);
                Values::Numbers { bytes, width, is_float: other.is_floating() }
            }
        };
        Ok(Self { values, nulls: array.logical_nulls().filter(|it| it.null_count() > 0) })
    }

    /// That of its values, if they are all there and known to have the same.
    fn width(&self) -> Option<usize> {
        match &self.values {
            _ if self.nulls.is_some() => None,
            Values::Numbers { width, .. } => Some(*width),
            Values::Texts(_) => None,
            Values::Other(values) => {
                let first = values.iter().next()?.len();
                values.iter().all(|it| it.len() == first).then_some(first)
            }
        }
    }

    /// Adds the size of each value that is not NULL to that of its row.
    fn measure(&self, sizes: &mut [usize]) {
        match &self.values {
            Values::Numbers { width, .. } => self.each(sizes, |_, size| *size += width),
            Values::Texts(texts) => {
                self.each(sizes, |row, size| *size += part_of(texts, row).len() + 1);
            }
            Values::Other(values) => self.each(sizes, |row, size| *size += values.get(row).len()),
        }
    }

    /// Writes each value at the end of its row, and moves that on. All of `out` is 0 from there.
    fn write(&self, out: &mut [u8], ends: &mut [usize]) {
        ends.iter_mut().for_each(|end| *end += 1);
        match &self.values {
            Values::Numbers { bytes, width, is_float } => {
                by_width!(*width, write_numbers(self, bytes, *is_float, out, ends));
            }
            Values::Texts(texts) => {
                let first = texts.offsets().first() as usize;
                let raised = Vec::from_iter(bytes_of(texts).iter().map(|byte| byte + 1));
                self.each(ends, |row, end| {
                    let part = part_of(texts, row);
                    put(out, end, &raised[part.start - first..part.end - first]);
                    *end += 1;
                });
            }
            Values::Other(values) => self.each(ends, |row, end| put(out, end, values.get(row))),
        }
    }

    /// Visits the rows whose values are not NULL.
    #[inline(always)]
    fn each(&self, rows: &mut [usize], mut visit: impl FnMut(usize, &mut usize)) {
        match &self.nulls {
            None => rows.iter_mut().enumerate().for_each(|(row, own)| visit(row, own)),
            Some(nulls) => nulls.valid_indices().for_each(|row| visit(row, &mut rows[row])),
        }
    }
}

fn write_numbers<const WIDTH: usize>(
    column: &Column,
    bytes: &[u8],
    is_float: bool,
    out: &mut [u8],
    ends: &mut [usize],
) {
    let (values, _) = bytes.as_chunks::<WIDTH>();
    column.each(
        ends,
        #[inline(always)]
        |row, end| {
            out[*end - 1] = 1;
            write_number(values[row], is_float, &mut out[*end..]);
            *end += WIDTH;
        },
    );
}

fn write_even<'a, const WIDTH: usize>(
    bytes: &[u8],
    is_float: bool,
    places: impl Iterator<Item = &'a mut [u8]>,
) {
    let (values, _) = bytes.as_chunks::<WIDTH>();
    places.zip(values).for_each(|(out, value)| write_number(*value, is_float, out));
}

/// Writes one, as Arrow has it, to the start of `out`.
#[inline(always)]
fn write_number<const WIDTH: usize>(mut value: [u8; WIDTH], is_float: bool, out: &mut [u8]) {
    if is_float && value[WIDTH - 1] >= 0x80 {
        invert(&mut value);
        value[WIDTH - 1] ^= 0x80;
    }
    value.reverse();
    out[..WIDTH].copy_from_slice(&value);
    out[0] = value[0] ^ 0x80;
}

/// Writes a value that is not NULL. The byte that says so comes just before `end`.
#[inline(always)]
fn put(out: &mut [u8], end: &mut usize, value: &[u8]) {
    out[*end - 1] = 1;
    out[*end..][..value.len()].copy_from_slice(value);
    *end += value.len();
}

/// Adds a BINARY to `out`, without the byte that says that it is not NULL.
#[inline]
pub fn write_binary(out: &mut Vec<u8>, value: &[u8]) {
    // Each byte gets a 255, which the next overwrites unless it is needed. So no branch can be guessed wrong.
    let mut end = out.len();
    out.resize(end + 2 * value.len() + 2, 0);
    for byte in value {
        out[end..][..2].copy_from_slice(&[*byte, 255]);
        end += 1 + usize::from(*byte == 0);
    }
    out[end] = 0;
    out.truncate(end + 2);
}
