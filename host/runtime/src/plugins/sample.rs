//! The calls for one chunk, kept so that another version can make them again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, NullArray, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use wasmhost_sandbox::{
    Answers, Argument, CallError, Failure, Function, Instance, Kind, State, Stepped,
};

use super::states::for_trial;

/// What is called of a function.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    /// The function itself, or the step of one with a state.
    Record,
    OnTimer,
}

/// The call for one chunk.
pub struct Sample {
    function: String,
    entry: Entry,
    pub(super) arguments: Vec<Argument>,
    /// For a function with a state: the states before the chunk, and each row's place in them.
    states: Option<(ArrayRef, Vec<usize>)>,
    /// Their type, which is that of the version that was called.
    state_type: Option<State>,
    /// The rows for which the guest was called, and gave a result or needed a service for one.
    pub(super) handled: BooleanBuffer,
    /// The rows that it rejected.
    pub(super) failed: Vec<usize>,
}

impl Entry {
    /// What its calls are counted as. Timers count by themselves, since they may be few among records.
    pub fn label(self, function: &str) -> String {
        match self {
            Self::Record => function.into(),
            Self::OnTimer => format!("{function}.on-timer"),
        }
    }
}

impl Sample {
    pub fn new(
        function: &Function,
        entry: Entry,
        arguments: Vec<Argument>,
        states: Option<(ArrayRef, Vec<usize>)>,
        answers: &Answers,
    ) -> Self {
        let rows = answers.values.len();
        let mut handled = BooleanBufferBuilder::new(rows);
        handled.append_n(rows, true);
        for (row, failure) in &answers.failures {
            handled.set_bit(*row, *failure == Failure::Offline);
        }
        let mut handled = handled.finish();
        let needed = function.parameters.iter().zip(&arguments).filter(|(it, _)| !it.is_optional());
        for (_, argument) in needed {
            handled = match (argument, argument.array().nulls()) {
                (Argument::Column(_), Some(nulls)) => &handled & nulls.inner(),
                (_, Some(nulls)) if nulls.is_null(0) => BooleanBuffer::new_unset(rows),
                _ => handled,
            };
        }
        let failed = answers.failures.iter().map(|(row, _)| *row).collect();
        let (function, state_type) = (function.name.clone(), function.state.clone());
        Self { function, entry, arguments, states, state_type, handled, failed }
    }

    /// How many rows it has, handled or not.
    pub(super) fn all_rows(&self) -> usize {
        self.handled.len()
    }

    /// How many were handled.
    pub(super) fn rows(&self) -> usize {
        self.handled.count_set_bits()
    }

    pub(super) fn bytes(&self) -> usize {
        let states = self.states.iter().map(|(states, _)| states);
        let arrays = self.arguments.iter().map(Argument::array).chain(states);
        arrays.map(|array| array.get_array_memory_size()).sum()
    }

    /// Makes the calls for some of its rows again.
    pub(super) fn repeat_rows(
        &self,
        rows: Range<usize>,
        instance: &mut Instance,
    ) -> Result<Answers, CallError> {
        let function = &self.function;
        let arguments = self.arguments.iter().map(|it| it.slice(rows.start, rows.len()));
        let arguments = Vec::from_iter(arguments);
        let Some(((states, keys), from)) = self.states.as_ref().zip(self.state_type.as_ref())
        else {
            return Ok(apply(instance, function, None, &arguments, rows.len())?.answers);
        };
        let Some(states) = for_trial(instance, function, from, states) else {
            let failure = Failure::Refused("`migrate` fails for a state of its chunk".into());
            let failures = (0..rows.len()).map(|row| (row, failure.clone())).collect();
            return Ok(Answers { values: Arc::new(NullArray::new(rows.len())), failures });
        };
        let Stepped { answers, .. } = match self.entry {
            Entry::Record => apply(
                instance,
                function,
                Some((&states, &keys[rows.clone()])),
                &arguments,
                rows.len(),
            )?,
            Entry::OnTimer => instance
                .on_timer(number_of(instance, function)?, &states.slice(rows.start, rows.len()))?,
        };
        Ok(answers)
    }

    /// Makes one row's call again, from its key's state before the chunk, and gives its failure.
    pub(super) fn repeat(&self, row: usize, instance: &mut Instance) -> Option<Failure> {
        let state = self.first_state(row, instance);
        self.failure(row, state, instance).unwrap_or_else(as_failure)
    }

    /// The same, but from the state that the key's earlier rows in the chunk lead to.
    pub(super) fn repeat_in_order(&self, row: usize, instance: &mut Instance) -> Option<Failure> {
        let state = self.state_before(row, instance);
        state.and_then(|state| self.failure(row, state, instance)).unwrap_or_else(as_failure)
    }

    fn first_state(&self, row: usize, instance: &mut Instance) -> Option<ArrayRef> {
        let ((states, keys), from) = self.states.as_ref().zip(self.state_type.as_ref())?;
        for_trial(instance, &self.function, from, &states.slice(keys[row], 1))
    }

