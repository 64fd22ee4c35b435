//! Keeps a plugin's latest calls, and repeats them on a new version.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, NullArray, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use wasmhost_core::lock;
use wasmhost_sandbox::{
    Answers, Argument, CallError, Failure, Function, Instance, Kind, Plugin, State, Stepped,
};

use super::states::{for_trial, timer_failure};
use crate::recent_share::Share;

/// For each function, a trial ends at the first of these.
const MAX_TRIED_ROWS: usize = 1000;
pub const LONGEST_TRIAL: Duration = Duration::from_secs(1);

/// A version may reject this share of the records that the one before it takes.
pub const TOLERATED_SHARE: f64 = 0.1;

/// For each function, calls before the latest are kept only up to this size.
const MAX_BYTES: usize = 16 << 20;

/// What a trial has shown.
pub enum Verdict {
    Passed,
    /// The running version has handled no record to try it on.
    Untried,
    Refused(String),
}

/// The call for one chunk.
pub struct Sample {
    pub(super) arguments: Vec<Argument>,
    /// For a function with a state: the states before the chunk, and each row's place in them.
    states: Option<(ArrayRef, Vec<usize>)>,
    /// Their type, which is that of the version that was called.
    state_type: Option<State>,
    /// The rows for which the guest was called, and gave a result or needed a service for one.
    handled: BooleanBuffer,
    /// The rows that it rejected.
    pub(super) failed: Vec<usize>,
}

/// The latest samples of each function of one plugin.
#[derive(Default)]
pub struct Recent {
    functions: Mutex<BTreeMap<String, Window>>,
    /// Whether any call has failed since [`forget_failures`](Self::forget_failures).
    has_failed: AtomicBool,
}

#[derive(Default, Clone)]
struct Window {
    /// The latest first.
    samples: VecDeque<Arc<Sample>>,
    rows: usize,
    bytes: usize,
}

impl Sample {
    pub fn new(
        function: &Function,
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
        Self { arguments, states, state_type: function.state.clone(), handled, failed }
    }

    /// How many rows it has, handled or not.
    pub(super) fn all_rows(&self) -> usize {
        self.handled.len()
    }

    /// How many were handled.
    pub(super) fn rows(&self) -> usize {
        self.handled.count_set_bits()
    }

    /// Makes the calls for some of its rows again.
    pub(super) fn repeat_rows(
        &self,
        rows: Range<usize>,
        instance: &mut Instance,
        function: &str,
    ) -> Result<Answers, CallError> {
        let arguments = self.arguments.iter().map(|it| it.slice(rows.start, rows.len()));
        let arguments = Vec::from_iter(arguments);
        let Some(((states, keys), from)) = self.states.as_ref().zip(self.state_type.as_ref())
        else {
            return apply(instance, function, None, &arguments, rows.len());
        };
        let Some(states) = for_trial(instance, function, from, states) else {
            let failure = Failure::Refused("`migrate` fails for a state of its chunk".into());
            let failures = (0..rows.len()).map(|row| (row, failure.clone())).collect();
            return Ok(Answers { values: Arc::new(NullArray::new(rows.len())), failures });
        };
        apply(instance, function, Some((&states, &keys[rows.clone()])), &arguments, rows.len())
    }

    fn bytes(&self) -> usize {
        let states = self.states.iter().map(|(states, _)| states);
        let arrays = self.arguments.iter().map(Argument::array).chain(states);
        arrays.map(|array| array.get_array_memory_size()).sum()
    }

    /// Makes one row's call again, and gives its failure.
    pub(super) fn repeat(
        &self,
        row: usize,
        instance: &mut Instance,
        function: &str,
    ) -> Option<Failure> {
        let arguments: Vec<_> = self.arguments.iter().map(|argument| argument.row(row)).collect();
        let state = self.states.as_ref().map(|(states, keys)| states.slice(keys[row], 1));
        let state = state.zip(self.state_type.as_ref());
        let state = state.and_then(|(state, from)| for_trial(instance, function, from, &state));
        let failure = once(instance, function, state.clone(), &arguments).and_then(|answers| {
            match answers.failures.into_iter().next() {
                Some((_, failure)) => Ok(Some(failure)),
                None => match timer_failure(instance, function, state.as_ref())? {
                    None => merge_fault(instance, function, &arguments),
                    failure => Ok(failure),
                },
            }
        });
        match failure {
            Ok(failure) => failure,
            Err(CallError::Start(fault)) => Some(fault.into()),
            Err(other) => Some(Failure::Refused(other.to_string())),
        }
    }
}

