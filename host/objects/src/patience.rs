//! Repeats a request, with back-off, while the store is down or throttles it.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use wasmhost_core::connector::Watch;
use wasmhost_core::outage::{BOUNDED_WAIT, BRIEF, pause};
use wasmhost_core::{Error, Result};

use crate::fault::Fault;
use crate::location::Location;

/// How long a request that gets no answer may keep a job from stopping.
const PARTING: Duration = Duration::from_secs(5);
/// Such a request counts as an outage after this long.
const SILENCE: Duration = Duration::from_secs(15);

impl Location {
    /// Repeats `request` until it is answered. `None` if the object is not there, or is not the
    /// version that the request names. `action` completes "cannot …".
    pub(crate) async fn insist<T, Reply: Future<Output = object_store::Result<T>>>(
        &self,
        action: &str,
        request: impl Fn() -> Reply,
    ) -> Result<Option<T>> {
        let (began, mut outage) = (Instant::now(), None);
        let bucket = &self.bucket;
        let what = || format!("cannot {action} {self}");
        let mut report = |cause: &str| {
            if outage.is_none() {
                outage = self.watch.as_ref().map(|watch| Outage::begin(&bucket.name, watch));
            }
            if !bucket.is_logged_as_down.swap(true, Ordering::Relaxed) {
                warn!("waiting for {}: {}: {cause}", bucket.name, what());
            }
        };
        let answer = loop {
            let outcome = self.attempt(request(), || report("it does not answer")).await?;
            let cause = match outcome.map_err(|error| Fault::of(&error)) {
                Ok(answer) => break Some(answer),
                Err(Fault::Mismatch) => break None,
                Err(Fault::Transient(cause)) => cause,
                Err(Fault::Denied(cause)) => return Err(Error::caused(what(), cause)),
                Err(Fault::Permanent(cause)) => return Err(Error::caused(what(), cause)),
            };
            let lasted = began.elapsed();
            if lasted >= BRIEF && self.is_stopping() {
                return Err(Error::Stopped);
            }
            if lasted >= BOUNDED_WAIT && self.watch.as_ref().is_none_or(|watch| watch.once) {
                let seconds = lasted.as_secs();
                return Err(Error::transient(
                    format!("gave up after {seconds}s: {}", what()),
                    cause,
                ));
            }
            if lasted >= BRIEF {
                report(&cause);
            }
            sleep(pause(lasted)).await;
        };
        if began.elapsed() >= BRIEF && bucket.is_logged_as_down.swap(false, Ordering::Relaxed) {
            info!("{} is back", bucket.name);
        }
        Ok(answer)
    }

    /// As [`insist`](Self::insist), for a request that names no version and needs no object.
    pub(crate) async fn require<T, Reply: Future<Output = object_store::Result<T>>>(
        &self,
        action: &str,
        request: impl Fn() -> Reply,
    ) -> Result<T> {
        let answer = self.insist(action, request).await?;
        answer.ok_or_else(|| Error::Failed(format!("cannot {action} {self}: it is not found")))
    }

    async fn attempt<T>(
        &self,
        request: impl Future<Output = T>,
        mut on_silence: impl FnMut(),
    ) -> Result<T> {
        let (began, mut request) = (Instant::now(), pin!(request));
        loop {
            match timeout(PARTING, &mut request).await {
                Ok(outcome) => return Ok(outcome),
                Err(_) if self.is_stopping() => return Err(Error::Stopped),
                Err(_) if began.elapsed() >= SILENCE => on_silence(),
                Err(_) => {}
            }
        }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.control.is_stopping())
    }
}

/// Shows in the job's health until it is dropped.
struct Outage<'a>(&'a str, &'a Watch);

impl<'a> Outage<'a> {
    fn begin(bucket: &'a str, watch: &'a Watch) -> Self {
        watch.control.monitor().note_outage(bucket, true);
        Self(bucket, watch)
    }
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        self.1.control.monitor().note_outage(self.0, false);
    }
}
