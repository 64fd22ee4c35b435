//! The steps that take rows from where they start to an aggregate or a sink.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use wasmhost_core::memory::{COMFORTABLE_BYTES, MAX_BYTES};
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::{Expr, Frame, Slot};

use super::clock::WatermarkAssigner;
use super::context::Context;
use super::distinct::Distinct;
use super::join::Join;
use super::lookup::Lookup;
use super::sort::{Sort, Waiting};
use super::stateful::Scan;
use super::stream_join::StreamJoin;
use super::union::union;

#[derive(Clone)]
pub struct Pipeline {
    /// Where each column of the input goes.
    pub input: Vec<Slot>,
    /// For each column of the input, whether anything depends on it.
    pub is_used: Vec<bool>,
    pub steps: Vec<Step>,
    /// Where each column of the output comes from.
    pub output: Vec<Slot>,
    pub schema: SchemaRef,
}

#[derive(Clone)]
pub struct Step {
    pub operation: Operation,
    /// The slots that are still needed after it, in order.
    pub live: Vec<Slot>,
}

#[derive(Clone)]
pub enum Operation {
    Compute(Slot, Expr),
    /// With what it does, in words.
    Filter(Expr, Arc<str>),
    /// One row for each item of an array. With `outer`, one for an empty array too.
    Explode {
        array: Slot,
        item: Slot,
        outer: bool,
        /// What an item is, in words.
        noun: &'static str,
    },
    Join(Join),
    Scan(Scan),
    Distinct(Distinct),
    WatermarkAssigner(WatermarkAssigner),
    /// Rows enter the join on its left side, 0, or on its right.
    StreamJoin(Arc<StreamJoin>, usize),
    /// The rows of each of these branches, which keep none.
    Union(Vec<Vec<Step>>),
    /// Rows wait here until [`Pipeline::release`].
    Sort(Sort),
}

impl From<Operation> for Step {
    fn from(operation: Operation) -> Self {
        Self { operation, live: Vec::new() }
    }
}

impl Operation {
    /// Whether anything is left of rows once they are through it, so that it cannot be repeated.
    pub fn keeps_rows(&self) -> bool {
        matches!(self, Self::Sort(_)) || self.state().is_some()
    }

    /// What a restart compares, if it keeps a state.
    pub fn state(&self) -> Option<String> {
        match self {
            Self::Scan(scan) => Some(scan.call.description()),
            Self::Distinct(distinct) => Some(distinct.fingerprint.clone()),
            Self::StreamJoin(join, side) => Some(join.sides[*side].fingerprint.clone()),
            _ => None,
        }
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
    /// Rows that are each of two records, so that one which fails takes no other along.
    Paired(Frame),
    /// Nothing, since it would take this many bytes.
    TooLarge(usize),
    /// Nothing, since it must be repeated without these records.
    Again(Failures),
}

impl Pipeline {
    /// Takes the rows of `frame` through all steps to `emit`, and returns the records that failed.
    /// No row of those has reached `emit`.
    pub fn run(&self, frame: &Frame, context: &mut Context, emit: Emit) -> Result<Failures> {
        self.run_from(0, frame.placed(&self.input), context, emit)
    }

    /// Once all rows have been [run](Self::run) through `pipelines`, lets those at their sorts go
    /// on.
    /// Gives the reasons of those that then fail, since they no longer belong to any record.
    pub fn release(pipelines: &[&Self], context: &mut Context, emit: Emit) -> Result<Vec<String>> {
        let mut reasons = Vec::new();
        while let Some((number, waiting)) = context.sorts.pop_first() {
            // Pipelines that share a sort have the same steps from there on.
            let found = pipelines.iter().find_map(|pipeline| {
                pipeline.steps.iter().enumerate().find_map(|(at, step)| match &step.operation {
                    Operation::Sort(sort) if sort.number == number => Some((pipeline, at, sort)),
                    _ => None,
                })
            });
            let Some((pipeline, at, sort)) = found else { continue };
            sort.release(waiting, &pipeline.steps[at].live, |page| {
                let failures = pipeline.run_from(at + 1, page, context, emit)?;
                reasons.extend(failures.into_sorted().into_iter().map(|(_, reason)| reason));
                Ok(())
            })?;
        }
        Ok(reasons)
    }

    fn run_from(
        &self,
        at: usize,
        frame: Frame,
        context: &mut Context,
        emit: Emit,
    ) -> Result<Failures> {
        run_steps(&self.steps[at..], frame, context, &mut |frame, context, failures| {
            let rows = &rows_of(&self.schema, frame.columns(&self.output)?, frame.rows())?;
            emit(Finished { rows, records: frame.records() }, context, failures)
        })
    }

