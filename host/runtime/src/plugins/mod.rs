//! A job's plugins, and how one version takes over from another.
//!
//! - `start` chooses the versions to begin with, from the files and from the checkpoint.
//! - Workers call them through `instances`, which keep a `sample` of the latest calls for `trial`.
//! - `granted` finds that a plugin's folder has changed, and tries the running version on it.
//! - `services` ties their requests to the job.
//! - `watch` finds that a file has changed, and makes a [`Candidate`] of it off the batch loop.
//! - `states` says whether that can take over what is stored.
//! - The batch loop switches to that between two batches, and puts it on `probation`. Or it runs
//!   in the `shadow` of the running version until it is promoted.

mod granted;
mod instances;
mod probation;
mod sample;
mod services;
mod shadow;
mod start;
mod states;
mod trial;
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tempfile::TempPath;
use wasmhost_core::declaration::{Name, Span};
use wasmhost_core::{Diagnostic, Error, lock};
use wasmhost_sandbox::{CallError, Direction, Function, Grants, Plugin, Settings, Wasm};
use wasmhost_sql::plan::signature;

pub(crate) use granted::WatchedFolder;
pub(crate) use instances::{Calls, Instances};
pub(crate) use probation::{Judge, Regression};
pub use sample::once;
pub(crate) use shadow::ShadowRun;
pub use start::{Past, start};
pub(crate) use states::check_state;
use states::check_states;
pub(crate) use trial::{LONGEST_TRIAL, Recent, Verdict};
pub use watch::Provider;
pub(crate) use watch::{Look, Watched};

/// For a thread that calls plugins: room for the deepest expression in an unoptimised build, and for
/// a plugin's own stack.
pub(crate) const STACK_BYTES: usize = 16 << 20;

/// The reason for refusing a version that is no worse than that. Checkpoints hold it.
pub(crate) const NOT_PINNED: &str = "it is not the pinned version";

/// The reason of a version that is refused only until its file changes. Checkpoints hold it too.
pub(crate) const HELD_BACK: &str = "a rollback holds it back until its file changes";

/// What becomes of a new version of a plugin.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Swap {
    /// It takes over if it passes its trial.
    #[default]
    Auto,
    /// It runs in the shadow of the running version, until it is promoted.
    Manual,
}

/// A plugin as a job names it.
pub struct PluginFile {
    /// Its path as it was written, for messages.
    pub name: String,
    /// Where that is from here.
    pub path: PathBuf,
    /// Where its versions come from.
    pub provider: Arc<dyn Provider>,
    /// Its place in the job's text.
    pub span: Span,
    /// What its guest is told.
    pub settings: Settings,
    /// What its guest may reach.
    pub grants: Grants,
    /// The hash of the only version that may run.
    pub pin: Option<Name>,
}

/// Compiles a version of a plugin, or says why it cannot.
pub type Load = Arc<dyn Fn(&PluginFile, &Wasm) -> Result<Plugin, String> + Send + Sync>;

/// The plugins of a job that is about to run.
#[derive(Default)]
pub struct Plugins(pub(crate) Vec<Starting>);

pub(crate) struct Starting {
    pub slot: Arc<PluginSlot>,
    /// The bytes of the running version.
    pub running: Wasm,
    /// What the file holds, if that is another version.
    pub other: Option<Wasm>,
}

/// One of a job's plugins, through all its versions.
pub(crate) struct PluginSlot {
    pub file: PluginFile,
    /// What the checkpoint knows it by.
    pub key: String,
    /// The functions that the job was planned with.
    uses: Vec<Function>,
    load: Load,
    running: Mutex<Plugin>,
    /// The hashes of the versions that need no second look.
    pub refused: Mutex<HashSet<String>>,
    pub recent: Recent,
    /// Whether a function has rejected more of this batch than a new version may.
    pub rejects_many: AtomicBool,
    /// Takes the calls that a shadow is to repeat.
    shadow: Mutex<Option<shadow::Inbox>>,
}

