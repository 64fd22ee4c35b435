//! Takes a chunk through a guest that loops over rows itself, a batch of rows at a time.
//!
//! The limits are meant for one record. So batches are sized to stay well inside the time limit, and
//! the rows of one that faults go again one by one. A function with plain exports has those for that,
//! so here it gets `None` at the first fault.

use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, new_empty_array, new_null_array};
use arrow::compute::concat;

use crate::batch::{Batch, Reply, Routine, Setback};
use crate::instance::Call;
use crate::plugin::Loaded;
use crate::room::Room;
use crate::shape::Shape;
use crate::signature::Entry;
use crate::{Answers, Argument, CallError, Fault};

/// Larger batches are no faster, since their values leave the processor's cache.
const MAX_ROWS: usize = 2048;
const MAX_RUN_ROWS: usize = 1 << 16;
const FIRST_ROWS: usize = 16;
/// A batch aims to copy no more than this, since a loop's memory counts towards the guest's.
const TARGET_BYTES: usize = 1 << 20;

/// How many rows a function's next batch may have.
#[derive(Clone, Copy)]
pub(crate) struct BatchSize {
    pub(crate) rows: usize,
    /// If it has runs.
    pub(crate) run_rows: usize,
}

impl BatchSize {
    pub(crate) const FIRST: Self = Self { rows: FIRST_ROWS, run_rows: FIRST_ROWS };
    /// For a plugin that calls services, where any row may take up most of the time limit.
    pub(crate) const SINGLE: Self = Self { rows: 1, run_rows: 1 };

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
        room: Room,
    ) -> Result<Option<Answers>, CallError> {
        self.apply_until(routine, arguments, rows, room, usize::MAX)
    }

    /// The same, but once there are `max_failures` it leaves the other rows out.
    pub(crate) fn apply_until(
        &mut self,
        routine: &Routine,
        arguments: &[Argument],
        rows: usize,
        mut room: Room,
        max_failures: usize,
    ) -> Result<Option<Answers>, CallError> {
        let data_type = routine.result.map_or(self.function.returns.clone(), Shape::data_type);
        let (mut parts, mut failures) = (vec![new_empty_array(&data_type)], Vec::new());
        let (mut done, mut singly_until, mut window) = (0, 0, rows);
        while done < rows && failures.len() < max_failures {
            let most = if done < singly_until { 1 } else { self.batch_size.rows.min(window) };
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
            && *fault != Fault::Interrupted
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
        let Loaded { blueprint, described, exports, .. } = self.plugin;
        let mut took = Duration::ZERO;
        let outcome = self.attempt(|guest| {
            let began = Instant::now();
            let outcome = match described {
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
        if blueprint.grants.hosts.is_none() {
            self.batch_size.note(batch, took, blueprint.limits.timeout, copied_bytes);
        }
        Ok(outcome)
    }
}

pub(crate) fn bytes(array: &ArrayRef) -> usize {
    array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size())
}
