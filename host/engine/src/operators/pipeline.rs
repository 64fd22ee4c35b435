//! The steps from a source to an aggregate or a sink: compute, filter, explode, join and scan.

use std::collections::HashSet;

use arrow::array::UInt32Array;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;

use super::frame::{Frame, Slot};
use super::join::{Join, Lookup};
use super::stateful::{Scan, States};
use crate::expr::Expr;
use crate::plugins::Instances;
use crate::{Error, Failures, Result};

/// A step that would make more than this is given fewer records at a time.
const COMFORTABLE_BYTES: usize = 16 << 20;
/// The rows of one record go through together, so there is a limit to them.
const MOST_BYTES_OF_A_RECORD: usize = 256 << 20;

pub struct Pipeline {
    /// Where each column of the input goes.
    pub input: Vec<Slot>,
    pub steps: Vec<Step>,
    /// Where each column of the output comes from.
    pub output: Vec<Slot>,
    pub schema: SchemaRef,
}

pub struct Step {
    pub operation: Operation,
    /// The slots that are still needed after it, in order.
    pub live: Vec<Slot>,
}

pub enum Operation {
    Compute(Slot, Expr),
    Filter(Expr),
    /// One row for each item of an array. With `outer`, one for an empty array too.
    Explode {
        array: Slot,
        item: Slot,
        outer: bool,
    },
    Join(Join),
    Scan(Scan),
}

/// What steps use, and what they leave besides rows.
pub struct Context<'a> {
    pub plugins: &'a mut Instances,
    pub lookups: &'a [Lookup],
    /// For each lookup, how many rows found no match.
    pub unmatched: &'a mut [u64],
    /// Absent for the rows of a table or of an aggregate, which no step keeps a state for.
    pub states: Option<&'a dyn States>,
    /// The records that have changed the state of a scan, and so cannot be fed in again.
    pub scanned: Vec<u32>,
}

impl<'a> Context<'a> {
    pub fn new(
        plugins: &'a mut Instances,
        lookups: &'a [Lookup],
        unmatched: &'a mut [u64],
    ) -> Self {
        Self { plugins, lookups, unmatched, states: None, scanned: Vec::new() }
    }

    pub fn states(&self) -> Result<&'a dyn States> {
        self.states.ok_or_else(|| Error::Internal("a step has no place for its state".into()))
    }
}

/// Rows that have been through all steps.
#[derive(Clone, Copy)]
pub struct Finished<'a> {
    pub rows: &'a RecordBatch,
    /// The record that each came from.
    pub records: &'a [u32],
}

/// Takes finished rows. If it notes failures it has taken none, and is called again without them.
pub type Emit<'a> = &'a mut dyn FnMut(Finished, &mut Context, &mut Failures) -> Result<()>;

/// What a step made of a frame.
pub enum Grown {
    Rows(Frame, Failures),
    /// Nothing, since it would take this many bytes.
    TooLarge(usize),
    /// Nothing, since it must be repeated without these records.
    Again(Failures),
}

impl Pipeline {
    /// Takes the rows of `frame` through all steps to `emit`, and returns the records that failed.
    /// No row of those has reached `emit`.
    pub fn run(&self, frame: &Frame, context: &mut Context, emit: Emit) -> Result<Failures> {
        let mut rejected = Failures::default();
        // Halves wait here, the earlier one last, with the step that they go on from.
        let mut waiting = vec![(frame.placed(&self.input), 0)];
        while let Some((frame, at)) = waiting.pop() {
            if frame.rows() == 0 {
                continue;
            }
            let Some(step) = self.steps.get(at) else {
                let mut failures = Failures::default();
                let rows = &batch(&self.schema, frame.columns(&self.output)?, frame.rows())?;
                emit(Finished { rows, records: frame.records() }, context, &mut failures)?;
                if !failures.is_empty() {
                    let failures = by_record(&frame, failures);
                    waiting.push((without(frame, failures, &mut rejected)?, at));
                }
                continue;
            };
            let records = frame.records();
            let several = records.first() != records.last();
            let room = if several { COMFORTABLE_BYTES } else { MOST_BYTES_OF_A_RECORD };
            match step.apply(frame.clone(), room, context)? {
                Grown::Rows(frame, failures) => {
                    waiting.push((without(frame, failures, &mut rejected)?, at + 1));
                }
                Grown::Again(failures) => {
                    waiting.push((without(frame, failures, &mut rejected)?, at))
                }
                Grown::TooLarge(bytes) => match frame.halves()? {
                    Some([first, second]) => waiting.extend([(second, at), (first, at)]),
                    None => {
                        let (made, most) = (bytes >> 20, room >> 20);
                        let reason =
                            format!("it makes {made} MiB of rows; the limit is {most} MiB");
                        rejected.push(records[0] as usize, reason);
                    }
                },
            }
        }
        Ok(rejected)
    }

