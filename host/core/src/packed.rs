//! A row's values as one string of bytes: the form of keys, and of state in the checkpoint.
//!
//! Arrow's row format would serve, but it may change with any release and checkpoints may not.
//! This layout is part of the checkpoint's format. A value is the byte 0 for NULL, or 1 and then:
//!
//! | Type | Bytes |
//! |---|---|
//! | BOOLEAN | 0 or 1 |
//! | numbers, times | Arrow's value, big-endian, with the top bit flipped |
//! | STRING | each byte of its UTF-8 plus one, then 0 |
//! | BINARY | its bytes, with 255 after each 0, then 0 and 0 |
//! | STRUCT | its fields |
//! | ARRAY, MAP | 1 and an item, for each item or entry, then 0 |
//!
//! A negative float has all its bits flipped.
//! Packed rows therefore sort as bytes the way that Spark sorts their values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray, StructArray,
    make_array, new_null_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};

use crate::lists::Lists;
use crate::pool::Pool;
use crate::texts::{SHORT, bytes_of, overwrite, part_of, put_part};
use crate::{Error, Failures, Result, types};

type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Packed rows, end to end.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Packed {
    /// Packs `rows` rows. With no columns each is empty.
    pub fn new(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        if let [only] = columns
            && let Some(texts) = only.as_string_opt().filter(|it| it.null_count() == 0)
        {
            return Ok(Self::of_texts(texts));
        }
        let writers = writers(columns)?;
        let mut packed =
            Self { bytes: Vec::with_capacity(16 * rows), ends: Vec::with_capacity(rows) };
        for row in 0..rows {
            packed.push(|bytes| writers.iter().for_each(|write| write(row, bytes)));
        }
        Ok(packed)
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

    /// Makes room for so many more rows, of so many bytes together.
    pub fn reserve(&mut self, rows: usize, bytes: usize) {
        self.ends.reserve(rows);
        self.bytes.reserve(bytes);
    }

    /// Adds a row, which `write` appends to the bytes of all.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// One row.
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        let start = row.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[row]]
    }

    /// All rows, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |end| &self.bytes[std::mem::replace(&mut start, *end)..*end])
    }

    /// The numbers of its rows, in the order of their bytes.
    pub fn sorted(&self, pool: &Pool) -> Vec<u32> {
        // Most rows differ in their first bytes, which then spare a look at them.
        let heads = self.iter().map(head).map(|it| [(it >> 64) as u64, it as u64]);
        let (mut order, whole) =
            (Vec::from_iter(heads.zip(0..)), |row: u32| self.get(row as usize));
        pool.sort_by(&mut order, |a, b| a.0.cmp(&b.0).then_with(|| whole(a.1).cmp(whole(b.1))));
        order.iter().map(|(_, row)| *row).collect()
    }

    /// As a column of type BINARY, with NULL in the rows that `nulls` says.
    pub fn into_column(self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::try_from_lengths(self.iter().map(<[u8]>::len));
        let offsets = offsets.map_err(|_| Error::TooLarge)?;
        Ok(Arc::new(BinaryArray::try_new(offsets, self.bytes.into(), nulls)?))
    }

    /// The memory that they take, in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends)
    }
}

fn writers(columns: &[ArrayRef]) -> Result<Vec<Writer<'_>>> {
    columns.iter().map(|column| writer(column)).collect()
}

fn writer(array: &dyn Array) -> Result<Writer<'_>> {
    fn present<'a>(array: &dyn Array, write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
        let nulls = array.logical_nulls();
        Box::new(move |row, out| {
            let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            out.push(valid.into());
            if valid {
                write(row, out);
            }
        })
    }
    Ok(match array.data_type() {
        DataType::Null => present(array, |_, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean();
            present(array, |row, out| out.push(values.value(row).into()))
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            let first = values.offsets().first() as usize;
            let raised = Vec::from_iter(bytes_of(values).iter().map(|byte| byte + 1));
            present(array, move |row, out| {
                let part = part_of(values, row);
                put_part::<SHORT>(out, &raised, part.start - first..part.end - first);
                out.push(0);
            })
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>();
            present(array, |row, out| write_binary(out, values.value(row)))
        }
        DataType::Struct(_) => {
            let fields = writers(array.as_struct().columns())?;
            present(array, move |row, out| fields.iter().for_each(|field| field(row, out)))
        }
        DataType::List(_) | DataType::Map(..) => {
            let lists = Lists::of(array)?;
            let items = Packed::new(std::slice::from_ref(&lists.items), lists.items.len())?;
            present(array, move |row, out| {
                for item in lists.row(row).unwrap_or_default() {
                    out.push(1);
                    out.extend_from_slice(items.get(item));
                }
                out.push(0);
            })
        }
        other => {
            let (width, is_float, data) = (width(other)?, other.is_floating(), array.to_data());
            let values = data.buffers()[0].slice(data.offset() * width);
            present(array, move |row, out| {
                if let (Ok(word), false) = (values[row * width..][..width].try_into(), is_float) {
                    return out
                        .extend_from_slice(&(u64::from_le_bytes(word) ^ 1 << 63).to_be_bytes());
                }
                let start = out.len();
                out.extend(values[row * width..][..width].iter().rev());
                if is_float && out[start] >= 0x80 {
                    invert(&mut out[start..]);
                } else {
                    out[start] ^= 0x80;
                }
            })
        }
    })
}

