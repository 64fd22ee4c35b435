//! Rolls back or promotes a plugin, at the user's request.

use std::path::Path;

use serde::{Deserialize, Serialize};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_state::{Place, Snapshot, is_in_use};

use crate::batch::Batches;
use crate::mailbox;

/// Which plugin is to change its version, and how.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    /// Its path as the job names it, or the name of its file.
    pub plugin: String,
    /// Which version it is to run.
    pub action: Action,
}

/// A change of version by hand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Return to the version before, until the plugin's file changes.
    Rollback,
    /// Take the file's version, even if that was refused or held back.
    Promote,
}

/// The hash of the version that runs now, or why nothing has changed.
pub type Outcome = std::result::Result<String, String>;

/// Has the job that is running on `checkpoint` carry out `request`. `None` if there is none, or if it
/// has ended without doing so.
pub fn hand_over(checkpoint: &Path, request: &Request) -> Result<Option<Outcome>> {
    let running = || -> Result<Vec<_>> {
        let place = Place::of_existing(checkpoint)?;
        let histories = Snapshot::open(place.folder())?.histories()?.into_values();
        Ok(histories.filter_map(|mut it| Some(it.versions.pop()?.sha256)).collect())
    };
    let before = running()?;
    if !is_in_use(checkpoint)? {
        return Ok(None);
    }
    let outcome = mailbox::hand_over(checkpoint, request)?;
    // A rollback that is done twice goes too far.
    if outcome.is_none() && running()? != before {
        let diagnostic = Diagnostic::new("the job changed a version, and ended before it answered");
        return Err(diagnostic.help("`wasmhost status` shows which version runs now").into());
    }
    Ok(outcome)
}

impl Request {
    pub(crate) fn carry_out(&self, batches: &mut Batches) -> Result<Outcome> {
        let slots = batches.slots();
        let file_name = Path::new(&self.plugin).file_name();
        let by_path = slots.iter().position(|slot| slot.file.name == self.plugin);
        let by_name = || slots.iter().position(|slot| Some(slot.key.as_ref()) == file_name);
        let Some(index) = by_path.or_else(by_name) else {
            let names = Vec::from_iter(slots.iter().map(|slot| &*slot.key));
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Ok(Err(format!("the job has no such plugin; it has {names}")));
        };
        if slots[index].file.provider.is_in_job() {
            return Ok(Err("it is a part of the job's text, so edit that and restart".into()));
        }
        let outcome = match self.action {
            Action::Rollback => batches.roll_back(index)?,
            Action::Promote => batches.promote(index)?,
        };
        Ok(outcome.map(|()| batches.slots()[index].running().sha256().into()))
    }
}
