//! Decoded rows as a chunk.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use wasmhost_core::connector::{Chunk, Decoded, Original};
use wasmhost_core::{Failures, Result};

use super::footer::Footer;
use super::stored::Stored;
use crate::json;
use crate::limits::too_long;
use crate::origin::RecordOrigin;

const CHUNK_BYTES: usize = 256 << 10;

/// How the rows of one file get the columns that are wanted.
pub struct Reading {
    origin: RecordOrigin,
    /// Each of those. If the file has it, with its place among the decoded ones and what it is.
    columns: Vec<(FieldRef, Option<(usize, Stored)>)>,
}

impl Reading {
    /// Gives too the places of the file's columns that are to be decoded. As in Spark, one that it
    /// lacks is NULL.
    pub fn new(footer: &Footer, origin: RecordOrigin) -> Result<(Self, Vec<usize>), String> {
        let (stored, wanted) = (&footer.stored, origin.wanted());
        let places = wanted.iter().map(|field| stored.find(field, ""));
        let places = places.collect::<Result<Vec<_>, _>>()?;
        let decoded = Vec::from_iter(BTreeSet::from_iter(places.iter().flatten().copied()));
        if let Some(first) = wanted.first().filter(|_| decoded.is_empty() && !footer.is_of_a_table)
        {
            return Err(format!("it has no `{}`, nor any other of the columns", first.name()));
        }
        let source = |at| (decoded.partition_point(|it| *it < at), stored.fields[at].1.clone());
        let columns = wanted.iter().cloned().zip(places.iter().map(|place| place.map(source)));
        Ok((Self { columns: columns.collect(), origin }, decoded))
    }
}

/// Consecutive rows, in the types that they were decoded in.
pub struct Rows {
    reading: Arc<Reading>,
    decoded: RecordBatch,
    /// How many rows of the file come before them.
    before: u64,
    bytes: usize,
    /// The limit, if this is one row that is over it.
    exceeded: Option<usize>,
}

impl Rows {
    /// Cuts `batch` into chunks. A row that is over the limit is one by itself.
    pub fn cut(
        batch: &RecordBatch,
        before: u64,
        reading: &Arc<Reading>,
        max_record_bytes: usize,
    ) -> VecDeque<Self> {
        let (sizes, mut start) = (row_sizes(batch.columns(), batch.num_rows()), 0);
        let mut chunks = VecDeque::new();
        while let Some(&first) = sizes.get(start) {
            let exceeded = Some(max_record_bytes).filter(|max| first > *max);
            let (mut count, mut bytes) = (1, first);
            for &size in &sizes[start + 1..] {
                if exceeded.is_some() || size > max_record_bytes || bytes + size > CHUNK_BYTES {
                    break;
                }
                (count, bytes) = (count + 1, bytes + size);
            }
            let (decoded, before) = (batch.slice(start, count), before + start as u64);
            chunks.push_back(Self { reading: reading.clone(), decoded, before, bytes, exceeded });
            start += count;
        }
        chunks
    }

    pub fn count(&self) -> usize {
        self.decoded.num_rows()
    }

    /// Whether it has a row that will be rejected, and not kept whole.
    pub fn loses_some(&self) -> bool {
        let mut failures = Failures::default();
        // Text and plain numbers can always be kept as they are stored.
        let is_plain = |of: &DataType| of.is_integer() || of.is_floating() || of.is_string();
        for (field, stored, values) in self.present() {
            if !matches!(stored, Stored::Plain(of) if is_plain(of)) {
                _ = stored.conform(values, field.data_type(), &mut failures);
            }
        }
        let failed = Vec::from_iter(failures.into_sorted().into_iter().map(|(row, _)| row));
        self.exceeded.is_some() || self.originals(&failed).iter().any(|it| !it.is_whole)
    }

    /// The wanted columns that the file has.
    fn present(&self) -> impl Iterator<Item = (&FieldRef, &Stored, &ArrayRef)> {
        self.reading.columns.iter().filter_map(|(field, source)| {
            source.as_ref().map(|(at, stored)| (field, stored, self.decoded.column(*at)))
        })
    }

