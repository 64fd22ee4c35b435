//! Takes a chunk through a guest that loops over rows itself, a batch of rows at a time.
//!
//! The limits are meant for one record. So batches are sized to stay well inside the time limit, and
//! the rows of one that faults go again one by one. A function with plain exports has those for that,
//! so here it gets `None` at the first fault.

use std::fmt::Display;
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, take};
use arrow::error::ArrowError;

use crate::instance::{Call, Room};
use crate::plugin::Loaded;
use crate::shape::Shape;
use crate::signature::Entry;
use crate::{Answers, Argument, CallError, Failure, Fault};

/// Larger batches are no faster, since their values leave the processor's cache.
const MAX_ROWS: usize = 2048;
const MAX_RUN_ROWS: usize = 1 << 16;
const FIRST_ROWS: usize = 16;
/// A batch aims to copy no more than this, since a loop's memory counts towards the guest's.
const TARGET_BYTES: usize = 1 << 20;

/// A function of the guest, or one part of an aggregate.
pub(crate) struct Routine<'a> {
    pub(crate) number: u32,
    /// Without the state of `step` or `scan`.
    pub(crate) parameters: Vec<&'a Shape>,
    /// Absent for `step`, which gives only a state.
    pub(crate) result: Option<&'a Shape>,
}

/// The rows of one call.
pub(crate) struct Batch<'a> {
    pub(crate) routine: &'a Routine<'a>,
    pub(crate) arguments: &'a [Argument],
    pub(crate) rows: usize,
    /// For `step` and `scan`.
    pub(crate) runs: Option<Runs<'a>>,
}

/// How a batch's rows fall into runs, each of one key.
pub(crate) struct Runs<'a> {
    pub(crate) lengths: Vec<usize>,
    /// One for each run.
    pub(crate) states: ArrayRef,
    /// An option of the state.
    pub(crate) shape: &'a Shape,
}

/// What a call gave. Whatever a failure has cost is NULL.
pub(crate) struct Reply {
    /// One for each row, if the routine has results.
    pub(crate) results: Option<ArrayRef>,
    /// One for each run, if there are runs.
    pub(crate) states: Option<ArrayRef>,
    pub(crate) failures: Vec<(usize, Failure)>,
    /// What has passed through a generated loop's memory.
    pub(crate) copied_bytes: usize,
}

/// Why a batch has no reply.
#[derive(Debug)]
pub(crate) enum Setback {
    /// The guest must be replaced.
    Fault(Fault),
    /// The guest cannot take some row's argument, and has called nothing.
    Argument(Failure),
}

impl Setback {
    pub(crate) fn malformed(rule: impl Display) -> Self {
        Self::Fault(Fault::Trap(format!("its results are malformed: {rule}")))
    }

    pub(crate) fn unless(rule_holds: bool, rule: &str) -> Result<(), Self> {
        if rule_holds { Ok(()) } else { Err(Self::malformed(rule)) }
    }

    /// What it means for a batch of one row.
    pub(crate) fn into_failure(self) -> Failure {
        match self {
            Self::Fault(fault) => fault.into(),
            Self::Argument(failure) => failure,
        }
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<ArrowError> for Setback {
    fn from(error: ArrowError) -> Self {
        Self::malformed(error)
    }
}

impl Batch<'_> {
    /// `read` gives the values that no failure has cost, and is told which those are: first of the
    /// runs' states, and then of the rows' results.
    pub(crate) fn reply(
        &self,
        failures: Vec<(usize, Failure)>,
        mut read: impl FnMut(&Shape, &BooleanBuffer) -> Result<ArrayRef, Setback>,
    ) -> Result<Reply, Setback> {
        let is_in_order = failures.is_sorted_by(|(a, _), (b, _)| a < b)
            && failures.last().is_none_or(|(row, _)| *row < self.rows);
        Setback::unless(is_in_order, "`failures` is out of order, or outside the batch")?;
        let mut good_rows = vec![true; self.rows];
        failures.iter().for_each(|(row, _)| good_rows[*row] = false);
        let mut read = |shape, good: Vec<bool>| -> Result<_, Setback> {
            let good = BooleanBuffer::from(good);
            Ok(spread(&read(shape, &good)?, &good)?)
        };

        let states = self.runs.as_ref().map(|runs| {
            let mut rest = &mut good_rows[..];
            let good_runs = runs.lengths.iter().map(|length| {
                let rows = rest.split_off_mut(..*length).unwrap_or_default();
                let is_good = !rows.contains(&false);
                rows.fill(is_good);
                is_good
            });
            read(runs.shape, good_runs.collect())
        });
        let states = states.transpose()?;
        let results = self.routine.result.map(|shape| read(shape, good_rows)).transpose()?;
        Ok(Reply { results, states, failures, copied_bytes: 0 })
    }
}

/// Puts `values` in the places that are `present`, and NULL in the others.
pub(crate) fn spread(values: &ArrayRef, present: &BooleanBuffer) -> Result<ArrayRef, ArrowError> {
    if values.len() == present.len() {
        return Ok(values.clone());
    } else if values.is_empty() {
        return Ok(new_null_array(values.data_type(), present.len()));
    }
    let mut next = 0..;
    let sources = present.iter().map(|is_present| if is_present { next.next() } else { None });
    take(values, &UInt32Array::from_iter(sources), None)
}

/// How many rows a function's next batch may have.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) rows: usize,
    /// If it has runs.
    pub(crate) run_rows: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { rows: FIRST_ROWS, run_rows: FIRST_ROWS }
    }
}