impl Recent {
    pub fn add(&self, function: &str, sample: Arc<Sample>) {
        self.has_failed.fetch_or(!sample.failed.is_empty(), Ordering::Relaxed);
        if sample.rows() == 0 {
            return;
        }
        let mut functions = lock(&self.functions);
        let Window { samples, rows, bytes } = functions.entry(function.into()).or_default();
        (*rows, *bytes) = (*rows + sample.rows(), *bytes + sample.bytes());
        while let Some(oldest) = samples
            .pop_back_if(|oldest| *rows - oldest.rows() >= MAX_TRIED_ROWS || *bytes > MAX_BYTES)
        {
            (*rows, *bytes) = (*rows - oldest.rows(), *bytes - oldest.bytes());
        }
        samples.push_front(sample);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.functions).is_empty()
    }

    /// Whether the running version has shown what it can do, or that it can do nothing.
    pub fn is_telling(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed) || !self.is_empty()
    }

    pub fn forget_failures(&self) {
        self.has_failed.store(false, Ordering::Relaxed);
    }

    pub fn trial(&self, running: &Plugin, new: &Plugin) -> Verdict {
        // A copy, so that the workers are not held up.
        let functions = lock(&self.functions).clone();
        let mut instances = [running, new].map(|plugin| plugin.offline().instance());
        match functions.iter().find_map(|(name, window)| window.objection(name, &mut instances)) {
            Some(reason) => Verdict::Refused(reason),
            None if functions.is_empty() => Verdict::Untried,
            None => Verdict::Passed,
        }
    }
}

impl Window {
    fn objection(&self, function: &str, [running, new]: &mut [Instance; 2]) -> Option<String> {
        let rows = self.samples.iter().flat_map(|sample| {
            let rows = (0..sample.handled.len()).rev().filter(|row| sample.handled.value(*row));
            rows.map(move |row| (sample, row))
        });
        let began = Instant::now();
        let mut rejected = Share::default();
        let mut rejection = None;
        for (sample, row) in
            rows.take(MAX_TRIED_ROWS).take_while(|_| began.elapsed() < LONGEST_TRIAL)
        {
            match sample.repeat(row, new, function) {
                None => rejected.all += 1,
                Some(Failure::Offline) => {}
                // The row may date from a version before the running one, or need a later state.
                Some(_)
                    if sample
                        .repeat(row, running, function)
                        .is_some_and(|it| it != Failure::Offline) => {}
                Some(Failure::Fault(fault)) => {
                    return Some(format!(
                        "on a record that the running version handles, `{function}` {fault}"
                    ));
                }
                Some(failure) => {
                    rejected = Share { all: rejected.all + 1, bad: rejected.bad + 1 };
                    rejection = rejection.or(Some(failure));
                }
            }
        }
        let failure = rejection.filter(|_| rejected.is_over(TOLERATED_SHARE))?;
        let Share { all, bad } = rejected;
        let share = if bad == all { "all of the".into() } else { format!("{bad} of the {all}") };
        Some(format!("`{function}` rejects {share} records that it was tried on: {failure}"))
    }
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
    apply(instance, function, states, arguments, 1)
}

/// The same for several `rows`, each with its place in `states`. An aggregate gives for each row the
/// result of its key.
fn apply(
    instance: &mut Instance,
    function: &str,
    states: Option<(&ArrayRef, &[usize])>,
    arguments: &[Argument],
    rows: usize,
) -> Result<Answers, CallError> {
    let plugin = instance.plugin().clone();
    let missing = || CallError::Mismatch(format!("there is no `{function}`"));
    let (number, function) = plugin.function(function).ok_or_else(missing)?;
    let Some(kept) = &function.state else { return instance.call(number, arguments, rows) };
    let (none, one_key) = (new_null_array(&kept.data_type, 1), vec![0; rows]);
    let (states, keys) = states.unwrap_or((&none, &one_key));
    let Stepped { states, answers } = instance.step(number, states, keys, arguments)?;
    if function.kind() == Kind::Scan || answers.failures.len() == rows {
        return Ok(answers);
    }
    let places = UInt64Array::from_iter_values(keys.iter().map(|key| *key as u64));
    let Answers { values, failures } = instance.finish(number, &take(&states, &places, None)?)?;
    let failures = BTreeMap::from_iter(failures.into_iter().chain(answers.failures));
    Ok(Answers { values, failures: failures.into_iter().collect() })
}
