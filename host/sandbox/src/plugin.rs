//! A loaded plugin and the functions that it offers.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

use crate::columns::FastPath;
use crate::crew::Crew;
use crate::described::{self, Described};
use crate::exports::Exports;
use crate::guest::{Blueprint, Guest};
use crate::locks::lock;
use crate::network::Mode;
use crate::{CallError, Function, Grants, Instance, LoadError, Snapshot, Unusable, imports};

/// A compiled plugin. Clones share its code, which is freed with the last clone or instance.
#[derive(Clone)]
pub struct Plugin(pub(crate) Arc<Loaded>, pub(crate) Mode);

pub(crate) struct Loaded {
    name: String,
    sha256: String,
    pub(crate) exports: Exports,
    pub(crate) fast_path: Option<FastPath>,
    pub(crate) described: Option<Described>,
    pub(crate) blueprint: Arc<Blueprint>,
    /// It lives for as long as any instance that has called on it.
    crew: Mutex<Weak<Crew>>,
}

impl Plugin {
    pub(crate) fn new(
        name: &str,
        sha256: &str,
        blueprint: Arc<Blueprint>,
        described: Option<Described>,
    ) -> Result<Self, LoadError> {
        let component = blueprint.linked.component();
        if imported(component).iter().any(|name| name.starts_with(imports::ENVIRONMENT)) {
            blueprint.settings.note_environment();
        }
        let (fast_path, description) = {
            let _ticking = blueprint.ticker.run();
            // A guest may well refuse to start without the setting that is misspelt.
            let trial =
                Guest::start(&blueprint).inspect_err(|_| blueprint.settings.note_call(name));
            let (mut trial, description) = trial.map_err(LoadError::Start)?;
            (FastPath::discover(component, &mut trial)?, description)
        };
        let mut exports = match description {
            Some(description) => described::exports(&description)?,
            None => Exports::of(component, fast_path.as_ref()),
        };
        if blueprint.grants.hosts.is_some() {
            // A loop that faults is run again, and would repeat the requests of all its rows.
            exports.functions.iter_mut().for_each(Function::forgo_loops);
        }
        let (name, sha256, crew) = (name.to_owned(), sha256.to_owned(), Mutex::default());
        let loaded = Loaded { name, sha256, exports, fast_path, described, blueprint, crew };
        Ok(Self(Arc::new(loaded), Mode::Online))
    }

    /// The name that it was loaded under.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The hash of the bytes that it was loaded from, in lower-case hex.
    pub fn sha256(&self) -> &str {
        &self.0.sha256
    }

    /// The functions that can be called, in the order of their declaration.
    pub fn functions(&self) -> &[Function] {
        &self.0.exports.functions
    }

    /// The function called `name`, and its place among them.
    pub fn function(&self, name: &str) -> Option<(usize, &Function)> {
        self.functions().iter().enumerate().find(|(_, function)| function.name == name)
    }

    /// The functions that cannot be called, each with the reason.
    pub fn unusable(&self) -> &[Unusable] {
        &self.0.exports.unusable
    }

    /// Why the function `name` cannot be called, if it is one of those.
    pub fn why_unusable(&self, name: &str) -> Option<&str> {
        self.unusable().iter().find(|it| it.name == name).map(|it| it.reason.as_str())
    }

    /// The names of the interfaces that it imports.
    pub fn imports(&self) -> Vec<String> {
        imported(self.0.blueprint.linked.component())
    }

    /// Whether it imports `config` or its environment, without which settings cannot reach it.
    pub fn takes_settings(&self) -> bool {
        let imports = self.imports();
        imports.iter().any(|name| name == imports::CONFIG || name.starts_with(imports::ENVIRONMENT))
    }

    /// What it was granted.
    pub fn grants(&self) -> &Grants {
        &self.0.blueprint.grants
    }

    /// What its guests see of its granted folder.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.0.blueprint.snapshot.as_ref()
    }

    /// The same version, whose guests see `snapshot` instead. It is started once as a trial.
    pub fn with_files(&self, snapshot: Snapshot) -> Result<Self, LoadError> {
        let blueprint =
            Blueprint { snapshot: Some(snapshot), ..Blueprint::clone(&self.0.blueprint) };
        Self::new(self.name(), self.sha256(), Arc::new(blueprint), self.0.described.clone())
    }

    /// How many files it carries.
    pub fn carried_files(&self) -> usize {
        self.0.blueprint.files.count()
    }

    /// An instance for one worker. It costs nothing until its first call.
    pub fn instance(&self) -> Instance {
        Instance::new(self.clone())
    }

    /// A copy for dry runs, whose instances send nothing. A row for which the guest tries to call a
    /// granted host fails with [`Failure::Offline`](crate::Failure::Offline), and costs a fresh
    /// guest. With the grant `trialCalls`, only a row whose service is down does.
    pub fn offline(&self) -> Self {
        let mode = if self.grants().has_trial_calls { Mode::Trial } else { Mode::Offline };
        Self(Arc::clone(&self.0), mode)
    }

    /// Whether its instances call services, and so share a crew.
    pub(crate) fn is_online(&self) -> bool {
        self.grants().hosts.is_some() && self.1 == Mode::Online
    }

    pub(crate) fn crew(&self) -> Result<Arc<Crew>, CallError> {
        let mut known = lock(&self.0.crew);
        let crew = known.upgrade().map_or_else(|| Crew::new(self).map(Arc::new), Ok)?;
        *known = Arc::downgrade(&crew);
        Ok(crew)
    }
}

fn imported(component: &Component) -> Vec<String> {
    let ty = component.component_type();
    let imports = ty.imports(component.engine());
    let interfaces =
        imports.filter(|(_, import)| matches!(import.ty, ComponentItem::ComponentInstance(_)));
    interfaces.map(|(name, _)| name.to_owned()).collect()
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Plugin")
            .field("name", &self.name())
            .field("sha256", &self.sha256())
            .finish_non_exhaustive()
    }
}
