//! The rules that rewrite a plan.
//!
//! `find_top_n` runs before a graph is fitted to its sink, since a top-N gives its rows a key.
//! `optimize` then runs the other rules of one graph, and `share_views` looks at all queries.

mod find_top_n;
mod merge_unions;
mod prune_columns;
mod push_down_filters;
mod push_into_joins;
mod share_calls;
mod share_views;
#[cfg(test)]
mod tests;

pub use self::find_top_n::apply as find_top_n;
pub use self::share_views::apply as share_views;
use crate::plan::{Graph, Slots};

/// Rewrites the graph of a query, or of the table's side of a lookup join.
pub fn optimize(graph: &mut Graph, slots: &Slots) {
    push_down_filters::apply(graph);
    push_into_joins::apply(graph);
    merge_unions::apply(graph);
    // Before calls are shared, since a call that nothing needs must reject no record.
    prune_columns::apply(graph, slots);
    share_calls::apply(graph, slots);
    prune_columns::apply(graph, slots);
}