/// Adds a BINARY to `out`, without the byte that says that it is not NULL.
#[inline]
pub fn write_binary(out: &mut Vec<u8>, value: &[u8]) {
    out.reserve(2 * value.len() + 2);
    for byte in value {
        out.push(*byte);
        if *byte == 0 {
            out.push(255);
        }
    }
    out.extend([0, 0]);
}

/// The first 16 bytes of a row, or all and then zeros, as a number that sorts as they do.
#[inline]
pub fn head(row: &[u8]) -> u128 {
    u128::from_be_bytes(row.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..row.len()].copy_from_slice(row);
        padded
    }))
}

/// Reverses the order of packed values.
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn width(of: &DataType) -> Result<usize> {
    of.primitive_width()
        .ok_or_else(|| Error::Internal(format!("cannot store a value of type {of}")))
}

/// The columns of `fields`, from rows that were packed with those types.
pub fn unpack(mut rows: Vec<&[u8]>, fields: &Fields) -> Result<Vec<ArrayRef>> {
    fields.iter().map(|field| column(&mut rows, field.data_type())).collect()
}

/// Takes one value off the front of each row. A row that is used up gives NULL.
pub fn column(rows: &mut [&[u8]], of: &DataType) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(rows.len());
    for row in rows {
        values.push(next_value(row, of)?);
    }
    let nulls = Some(NullBuffer::from_iter(values.iter().map(Option::is_some)));
    let or_empty = values.iter().map(|value| value.unwrap_or_default());
    Ok(match of {
        DataType::Null => new_null_array(of, values.len()),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(or_empty.map(|value| value == [1]).collect(), nulls))
        }
        DataType::Utf8 => {
            let offsets = OffsetBuffer::from_lengths(or_empty.clone().map(<[u8]>::len));
            let bytes: Buffer = or_empty.flatten().map(|byte| byte - 1).collect();
            Arc::new(StringArray::try_new(offsets, bytes, nulls)?)
        }
        DataType::Binary => {
            let mut plain = Packed::default();
            for value in or_empty {
                let mut parts = value.split_inclusive(|byte| *byte == 0);
                plain.push(|out| {
                    out.extend_from_slice(parts.next().unwrap_or_default());
                    parts.for_each(|part| out.extend_from_slice(&part[1..]));
                });
            }
            plain.into_column(nulls)?
        }
        DataType::Struct(fields) => Arc::new(StructArray::try_new(
            fields.clone(),
            unpack(or_empty.collect(), fields)?,
            nulls,
        )?),
        _ if let Some(item) = types::item(of) => {
            let (mut items, mut offsets) = (Vec::new(), vec![0]);
            for mut rest in or_empty {
                while rest.split_off_first().is_some() {
                    items.push(rest);
                    next_value(&mut rest, &item)?;
                }
                offsets.push(items.len() as i32);
            }
            let (offsets, items) = (OffsetBuffer::new(offsets.into()), column(&mut items, &item)?);
            Lists { offsets, items, nulls }.into_column(of, &mut Failures::default())?
        }
        other => {
            let width = width(other)?;
            let mut bytes = MutableBuffer::from_len_zeroed(values.len() * width);
            for (native, packed) in bytes.chunks_mut(width).zip(or_empty) {
                native.iter_mut().rev().zip(packed).for_each(|(native, packed)| *native = *packed);
                if other.is_floating() && native[width - 1] < 0x80 {
                    invert(native);
                } else {
                    native[width - 1] ^= 0x80;
                }
            }
            let data = ArrayData::builder(other.clone()).len(values.len()).nulls(nulls);
            make_array(data.add_buffer(bytes.into()).build()?)
        }
    })
}

