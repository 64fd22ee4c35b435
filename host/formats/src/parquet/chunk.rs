//! Decoded rows as a chunk.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use wasmhost_core::connector::{Chunk, Decoded, Demand, Original};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Failures, Result};

use super::footer::Footer;
use super::scan::Scan;
use super::stored::Stored;
use crate::columns::scaled_to;
use crate::json;
use crate::limits::too_long;
use crate::origin::RecordOrigin;
use crate::trouble::Trouble;

const CHUNK_BYTES: usize = 256 << 10;

/// How the rows of one file get the columns that are wanted.
pub struct Reading {
    pub footer: Footer,
    pub pool: Pool,
    origin: RecordOrigin,
    /// Each of those. If the file has it, with its place there and what it is.
    columns: Vec<(FieldRef, Option<(usize, Stored)>)>,
    /// Those places, ascending.
    pub all: Vec<usize>,
    /// Without the columns that no query uses, and that cannot have a row rejected.
    needed: Vec<usize>,
    /// A rejected row is kept with all its columns. Those are dear to fetch later, and one such row
    /// seldom comes alone.
    has_rejected: AtomicBool,
}

impl Reading {
    /// As in Spark, a column that the file lacks is NULL.
    pub fn new(
        footer: Footer,
        origin: RecordOrigin,
        demand: Option<&Demand>,
    ) -> Result<Self, String> {
        let (mut columns, mut all, mut needed) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let fields = origin.schema.fields().iter().zip(&origin.constants).enumerate();
        for (at, (field, _)) in fields.filter(|(_, (_, constant))| constant.is_none()) {
            let place = footer.stored.find(field, "")?;
            let source = place.map(|place| (place, footer.stored.fields[place].1.clone()));
            let is_used = demand.is_none_or(|it| it.is_used.get(at) != Some(&false));
            let is_sure = source.as_ref().is_some_and(|(_, it)| it.always_fits(field.data_type()));
            all.extend(place);
            needed.extend(place.filter(|_| is_used || !is_sure));
            columns.push((field.clone(), source));
        }
        if let Some((first, _)) =
            columns.first().filter(|_| all.is_empty() && !footer.is_of_a_table)
        {
            return Err(format!("it has no `{}`, nor any other of the columns", first.name()));
        }
        Ok(Self {
            footer,
            pool: demand.map_or_else(Pool::inline, |it| it.pool.clone()),
            origin,
            columns,
            all: Vec::from_iter(all),
            needed: Vec::from_iter(needed),
            has_rejected: false.into(),
        })
    }

    /// The places of the columns that are to be decoded from now on.
    pub fn roots(&self) -> &[usize] {
        if self.has_rejected.load(Relaxed) { &self.all } else { &self.needed }
    }
}

/// Consecutive rows, in the types that they were decoded in.
pub struct Rows {
    reading: Arc<Reading>,
    /// One for each of the reading's columns, if that has been decoded.
    decoded: Vec<Option<ArrayRef>>,
    /// How many rows of the file come before them.
    before: u64,
    count: usize,
    bytes: usize,
    /// The limit, if this is one row that is over it.
    exceeded: Option<usize>,
}

impl Rows {
    /// Of which the `columns` at `roots` are decoded.
    pub fn new(
        reading: &Arc<Reading>,
        roots: &[usize],
        columns: Vec<ArrayRef>,
        before: u64,
        count: usize,
    ) -> Self {
        let decoded = reading.columns.iter().map(|(_, source)| {
            Some(columns[roots.binary_search(&source.as_ref()?.0).ok()?].clone())
        });
        let (reading, decoded) = (reading.clone(), decoded.collect());
        Self { reading, decoded, before, count, bytes: 0, exceeded: None }
    }

