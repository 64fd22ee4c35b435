//! The sinks of a job and its rejected records, taken through stage, commit and publish together.

pub mod rejections;

use std::path::Path;

use tracing::warn;
use typed_index_collections::{TiVec, ti_vec};
use wasmhost_core::connector::{CommitId, Opening, Part, Refused, Sink, SinkStatus, Staged, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::Name;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::monitor::RECENT_REJECTIONS;
use wasmhost_core::staging::Staging;
use wasmhost_core::{IoContext, Result, Writer};
use wasmhost_sql::plan::{Plan, Query, SinkId, SourceId};
use wasmhost_state::{Checkpoint, Commit, Counter};

use self::rejections::{FOLDER, Line, Rejection, file_name};

/// Rejections are shown when they are published, or once there are this many bytes of them.
const MAX_UNSHOWN_BYTES: usize = 1 << 20;

pub struct Outputs {
    sinks: TiVec<SinkId, NamedSink>,
    /// `None` without a checkpoint. Rejected records then go to `writer`.
    pub rejected: Option<Staging>,
    writer: Writer,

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
        let rejected =
            checkpoint.map(|folder| Staging::new(folder.join("staged"), folder.join(FOLDER)));
        let named = |(id, sink): (SinkId, _)| {
            let first_query = plan.queries.iter().find(|query| query.sink == id);
            let source = first_query.map_or(SourceId::from(0), Query::first_source);
            let name = plan.outputs[id].declaration.name.key();
            NamedSink { name, sink, source, source_name: plan.sources[source].clone() }
        };
        let sinks = sinks.into_iter_enumerated().map(named).collect();
        Self { sinks, rejected, writer, unshown: Vec::new(), control: control.clone() }
    }

    /// Claims the outputs, and says what each bears.
    pub fn open(
        &mut self,
        checkpoint: &Checkpoint,
        watch: &Watch,
        start_over: bool,
    ) -> Result<Statuses> {
        let stored = checkpoint.outputs()?;
        let open = |NamedSink { name, sink, .. }: &mut NamedSink| {
            let folder = checkpoint.place("outbox", name).unwrap_or_default();
            let last = stored
                .get(name)
                .and_then(|of| of.pending.as_ref().map(|(mark, _)| mark).or(of.published.as_ref()));
            Ok((name.clone(), sink.open(&Opening { watch, folder, start_over, last })?))
        };
        self.sinks.iter_mut().map(open).collect()
    }

    /// Removes what an earlier run staged and did not commit.
    pub fn discard(&mut self) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|it| it.sink.discard())?;
        self.rejected.iter_mut().try_for_each(Staging::discard)
    }

    pub fn write(&mut self, batch: &CommitId, sink: SinkId, part: Part) -> Result<()> {
        self.sinks[sink].sink.write(batch, part)?;
        FailurePoint::Written.pass();
        Ok(())
    }

    pub fn reject(&mut self, batch: &CommitId, lines: &[u8]) -> Result<()> {
        self.unshown.extend_from_slice(lines);
        if self.unshown.len() > MAX_UNSHOWN_BYTES {
            self.show_rejections();
        }
        match &mut self.rejected {
            _ if lines.is_empty() => Ok(()),
            Some(staging) => staging.append(batch, &file_name(batch), lines),
            None => self.writer.write(lines).doing("write to", Path::new("standard error")),
        }
    }

    /// Makes the batch's output durable, and notes in `commit` what there is to publish.
    pub fn stage(&mut self, batch: &CommitId, commit: &Commit) -> Result<Pending> {
        let mut pending = Pending::default();
        for (id, NamedSink { name, sink, .. }) in self.sinks.iter_mut_enumerated() {
            if let Some(staged) = sink.stage(batch)? {
                commit.set_staged(name, batch, &staged)?;
                pending.sinks.push(PendingSink { sink: id, mark: batch.clone(), staged });
                FailurePoint::Staged.pass();
            }
        }
        pending.rejected = self.stage_rejections(commit)?;
        Ok(pending)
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
        if is_empty {
            return Ok(counts);
        }
        for PendingSink { sink, mark, mut staged } in pending.sinks {
            while let Some(refused) = self.sinks[sink].sink.publish(&mark, &staged)? {
                self.set_aside(sink, &mark, &refused, checkpoint)?;
                counts[sink] += refused.rows.len() as u64;
                staged = refused.rest;
            }
            FailurePoint::Published.pass();
        }
        checkpoint.record_published()?;
        FailurePoint::Recorded.pass();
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
        let staged = self.rejected.as_mut().map(Staging::stage).transpose()?.flatten();
        staged.iter().try_for_each(|staged| commit.set_staged_rejections(staged))?;
        Ok(staged)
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
            .map_or(Ok(()), |(staging, staged)| staging.publish(&staged))
    }
}
