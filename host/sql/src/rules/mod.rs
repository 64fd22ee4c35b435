//! The rules that rewrite a query's graph, and the one that looks at all queries. Each is tested by a plan before and after.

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

/// In this order.
pub fn optimize(graph: &mut Graph, slots: &Slots) {
    push_down_filters::apply(graph);
    push_into_joins::apply(graph);
    merge_unions::apply(graph);
    // Before calls are shared, since a call that nothing needs must reject no record.
    prune_columns::apply(graph, slots);
    share_calls::apply(graph, slots);
    prune_columns::apply(graph, slots);
}
