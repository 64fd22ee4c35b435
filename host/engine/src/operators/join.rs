//! Joining a stream to a table.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, take};

use super::frame::{Frame, Slot, row_sizes};
use super::key_set::KeySet;
use super::pipeline::{Context, Emit, Grown, Pipeline, by_record};
use crate::expr::Expr;
use crate::packed::Packed;
use crate::{Failures, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Semi,
    Anti,
}

/// The stream's side of a join.
#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    /// Which of the job's lookups holds the table's side.
    pub lookup: usize,
    pub keys: Vec<Slot>,
    /// Where each column of the table's side goes.
    pub columns: Vec<Slot>,
    /// What must hold of a pair of rows besides equal keys.
    pub condition: Option<Expr>,
}

/// The table's side of a join.
pub struct TableSide {
    pub table: usize,
    /// Gives the keys, then the columns.
    pub pipeline: Pipeline,
    pub keys: usize,
}

/// The rows of a table's side, by key.
#[derive(Default)]
pub struct Lookup {
    keys: KeySet,
    /// The rows of key `k` are `starts[k]..starts[k + 1]`.
    starts: Vec<u32>,
    columns: Vec<ArrayRef>,
    sizes: Vec<usize>,
}

impl Lookup {
    /// Indexes a table, or says which of its rows cannot be used and why.
    pub fn build(
        side: &TableSide,
        table: &RecordBatch,
        context: &mut Context,
    ) -> Result<Result<Self, String>> {
        let mut parts = Vec::new();
        let keep: Emit = &mut |finished, _, _| {
            parts.push(finished.rows.clone());
            Ok(())
        };
        let failures = side.pipeline.run(&Frame::new(table), context, keep)?.into_sorted();
        let later = Pipeline::release(&[&side.pipeline], context, keep)?;
        let failures = failures.iter().map(|(row, reason)| format!("row {}: {reason}", row + 1));
        if let Some(failure) = failures.chain(later).next() {
            return Ok(Err(failure));
        }
        let rows = concat_batches(&side.pipeline.schema, &parts)?;
        let (key_columns, columns) = rows.columns().split_at(side.keys);

        let (mut keys, mut keyed) = (KeySet::default(), Vec::new());
        each_key(key_columns, rows.num_rows(), |row, key| keyed.push((keys.add(key), row as u32)))?;
        keyed.sort_unstable();
        let mut starts = vec![0];
        for run in keyed.chunk_by(|a, b| a.0 == b.0) {
            starts.push(starts[starts.len() - 1] + run.len() as u32);
        }
        let order = UInt32Array::from_iter_values(keyed.iter().map(|(_, row)| *row));
        let columns = columns.iter().map(|column| take(column, &order, None));
        let columns: Vec<ArrayRef> = columns.collect::<Result<_, _>>()?;
        Ok(Ok(Self { keys, starts, sizes: row_sizes(columns.iter(), order.len()), columns }))
    }
}

/// Calls `visit` with each row's packed key, unless part of it is NULL and so equals nothing.
pub fn each_key(
    columns: &[ArrayRef],
    rows: usize,
    mut visit: impl FnMut(usize, &[u8]),
) -> Result<()> {
    let nulls = columns
        .iter()
        .fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
    let keys = Packed::new(columns, rows)?;
    for row in (0..rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
        visit(row, keys.get(row));
    }
    Ok(())
}

/// Rows of the stream, each beside a row of the table.
#[derive(Default)]
struct Pairs {
    stream: Vec<u32>,
    table: Vec<u32>,
}

impl Join {
    pub fn apply(
        &self,
        mut frame: Frame,
        live: &[Slot],
        room: usize,
        context: &mut Context,
    ) -> Result<Grown> {
        let lookup = &context.lookups[self.lookup];

        let mut found = Vec::with_capacity(frame.rows());
        each_key(&frame.columns(&self.keys)?, frame.rows(), |row, key| {
            found.extend(lookup.keys.find(key).map(|key| (row, key)));
        })?;

        let widens = matches!(self.kind, JoinKind::Inner | JoinKind::Left);
        let most = if widens || self.condition.is_some() { usize::MAX } else { 1 };
        let matches = |key: usize| (lookup.starts[key]..lookup.starts[key + 1]).take(most);
        let sizes = frame.sizes();
        let size = |&(row, key): &(usize, usize)| {
            matches(key).map(|other| sizes[row] + lookup.sizes[other as usize]).sum::<usize>()
        };
        let bytes = found.iter().map(size).sum();
        if bytes > room {
            return Ok(Grown::TooLarge(bytes));
        }
        let mut pairs = Pairs::default();
        for (row, key) in found {
            pairs.table.extend(matches(key));
            pairs.stream.resize(pairs.table.len(), row as u32);
        }

        let mut failures = Failures::default();
        if let Some(condition) = &self.condition {
            (pairs, failures) = self.meeting(condition, pairs, &frame, context)?;
        }
        let mut matched = vec![false; frame.rows()];
        pairs.stream.iter().for_each(|row| matched[*row as usize] = true);
        if self.kind != JoinKind::Anti {
            context.unmatched[self.lookup] +=
                matched.iter().filter(|found| !**found).count() as u64;
        }

        frame.retain(live);
        let joined = match self.kind {
            JoinKind::Inner => {
                self.combine(&frame, pairs.stream, &pairs.table.into(), lookup, live)?
            }
            JoinKind::Left => {
                let alone = (0..frame.rows() as u32).filter(|row| !matched[*row as usize]);
                let paired = pairs.stream.into_iter().zip(pairs.table.into_iter().map(Some));
                let mut all: Vec<_> = paired.chain(alone.map(|row| (row, None))).collect();
                all.sort_by_key(|(row, _)| *row);
                let (stream, table): (_, Vec<_>) = all.into_iter().unzip();
                self.combine(&frame, stream, &table.into(), lookup, live)?
            }
            JoinKind::Semi => frame.filter(&matched.into())?,
            JoinKind::Anti => frame.filter(&arrow::compute::not(&BooleanArray::from(matched))?)?,
        };
        Ok(Grown::Rows(joined, failures))
    }

    /// The pairs of which `condition` holds, and the records on which it failed.
    fn meeting(
        &self,
        condition: &Expr,
        pairs: Pairs,
        frame: &Frame,
        context: &mut Context,
    ) -> Result<(Pairs, Failures)> {
        let mut read = BTreeSet::new();
        condition.reads(&mut read);
        let read = Vec::from_iter(read);
        let mut frame = frame.clone();
        frame.retain(&read);
        let (lookup, table) = (&context.lookups[self.lookup], pairs.table.clone().into());
        let candidates = self.combine(&frame, pairs.stream.clone(), &table, lookup, &read)?;

        let mut failures = Failures::default();
        let holds = condition.evaluate(&candidates, context, &mut failures)?;
        let all = pairs.stream.into_iter().zip(pairs.table).zip(holds.as_boolean());
        let (stream, table) = all.filter_map(|(pair, holds)| holds?.then_some(pair)).unzip();
        Ok((Pairs { stream, table }, by_record(&candidates, failures)))
    }

    /// The given rows of the stream, with those columns of the table's rows that are `wanted`.
    fn combine(
        &self,
        frame: &Frame,
        stream: Vec<u32>,
        table: &UInt32Array,
        lookup: &Lookup,
        wanted: &[Slot],
    ) -> Result<Frame> {
        let mut joined = frame.take(&stream.into())?;
        for (slot, column) in self.columns.iter().zip(&lookup.columns) {
            if wanted.contains(slot) {
                joined.set(*slot, take(column, table, None)?);
            }
        }
        Ok(joined)
    }
}
