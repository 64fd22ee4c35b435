//! The sinks of a job and its rejected records, taken through stage, commit and publish together.

mod dead_letters;
pub mod rejections;

use std::path::Path;
use std::time::Instant;

use tracing::warn;
use typed_index_collections::{TiVec, ti_vec};
use wasmhost_core::connector::{CommitId, Opening, Part, Refused, Sink, SinkStatus, Staged, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::Name;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::monitor::RECENT_REJECTIONS;
use wasmhost_core::pool::Pool;
use wasmhost_core::{IoContext, Result, Writer};
use wasmhost_sql::plan::{Plan, Query, SinkId, SourceId};
use wasmhost_state::{Checkpoint, Commit, Counter, REJECTED};

use self::dead_letters::DeadLetters;
use self::rejections::{Line, Rejection};
use crate::settings::Start;

/// Rejections are shown when they are published, or once there are this many bytes of them.
const MAX_UNSHOWN_BYTES: usize = 1 << 20;

pub struct Outputs {
    sinks: TiVec<SinkId, NamedSink>,
    /// `None` without a checkpoint. Rejected records then go to `writer`.
    pub rejected: Option<DeadLetters>,
    writer: Writer,
    /// From the first row of a batch until that is published. Nothing can be rolled meanwhile.
    is_amid_batch: bool,
    /// The lines of the rejections that the monitor has yet to see.
    unshown: Vec<u8>,
    control: Control,
}

struct NamedSink {
    /// What the checkpoint knows it by.
    name: String,
    sink: Box<dyn Sink>,
    /// The source that its rows are laid to if it refuses them.
    source: SourceId,
    source_name: Name,
    /// When the rows that it holds back are to be published.
    due: Option<Instant>,
}

/// Where the rows and the rejections of a batch go.
pub trait BatchOutput: Send {
    fn write(&mut self, batch: &CommitId, sink: SinkId, part: Part) -> Result<()>;
    /// Takes the `lines` of rejected records.
    fn reject(&mut self, batch: &CommitId, lines: &[u8]) -> Result<()>;
}

/// The name of each sink, and the mark that it bears.
pub type Statuses = TiVec<SinkId, (String, SinkStatus)>;

/// What is staged, and is to be published once it is committed.
#[derive(Default)]
pub struct Pending {
    pub sinks: Vec<PendingSink>,
    pub rejected: Option<Staged>,
}

/// What one sink has staged for the batch of this mark.
pub struct PendingSink {
    pub sink: SinkId,
    pub mark: CommitId,
    pub staged: Staged,
}

impl Outputs {
    pub fn new(
        plan: &Plan,
        sinks: TiVec<SinkId, Box<dyn Sink>>,
        checkpoint: Option<&Path>,
        writer: Writer,
        control: &Control,
    ) -> Self {
        let rejected = checkpoint.map(DeadLetters::new);
        let named = |(id, sink): (SinkId, _)| {
            let first_query = plan.queries.iter().find(|query| query.sink == id);
            let source = first_query.map_or(SourceId::from(0), Query::first_source);
            let name = plan.outputs[id].declaration.name.key();
            NamedSink { name, sink, source, source_name: plan.sources[source].clone(), due: None }
        };
        let sinks = sinks.into_iter_enumerated().map(named).collect();
        Self {
            sinks,
            rejected,
            writer,
            is_amid_batch: false,
            unshown: Vec::new(),
            control: control.clone(),
        }
    }

    /// Claims the outputs, and says what each bears.
    pub fn open(
        &mut self,
        checkpoint: &Checkpoint,
        watch: &Watch,
        pool: &Pool,
        start: &Start,
    ) -> Result<Statuses> {
        let (mut stored, held) = (checkpoint.outputs()?, checkpoint.held()?);
        if let Some(rejected) = &mut self.rejected {
            rejected.resume(checkpoint.staged_rejections()?, held.get(REJECTED))?;
        }
        let open = |NamedSink { name, sink, due, .. }: &mut NamedSink| {
            let folder = checkpoint.place("outbox", name).unwrap_or_default();
            let output = stored.remove(name).unwrap_or_default();
            // The drafts of an output that was moved or has gone on are lost, and a rebuild needs none.
            let start_over = matches!(start, Start::Over(_))
                || start.replaces(name)
                    && output.last().is_some()
                    && !matches!(sink.peek()?, SinkStatus::Marked(it) if output.may_bear(it.as_ref()));
            let last = output.last();
            let held = held.get(name).filter(|_| !start_over).map(String::as_str);
            *due = held.map(|_| Instant::now());
            let staged = output.pending.as_ref().map(|(_, it)| it).filter(|_| !start_over);
            let opening = Opening { watch, folder, start_over, last, staged, held, pool };
            Ok((name.clone(), sink.open(&opening)?))
        };
        self.sinks.iter_mut().map(open).collect()
    }

    /// Removes what an earlier run staged and did not commit.
    pub fn discard(&mut self) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|it| it.sink.discard())?;
        self.rejected.iter_mut().try_for_each(DeadLetters::discard)
    }

    pub fn sinks(&mut self) -> impl Iterator<Item = (SinkId, &mut Box<dyn Sink>)> {
        self.sinks.iter_mut_enumerated().map(|(id, named)| (id, &mut named.sink))
    }

    /// Makes the batch's output durable, and notes in `commit` what there is to publish.
    pub fn stage(&mut self, batch: &CommitId, commit: &Commit) -> Result<Pending> {
        self.stage_those(|_| true, batch, commit)
    }

    fn stage_those(
        &mut self,
        is_wanted: impl Fn(&NamedSink) -> bool,
        batch: &CommitId,
        commit: &Commit,
    ) -> Result<Pending> {
        self.is_amid_batch = true;
        let mut pending = Pending::default();
        let wanted = self.sinks.iter_mut_enumerated().filter(|(_, sink)| is_wanted(sink));
        for (id, NamedSink { name, sink, due, .. }) in wanted {
            if let Some(staged) = sink.stage(batch)? {
                commit.set_staged(name, batch, &staged)?;
                pending.sinks.push(PendingSink { sink: id, mark: batch.clone(), staged });
                FailurePoint::Staged.pass();
            }
            let held = sink.held()?;
            commit.set_held(name, held.as_ref().map(|held| held.note.as_str()))?;
            *due = held.map(|held| held.due);
        }
        pending.rejected = self.stage_rejections(commit)?;
        Ok(pending)
    }

    /// When the next of the rows that are held back are to be published.
    pub fn due(&self) -> Option<Instant> {
        let of_rejected = self.rejected.as_ref().and_then(|rejected| rejected.due);
        self.sinks.iter().filter_map(|sink| sink.due).chain(of_rejected).min()
    }

    /// Publishes all that is held back, unless a batch was broken off.
    pub fn roll_all(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        if self.due().is_none() || self.is_amid_batch {
            return Ok(());
        }
        self.sinks.iter_mut().for_each(|it| it.sink.roll());
        self.rejected.iter_mut().for_each(DeadLetters::roll);
        self.roll(checkpoint)
    }

    /// Publishes what is held back and is due, in a commit of its own that is no batch.
    pub fn roll(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        let commit = checkpoint.begin()?;
        let mark = CommitId::new(commit.next_batch()? - 1);
        let pending = self.stage_those(|sink| sink.due.is_some(), &mark, &commit)?;
        commit.finish()?;
        FailurePoint::Committed.pass();
        self.publish(pending, checkpoint).map(drop)
    }

    /// Makes committed output visible, and records that it is. Says how many rows each sink
    /// refused.
    pub fn publish(
        &mut self,
        pending: Pending,
        checkpoint: &mut Checkpoint,
    ) -> Result<TiVec<SinkId, u64>> {
        let mut counts = ti_vec![0; self.sinks.len()];
        let is_empty = pending.sinks.is_empty() && pending.rejected.is_none();
        self.publish_rejections(pending.rejected)?;
        for PendingSink { sink, mark, mut staged } in pending.sinks {
            while let Some(refused) = self.sinks[sink].sink.publish(&mark, &staged)? {
                self.set_aside(sink, &mark, &refused, checkpoint)?;
                counts[sink] += refused.rows.len() as u64;
                staged = refused.rest;
            }
            FailurePoint::Published.pass();
        }
        if !is_empty {
            checkpoint.record_published()?;
            FailurePoint::Recorded.pass();
        }
        self.is_amid_batch = false;
        Ok(counts)
    }

    /// Rejects rows that a sink has refused, in a commit of their own that also takes them out of
    /// what the sink has staged. So a crash neither loses them nor rejects them twice.
    fn set_aside(
        &mut self,
        sink: SinkId,
        batch: &CommitId,
        refused: &Refused,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let name = self.sinks[sink].name.clone();
        let source = self.sinks[sink].source;
        let source_name = self.sinks[sink].source_name.clone();
        let mut lines = Vec::new();
        for (original, reason) in &refused.rows {
            Rejection { source: &source_name.text, query: Some(&name), original, reason }
                .write(&mut lines)?;
        }
        self.reject(&CommitId::new(batch.batch), &lines)?;
        let commit = checkpoint.begin()?;
        let staged = self.stage_rejections(&commit)?;
        commit.set_staged(&name, batch, &refused.rest)?;
        commit.count(Counter::Rejected, &source_name.key(), refused.rows.len() as u64)?;
        commit.finish()?;
        FailurePoint::Committed.pass();
        let (batch, rejected) = (batch.batch, refused.rows.len() as u64);
        self.control
            .monitor()
            .update(|readings| readings.sources[source.index()].rejected += rejected);
        if let Some((_, reason)) = refused.rows.first() {
            warn!(batch, rejected, sink = name, "batch {batch}: {reason}");
        }
        self.publish_rejections(staged)
    }

    pub fn stage_rejections(&mut self, commit: &Commit) -> Result<Option<Staged>> {
        self.rejected.as_mut().map_or(Ok(None), |rejected| rejected.stage(commit))
    }

    fn show_rejections(&mut self) {
        let lines = std::mem::take(&mut self.unshown);
        let last = lines.rsplit(|byte| *byte == b'\n').skip(1).take(RECENT_REJECTIONS);
        let last: Vec<_> = last.filter_map(Line::read).map(Line::into_recent).collect();
        self.control.monitor().update(|readings| {
            last.into_iter().rev().for_each(|it| readings.rejections.push_front(it));
            readings.rejections.truncate(RECENT_REJECTIONS);
        });
    }

    fn publish_rejections(&mut self, staged: Option<Staged>) -> Result<()> {
        self.show_rejections();
        self.rejected
            .as_ref()
            .zip(staged)
            .map_or(Ok(()), |(rejected, staged)| rejected.publish(&staged))
    }
}

impl BatchOutput for Outputs {
    fn write(&mut self, batch: &CommitId, sink: SinkId, part: Part) -> Result<()> {
        self.is_amid_batch = true;
        self.sinks[sink].sink.write(batch, part)?;
        FailurePoint::Written.pass();
        Ok(())
    }

    fn reject(&mut self, batch: &CommitId, lines: &[u8]) -> Result<()> {
        self.is_amid_batch |= !lines.is_empty();
        self.unshown.extend_from_slice(lines);
        if self.unshown.len() > MAX_UNSHOWN_BYTES {
            self.show_rejections();
        }
        match &mut self.rejected {
            _ if lines.is_empty() => Ok(()),
            Some(rejected) => rejected.add(batch, lines),
            None => self.writer.write(lines).doing("write to", Path::new("standard error")),
        }
    }
}
