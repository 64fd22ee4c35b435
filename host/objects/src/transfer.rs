//! Work for a store that goes on in the background.

use std::io;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;
use wasmhost_core::control::Control;
use wasmhost_core::monitor::{Activity, Readings};
use wasmhost_core::{Error, Result};

/// Its threads mostly wait, but they also hash, encrypt and copy what they move.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut runtime = Builder::new_multi_thread();
    runtime.worker_threads(cores.min(4)).thread_name("objects").enable_all().build()
});

/// The runtime that all requests are made on.
pub fn runtime() -> Result<Handle> {
    let runtime = RUNTIME.as_ref().map(|runtime| runtime.handle().clone());
    runtime.map_err(|cause| Error::Failed(format!("cannot start a thread: {cause}")))
}

/// A request, or several, under way. Dropping it abandons them, done or not.
#[must_use = "it is abandoned unless it is waited for"]
pub struct Transfer<T> {
    outcome: Receiver<Result<T>>,
    task: Option<AbortHandle>,
    control: Option<Control>,
}

impl<T: Send + 'static> Transfer<T> {
    pub(crate) fn start(
        control: Option<Control>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
        let (sender, outcome) = channel();
        let task = match runtime() {
            Ok(runtime) => Some(runtime.spawn(async move { _ = sender.send(work.await) })),
            Err(error) => {
                _ = sender.send(Err(error));
                None
            }
        };
        Self { outcome, task: task.map(|task| task.abort_handle()), control }
    }

    /// Blocks until it has ended.
    pub fn wait(self) -> Result<T> {
        loop {
            match self.outcome.recv_timeout(Duration::from_secs(1)) {
                Ok(outcome) => return outcome,
                // Each request has a time limit, so the job is not stuck.
                Err(RecvTimeoutError::Timeout) => {
                    self.control.iter().for_each(|control| control.monitor().update(stay_at_work));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::Internal("a transfer has broken off".into()));
                }
            }
        }
    }
}

/// A job that is resting goes on doing so, since the wait is then another thread's.
fn stay_at_work(readings: &mut Readings) {
    if let Activity::Working(since) = &mut readings.activity {
        *since = Instant::now();
    }
}

impl<T> Drop for Transfer<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}
