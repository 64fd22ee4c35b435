//! A thread that looks for what a running job must attend to between batches: new versions of its
//! plugins, and requests. It does the slow part too, so that batches go on meanwhile.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use wasmhost_core::control::Control;
use wasmhost_core::{Error, Result, lock};
use wasmhost_sandbox::Plugin;

use super::notifier::{FsNotifier, folders_behind};
use crate::mailbox::{Asked, Mailbox};
use crate::plugins::{Candidate, Look, Refusal, STACK_BYTES, Watched, WatchedFolder};
use crate::{rebuild, release, retry};

/// Looks are at least this far apart, and while a file is changing, no further.
const SHORTEST_REST: Duration = Duration::from_millis(50);
/// Events can be lost, as on a network file system.
const LONGEST_REST: Duration = Duration::from_secs(5);

/// What the thread has found. It ends when this is dropped.
pub struct ControlWatcher(Arc<Mutex<News>>);

#[derive(Default)]
pub struct News {
    /// By their places, the running versions with other files of their granted folders.
    pub files: BTreeMap<usize, Plugin>,
    /// Each with the place of its plugin.
    pub versions: Vec<(usize, Result<Candidate, Refusal>)>,
    pub requests: Vec<Asked<Request>>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Request {
    Release(release::Request),
    Rebuild(rebuild::Asking),
    Retry(retry::Request),
}

impl ControlWatcher {
    /// `granted` has the folder of each plugin in `files`, if it has one.
    pub fn start(
        files: Vec<Watched>,
        granted: Vec<Option<WatchedFolder>>,
        mailbox: Option<Box<dyn Mailbox>>,
        control: &Control,
    ) -> Result<Self> {
        let watcher = Self(Arc::default());
        if !files.is_empty() || mailbox.is_some() {
            let news = Arc::downgrade(&watcher.0);
            let control = control.clone();
            thread::Builder::new()
                .name("watcher".into())
                .stack_size(STACK_BYTES)
                .spawn(move || watch(files, granted, mailbox, &news, &control))
                .map_err(|cause| Error::caused("cannot start a thread", cause))?;
        }
        Ok(watcher)
    }

    pub fn take(&self) -> News {
        std::mem::take(&mut lock(&self.0))
    }
}

fn watch(
    mut files: Vec<Watched>,
    mut granted: Vec<Option<WatchedFolder>>,
    mut mailbox: Option<Box<dyn Mailbox>>,
    news: &Weak<Mutex<News>>,
    control: &Control,
) {
    let mut held = Vec::new();
    let mut notifier = FsNotifier::new();
    let mut has_changed = true;
    while let Some(news) = news.upgrade() {
        if has_changed {
            let inputs = granted.iter().flatten().flat_map(WatchedFolder::inputs);
            let folders = files.iter().flat_map(Watched::inputs).chain(inputs).flat_map(|input| {
                let own = input.canonicalize().ok().filter(|input| input.is_dir());
                folders_behind(&input).into_iter().chain(own)
            });
            notifier.listen(folders.chain(mailbox.iter().flat_map(|it| it.folder())).collect());
        }
        // Requests are taken first and passed on last. Whoever has mended a plugin and then asks
        // for a retry thus gets the mended version, however long that takes to compile.
        held.extend(mailbox.iter_mut().flat_map(|it| Asked::collect(&mut **it)));
        let mut is_settled = true;
        for (index, file) in files.iter_mut().enumerate() {
            if let Some(folder) = &mut granted[index] {
                if let Some(plugin) = folder.look() {
                    lock(&news).files.insert(index, plugin);
                    control.announce();
                }
                if folder.is_awaited() {
                    is_settled = false;
                    continue;
                }
            }
            match file.look() {
                Look::Unchanged => {}
                Look::Unsettled => is_settled = false,
                Look::Examined(version) => {
                    let versions = &mut lock(&news).versions;
                    // A job that is held up must not pile up compiled versions.
                    versions.retain(|(at, old)| !(*at == index && old.is_ok() && version.is_ok()));
                    versions.push((index, version));
                    control.announce();
                }
            }
        }
        if is_settled && !held.is_empty() {
            lock(&news).requests.append(&mut held);
            control.announce();
        }
        drop(news);
        thread::sleep(SHORTEST_REST);
        has_changed = !is_settled || granted.iter().flatten().any(WatchedFolder::is_unsettled);
        if !has_changed {
            notifier.wait(LONGEST_REST);
        }
    }
}
