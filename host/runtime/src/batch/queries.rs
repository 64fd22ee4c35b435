//! What a job's queries have from batch to batch: their names, and their places in the checkpoint.

use typed_index_collections::{TiSlice, TiVec, ti_vec};
use wasmhost_core::Result;
use wasmhost_core::pool::Pool;
use wasmhost_sql::plan::{Plan, Query, QueryId};
use wasmhost_state::{Checkpoint, Commit, Layout, QueryLayout};

use crate::dataflow::watermark::NO_WATERMARK;
use crate::graph::Graph;

pub struct Queries<'a> {
    plan: &'a Plan,
    /// What rejected records call each.
    pub names: TiVec<QueryId, String>,
    layout: Layout,
    pool: Pool,
}

impl<'a> Queries<'a> {
    /// The checkpoint has adopted `layout`.
    pub fn new(
        plan: &'a Plan,
        layout: Layout,
        checkpoint: &mut Checkpoint,
        pool: &Pool,
    ) -> Result<Self> {
        let numbers = checkpoint.number_queries(&plan.layout().texts)?;
        let names = plan.queries.iter().zip(numbers).map(|(query, number)| query.name(number));
        Ok(Self { plan, names: names.collect(), layout, pool: pool.clone() })
    }

    /// The same, with their states where `layout` has them.
    pub fn placed(&self, layout: Layout) -> Self {
        Self { plan: self.plan, names: self.names.clone(), layout, pool: self.pool.clone() }
    }

    /// Where a query has its state, if it keeps any.
    pub fn layout_of(&self, query: &Query) -> Option<&QueryLayout> {
        self.layout.queries.get(query.state.as_ref()?)
    }

    /// The graph of each for a dry run, whose `commit` is never finished.
    pub fn dry_graphs(&self, commit: &Commit) -> Result<TiVec<QueryId, Graph<'a>>> {
        self.graphs(commit, &ti_vec![NO_WATERMARK; self.plan.queries.len()])
    }

    /// The graph of each for one batch, which begins at these `watermarks`.
    pub fn graphs(
        &self,
        commit: &Commit,
        watermarks: &TiSlice<QueryId, i64>,
    ) -> Result<TiVec<QueryId, Graph<'a>>> {
        let graphs = self.plan.queries.iter().zip(watermarks).map(|(query, watermark)| {
            let stores =
                self.layout_of(query).map(|layout| commit.stores(layout)).unwrap_or_default();
            Graph::new(&query.graph, stores, *watermark, &self.pool)
        });
        graphs.collect()
    }
}
