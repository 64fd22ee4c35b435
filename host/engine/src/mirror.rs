//! A plugin in an object store, as a local file that follows it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::warn;
use wasmhost_core::scratch::ScratchFolder;
use wasmhost_core::{Diagnostic, Error, IoContext, Result, lock};
use wasmhost_objects::{Location, Object};
use wasmhost_runtime::plugins::Provider;
use wasmhost_sandbox::Wasm;

/// A job asks at least every five seconds, and each look is a request.
const INTERVAL: Duration = Duration::from_secs(4);

pub struct Mirror {
    location: Location,
    /// The local file, which has the object's name.
    pub path: PathBuf,
    seen: Mutex<Seen>,
    scratch: ScratchFolder,
}

struct Seen {
    /// What the file is a copy of.
    object: Option<Object>,
    when: Instant,
    has_failed: bool,
}

/// The versions of a plugin whose file is a mirror.
struct Mirrored(Mirror, Arc<dyn Provider>);

impl Mirror {
    pub fn fetch(url: &Path) -> Result<Self> {
        let (location, scratch) = (Location::open(url)?, ScratchFolder::new()?);
        let path = scratch.path().join(url.file_name().unwrap_or_default());
        let seen = Seen { object: None, when: Instant::now(), has_failed: false }.into();
        let mirror = Self { location, path, seen, scratch };
        let cause = match mirror.follow() {
            Ok(()) if mirror.path.is_file() => return Ok(mirror),
            Err(outage) if outage.is_transient() => return Err(outage),
            // Only a listing tells of a missing bucket.
            Ok(()) => mirror.location.probe().map(|_| "there is no such object".into())?,
            Err(cause) => cause.to_string(),
        };
        Err(Diagnostic::new(format!("cannot read plugin {}: {cause}", url.display())).into())
    }

    /// `local` gives the versions that its file holds.
    pub fn providing(self, local: Arc<dyn Provider>) -> Arc<dyn Provider> {
        Arc::new(Mirrored(self, local))
    }

    /// An object that is gone leaves the file alone.
    fn follow(&self) -> Result<()> {
        let mut seen = lock(&self.seen);
        seen.when = Instant::now();
        let found = self.location.head().wait()?;
        let Some(object) = found.filter(|object| seen.object.as_ref() != Some(object)) else {
            return Ok(());
        };
        if object.size > Wasm::MAX_BYTES as u64 {
            return Err(Error::Failed(format!(
                "it is over the limit of {} MiB",
                Wasm::MAX_BYTES >> 20
            )));
        }
        if let Some((content, _)) = self.location.get().wait()? {
            let draft = tempfile::NamedTempFile::new_in(self.scratch.path());
            let written = draft.and_then(|mut it| it.write_all(&content).map(|()| it));
            written.and_then(|it| Ok(it.persist(&self.path)?)).doing("write", &self.path)?;
            seen.object = Some(object);
        }
        Ok(())
    }
}

impl Provider for Mirrored {
    fn inputs(&self) -> Vec<PathBuf> {
        let Self(mirror, local) = self;
        let is_due = lock(&mirror.seen).when.elapsed() >= INTERVAL;
        if is_due {
            let followed = mirror.follow();
            let had_failed =
                std::mem::replace(&mut lock(&mirror.seen).has_failed, followed.is_err());
            if let (Err(cause), false) = (followed, had_failed) {
                warn!("cannot look for a new version of plugin {}: {cause}", mirror.location);
            }
        }
        local.inputs()
    }

    fn read(&self) -> io::Result<Wasm> {
        self.0.follow().map_err(io::Error::other)?;
        self.1.read()
    }
}
