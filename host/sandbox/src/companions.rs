//! The functions that may stand beside `scan` or `step`: `migrate`, `timer` and `on-timer`.

use std::sync::Arc;

use crate::Function;
use crate::shape::Shape;

const MIGRATE: &str = "`migrate` needs one parameter, the old state, and must return the new state";
const TIMERS: &str = "timers need a scan with timer(S) -> option<timestamp> and \
                      on-timer(S) -> tuple<option<S>, option<R>>";

/// Each is described as a scalar function.
#[derive(Debug, Default)]
pub(crate) struct Companions {
    pub(crate) migrate: Option<Function>,
    pub(crate) timer: Option<Function>,
    pub(crate) on_timer: Option<Function>,
}

impl Companions {
    /// Gives them to `owner`, if their types fit its state and its result.
    pub(crate) fn join(self, mut owner: Function) -> Result<Function, String> {
        let Some(state) = &mut owner.state else { return Ok(owner) };
        let shape = &state.shape;
        if self.migrate.as_ref().is_some_and(|it| it.taken().is_none() || it.result != *shape) {
            return Err(MIGRATE.into());
        }
        let timers_fit = match (&self.timer, &self.on_timer) {
            (None, None) => true,
            (Some(timer), Some(on_timer)) => {
                let gives = on_timer.result.fields().iter().map(Shape::required);
                !state.is_aggregate
                    && [timer, on_timer].iter().all(|it| it.taken() == Some(shape))
                    && *timer.result.required() == Shape::Timestamp
                    && gives.eq([shape, owner.result.required()])
            }
            _ => false,
        };
        if !timers_fit {
            return Err(TIMERS.into());
        }
        state.companions = Arc::new(self);
        Ok(owner)
    }
}

impl Function {
    /// Whether it is a scan with `timer` and `on-timer`.
    pub fn has_timers(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.companions.timer.is_some())
    }

    /// The state that a companion takes. It is never called without one.
    pub(crate) fn taken(&self) -> Option<&Shape> {
        if let [only] = &self.parameters[..] { Some(only.shape.required()) } else { None }
    }
}
