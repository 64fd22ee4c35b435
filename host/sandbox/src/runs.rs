//! Calls aggregates and scans in a guest that loops over rows itself.
//!
//! A key's rows go as a run, through which the state stays in the guest. A function may have changed
//! that state before it failed, so a run with a failure counts for nothing. It goes again in shorter
//! runs, until the failing row is a run's first.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter, interleave, is_not_null, take};
use arrow::error::ArrowError;

use crate::batch::{Batch, Reply, Routine, Runs, spread};
use crate::batching;
use crate::instance::Call;
use crate::shape::Shape;
use crate::{Answers, Argument, CallError, Failure, State, Stepped, chunk, screen};

/// A value within an array that others share.
type Cell = (ArrayRef, usize);

/// The rows that a key has yet to take.
struct Pending<'a> {
    key: usize,
    rows: &'a [usize],
    /// The most rows that its next run may have.
    window: usize,
}

/// What a chunk's rows have come to so far.
struct Progress {
    states: Vec<Cell>,
    results: Vec<Cell>,
    failures: BTreeMap<usize, Failure>,
}

/// A chunk's rows for `step` or `scan`.
pub(crate) struct Steps<'a> {
    pub(crate) states: ArrayRef,
    pub(crate) keys: &'a [usize],
    pub(crate) arguments: &'a [Argument],
    /// The rows to call for, sorted by their keys.
    pub(crate) order: &'a [usize],
    /// Those that have failed already.
    pub(crate) failures: BTreeMap<usize, Failure>,
}

impl Call<'_> {
    pub(crate) fn fold(
        &mut self,
        number: u32,
        state: &State,
        Steps { states, keys, arguments, order, failures }: Steps,
    ) -> Result<Option<Stepped>, CallError> {
        let (function, shape) = (self.function, &Shape::Option(Box::new(state.shape.clone())));
        let parameters = function.parameters.iter().map(|it| &it.shape).collect();
        let result = (!state.is_aggregate).then_some(&function.result);
        let routine = &Routine { number, parameters, result };
        let mut progress = Progress {
            states: (0..states.len()).map(|key| (states.clone(), key)).collect(),
            results: vec![
                (new_null_array(&function.returns, 1), 0);
                result.map_or(0, |_| keys.len())
            ],
            failures,
        };
        let of_keys = order.chunk_by(|a, b| keys[*a] == keys[*b]);
        let mut queue = VecDeque::from_iter(of_keys.map(|rows| Pending {
            key: keys[rows[0]],
            rows,
            window: rows.len(),
        }));
        let (mut room, mut singly) = (self.room(keys.len()), 0_usize);
        while !queue.is_empty() {
            let (mut taken, lengths) =
                take_runs(&mut queue, if singly > 0 { 1 } else { self.batch_size.run_rows });
            singly = singly.saturating_sub(1);
            let rows = taken.iter().zip(&lengths).flat_map(|(it, length)| &it.rows[..*length]);
            let rows = UInt32Array::from_iter_values(rows.map(|row| *row as u32));
            let arguments = arguments.iter().map(|argument| match argument {
                Argument::Column(array) => take(array, &rows, None).map(Argument::Column),
                constant => Ok(constant.clone()),
            });
            let arguments = &arguments.collect::<Result<Vec<_>, _>>()?;
            let before = gather(taken.iter().map(|it| &progress.states[it.key]), &states)?;
            let runs = Some(Runs { lengths: lengths.clone(), states: before, shape });
            let batch = Batch { routine, arguments, rows: rows.len(), runs };
            match self.exchange(&batch, &mut room)? {
                Ok(reply) => {
                    progress.advance(&mut taken, &lengths, screened(&function.result, reply))
                }
                Err(_) if self.has_plain_exports() => return Ok(None),
                Err(setback) if batch.rows == 1 => {
                    progress.reject(&mut taken[0], setback.into_failure());
                }
                Err(_) => singly = batch.rows,
            }
            taken
                .into_iter()
                .rev()
                .filter(|it| !it.rows.is_empty())
                .for_each(|it| queue.push_front(it));
        }
        let none = new_null_array(&function.returns, keys.len());
        let values = if state.is_aggregate { none } else { gather(&progress.results, &none)? };
        let answers = Answers { values, failures: progress.failures.into_iter().collect() };
        Ok(Some(Stepped { states: gather(&progress.states, &states)?, answers }))
    }

    /// `merge`, for the keys that have both states.
    pub(crate) fn merge_by_routine(
        &mut self,
        number: u32,
        State { shape, .. }: &State,
        [earlier, later]: [ArrayRef; 2],
    ) -> Result<Option<Result<ArrayRef, Failure>>, CallError> {
        let (has_earlier, has_later) = (is_not_null(&earlier)?, is_not_null(&later)?);
        let has_both = BooleanArray::from(has_earlier.values() & has_later.values());
        let both = [filter(&earlier, &has_both)?, filter(&later, &has_both)?];
        let mut room = self.room(earlier.len());
        room.add(both.iter().map(batching::bytes).sum());
        let routine = Routine { number, parameters: vec![shape; 2], result: Some(shape) };
        let merged =
            self.apply(&routine, &both.map(Argument::Column), has_both.true_count(), room)?;
        let Some(merged) = merged else { return Ok(None) };
        if let Some((_, failure)) = merged.failures.into_iter().next() {
            return Ok(Some(Err(failure)));
        }
        let either = zip(&has_earlier, &earlier, &later)?;
        Ok(Some(Ok(zip(&has_both, &spread(&merged.values, has_both.values())?, &either)?)))
    }

    /// `finish`, for the keys that have a state.
    pub(crate) fn finish_by_routine(
        &mut self,
        number: u32,
        state: &State,
        states: &dyn Array,
    ) -> Result<Option<Answers>, CallError> {
        let (function, has_state) = (self.function, is_not_null(states)?);
        let routine =
            Routine { number, parameters: vec![&state.shape], result: Some(&function.result) };
        let (present, room) = (filter(states, &has_state)?, self.room(states.len()));
        let answers =
            self.apply(&routine, &[Argument::Column(present)], has_state.true_count(), room)?;
        let Some(answers) = answers else { return Ok(None) };
        let answers = chunk::screen_results(&function.result, answers)?;
        Ok(Some(answers.spread(has_state.values())?))
    }
}

