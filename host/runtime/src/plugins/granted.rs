//! Notices that a plugin's granted folder has changed, and tries the running version on its files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;
use wasmhost_sandbox::{Direction, Folder, Listing, Plugin, Snapshot};

use super::{PluginSlot, Verdict};

/// A folder that has not changed for this long has settled.
const QUIET: Duration = Duration::from_secs(1);
/// A new version of the plugin may need the files that have come with it, and waits this long for
/// them.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct WatchedFolder {
    slot: Arc<PluginSlot>,
    folder: Folder,
    /// The last listing, or why there was none.
    seen: Result<Listing, String>,
    /// When that last changed, unless it has been read since.
    changed_at: Option<Instant>,
    /// When the change began that is still on its way to the job.
    began_at: Option<Instant>,
    /// The hash of the version and the files that were last tried together.
    tried: Option<(String, Snapshot)>,
}

impl WatchedFolder {
    /// `None` if the plugin is granted no folder.
    pub fn new(slot: &Arc<PluginSlot>) -> Option<Self> {
        let folder = slot.file.grants.files.clone()?;
        let seen = Ok(folder.latest().listing().clone());
        Some(Self {
            slot: slot.clone(),
            folder,
            seen,
            changed_at: None,
            began_at: None,
            tried: None,
        })
    }

    /// The folders in which a change may make other files.
    pub fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        self.seen.iter().flat_map(Listing::folders).chain([self.folder.path().into()])
    }

    /// Whether it needs another look soon, although nothing more may happen.
    pub fn is_unsettled(&self) -> bool {
        self.changed_at.is_some()
    }

    /// Whether new files are about to reach the job, so that versions and requests had better wait.
    pub fn is_awaited(&self) -> bool {
        self.began_at.is_some_and(|began| began.elapsed() < LONGEST_WAIT)
    }

    /// Gives the running version with other files, once those have settled and passed a trial.
    pub fn look(&mut self) -> Option<Plugin> {
        self.await_quiet().unwrap_or_else(|reason| self.refuse(&reason));
        if self.is_unsettled() {
            return None;
        }
        let (running, latest) = (self.slot.running(), self.folder.latest());
        // Another version may well do with the files that this one has failed on.
        let pair = Some((running.sha256().to_owned(), latest.clone()));
        let is_tried = std::mem::replace(&mut self.tried, pair.clone()) == pair;
        if running.snapshot() == Some(&latest) {
            self.began_at = None;
            // Such a version has been loaded with them, since it could start with no others.
            if !is_tried {
                self.folder.set_current(latest);
            }
            return None;
        }
        if is_tried {
            return None;
        }
        self.examine(&running, latest).inspect_err(|reason| self.refuse(reason)).ok()
    }

    /// Takes a snapshot once the folder has settled.
    fn await_quiet(&mut self) -> Result<(), String> {
        let listing = Listing::of(self.folder.path()).map_err(|cause| cause.to_string());
        if listing != self.seen {
            if self.changed_at.replace(Instant::now()).is_none() {
                self.began_at = self.changed_at;
            }
            self.seen = listing;
        } else if self.changed_at.take_if(|at| at.elapsed() >= QUIET).is_some() {
            self.folder.refresh(listing?).map_err(|cause| cause.to_string())?;
        }
        Ok(())
    }

    fn examine(&self, running: &Plugin, files: Snapshot) -> Result<Plugin, String> {
        let plugin = running.with_files(files).map_err(|cause| format!("the plugin {cause}"))?;
        // The top level of a source may define its functions by what it reads.
        let state = |plugin: &Plugin, name| Some(plugin.function(name)?.1.state.as_ref()?.wit());
        if self.slot.uses.iter().any(|it| state(running, &it.name) != state(&plugin, &it.name)) {
            return Err("they change the type of a state".into());
        }
        self.slot.check_fit(&plugin, Direction::Forward)?;
        match self.slot.try_out(&plugin) {
            Verdict::Refused(reason) => Err(reason),
            Verdict::Passed | Verdict::Untried => Ok(plugin),
        }
    }

    fn refuse(&mut self, reason: &str) {
        self.began_at = None;
        self.slot.warn_of_refused_files(reason);
    }
}

impl PluginSlot {
    pub fn warn_of_refused_files(&self, reason: &str) {
        let Some(folder) = &self.file.grants.files else { return };
        let (plugin, folder) = (&self.file.name, folder.path().display());
        let reason = reason.replace(char::is_control, " ");
        warn!(
            plugin,
            "plugin {plugin}: refused the change in {folder}, and keeps its files: {reason}"
        );
    }
}

/// A version may have waited since before its files last changed, and must not bring the old ones
/// back. `None` if it cannot start on the new ones.
pub(super) fn with_current_files(plugin: &Plugin) -> Option<Plugin> {
    match plugin.grants().files.as_ref().map(Folder::current) {
        Some(current) if plugin.snapshot() < Some(&current) => plugin.with_files(current).ok(),
        _ => Some(plugin.clone()),
    }
}
