//! Holds a request, and sends it again with back-off, while its service is down.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use hyper::header::RETRY_AFTER;
use hyper::{Method, StatusCode};
use tokio::time::sleep;
use tracing::{info, warn};

use super::connections::Connections;
use super::health::{Evidence, Health, Suspicion};
use super::message::{Problem, Reply, Request};
use super::supervisor::{Interruption, Supervisor};
use crate::locks::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// A shorter outage is no news.
const REPORTED_AFTER: Duration = Duration::from_secs(2);
/// For this long a 429 is only waited out. A probe would use up the quota that the request needs.
const THROTTLING: Duration = Duration::from_secs(120);

/// One granted origin.
pub(super) struct Service {
    pub(super) connections: Connections,
    history: Mutex<History>,
    /// What the latest probe has shown, and when it ended. Waiting requests share it.
    probed: tokio::sync::Mutex<Option<(Evidence, Instant)>>,
}

#[derive(Default)]
struct History {
    health: Health,
    last_answer: Option<Instant>,
    /// The latest request that was answered, of those that change nothing.
    witness: Option<Request>,
    is_logged_as_down: bool,
}

/// The end of a request.
pub(super) struct Sent {
    pub(super) outcome: Result<Reply, Problem>,
    /// The time of the try that was answered. `None` if the request was blamed for failing.
    pub(super) took: Option<Duration>,
}

impl Service {
    pub(super) fn new(connections: Connections) -> Self {
        Self { connections, history: Mutex::default(), probed: None.into() }
    }

    /// Sends `request` once.
    pub(super) async fn send(&self, request: &Request, limit: Duration) -> Sent {
        let began = Instant::now();
        let outcome = self.connections.send(request, limit).await;
        if outcome.is_ok() && symptom(&outcome).is_none() {
            self.note_answer(request);
        }
        Sent { outcome, took: Some(began.elapsed()) }
    }

    /// Sends `request` until it is answered, or is itself to blame.
    pub(super) async fn insist(
        &self,
        request: &Request,
        limit: Duration,
        job: &dyn Supervisor,
    ) -> Result<Sent, Interruption> {
        let (began, origin) = (Instant::now(), &self.connections.origin);
        let (mut pause, mut judged) = (FIRST_PAUSE, began);
        let (mut suspicion, mut outage) = (Suspicion::default(), None);
        loop {
            let Sent { outcome, took } = self.send(request, limit).await;
            job.note_progress();
            let Some(symptom) = symptom(&outcome) else { return Ok(Sent { outcome, took }) };
            let evidence = match &outcome {
                Ok(reply) if is_throttling(reply) && began.elapsed() < THROTTLING => None,
                Err(Problem::Unreachable(_)) => Some(Evidence::Down),
                _ => Some(self.evidence(request, judged, limit).await),
            };
            judged = Instant::now();
            if evidence.is_some_and(|it| self.history().health.blames(&mut suspicion, it, judged)) {
                return Ok(Sent { outcome, took: None });
            }
            if job.is_bounded() && self.history().health.is_hopeless(judged) {
                return Err(Interruption::Outage(format!("gave up on {origin}: {symptom}")));
            }

            let asked = retry_after(&outcome).unwrap_or_default();
            // A long wait that the service has asked for is reported while it lasts.
            if !asked.is_zero() {
                sleep(asked.min(REPORTED_AFTER)).await;
            }
            if evidence != Some(Evidence::Working) && self.report_silence(began, &symptom) {
                outage.get_or_insert_with(|| Outage::begin(origin.to_string(), job));
            }
            sleep(pause.max(asked).saturating_sub(judged.elapsed())).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Says whether a request that `began` then has seen no answer for long. That is logged once.
    fn report_silence(&self, began: Instant, symptom: &str) -> bool {
        let mut history = self.history();
        let is_silent = began.max(history.last_answer.unwrap_or(began)).elapsed() >= REPORTED_AFTER;
        if is_silent && !std::mem::replace(&mut history.is_logged_as_down, true) {
            warn!("waiting for {}: {symptom}", self.connections.origin);
        }
        is_silent
    }

    fn note_answer(&self, request: &Request) {
        let mut history = self.history();
        if std::mem::take(&mut history.is_logged_as_down) {
            info!("{} is back", self.connections.origin);
        }
        history.health = Health::default();
        history.last_answer = Some(Instant::now());
        if request.method.is_safe() {
            history.witness = Some(request.clone());
        }
    }

    /// How the service has fared with others `since` then. If nothing tells, it is probed.
    async fn evidence(&self, request: &Request, since: Instant, limit: Duration) -> Evidence {
        let mut probed = self.probed.lock().await;
        if self.history().last_answer.is_some_and(|at| at > since) {
            return Evidence::Working;
        }
        if let Some((evidence, _)) = probed.filter(|(_, at)| *at > since) {
            return evidence;
        }
        let witness = self.history().witness.clone();
        let (probe, if_answered) = match witness {
            Some(witness) => (witness, Evidence::Working),
            None => (root_of(request), Evidence::Doubtful),
        };
        let outcome = self.connections.send(&probe, limit).await;
        let evidence = if symptom(&outcome).is_none() { if_answered } else { Evidence::Down };
        probed.insert((evidence, Instant::now())).0
    }

    fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }
}

/// What is wrong, if waiting may cure it.
pub(super) fn symptom(outcome: &Result<Reply, Problem>) -> Option<String> {
    match outcome {
        Ok(reply) => matches!(reply.status().as_u16(), 429 | 502..=504)
            .then(|| format!("it answers {}", reply.status())),
        Err(Problem::Denied(_) | Problem::Invalid(_) | Problem::TooLarge(_)) => None,
        Err(problem) => Some(problem.to_string()),
    }
}

fn is_throttling(reply: &Reply) -> bool {
    reply.status() == StatusCode::TOO_MANY_REQUESTS
}

fn retry_after(outcome: &Result<Reply, Problem>) -> Option<Duration> {
    let seconds = outcome.as_ref().ok()?.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
}

fn root_of(request: &Request) -> Request {
    let mut url = request.url.clone();
    url.set_path("/");
    url.set_query(None);
    Request { method: Method::GET, url, headers: Default::default(), body: Default::default() }
}

/// Has the job show an outage until it is dropped.
struct Outage<'a> {
    service: String,
    job: &'a dyn Supervisor,
}

impl<'a> Outage<'a> {
    fn begin(service: String, job: &'a dyn Supervisor) -> Self {
        job.note_outage(&service, true);
        Self { service, job }
    }
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        self.job.note_outage(&self.service, false);
    }
}
