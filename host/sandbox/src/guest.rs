//! One running copy of a component, inside its limits.

use std::sync::Arc;

use wasmtime::component::{self, ComponentExportIndex, Func, InstancePre};
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::limits::{MemoryMeter, Stopwatch};
use crate::log::Log;
use crate::ticker::Ticker;
use crate::wasi::Wasi;
use crate::{Fault, Limits};

/// All that it takes to start a guest.
pub(crate) struct Blueprint {
    pub(crate) linked: InstancePre<State>,
    pub(crate) limits: Limits,
    pub(crate) log: Arc<Log>,
    /// Must be running whenever a guest is started or entered, or its time goes unchecked.
    pub(crate) ticker: Arc<Ticker>,
}

/// What the host keeps for one guest.
pub(crate) struct State {
    pub(crate) wasi: Wasi,
    pub(crate) log: Arc<Log>,
    pub(crate) stopwatch: Stopwatch,
    memory: MemoryMeter,
}

/// After a [`Fault`] a guest must be dropped, not entered again.
pub(crate) struct Guest {
    store: Store<State>,
    instance: component::Instance,
    limits: Limits,
}

impl Guest {
    pub(crate) fn start(blueprint: &Blueprint) -> Result<Self, Fault> {
        let limits = blueprint.limits;
        let state = State {
            wasi: Wasi::new(&blueprint.log),
            log: Arc::clone(&blueprint.log),
            stopwatch: Stopwatch::new(limits.timeout),
            memory: MemoryMeter::new(limits.memory),
        };
        let mut store = Store::new(blueprint.linked.engine(), state);
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(limits.result_bytes());
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().stopwatch.remaining()?;
            Ok(UpdateDeadline::Continue(1))
        });
        let instance =
            blueprint.linked.instantiate(&mut store).map_err(|error| fault(&error, limits))?;
        Ok(Self { store, instance, limits })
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
        call(function, &mut self.store).map_err(|error| fault(&error, self.limits))
    }
}

fn fault(error: &wasmtime::Error, limits: Limits) -> Fault {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return fault.clone();
    }
    if error.downcast_ref::<Trap>() == Some(&Trap::StackOverflow) {
        return Fault::StackOverflow;
    }
    let cause = error.root_cause().to_string();
    // Wasmtime keeps the type of this error private.
    if cause.contains("fuel allocated for hostcalls") {
        return Fault::Memory(limits.memory);
    }
    Fault::Trap(cause.trim_start_matches("wasm trap: ").to_owned())
}
