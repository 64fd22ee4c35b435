//! The state and the timer of each key.
//!
//! Timers have a store of their own, in which each expires at its time. So the timers that are due
//! are found without a look at the others, and a migration of the states leaves them alone.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::Callee;
use wasmhost_sql::plan::PluginCall;
use wasmhost_state::entries::{read_waiting, time_bytes};
use wasmhost_state::{Change, Entries, Store};

use crate::operators::plugin_state::{PluginStates, unpack_states};
use crate::operators::setup::Setup;
use crate::plugins::Instances;

#[derive(Clone)]
pub struct Key<'k> {
    pub packed: &'k [u8],
    pub timer: Option<i64>,
    /// Packed.
    state: Option<Box<[u8]>>,
    stored_timer: Option<i64>,
}

pub struct KeyStores<'a> {
    states: PluginStates<'a>,
    timers: Store,
    lag: i64,
}

impl<'a> KeyStores<'a> {
    pub fn new(call: &'a PluginCall, lag: i64, setup: &mut Setup) -> Result<Self> {
        Ok(Self { states: PluginStates::new(call, setup.store()?), timers: setup.store()?, lag })
    }

    pub fn callee(&self) -> &Callee {
        &self.states.callee
    }

    /// The watermark that fires a timer.
    pub fn expiry(&self, timer: i64) -> i64 {
        timer.saturating_add(self.lag)
    }

    pub fn load<'k>(&self, keys: &[&'k [u8]]) -> Result<Vec<Key<'k>>> {
        let (states, timers) = (self.states.load_packed(keys)?, self.timers.get(keys)?);
        let all = keys.iter().zip(states.iter()).zip(timers.iter());
        all.map(|((packed, state), timer)| {
            let timer = timer.map(read_waiting).transpose()?.map(|(time, _)| time);
            Ok(Key { packed, timer, state: state.map(Box::from), stored_timer: timer })
        })
        .collect()
    }

    /// Takes out the earliest timers that are due. `None` once there are no more.
    pub fn take_due(&self, watermark: i64, max: usize) -> Result<Option<Entries>> {
        self.states.store.flush_if_full()?;
        self.timers.take_expired(watermark, max)
    }

    /// The keys of those, each with its timer.
    pub fn load_due<'k>(&self, due: &'k Entries) -> Result<Vec<Key<'k>>> {
        let keys = self.load(&Vec::from_iter(due.keys.iter()))?.into_iter();
        let keys = keys.zip(due.values.iter());
        keys.map(|(key, timer)| Ok(Key { timer: Some(read_waiting(timer)?.0), ..key })).collect()
    }

    /// The states of `keys`, as the plugin takes them.
    pub fn states(&self, keys: &[Key], plugins: &Instances) -> Result<ArrayRef> {
        let states = keys.iter().map(|key| key.state.as_deref().unwrap_or_default());
        unpack_states(states.collect(), plugins.state_type(self.callee())?)
    }

    /// Gives `keys` these `states`, and the timers that the plugin wants for them.
    pub fn update(
        &self,
        keys: &mut [Key],
        states: &ArrayRef,
        plugins: &mut Instances,
        failures: &mut Failures,
    ) -> Result<()> {
        let mut of_timer = Failures::default();
        let timers = plugins.timers(self.callee(), states, &mut of_timer)?;
        failures.absorb(of_timer.within("timer"), |place| place);
        let timers = timers.as_primitive::<TimestampMicrosecondType>();
        let packed = Packed::new(std::slice::from_ref(states), keys.len())?;
        for (place, (key, timer)) in keys.iter_mut().zip(timers).enumerate() {
            key.state = states.is_valid(place).then(|| packed.get(place).into());
            key.timer = timer;
        }
        Ok(())
    }

    pub fn save(&self, keys: &[Key]) {
        let states = keys.iter().map(|it| (it.packed, it.state.as_deref()));
        self.states.store.put(states.map(|(key, value)| Change { key, value, expires: None }));
        for key in keys.iter().filter(|key| key.timer != key.stored_timer) {
            let time = key.timer.map(time_bytes);
            let value = time.as_ref().map(|time| &time[..]);
            self.timers.put([Change { key: key.packed, value, expires: None }]);
            let [from, to] = [key.stored_timer, key.timer].map(|it| Some(self.expiry(it?)));
            self.timers.move_expiry(key.packed, from, to);
        }
    }

    pub fn flush(&self) -> Result<()> {
        self.states.store.flush()?;
        self.timers.flush()
    }

    pub fn pending_bytes(&self) -> usize {
        self.states.store.pending_bytes() + self.timers.pending_bytes()
    }
}
