//! Notices that a plugin's file holds another version, and examines that.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmhost_sandbox::Wasm;

use super::{Candidate, Refusal, Slot, Verdict, check_signatures, check_states};
use crate::checkpoint::Components;
use crate::lock;

/// A file that does not load may be half written, so it is refused only after resting this long.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Watched {
    slot: Arc<Slot>,
    components: Option<Components>,

    /// The file as it was last seen, and as it was when it was last read.
    seen: Option<Stamp>,
    read: Option<Stamp>,
    /// The hash of what was last read.
    sha256: String,
    /// What was last read, if it does not load, and since when.
    doubt: Option<(Refusal, Instant)>,
}

/// The device, inode and size, and the time of the last change.
#[derive(Clone, Copy, PartialEq)]
struct Stamp(u64, u64, u64, i64, i64);

pub enum Look {
    Unchanged,
    /// It may be being written.
    Unsettled,
    Examined(Result<Candidate, Refusal>),
}

impl Watched {
    pub fn new(slot: Arc<Slot>, components: Option<Components>) -> Self {
        let sha256 = slot.running().sha256().into();
        Self { slot, components, seen: None, read: None, sha256, doubt: None }
    }

    pub fn path(&self) -> &Path {
        &self.slot.file.path
    }

    /// Reads the file once it has been the same for two looks.
    pub fn look(&mut self) -> Look {
        let stamp = self.stamp();
        if std::mem::replace(&mut self.seen, stamp) != stamp {
            return Look::Unsettled;
        }
        // A file that is gone leaves the running version alone.
        if stamp.is_some() && stamp != self.read {
            let wasm = Wasm::read(&self.slot.file.path);
            if self.stamp() != stamp {
                return Look::Unsettled;
            }
            self.read = stamp;
            match wasm {
                Ok(wasm) if wasm.sha256() != self.sha256 => return self.examine(&wasm, PATIENCE),
                Ok(_) => {}
                Err(cause) => tracing::warn!("cannot read plugin {}: {cause}", self.slot.file.name),
            }
        }
        match self.doubt.take_if(|(_, since)| since.elapsed() >= PATIENCE) {
            Some((refusal, _)) => Look::Examined(Err(refusal)),
            None if self.doubt.is_some() => Look::Unsettled,
            None => Look::Unchanged,
        }
    }

    /// Takes `wasm` for what the file holds now. If it does not load, `patience` puts off saying
    /// so.
    pub fn examine(&mut self, wasm: &Wasm, patience: Duration) -> Look {
        (self.sha256, self.doubt) = (wasm.sha256().into(), None);
        let refusal = |reason| Refusal { sha256: wasm.sha256().into(), reason };
        if lock(&self.slot.refused).contains(wasm.sha256()) {
            return Look::Examined(Err(refusal("it was refused before".into())));
        }
        let plugin = match self.slot.load(wasm) {
            Ok(plugin) => plugin,
            Err(reason) if patience.is_zero() => return Look::Examined(Err(refusal(reason))),
            Err(reason) => {
                self.doubt = Some((refusal(reason), Instant::now()));
                return Look::Unsettled;
            }
        };
        let uses = &self.slot.uses;
        let fits = check_states(uses, &plugin).and_then(|()| check_signatures(uses, &plugin));
        let is_tried = match fits.map_or_else(Verdict::Refused, |()| self.slot.try_out(&plugin)) {
            Verdict::Refused(reason) => return Look::Examined(Err(refusal(reason))),
            verdict => matches!(verdict, Verdict::Passed) || uses.is_empty(),
        };
        match self.components.as_ref().map(|components| components.draft(wasm)).transpose() {
            Ok(draft) => Look::Examined(Ok(Candidate { plugin, is_tried, draft })),
            Err(cause) => {
                // That is no fault of this version, so writing it again is worth another try.
                tracing::warn!("cannot swap plugin {}: {cause}", self.slot.file.name);
                self.sha256.clear();
                Look::Unchanged
            }
        }
    }

    fn stamp(&self) -> Option<Stamp> {
        let file = fs::metadata(&self.slot.file.path).ok().filter(|file| file.is_file())?;
        Some(Stamp(file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }
}
