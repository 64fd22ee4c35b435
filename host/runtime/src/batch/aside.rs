//! Batches for some of a job's queries, on a state of their own, which in the end replaces the job's.
//!
//! They have the job's workers, plugins and tables, and so run between the job's own batches. Nothing of
//! them is durable until they are adopted, in one commit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use typed_index_collections::TiVec;
use wasmhost_core::Result;
use wasmhost_core::connector::{CommitId, Decoded, Encoder};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_functions::expr::{Frame, Moment};
use wasmhost_sql::plan::{Origin, QueryId, SinkId, SourceId};
use wasmhost_state::{Checkpoint, Commit};

use super::Batches;
use super::feed::{Input, Work};
use super::migration::migrate_at_start;
use super::pass::{Pass, Passed, Reach};
use super::queries::Queries;
use super::starting_over::owe_complete_tables;
use super::watermarks::Watermarks;
use super::worker::Batch;
use crate::dataflow::context::Context;
use crate::dataflow::watermark::NO_WATERMARK;
use crate::graph::Graph;
use crate::output::{BatchOutput, Outputs, Pending, PendingSink};

pub struct Aside<'a> {
    /// The queries that run.
    own: Vec<QueryId>,
    checkpoint: Checkpoint,
    queries: Queries<'a>,
    watermarks: Watermarks,
    pub encoders: TiVec<SinkId, Arc<dyn Encoder>>,
    /// The hashes of the plugins' versions that it has computed with, once it has begun.
    versions: Option<Vec<String>>,
}

impl<'a> Batches<'a> {
    /// One for these queries that has had no input.
    pub fn aside(&self, own: Vec<QueryId>) -> Result<Aside<'a>> {
        let mut checkpoint = Checkpoint::temporary(&self.pool)?;
        checkpoint.allow_filters(self.max_state_bytes / super::MEMORY_PER_FILTER_BYTE);
        let commit = checkpoint.begin()?;
        let layout = commit.adopt_layout(self.plan.layout(), &[])?.layout;
        // State bears the numbers of batches, and so do the names of files.
        commit.set_next_batch(self.checkpoint.next_batch()?)?;
        let is_own = |sink| own.iter().any(|query| self.plan.queries[*query].sink == sink);
        owe_complete_tables(self.plan, is_own, &commit)?;
        commit.finish()?;
        Ok(Aside {
            own,
            queries: self.queries.placed(layout),
            watermarks: Watermarks::restore(self.plan, &checkpoint)?,
            checkpoint,
            encoders: self.encoders.clone(),
            versions: None,
        })
    }

    fn versions(&self) -> Vec<String> {
        self.slots().iter().map(|slot| slot.running().sha256().into()).collect()
    }

    /// Whether a plugin has been swapped since `aside` began.
    pub fn has_outdated(&self, aside: &Aside) -> bool {
        aside.versions.as_ref().is_some_and(|versions| *versions != self.versions())
    }

    /// Runs a batch of `aside`, on the chunks that are `taken` and then on `input`.
    pub fn run_aside(
        &mut self,
        aside: &mut Aside,
        taken: Vec<Work>,
        input: &mut dyn Input,
        outlet: &mut dyn BatchOutput,
    ) -> Result<Passed> {
        self.pass_aside(aside, outlet, |pass| pass.run(taken, input, Reach::Input, false))
    }

    /// Runs the last one, which closes the windows that the job has, and `writes_tables` that are complete.
    pub fn end_aside(
        &mut self,
        aside: &mut Aside,
        input: &mut dyn Input,
        outlet: &mut dyn BatchOutput,
        writes_tables: bool,
    ) -> Result<Passed> {
        self.pass_aside(aside, outlet, |pass| {
            pass.run(Vec::new(), input, Reach::Job, writes_tables)
        })
    }

    fn pass_aside(
        &mut self,
        aside: &mut Aside,
        outlet: &mut dyn BatchOutput,
        run: impl FnOnce(Pass) -> Result<Passed>,
    ) -> Result<Passed> {
        let commit = aside.checkpoint.begin()?;
        if aside.versions.replace(self.versions()).is_none() {
            migrate_at_start(self.plan, self.slots(), &[], &commit)?;
        }
        aside.own.iter().for_each(|query| aside.watermarks.stay_behind(*query, &self.watermarks));
        let (id, control) = (CommitId::new(commit.next_batch()?), self.control);
        let batch = Batch {
            plan: self.plan,
            graphs: &aside.queries.graphs(&commit, &aside.watermarks.now())?,
            names: &aside.queries.names,
            id: &id,
            moment: Moment::now(id.batch),
            lookups: &self.tables.lookups,
            encoders: &aside.encoders,
        };
        let passed = run(Pass {
            batch: &batch,
            commit: &commit,
            workers: &mut self.workers,
            watermarks: &mut aside.watermarks,
            outlet,
            must_end: &|| control.is_stopping() || control.has_news(),
            max_state_bytes: self.max_state_bytes,
        });
        // Old records say nothing of how a version does in its probation.
        self.workers.iter_mut().flat_map(|it| &mut it.plugins.calls).for_each(|it| it.clear());
        commit.set_next_batch(id.batch + 1)?;
        passed.and_then(|passed| commit.finish().map(|()| passed))
    }

    /// The mark under which `aside` will be adopted, if no batch comes first.
    pub fn mark_for(&self, aside: &Aside) -> Result<CommitId> {
        Ok(CommitId::new(self.checkpoint.next_batch()?.max(aside.checkpoint.next_batch()?)))
    }

    /// Commits the state of `aside` in place of the job's, with what is `staged` under `mark` and what
    /// `finish` adds, and publishes that. Says how many rows the sinks refused.
    pub fn adopt(
        &mut self,
        mut aside: Aside,
        mark: &CommitId,
        staged: Vec<PendingSink>,
        finish: impl FnOnce(&mut Outputs, &Commit) -> Result<()>,
    ) -> Result<u64> {
        let plan = self.plan;
        let sinks = Vec::from_iter(aside.own.iter().map(|it| plan.queries[*it].sink_name.clone()));
        let commit = self.checkpoint.begin()?;
        let layout = commit.take_over(&sinks, &aside.checkpoint)?;
        commit.set_next_batch(mark.batch + 1)?;
        finish(&mut self.outputs, &commit)?;
        let Pending { rejected, .. } = self.outputs.stage(mark, &commit)?;
        for PendingSink { sink, staged, .. } in &staged {
            commit.set_staged(&plan.outputs[*sink].declaration.name.key(), mark, staged)?;
            FailurePoint::Staged.pass();
        }
        commit.finish()?;
        FailurePoint::Committed.pass();
        self.queries = self.queries.placed(layout);
        aside.own.iter().for_each(|query| self.watermarks.take_over(*query, &mut aside.watermarks));
        let refused =
            self.outputs.publish(Pending { sinks: staged, rejected }, &mut self.checkpoint)?;
        Ok(refused.iter().sum())
    }

    /// The rows that a query without state makes of some records of a source.
    pub fn try_records(
        &mut self,
        query: QueryId,
        source: SourceId,
        records: &Decoded,
    ) -> Result<Vec<RecordBatch>> {
        let graph =
            Graph::new(&self.plan.queries[query].graph, Vec::new(), NO_WATERMARK, &self.pool)?;
        let context = &mut Context::new(&mut self.workers[0].plugins, &self.tables.lookups);
        let mut rows = Vec::new();
        graph.process(
            Origin::Source(source),
            &Frame::parsed(records)?,
            context,
            &mut |made, _| {
                rows.push(made.rows.clone());
                Ok(())
            },
        )?;
        Ok(rows)
    }
}
