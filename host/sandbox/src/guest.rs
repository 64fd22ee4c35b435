//! One running copy of a component, inside its limits.

use std::sync::Arc;

use wasmtime::component::{self, ComponentExportIndex, Func, InstancePre, Val};
use wasmtime::{Store, UpdateDeadline};

use crate::error::shorten;
use crate::fault::LAST_WORDS_BYTES;
use crate::files::Files;
use crate::http::Http;
use crate::imports::Wasi;
use crate::limits::{MAX_HANDLES, MemoryMeter, Stopwatch};
use crate::log::Log;
use crate::network::{Access, Interruption, Mode};
use crate::plain::Plain;
use crate::ticker::Ticker;
use crate::transcript::Transcript;
use crate::tree::with_advice;
use crate::{Fault, Grants, Limits, Settings, Snapshot};

/// What a source plugin's top level gives: the description of its functions, or why it failed.
pub(crate) type Started = (Result<String, String>,);

/// All that it takes to start a guest.
#[derive(Clone)]
pub(crate) struct Blueprint {
    pub(crate) linked: InstancePre<State>,
    /// The export that runs a source plugin's top level.
    pub(crate) top_level: Option<ComponentExportIndex>,
    pub(crate) files: Arc<Files>,
    /// Of the granted folder.
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) limits: Limits,
    pub(crate) settings: Settings,
    pub(crate) grants: Grants,
    pub(crate) log: Arc<Log>,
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
    /// The export that was last called for a record.
    latest: Option<(ComponentExportIndex, Plain)>,
}

impl Guest {
    /// A guest that is ready for records, and if it describes its functions, what it has said.
    pub(crate) fn start(blueprint: &Arc<Blueprint>) -> Result<(Self, Option<String>), Fault> {
        let mut guest = Self::instantiate(blueprint)?;
        let Some(top_level) = &blueprint.top_level else { return Ok((guest, None)) };
        guest.store.data_mut().stopwatch = Stopwatch::new(blueprint.limits.top_level_timeout());
        let (started,): Started =
            guest.enter(top_level, |start, store| start.typed(&*store)?.call(store, ()))?;
        let description = started.map_err(|reason| {
            let reason = shorten(&blueprint.settings.conceal(reason), 2 * LAST_WORDS_BYTES);
            Fault::Source(with_advice(reason))
        })?;
        guest.store.data_mut().stopwatch = Stopwatch::new(blueprint.limits.timeout);
        Ok((guest, Some(description)))
    }

    fn instantiate(blueprint: &Arc<Blueprint>) -> Result<Self, Fault> {
        let (limits, transcript) = (blueprint.limits, Transcript::default());
        let state = State {
            blueprint: Arc::clone(blueprint),
            wasi: Wasi::new(
                &transcript,
                &blueprint.settings,
                Http::new(blueprint, Access::Starting),
            ),
            transcript,
            stopwatch: Stopwatch::new(limits.timeout),
            memory: MemoryMeter::new(limits.memory),
        };
        let mut store = Store::new(blueprint.linked.engine(), state);
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(limits.result_bytes());
        store.set_max_component_handles(MAX_HANDLES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().stopwatch.remaining()?;
            Ok(UpdateDeadline::Continue(1))
        });
        let instance = blueprint.linked.instantiate(&mut store);
        Ok(Self { instance: store.data().conclude(instance)?, store, latest: None })
    }

    /// Lets a guest that has started use its plugin's grant.
    pub(crate) fn connect(mut self, mode: Mode) -> Self {
        let State { blueprint, wasi, stopwatch, .. } = self.store.data_mut();
        let access = match (blueprint.grants.hosts.clone(), mode) {
            (None, _) => Access::None,
            (Some(hosts), Mode::Offline) => Access::Offline(hosts),
            (Some(hosts), Mode::Trial) => Access::Trial(hosts),
            (Some(hosts), Mode::Online) => Access::Online(hosts),
        };
        wasi.network = Http::new(blueprint, access);
        if blueprint.grants.hosts.is_some() {
            stopwatch.excuse(&wasi.network.caller);
        }
        self
    }

    #[inline(always)]
    pub(crate) fn interruption(&self) -> Option<&Interruption> {
        self.store.data().wasi.network.caller.interruption()
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.store.data().blueprint.settings
    }

    pub(crate) fn limits(&self) -> Limits {
        self.store.data().blueprint.limits
    }

    /// Runs `call` on an exported function, with the whole time limit before it.
    pub(crate) fn enter<T>(
        &mut self,
        export: &ComponentExportIndex,
        call: impl FnOnce(Func, &mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let function = self.function(export)?;
        self.store.data_mut().stopwatch.reset();
        let outcome = call(function, &mut self.store);
        self.store.data().conclude(outcome)
    }

    /// As [`enter`](Self::enter), for a plain export.
    #[inline(always)]
    pub(crate) fn call(
        &mut self,
        export: &ComponentExportIndex,
        record: &[Val],
    ) -> Result<Val, Fault> {
        let plain = match &self.latest {
            Some((latest, plain)) if latest == export => plain,
            _ => {
                let plain = Plain::new(self.function(export)?, &self.store);
                &self.latest.insert((*export, plain)).1
            }
        };
        self.store.data_mut().stopwatch.reset();
        let outcome = plain.call(&mut self.store, record);
        self.store.data().conclude(outcome)
    }

    fn function(&mut self, export: &ComponentExportIndex) -> Result<Func, Fault> {
        let function = self.instance.get_func(&mut self.store, export);
        function.ok_or_else(|| Fault::Trap("the export is not a function of the guest".into()))
    }
}

impl State {
    /// Ends a call. What the guest printed goes to the log, unless it explains a trap.
    #[inline(always)]
    fn conclude<T>(&self, outcome: wasmtime::Result<T>) -> Result<T, Fault> {
        let Blueprint { limits, settings, log, .. } = &*self.blueprint;
        let outcome = outcome.map_err(|error| Fault::of(&error, *limits));
        let Some(words) = self.transcript.take() else { return outcome };
        let words = settings.conceal(words);
        match outcome {
            Err(Fault::Trap(cause)) => Err(Fault::trap_after(&words, &cause)),
            outcome => {
                log.print(&words);
                outcome
            }
        }
    }
}