    /// Whether a computed column or a filter calls this plugin. A table's rows meet no other calls.
    pub fn calls(&self, plugin: usize) -> bool {
        self.steps.iter().any(|step| {
            matches!(&step.operation, Operation::Compute(_, expr) | Operation::Filter(expr) if expr.calls(plugin))
        })
    }

    pub fn scans(&self) -> impl Iterator<Item = &Scan> {
        self.steps.iter().filter_map(|step| match &step.operation {
            Operation::Scan(scan) => Some(scan),
            _ => None,
        })
    }
}

/// A batch that knows its length even if it has no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

impl Step {
    /// The failures that it returns are those of records.
    fn apply(&self, mut frame: Frame, room: usize, context: &mut Context) -> Result<Grown> {
        let mut failures = Failures::default();
        match &self.operation {
            Operation::Compute(slot, expr) => {
                frame.set(*slot, expr.evaluate(&frame, context.plugins, &mut failures)?);
                frame.retain(&self.live);
                let failures = by_record(&frame, failures);
                Ok(Grown::Rows(frame, failures))
            }
            Operation::Filter(condition) => {
                let keep = condition.evaluate(&frame, context.plugins, &mut failures)?;
                frame.retain(&self.live);
                let failures = by_record(&frame, failures);
                Ok(Grown::Rows(frame.filter(keep.as_boolean())?, failures))
            }
            Operation::Explode { array, item, outer } => {
                let lists = frame.column(*array)?.clone();
                frame.retain(&self.live);
                explode(&frame, &lists, *item, *outer, room)
            }
            Operation::Join(join) => join.apply(frame, &self.live, room, context),
            Operation::Scan(scan) => scan.apply(frame, &self.live, context),
        }
    }
}

fn explode(frame: &Frame, lists: &ArrayRef, item: Slot, outer: bool, room: usize) -> Result<Grown> {
    let lists = lists.as_list::<i32>();
    let items = |row: usize| match lists.value_offsets() {
        offsets if lists.is_valid(row) => offsets[row] as u32..offsets[row + 1] as u32,
        _ => 0..0,
    };
    let bytes = frame.sizes().iter().enumerate().map(|(row, size)| size * items(row).len()).sum();
    if bytes > room {
        return Ok(Grown::TooLarge(bytes));
    }
    let (mut rows, mut places) = (Vec::new(), UInt32Array::builder(lists.values().len()));
    for row in 0..frame.rows() {
        places.extend(items(row).map(Some));
        if outer && items(row).is_empty() {
            places.append_null();
        }
        rows.resize(arrow::array::ArrayBuilder::len(&places), row as u32);
    }
    let mut exploded = frame.take(&rows.into())?;
    exploded.set(item, take(lists.values(), &places.finish(), None)?);
    Ok(Grown::Rows(exploded, Failures::default()))
}

/// Lays the failures of a frame's rows to their records.
pub fn by_record(frame: &Frame, of_rows: Failures) -> Failures {
    let mut of_records = Failures::default();
    of_records.absorb(of_rows, |row| frame.records()[row] as usize);
    of_records
}

/// Drops every row of the records that failed, and adds those to `rejected`.
fn without(frame: Frame, failures: Failures, rejected: &mut Failures) -> Result<Frame> {
    if failures.is_empty() {
        return Ok(frame);
    }
    let mut failed = HashSet::new();
    for (record, reason) in failures.into_sorted() {
        failed.insert(record as u32);
        rejected.push(record, reason);
    }
    let keep: Vec<bool> = frame.records().iter().map(|record| !failed.contains(record)).collect();
    frame.filter(&BooleanArray::from(keep))
}