    /// One row as JSON, and whether it can be read again from that.
    fn json(&self, row: usize) -> Result<(String, bool)> {
        let (mut members, mut is_whole) = (Vec::new(), true);
        for (field, stored, values) in self.present() {
            let (own, mut failures) = (values.slice(row, 1), Failures::default());
            let mut value = stored.conform(&own, field.data_type(), &mut failures)?;
            if !failures.is_empty() {
                let mut lost = Failures::default();
                value = stored.conform(&own, &stored.lossless(), &mut lost)?;
                // Their Base64 would pass for the text that they are not.
                is_whole &= lost.is_empty() && !has_bytes(value.data_type());
            }
            members.push((Field::new(field.name(), value.data_type().clone(), true), value));
        }
        let (fields, values): (Vec<_>, _) = members.into_iter().unzip();
        let row = StructArray::try_new_with_length(fields.into(), values, None, 1)?;
        Ok((json::to_json(&row, 0)?, is_whole))
    }
}

impl Chunk for Rows {
    fn size(&self) -> usize {
        self.bytes
    }

    fn decode(&self) -> Result<Decoded> {
        if let Some(max) = self.exceeded {
            return self.reading.origin.all_failed(1, &too_long(max));
        }
        let mut failures = Failures::default();
        let columns = self.reading.columns.iter().map(|(field, source)| {
            let Some((at, stored)) = source else {
                return Ok(new_null_array(field.data_type(), self.count()));
            };
            let mut own = Failures::default();
            let column = stored.conform(self.decoded.column(*at), field.data_type(), &mut own);
            failures.absorb(own.within(&format!("column `{}`", field.name())), |row| row);
            column
        });
        let columns = columns.collect::<Result<_>>()?;
        self.reading.origin.complete(columns, self.count(), failures)
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let originals = numbers.iter().map(|row| {
            let json = self.exceeded.is_none().then(|| self.json(*row).ok()).flatten();
            let (json, is_whole) = json.unwrap_or_default();
            self.reading.origin.original(self.before + *row as u64 + 1, json.into(), is_whole)
        });
        originals.collect()
    }
}

fn has_bytes(of: &DataType) -> bool {
    let whole = Schema::new(vec![Field::new("", of.clone(), true)]);
    whole.flattened_fields().iter().any(|part| *part.data_type() == DataType::Binary)
}

/// The bytes of each row once it no longer shares any with another.
fn row_sizes(columns: &[ArrayRef], rows: usize) -> Vec<usize> {
    let mut totals = vec![0; rows];
    for column in columns {
        totals.iter_mut().zip(sizes(column)).for_each(|(total, size)| *total += size);
    }
    totals
}

fn sizes(values: &dyn Array) -> Vec<usize> {
    let of_lists = |offsets: &[i32], items: Vec<usize>| {
        let lists = offsets.windows(2).map(|list| &items[list[0] as usize..list[1] as usize]);
        lists.map(|items| items.len() + items.iter().sum::<usize>()).collect()
    };
    match values.data_type() {
        DataType::Utf8View => {
            values.as_string_view().iter().map(|text| text.map_or(0, str::len)).collect()
        }
        DataType::BinaryView => {
            values.as_binary_view().iter().map(|bytes| bytes.map_or(0, <[u8]>::len)).collect()
        }
        DataType::Struct(_) => row_sizes(values.as_struct().columns(), values.len()),
        DataType::List(_) => {
            of_lists(values.as_list::<i32>().offsets(), sizes(values.as_list::<i32>().values()))
        }
        DataType::Map(..) => of_lists(values.as_map().offsets(), sizes(values.as_map().entries())),
        DataType::FixedSizeBinary(width) => vec![*width as usize; values.len()],
        other => vec![other.primitive_width().unwrap_or(1); values.len()],
    }
}
