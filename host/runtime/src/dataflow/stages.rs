//! Takes a frame through the steps and operators between its origin and the output.

use arrow::array::BooleanBufferBuilder;
use wasmhost_core::memory::{COMFORTABLE_BYTES, MAX_BYTES};
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_sql::plan::Step;

use super::context::Context;
use super::lookup::is_stale;
use super::operator::{Operator, Outcome};
use super::steps;

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Step(&'a Step),
    Operator {
        operator: &'a dyn Operator,
        input: usize,
        /// The slots that are needed after it, in order.
        live: &'a [Slot],
    },
}

/// Takes the rows that have been through all stages. If it notes failures it has taken none, and is
/// called again without those rows.
pub type End<'a> = &'a mut dyn FnMut(&Frame, &mut Context, &mut Failures) -> Result<()>;

/// Gives the records that have failed. No row of those has reached the `end`.
pub fn run(stages: &[Stage], frame: Frame, context: &mut Context, end: End) -> Result<Failures> {
    let mut rejected = Failures::default();
    // Halves wait here, the earlier one last, with the stage that they go on from.
    let mut waiting = vec![(frame, 0)];
    while let Some((mut frame, at)) = waiting.pop() {
        if let Some(Stage::Operator { operator, .. }) = stages.get(at)
            && operator.drops_repeats()
        {
            // Such a record could not be retried once the table is mended.
            let failures = failing_ahead(&stages[at + 1..], &frame, context)?;
            frame = without(frame, failures, &mut rejected)?;
        }
        if frame.rows() == 0 {
            continue;
        }
        let Some(stage) = stages.get(at) else {
            let mut failures = Failures::default();
            end(&frame, context, &mut failures)?;
            if !failures.is_empty() {
                let failures = by_record(&frame, failures);
                waiting.push((without(frame, failures, &mut rejected)?, at));
            }
            continue;
        };
        let room = if frame.has_several_records() { COMFORTABLE_BYTES } else { MAX_BYTES };
        let excess = match stage.apply(&mut frame, room, context) {
            Ok(Outcome::Held) => continue,
            Ok(Outcome::Paired(frame)) => {
                run_apart(&stages[at + 1..], &frame, context, end)?;
                continue;
            }
            Ok(Outcome::Rows(frame, failures)) => {
                waiting.push((without(frame, failures, &mut rejected)?, at + 1));
                continue;
            }
            Ok(Outcome::Again(failures)) => {
                waiting.push((without(frame, failures, &mut rejected)?, at));
                continue;
            }
            Ok(Outcome::TooLarge(bytes)) => {
                format!(
                    "it makes {} MiB of rows or more; the limit is {} MiB",
                    bytes >> 20,
                    room >> 20
                )
            }
            Err(error @ Error::TooLarge) => error.to_string(),
            Err(error) => return Err(error),
        };
        match frame.halves()? {
            Some([first, second]) => waiting.extend([(second, at), (first, at)]),
            None => rejected.push(frame.records()[0] as usize, excess),
        }
    }
    Ok(rejected)
}

impl Stage<'_> {
    fn apply(&self, frame: &mut Frame, room: usize, context: &mut Context) -> Result<Outcome> {
        match *self {
            Self::Step(step) => steps::apply(step, frame, room, context),
            Self::Operator { operator, input, live } => {
                let mut outcome = operator.process(input, frame.clone(), room, context)?;
                if let Outcome::Rows(frame, _) | Outcome::Paired(frame) = &mut outcome {
                    frame.retain(live);
                }
                Ok(outcome)
            }
        }
    }
}

/// Takes rows through `stages` as if each were a record. Those that fail become orphans.
fn run_apart(stages: &[Stage], frame: &Frame, context: &mut Context, end: End) -> Result<()> {
    let apart = frame.of_records((0..frame.rows() as u32).collect());
    let spent = context.spent.len();
    let failures = run(stages, apart, context, &mut |rows, context, failures| {
        let records = rows.records().iter().map(|row| frame.records()[*row as usize]);
        end(&rows.of_records(records.collect()), context, failures)
    })?;
    context.spent.truncate(spent);
    context.orphan(frame, failures);
    Ok(())
}

/// The records that would fail on their way to a stale table, if one comes before the next operator.
fn failing_ahead(stages: &[Stage], frame: &Frame, context: &mut Context) -> Result<Failures> {
    let steps =
        stages.iter().map_while(|it| if let Stage::Step(step) = it { Some(step) } else { None });
    let stale = steps.enumerate().filter(|(_, step)| is_stale(step, context.lookups));
    let Some((last, _)) = stale.last() else { return Ok(Failures::default()) };
    let unmatched = context.unmatched.clone();
    let observations = context.observations.len();
    let failures = run(&stages[..=last], frame.clone(), context, &mut |_, _, _| Ok(()))?;
    context.unmatched = unmatched;
    context.observations.truncate(observations);
    Ok(failures)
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
    let records = frame.records();
    let mut keep = BooleanBufferBuilder::new(frame.rows());
    keep.append_n(frame.rows(), true);
    for (record, reason) in failures.into_sorted() {
        let [first, end] =
            [record, record + 1].map(|n| records.partition_point(|it| *it < n as u32));
        (first..end).for_each(|row| keep.set_bit(row, false));
        rejected.push(record, reason);
    }
    frame.filter(&keep.finish().into())
}
