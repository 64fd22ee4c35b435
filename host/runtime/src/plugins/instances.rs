//! One worker's copies of a job's plugins.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use wasmhost_core::monitor::Usage;
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::{self, Callee};
use wasmhost_sandbox::{
    Answers, Argument, CallError, Failure, Fault, Function, Instance, Kind, Stepped,
};

use super::trial::Sample;
use super::{PluginSlot, call_error};

pub struct Instances {
    slots: Vec<(Arc<PluginSlot>, Instance)>,
    /// For each plugin, since that was last taken.
    pub usage: Vec<Usage>,
}

impl Instances {
    /// Of the versions that are running now.
    pub fn new(slots: &[Arc<PluginSlot>]) -> Self {
        let usage = vec![Usage::default(); slots.len()];
        let slots = slots.iter().map(|slot| (slot.clone(), slot.running().instance()));
        Self { slots: slots.collect(), usage }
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
            let answers = self.timed(callee, |instance, number| instance.finish(number, states))?;
            return Ok(vec![self.values(callee, answers, failures)]);
        }
        let passed = |argument: &expr::Argument| match argument {
            expr::Argument::Column(values) => Argument::Column(values.clone()),
            expr::Argument::Constant(value) => Argument::Constant(value.clone()),
        };
        let calls = Vec::from_iter(calls.iter().map(|it| Vec::from_iter(it.iter().map(passed))));
        let calls = &Vec::from_iter(calls.iter().map(Vec::as_slice));
        let all = self.timed(callee, |instance, number| instance.call_each(number, calls, rows))?;
        let each = calls.iter().zip(all).map(|(arguments, answers)| {
            self.remember(callee, arguments.to_vec(), None, &answers)?;
            Ok(self.values(callee, answers, failures))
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
            self.timed(callee, |instance, number| instance.step(number, states, keys, &arguments))?;
        self.remember(callee, arguments, Some((states.clone(), keys.to_vec())), &answers)?;
        Ok((next, self.values(callee, answers, failures)))
    }

    /// Merges an aggregate's states, pair by pair. `None` if any pair fails.
    pub fn merge(
        &mut self,
        callee: &Callee,
        earlier: &ArrayRef,
        later: &ArrayRef,
    ) -> Result<Option<ArrayRef>> {
        let merged =
            self.timed(callee, |instance, number| instance.merge(number, earlier, later))?;
        Ok(merged.inspect_err(|failure| note(&mut self.usage[callee.plugin], failure)).ok())
    }

    fn timed<T>(
        &mut self,
        callee: &Callee,
        call: impl FnOnce(&mut Instance, usize) -> Result<T, CallError>,
    ) -> Result<T> {
        let (number, _) = self.find(callee)?;
        let began = Instant::now();
        let outcome = call(&mut self.slots[callee.plugin].1, number);
        self.usage[callee.plugin].time += began.elapsed();
        outcome.map_err(call_error)
    }

    /// By name, since another version may have its functions in another order.
    fn find(&self, Callee { plugin, name, .. }: &Callee) -> Result<(usize, &Function)> {
        let found = self.slots[*plugin].1.plugin().function(name);
        found.ok_or_else(|| Error::Internal(format!("`{name}` is gone")))
    }

    fn remember(
        &self,
        callee: &Callee,
        arguments: Vec<Argument>,
        states: Option<(ArrayRef, Vec<usize>)>,
        answers: &Answers,
    ) -> Result<()> {
        let (_, function) = self.find(callee)?;
        let sample = Sample::new(function, arguments, states, answers);
        self.slots[callee.plugin].0.recent.add(&function.name, sample);
        Ok(())
    }

    fn values(&mut self, callee: &Callee, answers: Answers, failures: &mut Failures) -> ArrayRef {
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
