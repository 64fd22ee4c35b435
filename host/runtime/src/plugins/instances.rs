//! One worker's copies of a job's plugins.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use wasmhost_core::monitor::Usage;
use wasmhost_core::versions::Cost;
use wasmhost_core::{Error, Failures, Result, lock};
use wasmhost_functions::expr::{self, Callee};
use wasmhost_sandbox::{
    Answers, Argument, CallError, Failure, Fault, Function, Instance, Kind, Stepped,
};

use super::sample::{Entry, Sample};
use super::trial::TOLERATED_SHARE;
use super::{PluginSlot, call_error};
use crate::recent_share::Share;

/// Of each function, a worker keeps so many of a batch's samples with rejected rows.
const KEPT_FAILURES: usize = 4;

pub struct Instances {
    slots: Vec<(Arc<PluginSlot>, Instance)>,
    /// For each plugin, since that was last taken.
    pub usage: Vec<Usage>,
    /// The same for each of its functions, by name.
    pub calls: Vec<BTreeMap<String, Calls>>,
}

/// What the calls of one function have come to.
#[derive(Default)]
pub struct Calls {
    pub cost: Cost,
    /// The rows that reached the guest, and those of them that it rejected.
    pub(super) rejected: Share,
    /// The samples with the most such rows.
    pub(super) failures: Vec<Arc<Sample>>,
}

impl Calls {
    pub fn absorb(&mut self, other: Self) {
        self.cost.absorb(other.cost);
        self.rejected.all += other.rejected.all;
        self.rejected.bad += other.rejected.bad;
        self.failures.extend(other.failures);
    }

    fn note(&mut self, sample: &Arc<Sample>) {
        self.cost.calls += sample.all_rows() as u64;
        self.rejected.all += (sample.rows() + sample.failed.len()) as u64;
        self.rejected.bad += sample.failed.len() as u64;
        if !sample.failed.is_empty() {
            self.failures.push(sample.clone());
            self.failures.sort_by_key(|sample| Reverse(sample.failed.len()));
            self.failures.truncate(KEPT_FAILURES);
        }
    }
}

impl Instances {
    /// Of the versions that are running now.
    pub fn new(slots: &[Arc<PluginSlot>]) -> Self {
        let usage = vec![Usage::default(); slots.len()];
        let calls = slots.iter().map(|_| BTreeMap::new()).collect();
        let slots = slots.iter().map(|slot| (slot.clone(), slot.running().instance()));
        Self { slots: slots.collect(), usage, calls }
    }

    /// The same for a dry run, in which no plugin calls a service unless its grant says so.
    pub fn offline(mut self) -> Self {
        for (_, instance) in &mut self.slots {
            *instance = instance.plugin().offline().instance();
        }
        self
    }

    /// Takes up the version that is now running of one of the plugins.
    pub fn renew(&mut self, plugin: usize) {
        let (slot, instance) = &mut self.slots[plugin];
        *instance = slot.running().instance();
    }

    /// As [`Environment::call`](wasmhost_functions::expr::Environment::call).
    pub fn call(
        &mut self,
        callee: &Callee,
        calls: &[&[expr::Argument]],
        rows: usize,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        if self.find(callee)?.1.kind() == Kind::Aggregate {
            let states = calls[0][0].array();
            let answers = self
                .timed(callee, Entry::Record, |instance, number| instance.finish(number, states))?;
            return Ok(vec![self.values(callee, Entry::Record, answers, failures)]);
        }
        let passed = |argument: &expr::Argument| match argument {
            expr::Argument::Column(values) => Argument::Column(values.clone()),
            expr::Argument::Constant(value) => Argument::Constant(value.clone()),
        };
        let calls = Vec::from_iter(calls.iter().map(|it| Vec::from_iter(it.iter().map(passed))));
        let calls = &Vec::from_iter(calls.iter().map(Vec::as_slice));
        let all = self.timed(callee, Entry::Record, |instance, number| {
            instance.call_each(number, calls, rows)
        })?;
        let each = calls.iter().zip(all).map(|(arguments, answers)| {
            self.remember(callee, Entry::Record, arguments.to_vec(), None, &answers)?;
            Ok(self.values(callee, Entry::Record, answers, failures))
        });
        each.collect()
    }

    /// Takes rows through an aggregate's `step`, or a scan. `keys` gives each row's place in
    /// `states`. Returns the next states, and a scan's results.
    pub fn step(
        &mut self,
        callee: &Callee,
        states: &ArrayRef,
        keys: &[usize],
        arguments: &[ArrayRef],
        failures: &mut Failures,
    ) -> Result<(ArrayRef, ArrayRef)> {
        let arguments: Vec<_> = arguments.iter().cloned().map(Argument::Column).collect();
        let Stepped { states: next, answers } =
            self.timed(callee, Entry::Record, |instance, number| {
                instance.step(number, states, keys, &arguments)
            })?;
        self.remember(
            callee,
            Entry::Record,
            arguments,
            Some((states.clone(), keys.to_vec())),
            &answers,
        )?;
        Ok((next, self.values(callee, Entry::Record, answers, failures)))
    }

