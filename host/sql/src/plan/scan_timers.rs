//! The timers of a scan, and the rows that they give.

use arrow::datatypes::{DataType, Fields};
use wasmhost_functions::expr::Slot;

use super::plugin_function::PluginCall;
use super::slots::Slots;

/// What a scan with timers needs besides its keys and arguments.
#[derive(Clone)]
pub struct ScanTimers {
    /// Where a row's event time is.
    pub time: Slot,
    /// How far behind the watermark a row may be. A timer waits that much longer.
    pub lag: i64,
    /// The columns of a timer's row, but for the result.
    pub columns: Vec<(Slot, TimerValue)>,
    pub(crate) time_fingerprint: String,
}

/// What a timer's row has in one column.
#[derive(Clone)]
pub enum TimerValue {
    /// The key in this place of PARTITION BY.
    Key(usize),
    /// The time that the timer was set for.
    Time,
    /// NULL of this type.
    Null(DataType),
}

impl ScanTimers {
    /// Has a timer's row fill the `live` slots. Any copy of a key or of the time counts as that.
    pub(super) fn keep(&mut self, live: impl Iterator<Item = Slot>, keys: &Fields, slots: &Slots) {
        let live = slots.columns(live);
        let columns = live.iter().map(|(slot, field)| {
            let value = match keys.find(field.name()) {
                Some((place, _)) => TimerValue::Key(place),
                None if slot == self.time || *field.name() == self.time_fingerprint => {
                    TimerValue::Time
                }
                None => TimerValue::Null(field.data_type().clone()),
            };
            (slot, value)
        });
        self.columns = columns.collect();
    }

    /// What the stored timers of `call` depend on.
    pub(super) fn terms(&self, call: &PluginCall) -> String {
        format!("of {}, due {} µs past {}", call.fingerprint, self.lag, self.time_fingerprint)
    }
}