impl Pace {
    fn note(&mut self, batch: &Batch, took: Duration, limit: Duration, copied_bytes: usize) {
        // Much of a run's cost is its state's, whatever its length, so runs are as long as they can be.
        let (rows, max_rows, aim) = match batch.runs {
            Some(_) => (&mut self.run_rows, MAX_RUN_ROWS, limit / 3),
            None => (&mut self.rows, MAX_ROWS, limit / 20),
        };
        let load = took.div_duration_f64(aim).max(copied_bytes as f64 / TARGET_BYTES as f64);
        let affordable = ((batch.rows as f64 / load) as usize).min(4 * batch.rows);
        *rows = if load > 1.0 { affordable } else { affordable.max(*rows) }.clamp(1, max_rows);
    }
}

impl Call<'_> {
    /// Calls a routine that has a `result` and takes no state, for each of `rows` rows.
    pub(crate) fn apply(
        &mut self,
        routine: &Routine,
        arguments: &[Argument],
        rows: usize,
        mut room: Room,
    ) -> Result<Option<Answers>, CallError> {
        let data_type = routine.result.map_or(self.function.returns.clone(), Shape::data_type);
        let (mut parts, mut failures) = (vec![new_empty_array(&data_type)], Vec::new());
        let (mut done, mut singly_until, mut window) = (0, 0, rows);
        while done < rows {
            let most = if done < singly_until { 1 } else { self.pace.rows.min(window) };
            let count = most.min(rows - done);
            let arguments = Vec::from_iter(arguments.iter().map(|it| it.slice(done, count)));
            let batch = Batch { routine, arguments: &arguments, rows: count, runs: None };
            match self.exchange(&batch, &mut room)? {
                Ok(reply) => {
                    failures.extend(reply.failures.into_iter().map(|(row, why)| (done + row, why)));
                    parts.extend(reply.results);
                    (done, window) = (done + count, window.max(2 * count));
                }
                Err(_) if self.has_plain_exports() => return Ok(None),
                Err(setback) if count == 1 => {
                    failures.push((done, setback.into_failure()));
                    parts.push(new_null_array(&data_type, 1));
                    done += 1;
                }
                Err(Setback::Argument(_)) => window = count / 2,
                Err(Setback::Fault(_)) => singly_until = done + count,
            }
        }
        let values = match &parts[..] {
            [_, only] => only.clone(),
            parts => concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?,
        };
        Ok(Some(Answers { values, failures }))
    }

    pub(crate) fn has_plain_exports(&self) -> bool {
        matches!(self.function.entry, Entry::Plain(_))
    }

    /// Makes one call. A row that faults by itself gets a second try, as in a plain call.
    pub(crate) fn exchange(
        &mut self,
        batch: &Batch,
        room: &mut Room,
    ) -> Result<Result<Reply, Setback>, CallError> {
        let mut outcome = self.timed(batch)?;
        if let (Err(Setback::Fault(fault)), 1, false) =
            (&outcome, batch.rows, self.has_plain_exports())
        {
            let fault = fault.clone();
            outcome = self.timed(batch)?.inspect(|_| self.warn_of_second_try(&fault));
        }
        Ok(outcome.and_then(|reply| {
            let before = batch.runs.as_ref().map_or(0, |runs| bytes(&runs.states));
            let growth = reply.states.as_ref().map_or(0, bytes).saturating_sub(before);
            room.take_for(batch.rows, growth + reply.results.as_ref().map_or(0, bytes))?;
            Ok(reply)
        }))
    }

    fn timed(&mut self, batch: &Batch) -> Result<Result<Reply, Setback>, CallError> {
        let (Loaded { blueprint, exports, .. }, mut took) = (self.plugin, Duration::ZERO);
        let outcome = self.attempt(|guest| {
            let began = Instant::now();
            let outcome = match &blueprint.described {
                Some(described) => described.call(guest, batch),
                None => exports.loops[batch.routine.number as usize].call(guest, batch),
            };
            took = began.elapsed();
            match outcome {
                Err(Setback::Fault(fault)) => Err(fault),
                harmless => Ok(harmless),
            }
        })?;
        let outcome = outcome.unwrap_or_else(|fault| Err(fault.into()));
        let copied_bytes = outcome.as_ref().map_or(0, |reply| reply.copied_bytes);
        self.pace.note(batch, took, blueprint.limits.timeout, copied_bytes);
        Ok(outcome)
    }
}

pub(crate) fn bytes(array: &ArrayRef) -> usize {
    array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size())
}
