//! Copies strings, and makes columns of them.
//!
//! Most strings are short, and a call of `memcpy`, which Arrow makes for each, takes longer than
//! the copying. So these copy fixed lengths, which need no call.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, StringArray, UInt32Array};
use arrow::buffer::OffsetBuffer;

use crate::{Error, Result};

/// The longest string that is copied without a call.
pub const SHORT: usize = 32;
/// The same for a line.
const LINE: usize = 128;

/// Builds a column of strings.
pub struct Texts {
    bytes: Vec<u8>,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl Texts {
    /// With room for `rows` strings of `bytes` bytes in all. It grows past either.
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        let bytes = Vec::with_capacity(bytes + SHORT);
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { bytes, offsets, nulls: NullBufferBuilder::new(rows) }
    }

    /// Appends a row.
    #[inline(always)]
    pub fn push(&mut self, value: Option<&str>) {
        put_whole(&mut self.bytes, value.unwrap_or_default().as_bytes());
        self.offsets.push(self.bytes.len() as i32);
        self.nulls.append(value.is_some());
    }

    /// The column of its rows.
    #[allow(unsafe_code, reason = "checking the text again costs 4% of a join of CSV to JSON")]
    pub fn finish(mut self) -> Result<StringArray> {
        check_size(self.bytes.len())?;
        let (offsets, nulls) = (OffsetBuffer::new(self.offsets.into()), self.nulls.finish());
        // SAFETY: Whole strings were put end to end, each with its offset, and no offset has
        // overflowed. There is a bit for each string, or for none.
        Ok(unsafe { StringArray::new_unchecked(offsets, self.bytes.into(), nulls) })
    }
}

fn check_size(bytes: usize) -> Result<()> {
    i32::try_from(bytes).map(drop).map_err(|_| Error::TooLarge)
}

/// The rows of `array` at `places`, as Arrow's `take` gives them.
///
/// A large array is mostly not in the cache. Its offsets and its bytes are fetched in loops that do
/// little else, so that the processor waits for many at once.
pub fn take(array: &dyn Array, places: &UInt32Array) -> Result<ArrayRef> {
    let has_nulls = array.null_count() + places.null_count() > 0;
    let (Some(texts), false) = (array.as_string_opt(), has_nulls) else {
        return Ok(arrow::compute::take(array, places, None)?);
    };
    let parts = Vec::from_iter(places.values().iter().map(|at| part_of(texts, *at as usize)));
    let size = parts.iter().map(Range::len).sum();
    check_size(size)?;
    let mut taken = Texts::with_capacity(parts.len(), size);
    let (mut end, source) = (0, texts.value_data());
    taken.bytes.resize(size + SHORT, 0);
    let bytes = &mut taken.bytes[..];
    taken.offsets.extend(parts.into_iter().map(move |part| {
        end = overwrite::<16>(bytes, end, source, part);
        end as i32
    }));
    taken.bytes.truncate(size);
    Ok(Arc::new(taken.finish()?))
}

/// A column of these parts of `text`, which are about as long as lines are.
pub fn cut(text: &str, parts: impl Iterator<Item = Range<usize>>) -> Result<StringArray> {
    let mut texts = Texts::with_capacity(0, text.len() + LINE);
    for part in parts {
        assert!(text.get(part.clone()).is_some(), "a part must be whole characters");
        put_part::<LINE>(&mut texts.bytes, text.as_bytes(), part);
        texts.offsets.push(texts.bytes.len() as i32);
    }
    texts.finish()
}

/// The bytes of all rows of `texts`, which may be a slice of a longer column.
pub fn bytes_of(texts: &StringArray) -> &[u8] {
    &texts.value_data()[texts.offsets().first() as usize..texts.offsets().last() as usize]
}

/// Where the value in `row` lies among the bytes of `texts`.
#[inline(always)]
pub fn part_of(texts: &StringArray, row: usize) -> Range<usize> {
    texts.value_offsets()[row] as usize..texts.value_offsets()[row + 1] as usize
}

/// Appends a part of `bytes`. It copies too much and takes back the excess, which needs no branch
/// that the processor could guess wrong.
#[inline(always)]
pub fn put_part<const LENGTH: usize>(out: &mut Vec<u8>, bytes: &[u8], part: Range<usize>) {
    match bytes[part.start..].first_chunk::<LENGTH>() {
        Some(more) if part.len() <= LENGTH => {
            let end = out.len() + part.len();
            out.extend_from_slice(more);
            out.truncate(end);
        }
        _ => put_by_call(out, &bytes[part]),
    }
}

/// Copies a part of `bytes` to `at`, and says where it ends. It may spoil `LENGTH` bytes from `at`
/// on, and `out` must have them.
#[inline(always)]
pub fn overwrite<const LENGTH: usize>(
    out: &mut [u8],
    at: usize,
    bytes: &[u8],
    part: Range<usize>,
) -> usize {
    let length = part.end - part.start;
    match bytes.get(part.start..part.start + LENGTH) {
        Some(more) if length <= LENGTH => out[at..at + LENGTH].copy_from_slice(more),
        _ => copy_by_call(&mut out[at..at + length], &bytes[part]),
    }
    at + length
}

/// Appends `bytes`, past which nothing may be read. Pieces that overlap cover any short length.
#[inline(always)]
fn put_whole(out: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn pieces<const LENGTH: usize>(out: &mut Vec<u8>, bytes: &[u8], starts: &[usize]) {
        let start = out.len();
        out.extend_from_slice(&[0; SHORT]);
        let room = &mut out[start..][..SHORT];
        starts.iter().for_each(|at| room[*at..][..LENGTH].copy_from_slice(&bytes[*at..][..LENGTH]));
        out.truncate(start + bytes.len());
    }
    match bytes.len() {
        length @ 4..=16 => {
            let second = length / 8 * 4;
            pieces::<4>(out, bytes, &[0, second, length - 4 - second, length - 4]);
        }
        0 => {}
        length @ 1..4 => pieces::<1>(out, bytes, &[0, length / 2, length - 1]),
        length @ 17..=SHORT => pieces::<16>(out, bytes, &[0, length - 16]),
        _ => put_by_call(out, bytes),
    }
}

/// These two stand apart, or the compiler would fold the copies of a fixed length into their call.
#[inline(never)]
fn copy_by_call(out: &mut [u8], bytes: &[u8]) {
    out.copy_from_slice(bytes);
}

#[inline(never)]
fn put_by_call(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn its_columns_are_those_that_arrow_makes(
            values in prop::collection::vec(prop::option::weighted(0.95, "[a-zé]{0,40}"), 2..20),
            picks in prop::collection::vec(any::<u32>(), 0..30),
        ) {
            let (mut ours, theirs) = (Texts::with_capacity(0, 0), StringArray::from(values));
            theirs.iter().for_each(|value| ours.push(value));
            prop_assert_eq!(&ours.finish().unwrap(), &theirs);

            let sliced = theirs.slice(1, theirs.len() - 1);
            let places = picks.iter().map(|pick| pick % sliced.len() as u32).collect();
            let expected = arrow::compute::take(&sliced, &places, None).unwrap();
            prop_assert_eq!(&take(&sliced, &places).unwrap(), &expected);
        }
    }
}