/// Takes a value off the front of `row`. Unless it is NULL, gives its bytes without what ends them.
fn next_value<'a>(row: &mut &'a [u8], of: &DataType) -> Result<Option<&'a [u8]>> {
    if row.split_off_first() != Some(&1) {
        return Ok(None);
    }
    let mut rest = *row;
    let (length, end) = match of {
        DataType::Boolean => (Some(1), 0),
        DataType::Utf8 => (row.iter().position(|byte| *byte == 0), 1),
        DataType::Binary => (row.windows(2).position(|pair| pair == [0, 0]), 2),
        DataType::Struct(fields) => {
            for field in fields {
                next_value(&mut rest, field.data_type())?;
            }
            (Some(row.len() - rest.len()), 0)
        }
        _ if let Some(item) = types::item(of) => {
            while let [1, more @ ..] = rest {
                rest = more;
                next_value(&mut rest, &item)?;
            }
            (Some(row.len() - rest.len()), 1)
        }
        other => (Some(width(other)?), 0),
    };
    match length.and_then(|length| Some(&row.split_off(..length + end)?[..length])) {
        None => Err(Error::Damaged("stored state is cut short".into())),
        value => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, Decimal128Array, Float64Array, Int32Array, ListArray};
    use arrow::datatypes::{Field, Int32Type};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn packed(columns: &[ArrayRef]) -> Vec<Vec<u8>> {
        Packed::new(columns, columns[0].len()).unwrap().iter().map(<[u8]>::to_vec).collect()
    }

    #[test]
    fn the_stored_layout_does_not_change() {
        let columns: [ArrayRef; 4] = [
            Arc::new(StringArray::from(vec!["ab"])),
            Arc::new(Int32Array::from(vec![258])),
            Arc::new(Float64Array::from(vec![None])),
            Arc::new(BinaryArray::from_vec(vec![b"\0"])),
        ];
        assert_eq!(packed(&columns)[0], b"\x01bc\0\x01\x80\0\x01\x02\0\x01\0\xFF\0\0");
        assert_eq!(packed(&columns[..1])[0], b"\x01bc\0");
    }

    type Row = (Option<String>, Option<i32>, Option<bool>, Option<i64>, Option<Vec<Option<i32>>>);

    fn columns_of(rows: &[Row]) -> [ArrayRef; 6] {
        let texts: ArrayRef =
            Arc::new(rows.iter().map(|row| row.0.clone()).collect::<StringArray>());
        let inner = Fields::from(vec![Field::new("text", DataType::Utf8, true)]);
        let present = rows.iter().map(|row| row.2 != Some(false)).collect();
        [
            texts.clone(),
            Arc::new(rows.iter().map(|row| row.1).collect::<Date32Array>()),
            Arc::new(rows.iter().map(|row| row.2).collect::<BooleanArray>()),
            Arc::new(rows.iter().map(|row| row.3.map(i128::from)).collect::<Decimal128Array>()),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                rows.iter().map(|row| row.4.clone()),
            )),
            Arc::new(StructArray::new(inner, vec![texts], Some(present))),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1),  ..Default::default() })]

        #[test]
        fn packed_rows_sort_as_their_values(
            rows in prop::collection::vec(
                (prop::collection::vec(prop::sample::select(&[0, 1, 255_u8][..]), 0..3), -3..3_i32),
                1..20,
            )
        ) {
            let columns: [ArrayRef; 2] = [
                Arc::new(BinaryArray::from_iter_values(rows.iter().map(|row| &row.0))),
                Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.1.into()))),
            ];
            let mut both: Vec<_> = packed(&columns).into_iter().zip(&rows).collect();
            let fields = columns.iter().map(|c| Field::new("c", c.data_type().clone(), true));
            let unpacked = unpack(both.iter().map(|it| &*it.0).collect(), &fields.collect());
            prop_assert_eq!(unpacked.unwrap(), columns);
            both.sort();
            prop_assert!(both.iter().map(|it| it.1).is_sorted());
        }

        #[test]
        fn a_string_is_packed_the_same_with_no_null_beside_it(
            texts in prop::collection::vec("[a\0é]{0,40}", 1..12),
        ) {
            let rows = texts.len();
            let column: ArrayRef = Arc::new(StringArray::from_iter(texts.into_iter().map(Some).chain([None])));
            prop_assert_eq!(&packed(&[column.slice(1, rows - 1)]), &packed(&[column])[1..rows]);
        }

        #[test]
        fn what_is_packed_unpacks_the_same(rows in prop::collection::vec(any::<Row>(), 2..12)) {
            let columns = columns_of(&rows).map(|column| column.slice(1, rows.len() - 1));
            let fields = columns.iter().map(|c| Field::new("c", c.data_type().clone(), true));
            let packed = packed(&columns);
            let unpacked = unpack(packed.iter().map(Vec::as_slice).collect(), &fields.collect());
            prop_assert_eq!(unpacked.unwrap(), columns);
        }
    }
}
