//! What a batch asks of its input, which may be new records, a retry's or a rebuild's.

use std::time::Duration;

use typed_index_collections::TiSlice;
use wasmhost_core::Result;
use wasmhost_core::connector::{Chunk, CommitId, Peek, Source, Split};
use wasmhost_sql::plan::{Edge, Origin, Plan, QueryId, SourceId};
use wasmhost_state::Commit;

use super::tally::Tally;
use crate::dataflow::watermark::ObservedTime;
use crate::output::Outputs;
use crate::output::rejections::RejectionLimit;

/// All those of a job.
pub type Sources = TiSlice<SourceId, Box<dyn Source>>;

/// The input of one batch, which calls `next` until it gives `None` or the batch is full.
pub trait Input: Send {
    fn next(&mut self) -> Result<Option<Work>>;
    /// Hears the event times in a chunk that it has given.
    fn note_times(&mut self, _source: SourceId, _times: &[ObservedTime]) {}
    /// What a source may still give, or `None` if that is not known.
    fn outlook(&self, _source: SourceId) -> Option<Outlook> {
        None
    }
    /// As [`Source::peek`].
    fn peek(&self, _source: SourceId, _wanted: &dyn Fn(Split) -> bool, _visit: Peek) -> Result<()> {
        Ok(())
    }
}

/// Input that the job's checkpoint keeps track of. A batch goes on with `close` and `committed`.
pub trait Feed: Input {
    /// What `close` holds the rejections against.
    fn limit(&self) -> &RejectionLimit;
    /// Notes in `commit`, and in `outputs`, that all that was taken is dealt with as `tally` says.
    /// Says whether anything was taken.
    fn close(
        &mut self,
        tally: &Tally,
        commit: &Commit,
        outputs: &mut Outputs,
        mark: &CommitId,
    ) -> Result<bool>;
    /// The checkpoint now holds that. Nothing may depend on this call.
    fn committed(&mut self) {}
}

/// What a watermark must allow for in a source.
pub struct Outlook {
    /// As [`Source::behind`].
    pub behind: Vec<Split>,
    /// As [`Source::partitions`].
    pub partitions: Vec<Split>,
    /// How long it has been caught up and quiet, if that is its `idleTimeout` or more.
    pub idle_for: Option<Duration>,
}

/// A chunk, and where it is to go.
pub struct Work {
    pub source: SourceId,
    pub takers: Takers,
    pub chunk: Box<dyn Chunk>,
    pub splits: Vec<(Split, usize)>,
}

/// Which of the queries that read a chunk's source take it.
pub enum Takers {
    All,
    /// It has rejected the records before, and the others have had them.
    Only(QueryId),
    /// Those that are being rebuilt.
    These(Vec<QueryId>),
}

impl Work {
    /// For each of its columns, whether any query depends on it.
    pub fn used_columns(&self, plan: &Plan) -> Vec<bool> {
        used_columns(plan, self.source, self.queries(plan))
    }

    /// The queries that take it.
    pub fn queries(&self, plan: &Plan) -> impl Iterator<Item = QueryId> {
        let takes = |id: &QueryId| match &self.takers {
            Takers::All => true,
            Takers::Only(only) => only == id,
            Takers::These(some) => some.contains(id),
        };
        plan.queries.keys().filter(takes).filter(|id| plan.queries[*id].reads(self.source))
    }
}

/// For each column of a source, whether any of these `queries` depends on it.
pub fn used_columns(
    plan: &Plan,
    source: SourceId,
    queries: impl Iterator<Item = QueryId>,
) -> Vec<bool> {
    let graphs = queries.map(|query| &plan.queries[query].graph);
    let edges = graphs.flat_map(|graph| graph.edges_from(Origin::Source(source)));
    let either = |a: Vec<bool>, b: Vec<bool>| a.iter().zip(b).map(|(a, b)| *a || b).collect();
    edges.map(Edge::used_columns).reduce(either).unwrap_or_default()
}