/// A version that loads and fits.
pub(crate) struct Candidate {
    pub plugin: Plugin,
    /// Whether there have been records to try it on.
    pub is_tried: bool,
    /// Its bytes, in the checkpoint under a passing name.
    pub draft: Option<TempPath>,
}

/// A version that must not run.
pub(crate) struct Refusal {
    pub sha256: String,
    pub reason: String,
}

impl Plugins {
    /// Each, with the version that is to run.
    pub fn running(&self) -> impl Iterator<Item = (&PluginFile, &Wasm)> {
        self.0.iter().map(|starting| (&starting.slot.file, &starting.running))
    }

    pub(crate) fn slots(&self) -> Vec<Arc<PluginSlot>> {
        self.0.iter().map(|starting| starting.slot.clone()).collect()
    }
}

impl PluginSlot {
    pub fn running(&self) -> Plugin {
        lock(&self.running).clone()
    }

    pub fn set_running(&self, plugin: Plugin) {
        // It may have come with files that only it can start on.
        let plugin = granted::with_current_files(&plugin).unwrap_or(plugin);
        *lock(&self.running) = plugin;
    }

    fn load(&self, wasm: &Wasm) -> Result<Plugin, String> {
        self.file.check_pin(wasm).map_err(|_| NOT_PINNED)?;
        (self.load)(&self.file, wasm).map_err(|cause| format!("it does not load: {cause}"))
    }

    /// Loads a version, and checks that it can take the running one's place.
    pub fn load_fitting(&self, wasm: &Wasm, direction: Direction) -> Result<Plugin, String> {
        let plugin = self.load(wasm)?;
        self.check_fit(&plugin, direction).map(|()| plugin)
    }

    pub fn check_fit(&self, new: &Plugin, direction: Direction) -> Result<(), String> {
        check_states(&self.uses, &self.running(), new, direction)
            .and_then(|()| check_signatures(&self.uses, new))
    }

    /// Tries `new` on the latest records that the running version has handled.
    pub fn try_out(&self, new: &Plugin) -> Verdict {
        self.recent.trial(&self.running(), new)
    }
}

impl PluginFile {
    fn check_pin(&self, wasm: &Wasm) -> Result<(), Diagnostic> {
        let Some(pin) = self.pin.as_ref().filter(|pin| pin.key() != wasm.sha256()) else {
            return Ok(());
        };
        let diagnostic = Diagnostic::new(format!("plugin {} is not the pinned version", self.name));
        Err(diagnostic.at(pin.span).help(format!("its SHA-256 is {}", wasm.sha256())))
    }
}

/// Whether a job that was planned with the functions in `uses` can call those of `new` instead.
fn check_signatures(uses: &[Function], new: &Plugin) -> Result<(), String> {
    let outline = |function: &Function| {
        let parameters = function.parameters.iter().map(|parameter| parameter.data_type.clone());
        (function.kind(), parameters.collect::<Vec<_>>(), function.returns.clone())
    };
    uses.iter().try_for_each(|old| match new.function(&old.name) {
        None => {
            let reason =
                new.why_unusable(&old.name).map(|it| format!(": {it}")).unwrap_or_default();
            Err(format!("it has no usable function `{}`{reason}", old.name))
        }
        Some((_, new)) if outline(new) == outline(old) => Ok(()),
        Some((_, new)) => {
            Err(format!("it has {}, but the job calls {}", signature(new), signature(old)))
        }
    })
}

/// Says who must act on a call that no record is to blame for.
pub fn call_error(cause: CallError) -> Error {
    match cause {
        CallError::Start(_) | CallError::Threads(_) => Error::Failed(cause.to_string()),
        CallError::Outage(_) => Error::transient("a plugin's service is down", cause),
        CallError::Stopped => Error::Stopped,
        CallError::Mismatch(_) => Error::Internal(cause.to_string()),
        CallError::Arrow(cause) => cause.into(),
    }
}