/// Takes keys from the front until their runs have `rows` rows. Gives each run's length too.
fn take_runs<'a>(
    queue: &mut VecDeque<Pending<'a>>,
    mut rows: usize,
) -> (Vec<Pending<'a>>, Vec<usize>) {
    let (mut taken, mut lengths) = (Vec::new(), Vec::new());
    while rows > 0
        && let Some(pending) = queue.pop_front()
    {
        let length = pending.rows.len().min(pending.window).min(rows);
        rows -= length;
        lengths.push(length);
        taken.push(pending);
    }
    (taken, lengths)
}

/// A scan's result that SQL cannot hold fails its row, and so must not move the state either.
fn screened(shape: &Shape, mut reply: Reply) -> Reply {
    let Some(results) = &reply.results else { return reply };
    screen::present_rows(shape, results, &mut |row, misfit| {
        reply.failures.push((row, Failure::Result(misfit.in_result())));
    });
    reply.failures.sort_by_key(|(row, _)| *row);
    reply
}

impl Progress {
    fn advance(&mut self, taken: &mut [Pending], lengths: &[usize], reply: Reply) {
        let (mut failures, mut start) = (reply.failures.into_iter().peekable(), 0);
        for (run, (pending, &length)) in taken.iter_mut().zip(lengths).enumerate() {
            let end = start + length;
            let mut own = std::iter::from_fn(|| failures.next_if(|(row, _)| *row < end));
            let first = own.next();
            own.for_each(drop);
            match first {
                Some((row, failure)) if row == start => {
                    pending.window = length.div_ceil(2);
                    self.reject(pending, failure);
                }
                Some((row, _)) => pending.window = (row - start).min(length / 2),
                None => {
                    let (done, rest) = pending.rows.split_at(length);
                    (pending.rows, pending.window) = (rest, pending.window.max(2 * length));
                    if let Some(states) = &reply.states {
                        self.states[pending.key] = (states.clone(), run);
                    }
                    if let Some(results) = &reply.results {
                        for (row, place) in done.iter().zip(start..) {
                            self.results[*row] = (results.clone(), place);
                        }
                    }
                }
            }
            start = end;
        }
    }

    fn reject(&mut self, pending: &mut Pending, failure: Failure) {
        self.failures.insert(pending.rows[0], failure);
        pending.rows = &pending.rows[1..];
    }
}

/// One array of `cells`, which have the type of `like`.
fn gather<'a>(
    cells: impl IntoIterator<Item = &'a Cell>,
    like: &'a ArrayRef,
) -> Result<ArrayRef, ArrowError> {
    let (mut arrays, mut places) = (vec![like.as_ref()], BTreeMap::new());
    let indices = cells.into_iter().map(|(array, row)| {
        let place = places.entry(Arc::as_ptr(array).addr()).or_insert_with(|| {
            arrays.push(array.as_ref());
            arrays.len() - 1
        });
        (*place, *row)
    });
    let indices = Vec::from_iter(indices);
    interleave(&arrays, &indices)
}
