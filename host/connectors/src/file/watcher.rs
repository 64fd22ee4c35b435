//! Hears of changes under a path, and judges whether a file's writer has finished.
//!
//! Events only make a job look sooner. They can be lost, so whoever listens must also scan.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind};
use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
};
use tracing::warn;
use wasmhost_engine::connector::Watch;
use wasmhost_engine::run::lock;
use wasmhost_engine::staging::parent_of;

use super::listing::{Found, Stamp, is_listed, nanoseconds};

/// A file that has not changed for this long is finished, though nobody was seen to close it.
pub const QUIET: Duration = Duration::from_secs(10);
/// The same, where a long wait would cost more than it is likely to gain.
pub const BRIEFLY_QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Watcher {
    heard: Arc<Mutex<Heard>>,
    _events: Option<RecommendedWatcher>,
    /// Files dated in the future, whose age must be counted from when they were seen.
    early: HashMap<PathBuf, (Stamp, Instant)>,
}

#[derive(Default)]
struct Heard {
    news: bool,
    /// What last happened to each file lately: it was closed in this state, or else written to.
    recent: HashMap<PathBuf, (Option<Stamp>, Instant)>,
}

impl Watcher {
    pub fn start(root: &Path, watch: &Watch) -> Self {
        let mut watcher = Self::default();
        if !watch.once {
            match watcher.listen(root, watch.clone()) {
                Ok(events) => watcher._events = Some(events),
                Err(cause) => warn!(
                    "cannot watch {}, so changes there will be noticed late: {cause}",
                    root.display()
                ),
            }
        }
        watcher
    }

    fn listen(&self, root: &Path, watch: Watch) -> notify::Result<RecommendedWatcher> {
        let (root, heard) = (absolute(root)?, self.heard.clone());
        // A watch follows the inode, so a file that may be replaced is watched through its folder.
        let (watched, depth) = match root.is_dir() {
            true => (root.clone(), RecursiveMode::Recursive),
            false => (parent_of(&root).into(), RecursiveMode::NonRecursive),
        };
        let handler = move |event: notify::Result<Event>| {
            let event = event.unwrap_or_default();
            if event.paths.is_empty() || event.paths.iter().any(|path| is_listed(&root, path)) {
                lock(&heard).note(event);
                watch.control.wake();
            }
        };
        // Opening and reading are left out, or our own reads would wake us.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let mut events =
            RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds))?;
        events.watch(&watched, depth)?;
        Ok(events)
    }

    /// Whether anything has happened since the last call.
    pub fn take_news(&mut self) -> bool {
        let mut heard = lock(&self.heard);
        heard.recent.retain(|_, (_, when)| when.elapsed() < QUIET * 2);
        self.early.retain(|_, (_, seen)| seen.elapsed() < QUIET * 6);
        std::mem::take(&mut heard.news)
    }

    fn last_heard(&self, file: &Found) -> Option<(Option<Stamp>, Instant)> {
        lock(&self.heard).recent.get(&absolute(&file.path).ok()?).copied()
    }

    /// Whether someone was seen to begin writing it, and not to close it.
    pub fn is_open(&self, file: &Found) -> bool {
        matches!(self.last_heard(file), Some((None, _)))
    }

    /// How long until a file counts as finished, if it takes `quiet` and nothing more happens.
    /// One that was seen to be written to and not closed always takes [`QUIET`].
    pub fn settles_in(&mut self, file: &Found, quiet: Duration) -> Duration {
        let quiet = match self.last_heard(file) {
            Some((Some(closed), _)) if closed.looks_like(file.stamp) => return Duration::ZERO,
            Some((None, _)) => QUIET,
            _ => quiet,
        };
        let age = match nanoseconds(SystemTime::now()).checked_sub(file.stamp.modified_ns) {
            Some(age) => Duration::from_nanos(age),
            None => {
                let seen =
                    self.early.entry(file.path.clone()).or_insert((file.stamp, Instant::now()));
                if seen.0 != file.stamp {
                    *seen = (file.stamp, Instant::now());
                }
                seen.1.elapsed()
            }
        };
        quiet.saturating_sub(age)
    }
}

impl Heard {
    fn note(&mut self, event: Event) {
        self.news = true;
        for path in event.paths {
            let closed = match event.kind {
                EventKind::Create(CreateKind::File)
                    if path.metadata().is_ok_and(|file| file.nlink() == 1)
                        && !path.is_symlink() =>
                {
                    None
                }
                EventKind::Modify(ModifyKind::Data(_)) => None,
                EventKind::Modify(ModifyKind::Name(_))
                | EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                    let Ok(metadata) = path.metadata() else { continue };
                    Some(Stamp::of(&metadata))
                }
                _ => continue,
            };
            self.recent.insert(path, (closed, Instant::now()));
        }
    }
}