    fn state_before(
        &self,
        row: usize,
        instance: &mut Instance,
    ) -> Result<Option<ArrayRef>, CallError> {
        let Some((first, (_, keys))) = self.first_state(row, instance).zip(self.states.as_ref())
        else {
            return Ok(None);
        };
        let earlier = (0..row).filter(|it| keys[*it] == keys[row] && self.handled.value(*it));
        let earlier = UInt64Array::from_iter_values(earlier.map(|it| it as u64));
        if earlier.is_empty() {
            return Ok(Some(first));
        }
        let arguments = self.arguments.iter().map(|argument| match argument {
            Argument::Column(values) => take(values, &earlier, None).map(Argument::Column),
            constant => Ok(constant.clone()),
        });
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let number = number_of(instance, &self.function)?;
        Ok(Some(instance.step(number, &first, &vec![0; earlier.len()], &arguments)?.states))
    }

    /// That of one row from `state`, or of what may be done with the state that it leaves.
    fn failure(
        &self,
        row: usize,
        state: Option<ArrayRef>,
        instance: &mut Instance,
    ) -> Result<Option<Failure>, CallError> {
        let function = &self.function;
        if self.entry == Entry::OnTimer {
            return state.map_or(Ok(None), |state| timer_failure(instance, function, &state));
        }
        let arguments: Vec<_> = self.arguments.iter().map(|argument| argument.row(row)).collect();
        let states = state.as_ref().map(|state| (state, &[0][..]));
        let Stepped { states, mut answers } = apply(instance, function, states, &arguments, 1)?;
        match answers.failures.pop() {
            Some((_, failure)) => Ok(Some(failure)),
            None => match timer_failure(instance, function, &states)? {
                None => merge_fault(instance, function, &arguments),
                failure => Ok(failure),
            },
        }
    }
}

fn as_failure(cause: CallError) -> Option<Failure> {
    Some(match cause {
        CallError::Start(fault) => fault.into(),
        other => Failure::Refused(other.to_string()),
    })
}

fn number_of(instance: &Instance, function: &str) -> Result<usize, CallError> {
    let found = instance.plugin().function(function).map(|(number, _)| number);
    found.ok_or_else(|| CallError::Mismatch(format!("there is no `{function}`")))
}

/// For a scan with timers, the failure of setting the timer of one `state` and of firing it.
fn timer_failure(
    instance: &mut Instance,
    function: &str,
    state: &ArrayRef,
) -> Result<Option<Failure>, CallError> {
    let found = instance.plugin().function(function).filter(|(_, it)| it.has_timers());
    let Some((number, _)) = found else { return Ok(None) };
    let mut answers = instance.timers(number, state)?;
    if answers.values.is_valid(0) {
        answers = instance.on_timer(number, state)?.answers;
    }
    Ok(answers.failures.pop().map(|(_, failure)| failure))
}

/// For an aggregate, the fault of merging the state of one row with itself.
fn merge_fault(
    instance: &mut Instance,
    function: &str,
    arguments: &[Argument],
) -> Result<Option<Failure>, CallError> {
    let found = instance.plugin().function(function).filter(|(_, it)| it.kind() == Kind::Aggregate);
    let none = found
        .and_then(|(number, it)| Some((number, new_null_array(&it.state.as_ref()?.data_type, 1))));
    let Some((number, none)) = none else { return Ok(None) };
    let state = instance.step(number, &none, &[0], arguments)?.states;
    Ok(instance.merge(number, &state, &state)?.err().filter(|it| matches!(it, Failure::Fault(_))))
}

/// Calls a function of any kind on one row, starting from `state` if there is one. An aggregate
/// steps and finishes.
pub fn once(
    instance: &mut Instance,
    function: &str,
    state: Option<ArrayRef>,
    arguments: &[Argument],
) -> Result<Answers, CallError> {
    let states = state.as_ref().map(|state| (state, &[0][..]));
    Ok(apply(instance, function, states, arguments, 1)?.answers)
}

/// The same for several `rows`, each with its place in `states`. An aggregate gives for each row the
/// result of its key.
fn apply(
    instance: &mut Instance,
    function: &str,
    states: Option<(&ArrayRef, &[usize])>,
    arguments: &[Argument],
    rows: usize,
) -> Result<Stepped, CallError> {
    let (plugin, number) = (instance.plugin().clone(), number_of(instance, function)?);
    let function = &plugin.functions()[number];
    let Some(kept) = &function.state else {
        let answers = instance.call(number, arguments, rows)?;
        return Ok(Stepped { states: Arc::new(NullArray::new(0)), answers });
    };
    let (none, one_key) = (new_null_array(&kept.data_type, 1), vec![0; rows]);
    let (states, keys) = states.unwrap_or((&none, &one_key));
    let Stepped { states, answers } = instance.step(number, states, keys, arguments)?;
    if function.kind() == Kind::Scan || answers.failures.len() == rows {
        return Ok(Stepped { states, answers });
    }
    let places = UInt64Array::from_iter_values(keys.iter().map(|key| *key as u64));
    let Answers { values, failures } = instance.finish(number, &take(&states, &places, None)?)?;
    let failures = BTreeMap::from_iter(failures.into_iter().chain(answers.failures));
    Ok(Stepped { states, answers: Answers { values, failures: failures.into_iter().collect() } })
}