    /// Takes `frame` through the first steps, up to any that keeps rows, and drops what comes of
    /// it.
    pub fn rehearse(&self, frame: &Frame, context: &mut Context) -> Result<()> {
        let frame = frame.placed(&self.input);
        run_steps(harmless(&self.steps), frame, context, &mut |_, _, _| Ok(())).map(drop)
    }

    /// Whether it joins to a table that is [stale](Lookup::stale).
    pub fn joins_stale(&self, lookups: &[Lookup]) -> bool {
        self.steps.iter().any(|step| step.joins_stale(lookups))
    }

    /// Whether a computed column or a filter calls this plugin. A table's rows meet no other calls.
    pub fn calls(&self, plugin: usize) -> bool {
        self.steps.iter().any(|step| step.calls(plugin))
    }

    /// For each column of the output, whether it depends on the input's columns from `first` on.
    pub fn depends_on(&self, first: usize) -> Vec<bool> {
        let mut slots = BTreeSet::from_iter(self.input.iter().skip(first).copied());
        self.steps.iter().for_each(|step| step.spread(&mut slots));
        self.output.iter().map(|slot| slots.contains(slot)).collect()
    }

    /// For each step that keeps a state, what a restart compares.
    pub fn states(&self) -> impl Iterator<Item = String> {
        self.steps.iter().filter_map(|step| step.operation.state())
    }
}

type End<'a> = &'a mut dyn FnMut(&Frame, &mut Context, &mut Failures) -> Result<()>;

/// Takes rows through `steps` as if each were a record. Those that fail become orphans.
fn run_apart(steps: &[Step], frame: &Frame, context: &mut Context, end: End) -> Result<()> {
    let (apart, spent) =
        (frame.of_records((0..frame.rows() as u32).collect()), context.spent.len());
    let failures = run_steps(steps, apart, context, &mut |rows, context, failures| {
        let records = rows.records().iter().map(|row| frame.records()[*row as usize]);
        end(&rows.of_records(records.collect()), context, failures)
    })?;
    context.spent.truncate(spent);
    context.orphan(frame, failures);
    Ok(())
}

/// The first of `steps`, up to any that keeps rows.
fn harmless(steps: &[Step]) -> &[Step] {
    &steps[..steps.iter().take_while(|step| !step.operation.keeps_rows()).count()]
}

/// The records that would fail on their way through `steps` to a stale table, if there is one.
fn failing_ahead(steps: &[Step], frame: &Frame, context: &mut Context) -> Result<Failures> {
    let Some(last) = harmless(steps).iter().rposition(|it| it.joins_stale(context.lookups)) else {
        return Ok(Failures::default());
    };
    let (unmatched, observations) = (context.unmatched.to_vec(), context.observations.len());
    let failures = run_steps(&steps[..=last], frame.clone(), context, &mut |_, _, _| Ok(()))?;
    context.unmatched.copy_from_slice(&unmatched);
    context.observations.truncate(observations);
    Ok(failures)
}

/// As [`Pipeline::run`], with the rows that reach the end as they are.
pub(super) fn run_steps(
    steps: &[Step],
    frame: Frame,
    context: &mut Context,
    end: End,
) -> Result<Failures> {
    let mut rejected = Failures::default();
    // Halves wait here, the earlier one last, with the step that they go on from.
    let mut waiting = vec![(frame, 0)];
    while let Some((mut frame, at)) = waiting.pop() {
        if let Some(Step { operation: Operation::Distinct(_), .. }) = steps.get(at) {
            // A record that DISTINCT has seen could not be retried once the table is mended.
            let failures = failing_ahead(&steps[at + 1..], &frame, context)?;
            frame = without(frame, failures, &mut rejected)?;
        }
        if frame.rows() == 0 {
            continue;
        }
        let Some(step) = steps.get(at) else {
            let mut failures = Failures::default();
            end(&frame, context, &mut failures)?;
            if !failures.is_empty() {
                let failures = by_record(&frame, failures);
                waiting.push((without(frame, failures, &mut rejected)?, at));
            }
            continue;
        };
        let records = frame.records();
        let several = records.first() != records.last();
        let room = if several { COMFORTABLE_BYTES } else { MAX_BYTES };
        let excess = match step.apply(frame.clone(), room, context) {
            Ok(Grown::Paired(frame)) => {
                run_apart(&steps[at + 1..], &frame, context, end)?;
                continue;
            }
            Ok(Grown::Rows(frame, failures)) => {
                waiting.push((without(frame, failures, &mut rejected)?, at + 1));
                continue;
            }
            Ok(Grown::Again(failures)) => {
                waiting.push((without(frame, failures, &mut rejected)?, at));
                continue;
            }
            Ok(Grown::TooLarge(bytes)) => {
                format!("it makes {} MiB of rows; the limit is {} MiB", bytes >> 20, room >> 20)
            }
            Err(error @ Error::TooLarge) => error.to_string(),
            Err(error) => return Err(error),
        };
        match frame.halves()? {
            Some([first, second]) => waiting.extend([(second, at), (first, at)]),
            None => rejected.push(records[0] as usize, excess),
        }
    }
    Ok(rejected)
}

/// A batch that knows its length even if it has no columns.
pub fn rows_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

impl Step {
    /// Adds the slots that it fills from any of `slots`. It is not one that keeps a state.
    fn spread(&self, slots: &mut BTreeSet<Slot>) {
        let mut read = BTreeSet::new();
        let filled = match &self.operation {
            Operation::Compute(slot, expr) => {
                expr.reads(&mut read);
                std::slice::from_ref(slot)
            }
            Operation::Explode { array, item, .. } => {
                read.insert(*array);
                std::slice::from_ref(item)
            }
            Operation::Join(join) => {
                read.extend(&join.keys);
                &join.columns
            }
            Operation::Union(all) => return all.iter().flatten().for_each(|it| it.spread(slots)),
            _ => return,
        };
        if !read.is_disjoint(slots) {
            slots.extend(filled);
        }
    }

