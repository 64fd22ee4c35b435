//! Calls aggregates and scans. Their states come from the caller and go back to it, as arrays in
//! which NULL is no state.

use arrow::array::{Array, ArrayRef, make_array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use wasmtime::component::{ComponentExportIndex, Val};

use crate::chunk::{self, Triage};
use crate::instance::Call;
use crate::room::Room;
use crate::runs::Steps;
use crate::{Answers, Argument, CallError, Failure, Function, Instance, State, values};

/// The states as `Val`s take many times the memory of their array, so only this much is held.
const MAX_HELD_BYTES: usize = 8 << 20;

/// What a chunk made of the states of its keys.
#[derive(Debug)]
pub struct Stepped {
    /// One for each key. A row that failed has left no trace in it.
    pub states: ArrayRef,
    /// One for each row. An aggregate's values are all NULL.
    pub answers: Answers,
}

impl Instance {
    /// Takes each row through `step` or `scan`, in order for each key. `keys` gives each row's
    /// place in `states`. A row with NULL for a parameter that is no `option` is passed over.
    pub fn step(
        &mut self,
        function: usize,
        states: &dyn Array,
        keys: &[usize],
        arguments: &[Argument],
    ) -> Result<Stepped, CallError> {
        self.with_call(function, |call| {
            let (function, state, rows) = (call.function, state_of(call, states)?, keys.len());
            chunk::check_signature(function, arguments, rows)?;
            let Triage { callable, mut failures } =
                Triage::new(&function.parameters, arguments, rows);
            let mut order: Vec<usize> = callable.set_indices().collect();
            order.sort_by_key(|row| keys[*row]);
            if let Some(number) = function.entry.routine() {
                let (states, failures) = (make_array(states.to_data()), failures.clone());
                let steps = Steps { states, keys, arguments, order: &order, failures };
                if let Some(stepped) = call.fold(number, state, steps)? {
                    return Ok(stepped);
                }
            }
            let export = call.plain_exports()?.export;
            let mut order = order.into_iter().peekable();

            let (mut next, mut results) = (States::new(&state.data_type), vec![None; rows]);
            let mut room = call.room(rows);
            for key in 0..states.len() {
                let mut record = vec![Val::Option(value(state, states, key).map(Box::new))];
                while let Some(row) = order.next_if(|row| keys[*row] == key) {
                    record.truncate(1);
                    record.extend(call.arguments(arguments, row));
                    let returned = call.one_record(&export, &record)?;
                    match returned
                        .and_then(|returned| part(function, state, returned, &record[0], &mut room))
                    {
                        Ok(parts) => (record[0], results[row]) = parts,
                        Err(failure) => _ = failures.insert(row, failure),
                    }
                }
                next.push(record.swap_remove(0))?;
            }
            let values =
                values::to_array(&function.returns, &mut results.iter().map(Option::as_ref))?;
            let answers = Answers { values, failures: failures.into_iter().collect() };
            Ok(Stepped { states: next.finish()?, answers })
        })
    }

    /// Merges each of an aggregate's `earlier` states with the `later` one in its place. It ends at
    /// the first failure, which it also logs, since no record will have it for a reason.
    pub fn merge(
        &mut self,
        function: usize,
        earlier: &dyn Array,
        later: &dyn Array,
    ) -> Result<Result<ArrayRef, Failure>, CallError> {
        self.with_call(function, |call| {
            let state = state_of(call, earlier).and(state_of(call, later))?;
            let both = [earlier, later].map(|states| make_array(states.to_data()));
            let routine = closing_routines(call, state)?;
            let merged = routine.map(|[merge, _]| call.merge_by_routine(merge, state, both));
            let merged = match merged.transpose()?.flatten() {
                Some(merged) => merged,
                None => merge_plainly(call, &closing_exports(call)?[0], state, earlier, later)?,
            };
            Ok(merged.inspect_err(|failure| {
                call.warn(format_args!("`merge` of {} failed: {failure}", call.function.name));
            }))
        })
    }

    /// An aggregate's result for each of `states`.
    pub fn finish(&mut self, function: usize, states: &dyn Array) -> Result<Answers, CallError> {
        self.with_call(function, |call| {
            let state = state_of(call, states)?;
            if let Some([_, finish]) = closing_routines(call, state)?
                && let Some(answers) = call.finish_by_routine(finish, state, states)?
            {
                return Ok(answers);
            }
            call.each_record(&closing_exports(call)?[1], states.len(), |_, key, record| {
                record.clear();
                record.extend(value(state, states, key));
                !record.is_empty()
            })
        })
    }
}

fn merge_plainly(
    call: &mut Call,
    merge: &ComponentExportIndex,
    state: &State,
    earlier: &dyn Array,
    later: &dyn Array,
) -> Result<Result<ArrayRef, Failure>, CallError> {
    let (mut merged, mut room) = (States::new(&state.data_type), call.room(earlier.len()));
    for key in 0..earlier.len() {
        let both = match [earlier, later].map(|states| value(state, states, key)) {
            [Some(earlier), Some(later)] => [earlier, later],
            [earlier, later] => {
                merged.push(Val::Option(earlier.or(later).map(Box::new)))?;
                continue;
            }
        };
        let new = call.one_record(merge, &both)?;
        match new.and_then(|new| Ok(room.take(growth(&both, &new)).map(|()| new)?)) {
            Ok(new) => merged.push(new)?,
            Err(failure) => return Ok(Err(failure)),
        }
    }
    merged.finish().map(Ok)
}

pub(crate) fn state_of<'a>(call: &Call<'a>, states: &dyn Array) -> Result<&'a State, CallError> {
    let (name, given) = (&call.function.name, states.data_type());
    let state = call.function.state.as_ref().filter(|state| state.data_type == *given);
    state.ok_or_else(|| CallError::Mismatch(format!("{name} has no state of {given}")))
}

