//! Fires timers, and makes rows of their results.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, TimestampMicrosecondArray, new_null_array};
use arrow::datatypes::DataType;
use wasmhost_core::packed::{self, Packed, unpack};
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::expr::Frame;
use wasmhost_functions::print::quote;
use wasmhost_sql::plan::TimerValue;

use super::TimedScan;
use super::keyed::Key;
use crate::dataflow::context::{Context, Orphan};
use crate::operators::plugin_state::describe_key;

/// What a rejection calls a timer, or its row.
pub const TIMER: &str = "a timer";

/// A timer that repeats every second would otherwise follow a mistaken time for hours.
const MAX_FIRINGS_IN_A_ROW: usize = 10_000;

/// A timer that has given a result, or has failed.
pub struct Firing<'k> {
    /// That of its key, among those that were caught up.
    pub place: usize,
    pub key: &'k [u8],
    pub time: i64,
    /// Packed, or else the reason.
    pub result: Result<Box<[u8]>, String>,
}

impl Firing<'_> {
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.key.len()
            + self.result.as_ref().map_or_else(String::len, |it| it.len())
    }
}

/// Takes the firings of one round, in which no key has two.
type Visit<'v, 'k> = &'v mut dyn FnMut(Vec<Firing<'k>>, &mut Context) -> Result<()>;

impl TimedScan<'_> {
    /// Fires the timers of `keys` until none `is_due`, which is asked of a key's place and its timer.
    pub(super) fn catch_up<'k>(
        &self,
        keys: &mut [Key<'k>],
        is_due: impl Fn(usize, i64) -> bool,
        sets_next: bool,
        context: &mut Context,
        visit: Visit<'_, 'k>,
    ) -> Result<()> {
        let mut due = Vec::from_iter(0..keys.len());
        for round in 0.. {
            due.retain(|place| keys[*place].timer.is_some_and(|timer| is_due(*place, timer)));
            if due.is_empty() {
                break;
            }
            let firings = match round {
                MAX_FIRINGS_IN_A_ROW => give_up(keys, &due),
                _ => self.fire(keys, &due, sets_next, context)?,
            };
            visit(firings, context)?;
        }
        Ok(())
    }

    /// Fires the timers of the keys in these `places` once. A key that fails keeps its state.
    fn fire<'k>(
        &self,
        keys: &mut [Key<'k>],
        places: &[usize],
        sets_next: bool,
        context: &mut Context,
    ) -> Result<Vec<Firing<'k>>> {
        let mut next = Vec::from_iter(places.iter().map(|place| keys[*place].clone()));
        let (before, mut failures) =
            (self.stores.states(&next, context.plugins)?, Failures::default());
        let (after, results) =
            context.plugins.on_timer(self.stores.callee(), &before, &mut failures)?;
        let mut failures = failures.within("on-timer");
        self.stores.update(&mut next, &after, context.plugins, &mut failures)?;

        let packed = Packed::new(std::slice::from_ref(&results), places.len())?;
        let (mut failures, mut firings) =
            (failures.into_sorted().into_iter().peekable(), Vec::new());
        for (at, (&place, next)) in places.iter().zip(next).enumerate() {
            let key = &mut keys[place];
            let Some(time) = key.timer.take() else { continue };
            let result = match failures.next_if(|(failed, _)| *failed == at) {
                Some((_, reason)) => Some(Err(reason)),
                None => {
                    *key = next;
                    // A state that still names the time which has just come wants no more.
                    key.timer = key.timer.filter(|timer| sets_next && *timer > time);
                    results.is_valid(at).then(|| Ok(packed.get(at).into()))
                }
            };
            firings.extend(result.map(|result| Firing { place, key: key.packed, time, result }));
        }
        Ok(firings)
    }

    /// The rows of `firings`, with their places for records. Those that have failed become orphans.
    pub(super) fn rows_of(&self, firings: Vec<Firing>, context: &mut Context) -> Result<Frame> {
        let (mut good, mut results) = (Vec::new(), Vec::new());
        for firing in &firings {
            match &firing.result {
                Ok(result) => {
                    good.push(firing);
                    results.push(&**result);
                }
                Err(reason) => {
                    let key = describe_key(firing.key, &self.spec.key_fields)?;
                    let values = format!("{key}, set for '{}'", quote(&times([firing.time]), 0));
                    context.orphans.push(Orphan { noun: TIMER, values, reason: reason.clone() });
                }
            }
        }
        let keys = unpack(good.iter().map(|it| it.key).collect(), &self.spec.key_fields)?;
        let times = times(good.iter().map(|it| it.time));
        let columns = self.timers.columns.iter().map(|(slot, value)| match value {
            TimerValue::Key(place) => (*slot, keys[*place].clone()),
            TimerValue::Time => (*slot, times.clone()),
            TimerValue::Null(data_type) => (*slot, new_null_array(data_type, good.len())),
        });
        let results = (self.spec.result, packed::column(&mut results, self.result_type())?);
        Ok(Frame::of(columns.chain([results]), good.iter().map(|it| it.place as u32).collect()))
    }

    pub(super) fn result_type(&self) -> &DataType {
        &self.spec.call.function.function.returns
    }
}

/// Fails the timers of the keys in these `places`.
fn give_up<'k>(keys: &mut [Key<'k>], places: &[usize]) -> Vec<Firing<'k>> {
    let reason = format!(
        "its key's timer has fired {MAX_FIRINGS_IN_A_ROW} times in a row without catching up, and \
         stays off until the key's next record"
    );
    let fail = |&place: &usize| {
        let (key, time) = (keys[place].packed, keys[place].timer.take()?);
        Some(Firing { place, key, time, result: Err(reason.clone()) })
    };
    places.iter().filter_map(fail).collect()
}

fn times(micros: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_data_type(types::timestamp()))
}
