//! The feed of a job that reads its sources, with their positions, idleness and backlogs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tracing::warn;
use typed_index_collections::{TiSlice, TiVec};
use wasmhost_core::Result;
use wasmhost_core::connector::{Backlog, CommitId, Peek, Poll, Progress, Source, Split, Taken};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::UnreadFields;
use wasmhost_sql::plan::{Plan, SourceId};
use wasmhost_state::{Commit, Counter};

use super::feed::{Feed, Input, Outlook, Takers, Work};
use super::idleness::Idleness;
use super::tally::Tally;
use super::turns::Turns;
use crate::dataflow::watermark::ObservedTime;
use crate::output::Outputs;
use crate::output::rejections::RejectionLimit;

/// Measuring a backlog of many files is slow, so it may take only one part in this many of the
/// time.
const BACKLOG_SPACING: u32 = 200;

/// The new records of a job's sources.
pub struct Fresh<'a> {
    plan: &'a Plan,
    pub sources: TiVec<SourceId, Box<dyn Source>>,
    /// Those that are open, since some query reads them.
    open: Vec<SourceId>,
    turns: Turns<'a>,
    /// For those that have an `idleTimeout`.
    idleness: BTreeMap<SourceId, Idleness>,
    has_polled: bool,
    limit: RejectionLimit,
    control: Control,
    backlogs: TiVec<SourceId, Option<Backlog>>,
    backlog_due: Instant,
    /// What each has found that no column takes, in a job whose checkpoint is to know that.
    pub unread: TiVec<SourceId, UnreadFields>,
    /// How many files could not be understood.
    pub refused_files: u64,
}

impl<'a> Fresh<'a> {
    /// `open` is called for each source that a query reads, with its name.
    pub fn open(
        plan: &'a Plan,
        mut sources: TiVec<SourceId, Box<dyn Source>>,
        max_rejected: Option<f64>,
        control: &Control,
        mut open: impl FnMut(&mut dyn Source, &str) -> Result<()>,
    ) -> Result<Self> {
        let is_read = |id: &SourceId| plan.queries.iter().any(|query| query.reads(*id));
        let read: Vec<_> = sources.keys().filter(is_read).collect();
        read.iter().try_for_each(|id| open(sources[*id].as_mut(), &plan.sources[*id].key()))?;
        let limit = RejectionLimit::new(max_rejected);
        Ok(Self {
            plan,
            backlogs: sources.iter().map(|_| None).collect(),
            sources,
            open: read,
            turns: Turns::new(plan, Vec::new()),
            idleness: BTreeMap::new(),
            has_polled: false,
            limit,
            control: control.clone(),
            backlog_due: Instant::now(),
            unread: TiVec::new(),
            refused_files: 0,
        })
    }

    /// Lets the sources that have a timeout, and that a watermark goes by, become idle.
    pub fn time_out(&mut self, timeouts: &TiSlice<SourceId, Option<Duration>>) {
        let specs = self.plan.queries.iter().flat_map(|query| &query.watermarks);
        let timed = specs.filter_map(|it| Some((it.source, Idleness::new(timeouts[it.source]?))));
        self.idleness = timed.collect();
    }

    /// How long the job may sleep before the watermark of a quiet source is due to move.
    pub fn until_idle_step(&self) -> Duration {
        self.idleness.values().map(Idleness::until_next_step).min().unwrap_or(Duration::MAX)
    }

    /// Fixes the input of the next batch, and gives what each source has said.
    pub fn poll(&mut self) -> Result<Vec<Poll>> {
        self.idleness.values_mut().for_each(Idleness::note_poll);
        let polls = self.open.iter().map(|id| self.sources[*id].poll());
        let polls = polls.collect::<Result<Vec<_>>>()?;
        let ready = self.open.iter().zip(&polls).filter(|(_, poll)| **poll == Poll::Ready);
        self.turns = Turns::new(self.plan, ready.map(|(id, _)| *id).collect());
        for (id, idleness) in &mut self.idleness {
            if self.turns.ready.contains(id) || !self.sources[*id].behind().is_empty() {
                idleness.note_input();
            }
        }
        self.has_polled = true;
        self.note_backlog();
        Ok(polls)
    }

    /// As [`Source::await_trigger`], for all of them.
    pub fn await_trigger(&mut self) -> Result<Duration> {
        let mut waits = self.open.iter().map(|id| self.sources[*id].await_trigger());
        waits.try_fold(Duration::MAX, |shortest, wait| Ok(shortest.min(wait?)))
    }

    pub fn is_catching_up(&self) -> bool {
        self.open.iter().any(|id| self.sources[*id].is_catching_up())
    }

