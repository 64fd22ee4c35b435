//! Calls `migrate`, `timer` and `on-timer`. Each takes one state and nothing else, so the guest
//! serves it like a scalar function.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null};
use wasmtime::component::Val;

use crate::batch::{Routine, spread};
use crate::instance::Call;
use crate::shape::Shape;
use crate::stateful::{States, state_of};
use crate::{
    Answers, Argument, CallError, Failure, Function, Instance, Stepped, batching, chunk, values,
};

impl Instance {
    /// The time at which each of a scan's `states` wants its timer to fire, or NULL for never.
    pub fn timers(&mut self, function: usize, states: &dyn Array) -> Result<Answers, CallError> {
        self.with_call(function, |call| {
            let timer = state_of(call, states)?.companions.timer.as_ref().ok_or_else(no_timers)?;
            call.companion(timer, states, usize::MAX)
        })
    }

    /// Takes each of a scan's `states` through `on-timer`. What it gives for one that has failed
    /// means nothing.
    pub fn on_timer(&mut self, function: usize, states: &dyn Array) -> Result<Stepped, CallError> {
        self.with_call(function, |call| {
            let (scan, companions) = (call.function, &state_of(call, states)?.companions);
            let on_timer = companions.on_timer.as_ref().ok_or_else(no_timers)?;
            let Answers { values, failures } = call.companion(on_timer, states, usize::MAX)?;
            let [states, values] = [0, 1].map(|part| values.as_struct().column(part).clone());
            let result = Shape::Option(Box::new(scan.result.required().clone()));
            let answers = chunk::screen_results(&result, Answers { values, failures })?;
            Ok(Stepped { states, answers })
        })
    }
}

fn no_timers() -> CallError {
    CallError::Mismatch("the function has no timers".into())
}

impl<'a> Call<'a> {
    /// Calls `companion` for the keys that have a state. After `max_failures` it may stop, and then
    /// gives no values.
    pub(crate) fn companion(
        &mut self,
        companion: &'a Function,
        states: &dyn Array,
        max_failures: usize,
    ) -> Result<Answers, CallError> {
        self.function = companion;
        let has_state = is_not_null(states)?;
        let present = filter(states, &has_state)?;
        let answers = match self.companion_by_routine(&present, max_failures)? {
            Some(answers) => answers,
            None => self.companion_plainly(&present, max_failures)?,
        };
        let keys = Vec::from_iter(has_state.values().set_indices());
        let failures = answers.failures.into_iter().map(|(row, why)| (keys[row], why));
        let failures = Vec::from_iter(failures);
        let values = match failures.len() < max_failures {
            true => spread(&answers.values, has_state.values())?,
            false => answers.values.slice(0, 0),
        };
        Ok(Answers { values, failures })
    }

    fn companion_by_routine(
        &mut self,
        states: &ArrayRef,
        max_failures: usize,
    ) -> Result<Option<Answers>, CallError> {
        let Some(routine) = Routine::of(self.function) else { return Ok(None) };
        let mut room = self.room(states.len());
        room.add(batching::bytes(states));
        let arguments = [Argument::Column(states.clone())];
        self.apply_until(&routine, &arguments, states.len(), room, max_failures)
    }

    /// Unlike a scalar function's, its results are not held to what SQL can show.
    fn companion_plainly(
        &mut self,
        states: &ArrayRef,
        max_failures: usize,
    ) -> Result<Answers, CallError> {
        let (export, arguments) =
            (self.plain_exports()?.export, [Argument::Column(states.clone())]);
        let (mut results, mut failures) = (States::new(&self.function.returns), Vec::new());
        let mut room = self.room(states.len());
        room.add(batching::bytes(states));
        for row in 0..states.len() {
            let record = Vec::from_iter(self.arguments(&arguments, row));
            let result = self.one_record(&export, &record)?.and_then(|result| {
                room.take(values::content_bytes(&result)).map_err(Failure::from).map(|()| result)
            });
            let result = result.map_err(|failure| failures.push((row, failure)));
            results.push(result.unwrap_or(Val::Option(None)))?;
            if failures.len() == max_failures {
                break;
            }
        }
        Ok(Answers { values: results.finish()?, failures })
    }
}
