//! Hears of changes under a path, and judges whether a file's writer has finished.
//!
//! Events only make a job look sooner. They can be lost, so whoever listens must also scan.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind, RenameMode};
use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
};
use tracing::{info, warn};
use wasmhost_core::connector::Watch;
use wasmhost_core::disk::parent_of;
use wasmhost_core::lock;
use wasmhost_formats::Finality;

use super::listing::{Found, Selection, is_listed};
use super::stamp::Stamp;

/// A file that has not changed for this long is final. Closing it does not make it so, since a
/// writer may close it in the middle of a line and open it again.
pub const QUIET: Duration = Duration::from_secs(10);
/// Enough for it to be settled, where a long wait would cost more than it is likely to gain.
pub const BRIEFLY_QUIET: Duration = Duration::from_secs(1);
/// Rotation empties or removes a file within this long of making a copy of it.
const ROTATION: Duration = Duration::from_secs(3);
/// Past so many, a list of what has changed saves little.
const MAX_NEWS: usize = 10_000;

#[derive(Default)]
pub struct Watcher {
    /// How long a file must be left alone to count as settled.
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
    /// What last happened to each file lately.
    recent: HashMap<PathBuf, (Last, Instant)>,
}

#[derive(Clone, Copy)]
enum Last {
    Written,
    Closed(Stamp),
    Renamed(Stamp),
}

impl Watcher {
    /// An object store sends no events.
    pub fn start(files: &Selection, quiet: Duration, watch: &Watch) -> Self {
        let (root, mut watcher) = (&files.root, Self { quiet, ..Self::default() });
        if let Some(prefix) = &files.prefix {
            prefix.watch(watch);
        } else if !watch.once {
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

    fn last_heard(&self, file: &Found) -> Option<Last> {
        lock(&self.heard).recent.get(&absolute(&file.path).ok()?).map(|(last, _)| *last)
    }

    /// Whether someone was seen to begin writing it, and not to close it.
    pub fn is_open(&self, file: &Found) -> bool {
        matches!(self.last_heard(file), Some(Last::Written))
    }

    pub fn finality(&mut self, file: &Found) -> Finality {
        match self.waits(file) {
            [_, Duration::ZERO] => Finality::Final,
            [Duration::ZERO, _] => Finality::Settled,
            _ => Finality::Open,
        }
    }

    /// How long until a file is settled, or if it is, until it is final.
    pub fn advances_in(&mut self, file: &Found) -> Duration {
        self.waits(file).into_iter().find(|wait| !wait.is_zero()).unwrap_or_default()
    }

    /// How long until a file would be known as a copy that rotation has made, if it is one.
    pub fn rotates_in(&mut self, file: &Found) -> Duration {
        let age = file.stamp.since_changed().unwrap_or(Duration::MAX);
        let writing = if self.is_open(file) { self.settles_in(file) } else { Duration::ZERO };
        ROTATION.min(self.quiet).saturating_sub(age).max(writing)
    }

    pub fn settles_in(&mut self, file: &Found) -> Duration {
        self.waits(file)[0]
    }

    /// How long until a file is settled and until it is final, if nothing more happens. One that
    /// was seen to be written to and not closed always takes [`QUIET`].
    fn waits(&mut self, file: &Found) -> [Duration; 2] {
        let quiet = match self.last_heard(file) {
            // An object appears whole.
            _ if file.object.is_some() => return [Duration::ZERO; 2],
            Some(Last::Renamed(stamp)) if stamp.looks_like(file.stamp) => {
                return [Duration::ZERO; 2];
            }
            Some(Last::Closed(stamp)) if stamp.looks_like(file.stamp) => Duration::ZERO,
            Some(Last::Written) => QUIET,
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
        [quiet, QUIET].map(|quiet| quiet.saturating_sub(age))
    }
}

/// For a file that holds up a whole job until it is final.
pub fn tell_of_wait(file: &Found) {
    let (name, seconds) = (file.path.display(), QUIET.as_secs());
    info!(
        "{name} ends within a record, so it is waited for until it has been quiet for {seconds}s"
    );
}

impl Heard {
    fn note(&mut self, event: Event, root: &Path) {
        self.is_vague |= event.paths.is_empty() || event.need_rescan();
        for path in event.paths.into_iter().filter(|path| is_listed(root, path)) {
            match path.strip_prefix(root) {
                Ok(within) if path != root && self.news.len() < MAX_NEWS => {
                    self.news.insert(within.into());
                }
                _ => self.is_vague = true,
            }
            let stamp = || path.metadata().ok().map(|metadata| Stamp::of(&metadata));
            let last = match event.kind {
                EventKind::Create(CreateKind::File)
                    if path.metadata().is_ok_and(|file| file.nlink() == 1)
                        && !path.is_symlink() =>
                {
                    Some(Last::Written)
                }
                EventKind::Modify(ModifyKind::Data(_)) => Some(Last::Written),
                EventKind::Modify(ModifyKind::Name(RenameMode::To)) => stamp().map(Last::Renamed),
                EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                    // A writer may rename its file before it closes it.
                    let is_renamed = matches!(self.recent.get(&path), Some((Last::Renamed(_), _)));
                    stamp().filter(|_| !is_renamed).map(Last::Closed)
                }
                _ => None,
            };
            self.recent.extend(last.map(|last| (path, (last, Instant::now()))));
        }
    }
}
