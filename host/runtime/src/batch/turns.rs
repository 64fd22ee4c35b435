//! Which source gives the next chunk. A join would have to store all that one side reads ahead of the
//! other, so a source that is ahead in event time waits.

use typed_index_collections::{TiVec, ti_vec};
use wasmhost_sql::plan::{Plan, SourceId};

use crate::dataflow::watermark::ObservedTime;

pub struct Turns<'a> {
    plan: &'a Plan,
    /// Those that have input, in the order of their turns.
    pub ready: Vec<SourceId>,
    /// The event time of each one's last chunk.
    times: TiVec<SourceId, Option<i64>>,
}

impl<'a> Turns<'a> {
    pub fn new(plan: &'a Plan, ready: Vec<SourceId>) -> Self {
        Self { plan, ready, times: ti_vec![None; plan.sources.len()] }
    }

    /// The source whose turn it is. It is to be put back if it has a chunk.
    pub fn take(&mut self) -> Option<SourceId> {
        let is_ahead = |own: SourceId, other: SourceId| {
            self.times[own].zip(self.times[other]).is_some_and(|(own, other)| own > other)
                && self.plan.queries.iter().any(|query| query.reads(own) && query.reads(other))
        };
        let is_next = |own: &SourceId| !self.ready.iter().any(|other| is_ahead(*own, *other));
        let turn = self.ready.iter().position(is_next)?;
        Some(self.ready.remove(turn))
    }

    pub fn note_times(&mut self, source: SourceId, times: &[ObservedTime]) {
        self.times[source] = times.iter().map(|it| it.newest).max();
    }
}