/// The numbers of an aggregate's `merge` and `finish`, if it takes batches.
fn closing_routines(call: &Call, state: &State) -> Result<Option<[u32; 2]>, CallError> {
    let numbers = call.function.entry.routine().map(|step| [1, 2].map(|it| step.wrapping_add(it)));
    if state.is_aggregate { Ok(numbers) } else { Err(no_aggregate(call)) }
}

fn closing_exports(call: &Call) -> Result<[ComponentExportIndex; 2], CallError> {
    call.plain_exports()?.closing.ok_or_else(|| no_aggregate(call))
}

fn no_aggregate(call: &Call) -> CallError {
    CallError::Mismatch(format!("{} is no aggregate", call.function.name))
}

fn value(state: &State, states: &dyn Array, key: usize) -> Option<Val> {
    states.is_valid(key).then(|| values::from_array(&state.shape, states, key))
}

/// What `step` or `scan` returned, as the next state, which is an `option`, and any result.
fn part(
    function: &Function,
    state: &State,
    returned: Val,
    before: &Val,
    room: &mut Room,
) -> Result<(Val, Option<Val>), Failure> {
    let (next, result) = match returned {
        Val::Tuple(mut both) if !state.is_aggregate => {
            let result = both.pop();
            (both.swap_remove(0), result)
        }
        next => (Val::Option(Some(Box::new(next))), None),
    };
    result.iter().try_for_each(|it| values::check_result(function, it))?;
    room.take(growth([before], &next) + result.as_ref().map_or(0, values::size_bytes))?;
    Ok((next, result))
}

fn growth<'a>(before: impl IntoIterator<Item = &'a Val>, after: &Val) -> usize {
    values::content_bytes(after).saturating_sub(before.into_iter().map(values::content_bytes).sum())
}

/// An array of states in the making.
pub(crate) struct States<'a> {
    data_type: &'a DataType,
    done: Vec<ArrayRef>,
    held: Vec<Val>,
    held_bytes: usize,
}

impl<'a> States<'a> {
    pub(crate) fn new(data_type: &'a DataType) -> Self {
        let done = vec![new_null_array(data_type, 0)];
        Self { data_type, done, held: Vec::new(), held_bytes: 0 }
    }

    pub(crate) fn push(&mut self, state: Val) -> Result<(), CallError> {
        self.held_bytes += values::size_bytes(&state);
        self.held.push(state);
        if self.held_bytes > MAX_HELD_BYTES { self.convert() } else { Ok(()) }
    }

    fn convert(&mut self) -> Result<(), CallError> {
        self.done.push(values::to_array(self.data_type, &mut self.held.iter().map(Some))?);
        self.held.clear();
        self.held_bytes = 0;
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<ArrayRef, CallError> {
        self.convert()?;
        Ok(concat(&self.done.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }
}
