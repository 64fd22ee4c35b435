//! Notices that a plugin's file holds another version, and examines that.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use wasmhost_core::lock;
use wasmhost_sandbox::{Direction, Wasm};
use wasmhost_state::Components;

use super::{Candidate, PluginSlot, Refusal, Swap, Verdict};

/// A file that does not load may be half written, so it is refused only after resting this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Gives the versions of a plugin. For a `.wasm` file, that is its path.
pub trait Provider: Send + Sync {
    /// The files and folders in which a change may make another version. [`read`](Self::read) may
    /// find more of them.
    fn inputs(&self) -> Vec<PathBuf>;

    /// Whether the plugin is a part of the job's text.
    fn is_in_job(&self) -> bool {
        false
    }

    /// The version that the inputs make now. It may take as long as a build does.
    fn read(&self) -> io::Result<Wasm>;
}

impl Provider for PathBuf {
    fn inputs(&self) -> Vec<PathBuf> {
        vec![self.clone()]
    }

    fn read(&self) -> io::Result<Wasm> {
        Wasm::read(self)
    }
}

pub struct Watched {
    slot: Arc<PluginSlot>,
    components: Option<Components>,
    swap: Swap,

    /// The inputs as they were last seen, and as they were when they were last read.
    seen: Option<Vec<Option<Stamp>>>,
    read: Option<Vec<Option<Stamp>>>,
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
    pub fn new(slot: Arc<PluginSlot>, components: Option<Components>, swap: Swap) -> Self {
        let sha256 = slot.running().sha256().into();
        Self { slot, components, swap, seen: None, read: None, sha256, doubt: None }
    }

    pub fn inputs(&self) -> Vec<PathBuf> {
        self.slot.file.provider.inputs()
    }

    /// Reads the file once it has been the same for two looks.
    pub fn look(&mut self) -> Look {
        let stamp = self.stamp();
        if std::mem::replace(&mut self.seen, stamp.clone()) != stamp {
            return Look::Unsettled;
        }
        // A file that is gone leaves the running version alone.
        if stamp.is_some() && stamp != self.read {
            let wasm = self.slot.file.provider.read();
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

    /// Leaves the file alone for as long as it holds `wasm`.
    pub fn pass_over(&mut self, wasm: &Wasm) {
        self.sha256 = wasm.sha256().into();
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
        if let Err(reason) = self.slot.check_fit(&plugin, Direction::Forward) {
            return Look::Examined(Err(refusal(reason)));
        }
        // A shadow shows all that a trial would, and leaves the verdict to the user.
        if self.swap == Swap::Manual {
            return Look::Examined(Ok(Candidate { plugin, is_tried: false, draft: None }));
        }
        let is_tried = match self.slot.try_out(&plugin) {
            Verdict::Refused(reason) => return Look::Examined(Err(refusal(reason))),
            verdict => matches!(verdict, Verdict::Passed) || self.slot.uses.is_empty(),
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

    /// `None` if the plugin's own file or folder is gone.
    fn stamp(&self) -> Option<Vec<Option<Stamp>>> {
        Stamp::of(&self.slot.file.path)?;
        Some(self.inputs().iter().map(|path| Stamp::of(path)).collect())
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok().filter(|file| file.is_file() || file.is_dir())?;
        Some(Self(file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }
}
