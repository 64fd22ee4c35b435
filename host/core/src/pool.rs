//! Threads for the work at the end of a batch, and for the files that sinks make beside the workers.

use std::cmp::Ordering;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Sorting fewer items is quicker than waking a thread.
const MIN_SHARED_SORT: usize = 1 << 13;

/// Clones share its threads, which start when they are first needed.
#[derive(Debug, Clone)]
pub struct Pool {
    size: NonZeroUsize,
    threads: Arc<OnceLock<Option<ThreadPool>>>,
}

/// Work that was [spawned](Pool::spawn).
pub struct Task<T>(Receiver<std::thread::Result<T>>);

impl<T> Task<T> {
    /// Blocks until it has ended. No thread of the pool may call this, or all might be waiting.
    pub fn wait(self) -> T {
        let outcome = self.0.recv().expect("a pool finishes its work before it ends");
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Pool {
    /// With one thread, all work is done by the caller.
    pub fn new(size: NonZeroUsize) -> Self {
        Self { size, threads: Arc::default() }
    }

    /// One whose work is all done by the caller.
    pub fn inline() -> Self {
        Self::new(NonZeroUsize::MIN)
    }

    /// The number of its threads.
    pub fn size(&self) -> usize {
        self.size.get()
    }

    /// What `work` makes of each item, in their order.
    pub fn map<T: Send, R: Send>(&self, items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        match self.threads_if(items.len() > 1) {
            Some(threads) => threads.install(|| items.into_par_iter().map(&work).collect()),
            None => items.into_iter().map(work).collect(),
        }
    }

    /// Runs `here` on the caller's thread, and meanwhile `there` on another if that `is_worthwhile`.
    pub fn beside<A: Send, B>(
        &self,
        is_worthwhile: bool,
        there: impl Fn() -> A + Sync,
        here: impl FnOnce() -> B,
    ) -> (A, B) {
        let Some(threads) = self.threads_if(is_worthwhile) else { return (there(), here()) };
        let mut far = None;
        let near = threads.in_place_scope(|scope| {
            scope.spawn(|_| far = Some(there()));
            here()
        });
        (far.unwrap_or_else(there), near)
    }

    /// Starts `work` on another thread if that `is_worthwhile`, and otherwise does it now.
    pub fn spawn<T: Send + 'static>(
        &self,
        is_worthwhile: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let (sender, receiver) = channel();
        let work = move || _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
        match self.threads_if(is_worthwhile) {
            Some(threads) => threads.spawn_fifo(work),
            None => work(),
        }
        Task(receiver)
    }

    /// An unstable sort.
    pub fn sort_by<T: Send>(&self, items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
        match self.threads_if(items.len() >= MIN_SHARED_SORT) {
            Some(threads) => threads.install(|| items.par_sort_unstable_by(&compare)),
            None => items.sort_unstable_by(compare),
        }
    }

    fn threads_if(&self, is_worthwhile: bool) -> Option<&ThreadPool> {
        if !is_worthwhile || self.size() == 1 {
            return None;
        }
        let builder = || ThreadPoolBuilder::new().num_threads(self.size());
        self.threads.get_or_init(|| builder().thread_name(|_| "pool".into()).build().ok()).as_ref()
    }
}
