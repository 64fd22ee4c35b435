//! The hosts of one grant.

use std::fmt;
use std::pin::pin;
use std::str::FromStr;
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use tracing::warn;

use super::allowlist::{Allowlist, Origin};
use super::connections::Connections;
use super::message::Request;
use super::service::{Sent, Service};
use super::supervisor::{Interruption, Supervisor};

/// A job that is asked to stop has this long to finish the requests of its batch.
const GRACE: Duration = Duration::from_secs(2);
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The hosts that a plugin may call, parsed from a list such as `api.example.org, 127.0.0.1:8080`.
///
/// Clones share their connections and what they know of outages, as all versions of a plugin do.
#[derive(Clone)]
pub struct Hosts(Arc<Shared>);

struct Shared {
    text: String,
    services: Vec<Service>,
    supervisor: OnceLock<Arc<dyn Supervisor>>,
    stop_noticed: OnceLock<Instant>,
    stop_told: Once,
}

impl Hosts {
    /// Has requests wait out outages on behalf of a job. Until then, each is sent only once.
    pub fn supervise(&self, job: Arc<dyn Supervisor>) {
        self.0.supervisor.get_or_init(|| job);
    }

    pub(super) fn service(&self, origin: &Origin) -> Option<&Service> {
        self.0.services.iter().find(|service| service.connections.origin == *origin)
    }

    /// Sends `request`, with `limit` for each try. Unless it `may_wait`, there is only one.
    pub(super) async fn send(
        &self,
        service: &Service,
        request: &Request,
        limit: Duration,
        may_wait: bool,
    ) -> Result<Sent, Interruption> {
        let job = self.0.supervisor.get().map(Arc::as_ref);
        let mut sending = pin!(async {
            match job {
                Some(job) if may_wait => service.insist(request, limit, job).await,
                _ => Ok(service.send(request, limit).await),
            }
        });
        loop {
            if job.is_some_and(Supervisor::is_stopping)
                && self.0.stop_noticed.get_or_init(Instant::now).elapsed() >= GRACE
            {
                self.0.stop_told.call_once(|| {
                    let origin = &service.connections.origin;
                    warn!("stopping amid calls to {origin}, so their batch is not committed");
                });
                return Err(Interruption::Stopped);
            }
            if let Ok(sent) = tokio::time::timeout(STOP_CHECK_INTERVAL, &mut sending).await {
                return sent;
            }
        }
    }
}

impl FromStr for Hosts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowlist = Arc::new(Allowlist::parse(text)?);
        let connect = |origin: &Origin| Connections::new(origin.clone(), Arc::clone(&allowlist));
        Ok(Self(Arc::new(Shared {
            text: text.into(),
            services: allowlist.0.iter().map(connect).map(Service::new).collect(),
            supervisor: OnceLock::new(),
            stop_noticed: OnceLock::new(),
            stop_told: Once::new(),
        })))
    }
}

impl PartialEq for Hosts {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}
