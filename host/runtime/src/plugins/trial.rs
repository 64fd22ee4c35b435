//! Keeps a plugin's latest calls, and repeats them on a new version.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, new_null_array};
use arrow::buffer::BooleanBuffer;
use wasmhost_core::lock;
use wasmhost_sandbox::{
    Answers, Argument, CallError, Failure, Function, Instance, Kind, Plugin, Stepped,
};

/// For each function, a trial ends at the first of these.
const MAX_TRIED_ROWS: usize = 1000;
pub const LONGEST_TRIAL: Duration = Duration::from_secs(1);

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
    arguments: Vec<Argument>,
    /// For a function with a state: the states before the chunk, and each row's place in them.
    states: Option<(ArrayRef, Vec<usize>)>,
    /// The rows for which the guest was called, and gave a result or needed a service for one.
    handled: BooleanBuffer,
    has_failed: bool,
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
        Self { arguments, states, handled, has_failed: !answers.failures.is_empty() }
    }

    fn rows(&self) -> usize {
        self.handled.count_set_bits()
    }

    fn bytes(&self) -> usize {
        let states = self.states.iter().map(|(states, _)| states);
        let arrays = self.arguments.iter().map(Argument::array).chain(states);
        arrays.map(|array| array.get_array_memory_size()).sum()
    }

    /// Makes one row's call again, and gives its failure.
    fn repeat(&self, row: usize, instance: &mut Instance, function: &str) -> Option<Failure> {
        let arguments: Vec<_> = self.arguments.iter().map(|argument| argument.row(row)).collect();
        let state = self.states.as_ref().map(|(states, keys)| states.slice(keys[row], 1));
        let failure =
            once(instance, function, state, &arguments).and_then(|answers| {
                match answers.failures.into_iter().next() {
                    Some((_, failure)) => Ok(Some(failure)),
                    None => merge_fault(instance, function, &arguments),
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
    pub fn add(&self, function: &str, sample: Sample) {
        self.has_failed.fetch_or(sample.has_failed, Ordering::Relaxed);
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
        samples.push_front(sample.into());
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
        let mut has_handled_any = false;
        let mut rejection = None;
        for (sample, row) in
            rows.take(MAX_TRIED_ROWS).take_while(|_| began.elapsed() < LONGEST_TRIAL)
        {
            match sample.repeat(row, new, function) {
                None => has_handled_any = true,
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
                Some(failure) => rejection = rejection.or(Some(failure)),
            }
        }
        if has_handled_any {
            return None;
        }
        rejection.map(|failure| {
            format!("`{function}` rejects all of the records that it was tried on: {failure}")
        })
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
    let plugin = instance.plugin().clone();
    let missing = || CallError::Mismatch(format!("there is no `{function}`"));
    let (number, function) = plugin.function(function).ok_or_else(missing)?;
    let Some(kept) = &function.state else { return instance.call(number, arguments, 1) };
    let state = state.unwrap_or_else(|| new_null_array(&kept.data_type, 1));
    let Stepped { states, answers } = instance.step(number, &state, &[0], arguments)?;
    if function.kind() == Kind::Scan || !answers.failures.is_empty() {
        return Ok(answers);
    }
    instance.finish(number, &states)
}
