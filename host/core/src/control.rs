//! How other threads reach a running job.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;
use crate::monitor::Monitor;

/// Watches a job, wakes it, or asks it to stop. Clones reach the same job.
#[derive(Debug, Clone, Default)]
pub struct Control(Arc<Signals>);

#[derive(Debug, Default)]
struct Signals {
    woken: Mutex<bool>,
    changed: Condvar,
    stopping: AtomicBool,
    hurrying: AtomicBool,
    news: AtomicBool,
    monitor: Monitor,
}

impl Control {
    /// What the job shows of itself.
    pub fn monitor(&self) -> &Monitor {
        &self.0.monitor
    }

    /// Ends the job's sleep, or its next one, since there may be news.
    pub fn wake(&self) {
        *lock(&self.0.woken) = true;
        self.0.changed.notify_all();
    }

    /// Asks the job to commit the batch under way, and end.
    pub fn stop(&self) {
        self.0.stopping.store(true, Ordering::Relaxed);
        self.wake();
    }

    /// Tells the job that its input has ended, so that waiting for a trigger can gather no more.
    pub fn hurry(&self) {
        self.0.hurrying.store(true, Ordering::Relaxed);
        self.wake();
    }

    /// Whether [`hurry`](Self::hurry) has been called.
    pub fn is_hurrying(&self) -> bool {
        self.0.hurrying.load(Ordering::Relaxed)
    }

    /// Has the job end the batch under way soon, since something awaits it between batches.
    pub fn announce(&self) {
        self.0.news.store(true, Ordering::SeqCst);
        self.wake();
    }

    /// Whether something has been [announced](Self::announce), and not yet taken.
    pub fn has_news(&self) -> bool {
        self.0.news.load(Ordering::SeqCst)
    }

    /// Notes that the job is about to act on all that has been announced.
    pub fn take_news(&self) {
        self.0.news.store(false, Ordering::SeqCst);
    }

    /// Whether it has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        self.0.stopping.load(Ordering::Relaxed)
    }

    /// Sleeps for `time`, unless the job is asked to stop.
    pub fn pause(&self, time: Duration) {
        drop(self.0.changed.wait_timeout_while(lock(&self.0.woken), time, |_| !self.is_stopping()));
    }

    /// Sleeps until woken, but no longer than `longest`.
    pub fn sleep(&self, longest: Duration) {
        let slept =
            self.0.changed.wait_timeout_while(lock(&self.0.woken), longest, |woken| !*woken);
        *slept.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}
