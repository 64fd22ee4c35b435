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

mod pack;
mod sort;
mod unpack;

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

pub use self::pack::write_binary;
pub use self::unpack::{column, unpack};
use crate::texts::put_part;
use crate::{Error, Result};

/// A row of up to so many bytes is copied without a call.
const COPIED: usize = 48;

/// Calls a function that is generic over the [`width`] of a number, which is at most 32.
macro_rules! by_width {
    ($width:expr, $function:ident $arguments:tt) => {
        match $width {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            8 => $function::<8> $arguments,
            16 => $function::<16> $arguments,
            _ => $function::<32> $arguments,
        }
    };
}
use by_width;

/// Packed rows, end to end.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Packed {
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

    /// Adds a row that is packed already.
    #[inline]
    pub fn push_bytes(&mut self, row: &[u8]) {
        self.push(|out| out.extend_from_slice(row));
    }

    /// Adds the row that is made of `parts`, end to end.
    #[inline]
    pub fn push_parts(&mut self, parts: &[&[u8]]) {
        self.push(|out| parts.iter().for_each(|part| out.extend_from_slice(part)));
    }

    /// Takes all rows away, and keeps their memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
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
        &self.bytes[self.start(row)..self.ends[row]]
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |previous| self.ends[previous])
    }

    /// The rows at these `places`.
    pub fn take(&self, places: &[u32]) -> Self {
        let mut taken = Self::default();
        taken.reserve(places.len(), self.bytes.len() / self.len().max(1) * places.len() + COPIED);
        for row in places.iter().map(|row| *row as usize) {
            taken.push(|out| put_part::<COPIED>(out, &self.bytes, self.start(row)..self.ends[row]));
        }
        taken
    }

    /// All rows, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |end| &self.bytes[std::mem::replace(&mut start, *end)..*end])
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

/// The length of the prefix that both have.
#[inline]
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut start = 0;
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        match u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b) {
            0 => start += 8,
            other => return start + other.trailing_zeros() as usize / 8,
        }
    }
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

/// As bytes compare, but without a call, which takes longer than a short row does.
#[inline]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let same = common_prefix(a, b);
    a.get(same).cmp(&b.get(same))
}

/// As `==`, for the same reason.
#[inline]
pub fn are_equal(a: &[u8], b: &[u8]) -> bool {
    match (a.last_chunk::<8>(), b.last_chunk::<8>()) {
        _ if a.len() != b.len() => false,
        (Some(own), Some(other)) if a.len() <= 16 => own == other && a[..8] == b[..8],
        (Some(own), Some(other)) => own == other && a == b,
        _ => a.iter().zip(b).all(|(a, b)| a == b),
    }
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
#[inline]
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn width(of: &DataType) -> Result<usize> {
    of.primitive_width()
        .ok_or_else(|| Error::Internal(format!("cannot store a value of type {of}")))
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        BooleanArray, Date32Array, Decimal128Array, Float64Array, Int32Array, ListArray,
        StringArray, StructArray,
    };
    use arrow::datatypes::{Field, Fields, Int32Type};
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
        fn rows_of_one_size_are_packed_the_same_with_no_null_beside_them(
            values in prop::collection::vec(any::<(f64, i32, bool)>(), 1..12),
        ) {
            let all = || values.iter().map(Some).chain([None]);
            let columns: [ArrayRef; 3] = [
                Arc::new(Float64Array::from_iter(all().map(|it| Some(it?.0)))),
                Arc::new(BooleanArray::from_iter(all().map(|it| Some(it?.2)))),
                Arc::new(Int32Array::from_iter(all().map(|it| Some(it?.1)))),
            ];
            let even = columns.each_ref().map(|it| it.slice(0, values.len()));
            prop_assert_eq!(&packed(&even), &packed(&columns)[..values.len()]);
        }

        #[test]
        fn rows_are_equal_only_in_all_their_bytes(row in "a{0,20}", place in 0..40_usize) {
            let mut other = row.clone().into_bytes();
            other.get_mut(place).into_iter().for_each(|byte| *byte = 0);
            prop_assert_eq!(are_equal(row.as_bytes(), &other), row.as_bytes() == other);
            prop_assert!(!are_equal((row.clone() + "a").as_bytes(), row.as_bytes()));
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