    /// Cuts them into chunks. A row that is over the limit is one by itself. Only the needed columns
    /// count, so that this does not depend on when a worker has rejected another row.
    pub fn cut(&self, max_record_bytes: usize) -> VecDeque<Self> {
        let Reading { columns, needed, .. } = &*self.reading;
        let columns = columns.iter().zip(&self.decoded).filter_map(|((_, source), values)| {
            needed.binary_search(&source.as_ref()?.0).ok().and(values.clone())
        });
        let columns = Vec::from_iter(columns);
        let (sizes, room) =
            (row_sizes(&columns, self.count), scaled_to(columns.len(), CHUNK_BYTES));
        let (mut chunks, mut start) = (VecDeque::new(), 0);
        while let Some(&first) = sizes.get(start) {
            let exceeded = Some(max_record_bytes).filter(|max| first > *max);
            let (mut end, mut bytes) = (start + 1, first);
            for &size in &sizes[start + 1..] {
                if exceeded.is_some() || size > max_record_bytes || bytes + size > room {
                    break;
                }
                (end, bytes) = (end + 1, bytes + size);
            }
            chunks.push_back(Self { bytes, exceeded, ..self.slice(start..end) });
            start = end;
        }
        chunks
    }

    fn slice(&self, rows: Range<usize>) -> Self {
        let part = |it: &Option<ArrayRef>| it.as_ref().map(|it| it.slice(rows.start, rows.len()));
        Self {
            reading: self.reading.clone(),
            decoded: self.decoded.iter().map(part).collect(),
            before: self.before + rows.start as u64,
            count: rows.len(),
            ..*self
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The same rows with all their columns, unless they have them or are too large to keep.
    fn completed(&self) -> Result<Option<Self>, Trouble> {
        let Reading { footer, all, pool, columns, .. } = &*self.reading;
        let has_all = self.present().count() == columns.iter().flat_map(|it| &it.1).count();
        if has_all || self.exceeded.is_some() {
            return Ok(None);
        }
        let scan = Scan::open(footer, all, self.before, Some(self.count), pool)?;
        let (columns, count) = scan.ok_or(Trouble::Changed)?.decode()?.pop().unwrap_or_default();
        let whole = Self::new(&self.reading, all, columns, self.before, count);
        let mut pairs = self.decoded.iter().zip(&whole.decoded);
        let is_same = count == self.count && pairs.all(|(own, new)| own.is_none() || own == new);
        if is_same { Ok(Some(whole)) } else { Err(Trouble::Changed) }
    }

    /// What tells its file from another of that name. It is the same whichever columns are used.
    pub fn checksum_of_first(&self, max_record_bytes: usize) -> Result<u32, Trouble> {
        let first = self.slice(0..1);
        let mut first = first.completed()?.unwrap_or(first);
        let size = row_sizes(&Vec::from_iter(first.decoded.iter().flatten().cloned()), 1)[0];
        first.exceeded = Some(max_record_bytes).filter(|max| size > *max);
        Ok(crc32fast::hash(&first.original(0).bytes))
    }

    fn original(&self, row: usize) -> Original {
        let json = self.exceeded.is_none().then(|| self.json(row).ok()).flatten();
        let (json, is_whole) = json.unwrap_or_default();
        self.reading.origin.original(self.before + row as u64 + 1, json.into(), is_whole)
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

    /// The wanted columns that have been decoded.
    fn present(&self) -> impl Iterator<Item = (&FieldRef, &Stored, &ArrayRef)> {
        let columns = self.reading.columns.iter().zip(&self.decoded);
        columns.filter_map(|((field, source), values)| {
            Some((field, &source.as_ref()?.1, values.as_ref()?))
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
        let columns =
            self.reading.columns.iter().zip(&self.decoded).map(|((field, source), values)| {
                let (Some((_, stored)), Some(values)) = (source, values) else {
                    return Ok(new_null_array(field.data_type(), self.count()));
                };
                let mut own = Failures::default();
                let column = stored.conform(values, field.data_type(), &mut own);
                failures.absorb(own.within(&format!("column `{}`", field.name())), |row| row);
                column
            });
        let columns = columns.collect::<Result<_>>()?;
        self.reading.origin.complete(columns, self.count(), failures)
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        if numbers.is_empty() {
            return Vec::new();
        }
        self.reading.has_rejected.store(true, Relaxed);
        let completed = self.completed();
        let rows = completed.as_ref().ok().and_then(Option::as_ref).unwrap_or(self);
        let originals = numbers.iter().map(|row| rows.original(*row));
        originals.map(|it| Original { is_whole: it.is_whole && completed.is_ok(), ..it }).collect()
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
