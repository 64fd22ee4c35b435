//! Shows other machines that a job is running, and notices when another has taken over.
//!
//! Nothing depends on it for being exactly once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tracing::debug;
use wasmhost_core::control::Control;
use wasmhost_core::{Error, Result};
use wasmhost_objects::Location;

use super::head::Head;

/// It holds the epoch of the run, in decimal.
pub const NAME: &str = "running";

const INTERVAL: Duration = Duration::from_secs(5);
/// A run whose last beat is older has been killed.
const LIFETIME: Duration = Duration::from_secs(20);

pub struct Heartbeat {
    is_fenced: Arc<AtomicBool>,
    /// The thread ends when this is dropped.
    alive: Sender<()>,
    thread: JoinHandle<()>,
}

/// The epoch of the job that is running on the checkpoint at `location`, on any machine.
pub fn running_epoch(location: &Location) -> Result<Option<i64>> {
    let beat = location.join(NAME)?;
    let Some(object) = beat.head().wait()? else { return Ok(None) };
    if object.modified.elapsed().is_ok_and(|age| age > LIFETIME) {
        return Ok(None);
    }
    Ok(beat.get().wait()?.and_then(|(epoch, _)| str::from_utf8(&epoch).ok()?.parse().ok()))
}

impl Heartbeat {
    pub fn start(location: Location, epoch: i64, job: Control) -> Result<Self> {
        let (is_fenced, (alive, ended)) = (Arc::<AtomicBool>::default(), channel());
        let fenced = is_fenced.clone();
        location.join(NAME)?.put(epoch.to_string()).wait()?;
        let beat = move || -> Result<()> {
            if Head::read(&location)?.0.epoch == epoch {
                return location.join(NAME)?.put(epoch.to_string()).wait();
            }
            fenced.store(true, Ordering::Relaxed);
            job.wake();
            Ok(())
        };
        let thread = thread::Builder::new().name("heartbeat".into()).spawn(move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The next commit fails too, if the cause lasts.
                beat().unwrap_or_else(|cause| debug!("no heartbeat: {cause}"));
            }
        });
        let thread = thread.map_err(|cause| Error::caused("cannot start a thread", cause))?;
        Ok(Self { is_fenced, alive, thread })
    }

    pub fn is_fenced(&self) -> bool {
        self.is_fenced.load(Ordering::Relaxed)
    }

    /// Returns once there will be no further beat.
    pub fn stop(self) {
        drop(self.alive);
        _ = self.thread.join();
    }
}
