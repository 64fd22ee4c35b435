//! The requests that take many batches, and so take turns with a running job's input.

use std::collections::VecDeque;
use std::time::Instant;

use tracing::{info, warn};
use wasmhost_core::{Diagnostic, Error, Result};

use super::watcher::Request;
use crate::batch::Batches;
use crate::batch::feed::Sources;
use crate::mailbox::Asked;
use crate::rebuild::{Answer, Asking, Ready, Rebuild};
use crate::retry::Retry;

/// They are served one after another, since each changes the rejected records.
pub struct Tasks<'a> {
    queue: VecDeque<(Asked<Request>, Task<'a>)>,
    /// That of the job.
    fingerprint: String,
    last_turn_ended: Instant,
}

pub enum Task<'a> {
    Retry(Retry),
    /// With what it has done, once it has begun.
    Rebuild(Asking, Option<Box<Rebuild<'a>>>),
}

impl<'a> Tasks<'a> {
    pub fn new(fingerprint: &str) -> Self {
        Self {
            queue: VecDeque::new(),
            fingerprint: fingerprint.into(),
            last_turn_ended: Instant::now(),
        }
    }

    pub fn add(&mut self, asked: Asked<Request>, task: Task<'a>) {
        if self.is_empty() {
            self.last_turn_ended = Instant::now();
        }
        self.queue.push_back((asked, task));
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Gives the first one its turn.
    pub fn advance(&mut self, batches: &mut Batches<'a>, sources: &mut Sources) -> Result<()> {
        let Some((asked, mut task)) = self.queue.pop_front() else { return Ok(()) };
        match &mut task {
            Task::Retry(retry) => {
                if let Some(outcome) = retry.advance(batches, sources)? {
                    info!("{outcome}");
                    asked.answer(&outcome);
                    return Ok(());
                }
            }
            Task::Rebuild(..) if !asked.is_awaited() => {
                info!("the rebuild is given up, since nobody waits for it");
                return Ok(());
            }
            Task::Rebuild(asking, begun) => {
                batches.refresh_tables()?;
                let answer = match self.rebuild(asking, begun, batches, sources)? {
                    Ok(None) => None,
                    Ok(Some(ready)) => {
                        let outcome = ready.commit(batches, sources)?;
                        info!("rebuild: read {outcome}");
                        Some(Answer::Done(outcome))
                    }
                    Err(Error::Stopped) => return Err(Error::Stopped),
                    Err(error) => {
                        warn!("a rebuild is given up, and the job goes on: {error}");
                        Some(error.into())
                    }
                };
                if let Some(answer) = answer {
                    asked.answer(&answer);
                    return Ok(());
                }
            }
        }
        self.queue.push_front((asked, task));
        self.last_turn_ended = Instant::now();
        Ok(())
    }

    /// The inner error is the rebuild's alone.
    fn rebuild(
        &self,
        asking: &Asking,
        begun: &mut Option<Box<Rebuild<'a>>>,
        batches: &mut Batches<'a>,
        sources: &Sources,
    ) -> Result<Result<Option<Ready<'a>>>> {
        Ok(match self.catch_up(asking, begun, batches, sources) {
            Ok(Some(rebuild)) => {
                batches.roll_all()?;
                rebuild.stage(batches, sources).map(Some)
            }
            unfinished => unfinished.map(|_| None),
        })
    }

    /// Gives the rebuild once it has caught up. It has twice the time that the job has just had, so it will.
    fn catch_up(
        &self,
        Asking { rebuild: request, fingerprint }: &Asking,
        begun: &mut Option<Box<Rebuild<'a>>>,
        batches: &mut Batches<'a>,
        sources: &Sources,
    ) -> Result<Option<Box<Rebuild<'a>>>> {
        if *fingerprint != self.fingerprint {
            let problem = "the job that is running has another text or other parameters, and would rebuild by those";
            let help = "restart it as it is now; or if that is refused, stop it and then rebuild";
            return Err(Diagnostic::new(problem).help(help).into());
        }
        let (began, allowed) = (Instant::now(), 2 * self.last_turn_ended.elapsed());
        loop {
            let mut rebuild = match begun.take().filter(|it| !it.is_outdated(batches)) {
                Some(rebuild) => rebuild,
                None => Rebuild::begin(batches, sources, request, None)?.into(),
            };
            if rebuild.advance(batches)? {
                return Ok(Some(rebuild));
            }
            *begun = Some(rebuild);
            if began.elapsed() >= allowed || batches.control.is_stopping() {
                return Ok(None);
            }
        }
    }
}
