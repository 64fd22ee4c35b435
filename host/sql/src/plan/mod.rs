//! A job that has been checked and can be run, as plain data.
//!
//! Each [`Query`] is a [`Graph`]. Its [`Edge`]s are lists of stateless [`Step`]s, and its nodes are the
//! [`Operator`]s, which keep rows. Columns go by [`Slot`](wasmhost_functions::expr::Slot), which is a
//! number that no other column of the query has.

mod aggregate;
mod columns;
mod graph;
mod ids;
mod join;
mod kept_states;
mod layout;
mod operator;
mod order;
mod plugin_function;
mod scan_timers;
mod slots;
mod step;

use typed_index_collections::TiVec;
use wasmhost_core::declaration::Name;
use wasmhost_core::output::Output;

pub use self::aggregate::{Aggregate, AggregateColumn, DistinctValues, Fold, Slides};
pub use self::columns::Columns;
pub use self::graph::{Change, Edge, Graph, OperatorId, Origin, Target};
pub use self::ids::{LookupId, QueryId, SinkId, SourceId, TableId};
pub use self::join::{IntervalJoin, Join, JoinKind, JoinSide, Pairing, TemporalJoin};
pub use self::kept_states::KeptStates;
pub use self::operator::{Changelog, Distinct, Operator, Scan, Updates};
pub use self::order::{
    FrameBound, Over, Partitions, Rank, Release, Sort, SortKey, TopN, WindowFunction,
};
pub use self::plugin_function::{PluginCall, PluginFunction, signature};
pub use self::scan_timers::{ScanTimers, TimerValue};
pub(crate) use self::slots::Slots;
pub use self::step::{Filter, LookupJoin, Operation, Step, WatermarkAssigner};

/// What rejected records call the first bare `SELECT`.
pub const FIRST_SELECT: &str = "(select 1)";

/// What stands for the sink of any bare `SELECT`.
pub(crate) const BARE: &str = "(select)";

/// A whole job.
pub struct Plan {
    /// The functions of plugins that the job calls.
    pub uses: Vec<PluginFunction>,
    /// The names of its sources, in the order of their declarations.
    pub sources: TiVec<SourceId, Name>,
    /// The same for its tables.
    pub tables: TiVec<TableId, Name>,
    /// The table's side of each of its lookup joins.
    pub lookups: TiVec<LookupId, TableSide>,
    /// In the order of the job's text.
    pub queries: TiVec<QueryId, Query>,
    /// The sinks that are written to.
    pub outputs: TiVec<SinkId, Output>,
}

/// One `INSERT` or bare `SELECT`.
pub struct Query {
    /// Where its rows go.
    pub sink: SinkId,
    /// The name of that sink. All bare SELECTs have the same.
    pub sink_name: String,
    /// Tells it from the other queries of that sink.
    pub text_hash: String,
    /// From its sources to its sink.
    pub graph: Graph,
    /// Its watermark is the earliest of theirs.
    pub watermarks: Vec<WatermarkSpec>,
    /// What the checkpoint knows its state by, if it keeps any.
    pub state: Option<String>,

    /// The views that it has spelled out, in order.
    pub(crate) views: Vec<String>,
}

/// A `WATERMARK`, for the records of one source.
pub struct WatermarkSpec {
    /// Its source or view, and its column.
    pub name: String,
    /// The number of the [`WatermarkAssigner`] that sees its times.
    pub assigner: usize,
    /// The source whose records it sees.
    pub source: SourceId,
    /// In microseconds.
    pub delay: i64,
    /// Some operator forgets by it.
    pub(crate) is_used: bool,
}

/// The table's side of a lookup join.
pub struct TableSide {
    /// The tables that it reads, each once. `VALUES` reads none.
    pub tables: Vec<TableId>,
    /// Gives the keys, then the two ends of any range, then the columns.
    pub graph: Graph,
    /// How many keys there are.
    pub keys: usize,
    /// Whether each row has the least and the greatest [probe](LookupJoin::probe) that it can match.
    pub has_range: bool,
}

impl TableSide {
    /// The table that it is made of, if that is all that it reads.
    pub fn only_table(&self) -> Option<TableId> {
        let has_values = self.graph.edges_from(Origin::Unit).next().is_some();
        if self.tables.len() == 1 && !has_values { Some(self.tables[0]) } else { None }
    }

    /// How many columns its graph gives before those that a join brings.
    pub fn indexed(&self) -> usize {
        self.keys + 2 * usize::from(self.has_range)
    }
}

impl Query {
    /// What rejected records call it, if it has this number among the queries of its sink.
    pub fn name(&self, number: usize) -> String {
        match (self.sink_name.as_str(), number) {
            (BARE, _) => format!("(select {number})"),
            (sink, 1) => sink.into(),
            (sink, _) => format!("{sink}#{number}"),
        }
    }

    /// Empty if it keeps nothing.
    pub fn state_name(&self) -> &str {
        self.state.as_deref().unwrap_or_default()
    }

    /// The sources that it reads.
    pub(crate) fn sources(&self) -> impl Iterator<Item = SourceId> {
        self.graph.edges.iter().filter_map(|edge| match edge.from {
            Origin::Source(source) => Some(source),
            _ => None,
        })
    }

    /// Whether that is one of them.
    pub fn reads(&self, source: SourceId) -> bool {
        self.sources().any(|read| read == source)
    }

    /// The source under which a rejected row counts, since that belongs to no one record.
    pub fn first_source(&self) -> SourceId {
        self.sources().next().unwrap_or(SourceId::from(0))
    }
}
