//! Hears of changes under a path, and judges whether a file's writer has finished.
//!
//! Events only make a job look sooner. They can be lost, so whoever listens must also scan.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind};
use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
};
use tracing::warn;
use wasmhost_engine::connector::Watch;
use wasmhost_engine::disk::parent_of;
use wasmhost_engine::lock;

use super::listing::{Found, Stamp, is_listed};

/// A file that has not changed for this long is finished, though nobody was seen to close it.
pub const QUIET: Duration = Duration::from_secs(10);
/// The same, where a long wait would cost more than it is likely to gain.
pub const BRIEFLY_QUIET: Duration = Duration::from_secs(1);
/// Rotation empties or removes a file within this long of making a copy of it.
const ROTATION: Duration = Duration::from_secs(3);
/// Past so many, a list of what has changed saves little.
const MOST_NEWS: usize = 10_000;

#[derive(Default)]
pub struct Watcher {
    /// How long a file must be left alone to count as finished.
    pub quiet: Duration,
    heard: Arc<Mutex<Heard>>,
    _events: Option<RecommendedWatcher>,
    /// Files dated in the future, whose age must be counted from when they were seen.
    early: HashMap<PathBuf, (Stamp, Instant)>,
}

#[derive(Default)]
struct Heard {
    /// The paths within the root where something has happened.
    news: BTreeSet<PathBuf>,
    /// Something has happened, and it is not known where.
    is_vague: bool,
    /// What last happened to each file lately: it was closed in this state, or else written to.
    recent: HashMap<PathBuf, (Option<Stamp>, Instant)>,
}

impl Watcher {
    pub fn start(root: &Path, quiet: Duration, watch: &Watch) -> Self {
        let mut watcher = Self { quiet, ..Self::default() };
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
                lock(&heard).note(event, &root);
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

    /// Whether anything has happened since the news was last taken.
    pub fn has_news(&self) -> bool {
        let heard = lock(&self.heard);
        heard.is_vague || !heard.news.is_empty()
    }

    /// The paths within the root where that was, if they are known.
    pub fn take_news(&mut self) -> Option<BTreeSet<PathBuf>> {
        let mut heard = lock(&self.heard);
        heard.recent.retain(|_, (_, when)| when.elapsed() < QUIET * 2);
        self.early.retain(|_, (_, seen)| seen.elapsed() < QUIET * 6);
        let news = std::mem::take(&mut heard.news);
        (!std::mem::take(&mut heard.is_vague)).then_some(news)
    }

    fn last_heard(&self, file: &Found) -> Option<(Option<Stamp>, Instant)> {
        lock(&self.heard).recent.get(&absolute(&file.path).ok()?).copied()
    }

    /// Whether someone was seen to begin writing it, and not to close it.
    pub fn is_open(&self, file: &Found) -> bool {
        matches!(self.last_heard(file), Some((None, _)))
    }

    pub fn is_settled(&mut self, file: &Found) -> bool {
        self.settles_in(file).is_zero()
    }

    /// How long until a file would be known as a copy that rotation has made, if it is one.
    pub fn rotates_in(&mut self, file: &Found) -> Duration {
        let age = file.stamp.since_changed().unwrap_or(Duration::MAX);
        let writing = if self.is_open(file) { self.settles_in(file) } else { Duration::ZERO };
        ROTATION.min(self.quiet).saturating_sub(age).max(writing)
    }

    /// How long until a file counts as finished, if nothing more happens. One that was seen to be
    /// written to and not closed always takes [`QUIET`].
    pub fn settles_in(&mut self, file: &Found) -> Duration {
        let quiet = match self.last_heard(file) {
            Some((Some(closed), _)) if closed.looks_like(file.stamp) => return Duration::ZERO,
            Some((None, _)) => QUIET,
            _ => self.quiet,
        };
        let age = match file.stamp.since_modified() {
            Some(age) => age,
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
    fn note(&mut self, event: Event, root: &Path) {
        self.is_vague |= event.paths.is_empty() || event.need_rescan();
        for path in event.paths.into_iter().filter(|path| is_listed(root, path)) {
            match path.strip_prefix(root) {
                Ok(within) if path != root && self.news.len() < MOST_NEWS => {
                    self.news.insert(within.into());
                }
                _ => self.is_vague = true,
            }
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