    fn calls(&self, plugin: usize) -> bool {
        match &self.operation {
            Operation::Compute(_, expr) | Operation::Filter(expr, _) => expr.calls(plugin),
            Operation::Union(branches) => branches.iter().flatten().any(|it| it.calls(plugin)),
            _ => false,
        }
    }

    fn joins_stale(&self, lookups: &[Lookup]) -> bool {
        match &self.operation {
            Operation::Join(join) => lookups[join.lookup].stale.is_some(),
            Operation::Union(all) => all.iter().flatten().any(|it| it.joins_stale(lookups)),
            _ => false,
        }
    }

    /// The failures that it returns are those of records.
    fn apply(&self, mut frame: Frame, room: usize, context: &mut Context) -> Result<Grown> {
        let mut failures = Failures::default();
        match &self.operation {
            Operation::Compute(slot, expr) => {
                frame.set(*slot, expr.evaluate(&frame, context, &mut failures)?);
                frame.retain(&self.live);
                let failures = by_record(&frame, failures);
                Ok(Grown::Rows(frame, failures))
            }
            Operation::Filter(condition, _) => {
                let keep = condition.evaluate(&frame, context, &mut failures)?;
                frame.retain(&self.live);
                let failures = by_record(&frame, failures);
                Ok(Grown::Rows(frame.filter(keep.as_boolean())?, failures))
            }
            Operation::Explode { array, item, outer, .. } => {
                let lists = frame.column(*array)?.clone();
                frame.retain(&self.live);
                explode(&frame, &lists, *item, *outer, room)
            }
            Operation::Join(join) => join.apply(frame, &self.live, room, context),
            Operation::Scan(scan) => scan.apply(frame, &self.live, context),
            Operation::Distinct(distinct) => distinct.apply(frame, &self.live, context),
            Operation::WatermarkAssigner(clock) => clock.apply(frame, &self.live, context),
            Operation::StreamJoin(join, side) => {
                join.apply(*side, frame, &self.live, room, context)
            }
            Operation::Union(branches) => union(branches, &frame, &self.live, room, context),
            Operation::Sort(sort) => {
                let waiting = context.sorts.remove(&sort.number);
                let mut waiting = waiting.map_or_else(Waiting::new, Ok)?;
                sort.add(&frame, &self.live, &mut waiting)?;
                context.sorts.insert(sort.number, waiting);
                Ok(Grown::Rows(frame.slice(0, 0)?, failures))
            }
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
pub fn without(frame: Frame, failures: Failures, rejected: &mut Failures) -> Result<Frame> {
    if failures.is_empty() {
        return Ok(frame);
    }
    let (records, mut keep) = (frame.records(), BooleanBufferBuilder::new(frame.rows()));
    keep.append_n(frame.rows(), true);
    for (record, reason) in failures.into_sorted() {
        let [first, end] =
            [record, record + 1].map(|n| records.partition_point(|it| *it < n as u32));
        (first..end).for_each(|row| keep.set_bit(row, false));
        rejected.push(record, reason);
    }
    frame.filter(&keep.finish().into())
}
