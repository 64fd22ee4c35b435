//! Whole tables as JSON Lines.
//!
//! Each column is first made ready as bytes, which most strings are already. The size of the lines
//! is then known, and writing them is only copying.

use std::borrow::Cow;

use arrow::array::{Array, RecordBatch, StringArray};
use arrow::buffer::NullBuffer;
use wasmhost_core::Result;
use wasmhost_core::texts::{SHORT, bytes_of, overwrite};

use super::write::{Notation, key, value};

/// One line for each row.
pub fn lines(table: &RecordBatch, notation: &Notation) -> Result<Vec<u8>> {
    let columns = table.schema_ref().fields().iter().zip(table.columns());
    let members = columns.map(|(field, column)| Member::new(field.name(), column, notation));
    let members = members.collect::<Result<Vec<_>>>()?;
    let size = members.iter().map(Member::size).sum::<usize>() + "{}\n".len() * table.num_rows();
    let mut out = vec![0; size + SHORT];
    let mut at = 0;
    for row in 0..table.num_rows() {
        let start = at;
        for member in &members {
            at = member.put(row, &mut out, at);
        }
        // It takes the place of the first comma.
        out[start] = b'{';
        at = at.max(start + 1) + 2;
        out[at - 2..at].copy_from_slice(b"}\n");
    }
    out.truncate(at);
    Ok(out)
}

/// One column of the lines.
struct Member<'a> {
    /// A comma, its key, a colon, and the quote if it `is_quoted`. Padding follows them.
    opening: Vec<u8>,
    opening_length: usize,
    /// Whether its values still lack their quotes.
    is_quoted: bool,
    values: Cow<'a, [u8]>,
    /// Where each row's value begins, and then where the last one ends.
    bounds: Vec<usize>,
    /// The rows that have it.
    shown: Option<NullBuffer>,
}

impl<'a> Member<'a> {
    fn new(name: &str, column: &'a dyn Array, notation: &Notation) -> Result<Self> {
        let shown = notation.shown(column);
        let plain = notation.plain(column);
        let is_quoted = plain.is_some();
        let (values, bounds) = match plain {
            Some(texts) => borrowed(texts),
            None => printed(column, shown.as_ref(), notation)?,
        };
        let mut opening =
            [",", &key(name)?, if is_quoted { "\"" } else { "" }].concat().into_bytes();
        let opening_length = opening.len();
        opening.resize(opening_length.max(SHORT), 0);
        Ok(Self { opening, opening_length, is_quoted, values, bounds, shown })
    }

    /// At most how many bytes it adds to the lines.
    fn size(&self) -> usize {
        let rows = self.bounds.len() - 1 - self.shown.as_ref().map_or(0, NullBuffer::null_count);
        self.values.len() + rows * (self.opening_length + 1)
    }

    /// Writes its part of a line `at` a place, and says where that ends.
    #[inline(always)]
    fn put(&self, row: usize, out: &mut [u8], at: usize) -> usize {
        if self.shown.as_ref().is_some_and(|shown| shown.is_null(row)) {
            return at;
        }
        let at = overwrite::<SHORT>(out, at, &self.opening, 0..self.opening_length);
        let at = overwrite::<SHORT>(out, at, &self.values, self.bounds[row]..self.bounds[row + 1]);
        out[at] = b'"';
        at + usize::from(self.is_quoted)
    }
}

type Values<'a> = (Cow<'a, [u8]>, Vec<usize>);

fn borrowed(texts: &StringArray) -> Values<'_> {
    let first = texts.offsets().first();
    let bounds = texts.offsets().iter().map(|offset| (offset - first) as usize);
    (bytes_of(texts).into(), bounds.collect())
}

fn printed(
    column: &dyn Array,
    shown: Option<&NullBuffer>,
    notation: &Notation,
) -> Result<Values<'static>> {
    let print = value(column, notation)?;
    let mut bytes = Vec::new();
    let mut bounds = vec![0];
    bounds.extend((0..column.len()).map(|row| {
        if shown.is_none_or(|shown| shown.is_valid(row)) {
            print(row, &mut bytes);
        }
        bytes.len()
    }));
    Ok((bytes.into(), bounds))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};
    use proptest::option::of;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Map, Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_are_those_that_serde_json_writes(
            rows in prop::collection::vec((of("[a-zé]{0,40}"), of(any::<i64>()), of("[a\"\\\\\n]{0,2}")), 1..9),
            name in "c[a\"]{0,40}",
            null_fields: bool,
        ) {
            let columns: [(&str, ArrayRef); 3] = [
                ("a", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.0.clone())))),
                ("b", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.1)))),
                (&name, Arc::new(StringArray::from_iter(rows.iter().map(|row| row.2.clone())))),
            ];
            let table = RecordBatch::try_from_iter(columns).unwrap().slice(1, rows.len() - 1);
            let ours = lines(&table, &Notation { null_fields, ..Notation::default() }).unwrap();

            let theirs = rows[1..].iter().map(|(a, b, c)| {
                let members = [("a", json!(a)), ("b", json!(b)), (&name, json!(c))].into_iter();
                let shown = members.filter(|(_, value)| null_fields || !value.is_null());
                let object: Map<_, _> = shown.map(|(key, value)| (key.into(), value)).collect();
                format!("{}\n", Value::from(object))
            });
            prop_assert_eq!(String::from_utf8(ours).unwrap(), theirs.collect::<String>());
        }
    }
}
