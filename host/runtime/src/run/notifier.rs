//! Lets the control watcher sleep until something happens near the paths that it looks at.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tracing::warn;
use wasmhost_core::disk::parent_of;

/// Links may form a loop.
const MAX_LINKS: usize = 40;

pub struct FsNotifier {
    events: Option<RecommendedWatcher>,
    wakeups: Receiver<()>,
    folders: BTreeSet<PathBuf>,
}

impl FsNotifier {
    pub fn new() -> Self {
        let (wake, wakeups) = sync_channel(1);
        // Opening and reading are left out, or our own reads would wake it.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let events = RecommendedWatcher::new(move |_| _ = wake.try_send(()), config);
        let events =
            events.inspect_err(|cause| warn!("swaps and retries will be noticed late: {cause}"));
        Self { events: events.ok(), wakeups, folders: BTreeSet::new() }
    }

    /// Listens to these folders and no others. A watch follows the inode, so this must be repeated
    /// after a change.
    pub fn listen(&mut self, folders: BTreeSet<PathBuf>) {
        let Some(events) = &mut self.events else { return };
        self.folders.difference(&folders).for_each(|folder| _ = events.unwatch(folder));
        folders.iter().for_each(|folder| _ = events.watch(folder, RecursiveMode::NonRecursive));
        self.folders = folders;
    }

    pub fn wait(&self, longest: Duration) {
        if self.events.is_some() {
            _ = self.wakeups.recv_timeout(longest)
        } else {
            std::thread::sleep(longest)
        }
    }
}

/// The folders in which a change can give `file` other content: its own, and that of each link on
/// the way to it. Kubernetes re-points a link to a folder that another link leads through.
pub fn folders_behind(file: &Path) -> BTreeSet<PathBuf> {
    let (mut places, mut unvisited) = (vec![file.to_owned()], vec![file.to_owned()]);
    while places.len() < MAX_LINKS
        && let Some(path) = unvisited.pop()
    {
        for (link, target) in path.ancestors().filter_map(|it| Some((it, it.read_link().ok()?))) {
            unvisited.push(parent_of(link).join(target));
            places.push(link.into());
        }
    }
    places.extend(file.canonicalize());
    places.iter().filter_map(|place| parent_of(place).canonicalize().ok()).collect()
}