    /// As the job is about to sleep, so that what the monitor shows meanwhile is true.
    pub fn note_backlog_now(&mut self) {
        self.backlog_due = Instant::now();
        self.note_backlog();
    }

    /// Tells the monitor that the job is getting on, and how far it has to go.
    fn note_backlog(&mut self) {
        self.control.monitor().note_progress();
        let began = Instant::now();
        if began >= self.backlog_due {
            for &id in &self.open {
                let backlog = self.sources[id].backlog();
                self.backlogs[id] = backlog;
                self.control
                    .monitor()
                    .update(|readings| readings.sources[id.index()].backlog = backlog);
            }
            self.backlog_due = began + began.elapsed() * BACKLOG_SPACING;
        }
    }

    /// For a reader that commits nothing, and so would never hear of them.
    pub fn warn_of_files(&mut self) -> Result<()> {
        (0..self.open.len()).try_for_each(|at| self.progress(self.open[at]).map(drop))
    }

    fn note_status(&self, source: SourceId, name: &str, commit: &Commit) -> Result<()> {
        if !self.has_polled {
            let columns = self.sources[source].schema();
            let names = Vec::from_iter(
                columns.flattened_fields().iter().map(|it| it.name().to_lowercase()),
            );
            let is_read = |field: &String| {
                let field = field.to_lowercase();
                names.iter().any(|name| field == *name || field.ends_with(&format!(".{name}")))
            };
            let mut read = commit.unread_fields(name)?.into_iter().filter(is_read);
            return read.try_for_each(|field| commit.remove_unread_field(name, &field));
        }
        self.backlogs[source].map_or(Ok(()), |backlog| commit.set_backlog(name, backlog))?;
        let news = self.unread.get(source).map(UnreadFields::take_news);
        commit.add_unread_fields(name, &news.unwrap_or_default())
    }

    fn progress(&mut self, source: SourceId) -> Result<Progress> {
        let name = &self.plan.sources[source];
        let progress = self.sources[source].progress()?;
        progress
            .refusals
            .iter()
            .for_each(|refusal| warn!(source = %name, "source `{name}`: {refusal}"));
        self.refused_files += progress.refusals.len() as u64;
        Ok(progress)
    }

    pub fn has_one_source(&self) -> bool {
        self.open.len() == 1
    }
}

impl Input for Fresh<'_> {
    fn next(&mut self) -> Result<Option<Work>> {
        while let Some(source) = self.turns.take() {
            if let Some(Taken { chunk, splits }) = self.sources[source].next_chunk()? {
                self.turns.ready.push(source);
                self.idleness.entry(source).and_modify(Idleness::note_input);
                self.note_backlog();
                return Ok(Some(Work { source, takers: Takers::All, chunk, splits }));
            }
        }
        Ok(None)
    }

    fn note_times(&mut self, source: SourceId, times: &[ObservedTime]) {
        times.iter().for_each(|it| self.sources[source].note_time(it.split, it.newest));
        self.turns.note_times(source, times);
    }

    fn outlook(&self, source: SourceId) -> Option<Outlook> {
        self.has_polled.then(|| Outlook {
            behind: self.sources[source].behind(),
            partitions: self.sources[source].partitions(),
            idle_for: self.idleness.get(&source).and_then(Idleness::idle_for),
        })
    }

    fn peek(&self, source: SourceId, wanted: &dyn Fn(Split) -> bool, visit: Peek) -> Result<()> {
        self.sources[source].peek(wanted, visit)
    }
}

impl Feed for Fresh<'_> {
    fn limit(&self) -> &RejectionLimit {
        &self.limit
    }

    fn close(
        &mut self,
        tally: &Tally,
        commit: &Commit,
        _: &mut Outputs,
        _: &CommitId,
    ) -> Result<bool> {
        self.limit.admit(tally.share_rejected(), tally.example.as_deref())?;
        // Without input there is little to measure, and the figure may have to stand for long.
        if tally.all_records() == 0 {
            self.backlog_due = Instant::now();
        }
        self.note_backlog();
        for id in self.open.clone() {
            let name = self.plan.sources[id].key();
            self.note_status(id, &name, commit)?;
            for (key, position) in self.progress(id)?.positions {
                commit.set_position(&name, &key, position.as_deref())?;
            }
            commit.count(Counter::Records, &name, tally.records[id])?;
            commit.count(Counter::Rejected, &name, tally.rejected[id] + tally.rejected_rows[id])?;
        }
        Ok(tally.all_records() > 0)
    }

    fn committed(&mut self) {
        self.note_backlog();
        self.open.iter().for_each(|id| self.sources[*id].committed());
    }
}
