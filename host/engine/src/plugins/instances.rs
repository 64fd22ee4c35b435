//! One worker's copies of a job's plugins.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use wasmhost_sandbox::{Answers, Argument, CallError, Function, Instance, Kind, Stepped};

use super::PluginSlot;
use super::trial::Sample;
use crate::expr::PluginFunction;
use crate::monitor::Usage;
use crate::{Error, Failures, Result};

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

    /// Takes up the version that is now running of one of the plugins.
    pub fn renew(&mut self, plugin: usize) {
        let (slot, instance) = &mut self.slots[plugin];
        *instance = slot.running().instance();
    }

    /// Calls a scalar function, or an aggregate's `finish` on its states.
    pub fn call(
        &mut self,
        callee: &PluginFunction,
        arguments: &[Argument],
        rows: usize,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        if callee.function.kind() != Kind::Aggregate {
            return Ok(self.call_each(callee, &[arguments], rows, failures)?.swap_remove(0));
        }
        let answers =
            self.timed(callee, |instance, number| instance.finish(number, arguments[0].array()))?;
        Ok(self.values(callee, answers, failures))
    }

    /// Makes several calls of a scalar function on the same rows.
    pub fn call_each(
        &mut self,
        callee: &PluginFunction,
        calls: &[&[Argument]],
        rows: usize,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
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
        callee: &PluginFunction,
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
        callee: &PluginFunction,
        earlier: &ArrayRef,
        later: &ArrayRef,
    ) -> Result<Option<ArrayRef>> {
        let merged =
            self.timed(callee, |instance, number| instance.merge(number, earlier, later))?;
        Ok(merged.inspect_err(|failure| self.usage[callee.plugin].note(failure)).ok())
    }

    fn timed<T>(
        &mut self,
        callee: &PluginFunction,
        call: impl FnOnce(&mut Instance, usize) -> Result<T, CallError>,
    ) -> Result<T> {
        let ((number, _), began) = (self.find(callee)?, Instant::now());
        let outcome = call(&mut self.slots[callee.plugin].1, number);
        self.usage[callee.plugin].time += began.elapsed();
        Ok(outcome?)
    }

    /// By name, since another version may have its functions in another order.
    fn find(
        &self,
        PluginFunction { plugin, function }: &PluginFunction,
    ) -> Result<(usize, &Function)> {
        let found = self.slots[*plugin].1.plugin().function(&function.name);
        found.ok_or_else(|| Error::Internal(format!("`{}` is gone", function.name)))
    }

    fn remember(
        &self,
        callee: &PluginFunction,
        arguments: Vec<Argument>,
        states: Option<(ArrayRef, Vec<usize>)>,
        answers: &Answers,
    ) -> Result<()> {
        let (_, function) = self.find(callee)?;
        let sample = Sample::new(function, arguments, states, answers);
        self.slots[callee.plugin].0.recent.add(&function.name, sample);
        Ok(())
    }

    fn values(
        &mut self,
        callee: &PluginFunction,
        answers: Answers,
        failures: &mut Failures,
    ) -> ArrayRef {
        for (row, failure) in answers.failures {
            self.usage[callee.plugin].note(&failure);
            failures.push(row, format!("{}: {failure}", callee.function.name));
        }
        answers.values
    }
}
