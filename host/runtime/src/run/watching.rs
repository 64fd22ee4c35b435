//! The loop of a job that reads its sources: when a batch begins, and what happens in between.

use std::time::{Duration, Instant};

use tracing::info;
use wasmhost_core::Result;
use wasmhost_core::connector::Poll;
use wasmhost_core::monitor::Activity;

use super::Settings;
use super::tasks::{Task, Tasks};
use super::watcher::{ControlWatcher, News, Request};
use crate::batch::Batches;
use crate::batch::fresh::Fresh;
use crate::mailbox::Asked;
use crate::retry::Retry;

pub struct Watching<'a, 'b> {
    pub batches: &'b mut Batches<'a>,
    pub fresh: &'b mut Fresh<'a>,
    pub watcher: ControlWatcher,
    pub tasks: Tasks<'a>,
}

impl Watching<'_, '_> {
    pub fn run(&mut self, settings: &Settings) -> Result<()> {
        let control = self.batches.control;
        let mut has_waited = settings.once;
        control.monitor().update(|it| it.activity = Activity::Working(Instant::now()));
        while !control.is_stopping() {
            self.attend()?;
            let began = Instant::now();
            let polls = self.fresh.poll()?;
            let ready = polls.contains(&Poll::Ready);
            let ended = polls.iter().all(|poll| *poll == Poll::Ended);
            if ready {
                self.batches.refresh_tables()?;
            } else {
                self.batches.follow_tables()?;
            }
            // Without a checkpoint, rows that are still held at the end would be lost.
            let drains = ended && (settings.drain || settings.checkpoint.is_none());
            let backlog = self.batches.run(self.fresh, ended && !drains || !settings.once)?;
            if drains {
                self.batches.drain(self.fresh)?;
            }
            self.batches.report_state(self.fresh.refused_files)?;
            if ended {
                break;
            } else if !ready {
                let wait = Poll::shortest_wait(&polls);
                // A source with no time at which to look again is a pipe, which ends by itself.
                if wait < Duration::MAX && !std::mem::replace(&mut has_waited, true) {
                    info!(
                        "watching for input; Ctrl-C stops, and --once would stop when all is read"
                    );
                }
                self.rest(wait.min(self.fresh.until_idle_step()));
            } else if let Some(trigger) = settings.trigger
                && !(backlog || settings.once || self.fresh.is_catching_up())
            {
                self.await_trigger(began, trigger)?;
            }
        }
        self.batches.finish_shadows()
    }

    fn await_trigger(&mut self, began: Instant, trigger: Duration) -> Result<()> {
        let control = self.batches.control;
        let has_one_source = self.fresh.has_one_source();
        let is_pointless = || control.is_stopping() || control.is_hurrying() && has_one_source;
        while began.elapsed() < trigger && !is_pointless() {
            self.attend()?;
            let longest = self.fresh.await_trigger()?;
            self.rest(trigger.saturating_sub(began.elapsed()).min(longest));
        }
        Ok(())
    }

    fn rest(&mut self, longest: Duration) {
        // Waiting for a table may have used up the wake that came with the news.
        if self.tasks.is_empty() && !self.batches.control.has_news() {
            self.fresh.note_backlog_now();
            self.batches.control.monitor().update(|it| it.activity = Activity::Resting);
            self.batches.control.sleep(longest.min(self.batches.until_roll()));
        }
    }

    /// Publishes what is due, acts on the control watcher's news, and gives a task its turn.
    fn attend(&mut self) -> Result<()> {
        self.batches.roll_if_due()?;
        self.batches.control.take_news();
        let News { files, versions, requests } = self.watcher.take();
        for (index, plugin) in files {
            self.batches.switch_files(index, plugin)?;
        }
        for (index, version) in versions {
            self.batches.consider(index, version)?;
        }
        for asked in requests.into_iter().filter(Asked::is_awaited) {
            match asked.request.clone() {
                Request::Release(request) => asked.answer(&request.carry_out(self.batches)?),
                // No limit on rejections: a retry that fails must not end the job.
                Request::Retry(request) => {
                    self.tasks.add(asked, Task::Retry(Retry::new(request, None)))
                }
                Request::Rebuild(asking) => self.tasks.add(asked, Task::Rebuild(asking, None)),
            }
        }
        self.tasks.advance(self.batches, &mut self.fresh.sources)
    }
}
