//! The computing of one batch, from its first chunk to the last rows that its operators give.

use typed_index_collections::TiVec;
use wasmhost_core::Result;
use wasmhost_sql::plan::QueryId;
use wasmhost_state::Commit;

use super::dispatcher::Dispatcher;
use super::ending::Ending;
use super::feed::{Input, Work};
use super::tally::Tally;
use super::watermarks::Watermarks;
use super::worker::{Batch, Worker};
use crate::output::BatchOutput;

/// How far a batch takes the watermarks.
pub enum Reach {
    /// As far as its input allows.
    Input,
    /// For each query, at least this far.
    AtLeast(TiVec<QueryId, i64>),
    /// To where the job's are, at the end of a rebuild.
    Job,
    EndOfTime,
}

pub struct Pass<'a> {
    pub batch: &'a Batch<'a>,
    pub commit: &'a Commit<'a>,
    pub workers: &'a mut [Worker],
    pub watermarks: &'a mut Watermarks,
    pub outlet: &'a mut dyn BatchOutput,
    /// Whether something calls for the batch to end early.
    pub must_end: &'a (dyn Fn() -> bool + Sync),
    pub max_state_bytes: usize,
}

pub struct Passed {
    pub tally: Tally,
    /// It had to leave some input.
    pub has_backlog: bool,
    pub buffered_bytes: usize,
    /// It has moved a watermark, or written what was owed.
    pub has_effect: bool,
}

impl Pass<'_> {
    /// Takes the chunks that are `taken` already, and then those of `input`. What is owed, as complete
    /// tables are, is written only if `writes_owed`.
    pub fn run(
        self,
        taken: Vec<Work>,
        input: &mut dyn Input,
        reach: Reach,
        writes_owed: bool,
    ) -> Result<Passed> {
        let Self { batch, commit, workers, watermarks, outlet, must_end, max_state_bytes } = self;
        let before = watermarks.now();
        let dispatched =
            Dispatcher::new(taken, input, must_end, max_state_bytes).run(batch, workers, outlet);
        let mut tally = Tally::new(batch.plan);
        for worker in workers.iter_mut() {
            tally.absorb(std::mem::replace(&mut worker.tally, Tally::new(batch.plan)));
        }
        let observations =
            Vec::from_iter(workers.iter_mut().flat_map(|it| it.observations.drain(..)));
        let (has_backlog, buffered_bytes) = (dispatched?, batch.buffered_bytes());

        watermarks.look_ahead(batch, &mut workers[0], input)?;
        watermarks.advance(batch, observations, input);
        match &reach {
            Reach::AtLeast(floors) => watermarks.raise(floors),
            Reach::Job => watermarks.catch_up(),
            Reach::Input | Reach::EndOfTime => {}
        }
        watermarks.save(batch.plan, commit)?;
        let now =
            if let Reach::EndOfTime = reach { watermarks.at_the_end() } else { watermarks.now() };
        let is_draining = matches!(reach, Reach::AtLeast(_) | Reach::EndOfTime);
        let mut ending = Ending { batch, commit, tally: &mut tally, outputs: outlet, is_draining };
        let wrote_owed = ending.run(&mut workers[0].plugins, [&before, &now], writes_owed)?;
        Ok(Passed { tally, has_backlog, buffered_bytes, has_effect: wrote_owed || now != before })
    }
}
