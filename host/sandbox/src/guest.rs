//! One running copy of a component, inside its limits.

use std::sync::Arc;

use wasmtime::component::{self, ComponentExportIndex, Func, InstancePre};
use wasmtime::{Store, UpdateDeadline};

use crate::imports::Wasi;
use crate::limits::{MOST_HANDLES, MemoryMeter, Stopwatch};
use crate::log::Log;
use crate::ticker::Ticker;
use crate::transcript::Transcript;
use crate::{Fault, Limits, Settings};

/// All that it takes to start a guest.
pub(crate) struct Blueprint {
    pub(crate) linked: InstancePre<State>,
    pub(crate) limits: Limits,
    pub(crate) settings: Settings,
    pub(crate) log: Log,
    /// Must be running whenever a guest is started or entered, or its time goes unchecked.
    pub(crate) ticker: Arc<Ticker>,
}

/// What the host keeps for one guest.
pub(crate) struct State {
    pub(crate) blueprint: Arc<Blueprint>,
    pub(crate) wasi: Wasi,
    pub(crate) transcript: Transcript,
    pub(crate) stopwatch: Stopwatch,
    memory: MemoryMeter,
}

/// After a [`Fault`] a guest must be dropped, not entered again.
pub(crate) struct Guest {
    store: Store<State>,
    instance: component::Instance,
}

impl Guest {
    pub(crate) fn start(blueprint: &Arc<Blueprint>) -> Result<Self, Fault> {
        let (limits, transcript) = (blueprint.limits, Transcript::default());
        let state = State {
            blueprint: Arc::clone(blueprint),
            wasi: Wasi::new(&transcript),
            transcript,
            stopwatch: Stopwatch::new(limits.timeout),
            memory: MemoryMeter::new(limits.memory),
        };
        let mut store = Store::new(blueprint.linked.engine(), state);
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(limits.result_bytes());
        store.set_max_component_handles(MOST_HANDLES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().stopwatch.remaining()?;
            Ok(UpdateDeadline::Continue(1))
        });
        let instance = blueprint.linked.instantiate(&mut store);
        Ok(Self { instance: store.data().conclude(instance)?, store })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.store.data().blueprint.settings
    }

    /// Runs `call` on an exported function, with the whole time limit before it.
    pub(crate) fn enter<T>(
        &mut self,
        export: &ComponentExportIndex,
        call: impl FnOnce(Func, &mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let function = self
            .instance
            .get_func(&mut self.store, export)
            .ok_or_else(|| Fault::Trap("the export is not a function of the guest".into()))?;
        self.store.data_mut().stopwatch.reset();
        let outcome = call(function, &mut self.store);
        self.store.data().conclude(outcome)
    }
}

impl State {
    /// Ends a call. What the guest printed goes to the log, unless it explains a trap.
    fn conclude<T>(&self, outcome: wasmtime::Result<T>) -> Result<T, Fault> {
        let Blueprint { limits, settings, log, .. } = &*self.blueprint;
        let outcome = outcome.map_err(|error| Fault::of(&error, *limits));
        match (outcome, self.transcript.take().map(|words| settings.conceal(words))) {
            (Err(Fault::Trap(cause)), Some(words)) => Err(Fault::trap_after(&words, &cause)),
            (outcome, words) => {
                words.inspect(|words| log.print(words));
                outcome
            }
        }
    }
}
