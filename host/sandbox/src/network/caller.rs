//! One guest's use of the network, and what that means for the call that it is in.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use url::Url;

use super::allowlist::Origin;
use super::hosts::Hosts;
use super::message::{Problem, Reply, Request};
use super::service::{Sent, Service, symptom};
use super::supervisor::Interruption;
use crate::locks::lock;

const MAX_REDIRECTS: usize = 10;

/// Whether a plugin's guests send the requests that its grant allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Online,
    /// A dry run that may send them, once each.
    Trial,
    Offline,
}

/// What becomes of a guest's requests.
pub(crate) enum Access {
    /// A plugin is started for checks and trials too, which must send nothing.
    Starting,
    /// It is granted no hosts.
    None,
    /// A request that these would allow interrupts the call.
    Offline(Hosts),
    /// So does one whose service is down, since a dry run must hold nothing up.
    Trial(Hosts),
    Online(Hosts),
}

pub(crate) struct Caller {
    access: Access,
    /// For each try of a request.
    limit: Duration,
    /// A guest has one request in flight, so a plugin has as many as it has guests.
    turn: tokio::sync::Mutex<()>,
    call: Mutex<Call>,
    interruption: OnceLock<Interruption>,
}

#[derive(Default)]
struct Call {
    /// The time that was spent on tries that failed, and between them.
    excused: Duration,
    /// Of the request in flight, which is excused until it is answered.
    sending_since: Option<Instant>,
    /// It then waits no more, or a guest that tries again and again would never end.
    was_blamed: bool,
}

impl Caller {
    pub(crate) fn new(access: Access, limit: Duration) -> Self {
        let (turn, call, interruption) = Default::default();
        Self { access, limit, turn, call, interruption }
    }

    pub(crate) fn begin_call(&self) {
        *self.call() = Call::default();
    }

    /// The part of the present call that does not count towards its time limit.
    pub(crate) fn excused(&self) -> Duration {
        let Call { excused, sending_since, .. } = *self.call();
        excused + sending_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Once there is one, the guest must be dropped.
    pub(crate) fn interruption(&self) -> Option<&Interruption> {
        self.interruption.get()
    }

    /// Fails unless `url` may be sent to now.
    pub(crate) fn admit(&self, url: &Url) -> Result<(), Problem> {
        self.route(url).map(drop)
    }

    fn route(&self, url: &Url) -> Result<(&Hosts, &Service), Problem> {
        let origin = Origin::of(url)?;
        let hosts = match &self.access {
            Access::Starting => {
                let denied = "requests while a plugin starts; send them from one of its functions";
                return Err(Problem::Denied(denied.into()));
            }
            Access::None => return Err(origin.not_granted()),
            Access::Offline(hosts) | Access::Trial(hosts) | Access::Online(hosts) => hosts,
        };
        let service = hosts.service(&origin).ok_or_else(|| origin.not_granted())?;
        match self.access {
            Access::Offline(_) => Err(self.interrupt(Interruption::Offline)),
            _ => Ok((hosts, service)),
        }
    }

    pub(crate) async fn send(&self, request: &Request) -> Result<Reply, Problem> {
        let (hosts, service) = self.route(&request.url)?;
        let _turn = self.turn.lock().await;
        let is_trial = matches!(self.access, Access::Trial(_));
        let may_wait = !is_trial && !self.call().was_blamed;
        let sending = Sending::begin(self);
        let sent = hosts.send(service, request, self.limit, may_wait).await;
        let Sent { outcome, took } = sent.map_err(|why| self.interrupt(why))?;
        sending.end(took);
        if is_trial && symptom(&outcome).is_some() {
            return Err(self.interrupt(Interruption::Offline));
        }
        outcome
    }

    /// As [`send`](Self::send), but it follows redirects, and leaves `request` as the last one.
    pub(crate) async fn follow(&self, request: &mut Request) -> Result<Reply, Problem> {
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(request).await?;
            let Some(next) = request.redirected(&reply) else { return Ok(reply) };
            *request = next;
        }
        Err(Problem::Invalid(format!("it is redirected more than {MAX_REDIRECTS} times")))
    }

    /// Gives what a guest is told, should it run on for a moment.
    fn interrupt(&self, why: Interruption) -> Problem {
        self.interruption.get_or_init(|| why);
        Problem::Denied("requests in a call that is over".into())
    }

    fn call(&self) -> MutexGuard<'_, Call> {
        lock(&self.call)
    }
}

/// Stops a call's clock. If the guest abandons the request, all of its time counts.
struct Sending<'a>(&'a Caller);

impl<'a> Sending<'a> {
    fn begin(caller: &'a Caller) -> Self {
        caller.call().sending_since = Some(Instant::now());
        Self(caller)
    }

    fn end(self, took: Option<Duration>) {
        let mut call = self.0.call();
        let whole = call.sending_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        call.excused += whole.saturating_sub(took.unwrap_or_default());
        call.was_blamed |= took.is_none();
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        self.0.call().sending_since = None;
    }
}