    /// Merges an aggregate's states, pair by pair. `None` if any pair fails.
    pub fn merge(
        &mut self,
        callee: &Callee,
        earlier: &ArrayRef,
        later: &ArrayRef,
    ) -> Result<Option<ArrayRef>> {
        let merged = self.timed(callee, Entry::Record, |instance, number| {
            instance.merge(number, earlier, later)
        })?;
        Ok(merged.inspect_err(|failure| note(&mut self.usage[callee.plugin], failure)).ok())
    }

    /// The time for which each of a scan's `states` sets its timer, or NULL.
    pub fn timers(
        &mut self,
        callee: &Callee,
        states: &ArrayRef,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let answers =
            self.timed(callee, Entry::Record, |instance, number| instance.timers(number, states))?;
        Ok(self.values(callee, Entry::Record, answers, failures))
    }

    /// Fires the timers of a scan's `states`. Returns the next states, and the results.
    pub fn on_timer(
        &mut self,
        callee: &Callee,
        states: &ArrayRef,
        failures: &mut Failures,
    ) -> Result<(ArrayRef, ArrayRef)> {
        let Stepped { states: next, answers } =
            self.timed(callee, Entry::OnTimer, |instance, number| {
                instance.on_timer(number, states)
            })?;
        let sampled = Some((states.clone(), Vec::from_iter(0..states.len())));
        self.remember(callee, Entry::OnTimer, Vec::new(), sampled, &answers)?;
        Ok((next, self.values(callee, Entry::OnTimer, answers, failures)))
    }

    /// The type of an array of the states of an aggregate or a scan.
    pub fn state_type(&self, callee: &Callee) -> Result<&DataType> {
        let state = self.find(callee)?.1.state.as_ref().map(|state| &state.data_type);
        state.ok_or_else(|| Error::Internal(format!("`{}` has no state", callee.name)))
    }

    fn timed<T>(
        &mut self,
        callee: &Callee,
        entry: Entry,
        call: impl FnOnce(&mut Instance, usize) -> Result<T, CallError>,
    ) -> Result<T> {
        let (number, _) = self.find(callee)?;
        let began = Instant::now();
        let outcome = call(&mut self.slots[callee.plugin].1, number);
        let time = began.elapsed();
        self.usage[callee.plugin].time += time;
        self.calls_of(callee, entry).cost.seconds += time.as_secs_f64();
        outcome.map_err(call_error)
    }

    fn calls_of(&mut self, callee: &Callee, entry: Entry) -> &mut Calls {
        self.calls[callee.plugin].entry(entry.label(&callee.name)).or_default()
    }

    /// By name, since another version may have its functions in another order.
    fn find(&self, Callee { plugin, name, .. }: &Callee) -> Result<(usize, &Function)> {
        let found = self.slots[*plugin].1.plugin().function(name);
        found.ok_or_else(|| Error::Internal(format!("`{name}` is gone")))
    }

    fn remember(
        &mut self,
        callee: &Callee,
        entry: Entry,
        arguments: Vec<Argument>,
        states: Option<(ArrayRef, Vec<usize>)>,
        answers: &Answers,
    ) -> Result<()> {
        let (_, function) = self.find(callee)?;
        let sample = Arc::new(Sample::new(function, entry, arguments, states, answers));
        let (slot, label) = (&self.slots[callee.plugin].0, entry.label(&function.name));
        slot.recent.add(&label, sample.clone());
        lock(&slot.shadow).iter().for_each(|inbox| inbox.offer(&label, &sample));
        let calls = self.calls_of(callee, entry);
        calls.note(&sample);
        if calls.rejected.is_over(TOLERATED_SHARE) {
            self.slots[callee.plugin].0.rejects_many.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn values(
        &mut self,
        callee: &Callee,
        entry: Entry,
        answers: Answers,
        failures: &mut Failures,
    ) -> ArrayRef {
        self.calls_of(callee, entry).cost.rejected += answers.failures.len() as u64;
        for (row, failure) in answers.failures {
            note(&mut self.usage[callee.plugin], &failure);
            failures.push(row, format!("{}: {failure}", callee.name));
        }
        answers.values
    }
}

fn note(usage: &mut Usage, failure: &Failure) {
    *match failure {
        Failure::Offline | Failure::Fault(Fault::Interrupted) => return,
        Failure::Fault(Fault::Trap(_) | Fault::Source(_)) => &mut usage.faults[0],
        Failure::Fault(Fault::StackOverflow) => &mut usage.faults[1],
        Failure::Fault(Fault::Memory(_)) => &mut usage.faults[2],
        Failure::Fault(Fault::Time(_)) => &mut usage.faults[3],
        Failure::Refused(_) | Failure::Argument { .. } | Failure::Result(_) => &mut usage.errors,
    } += 1;
}
