//! The three output modes: which a query fits, and what the end of its graph then looks like.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::{Declaration, OutputMode};
use wasmhost_core::output::{CHANGE_TYPE, delete_field};
use wasmhost_functions::expr::Slot;

use super::Planned;
use super::group_by::GROUPING_SET;
use super::row_key::RowKey;
use crate::plan::{
    Aggregate, Change, Edge, Graph, JoinKind, Operation, Operator, OperatorId, Origin, Partitions,
    Slots, Target, TopN, Updates,
};

/// Whether a row of the output can change or go.
pub fn changes(graph: &Graph) -> bool {
    graph.edges_into(Target::Output).any(|edge| edge.change == Change::Upsert)
}

/// `takes_updates` says that the sink's readers have each row replace the last one with its key.
pub fn choose(sink: &Declaration, graph: &Graph, takes_updates: bool) -> Planned<OutputMode> {
    use OutputMode::{Append, Complete, Update};
    let has_sessions = graph.aggregates().any(|(_, it)| it.has_sessions);
    match (sink.mode, changes(graph)) {
        (Some(Update), false) if !last_aggregates(graph).is_empty() => Ok(Update),
        (Some(Complete), false) => Err(Diagnostic::new(format!(
            "{sink} wants a complete table, but this query has no aggregate, and only adds rows"
        ))
        .help("remove outputMode, or add GROUP BY")),
        (_, false) => Ok(Append),
        (Some(Append), true) => Err(cannot_append(sink, graph)),
        (Some(mode), true) => Ok(mode),
        (None, true) if takes_updates && !has_sessions => Ok(Update),
        (None, true) => Ok(Complete),
    }
}

fn cannot_append(sink: &Declaration, graph: &Graph) -> Diagnostic {
    let gives_changes =
        |id| graph.edges_from(Origin::Operator(id)).any(|it| it.change == Change::Upsert);
    let first = graph.operators.iter().find(|(id, _)| gives_changes(**id));
    let (problem, remedy) = match first.map(|(_, operator)| operator) {
        Some(Operator::Changelog(it)) => (
            format!("the rows of `{}` change with its database", it.source),
            "name the column `_change_type` to take each change as a row",
        ),
        Some(Operator::Join(it)) => (
            format!(
                "a row of the {} of {} changes when a partner comes",
                it.pairing.kind.name(),
                it.pairing.title
            ),
            "give both sides a WATERMARK, and ON a lower and an upper bound on their times",
        ),
        Some(Operator::TopN(it)) if it.as_sort.is_some() => {
            ("a later row can change the result of ORDER BY".into(), "remove that")
        }
        Some(Operator::Over(_) | Operator::TopN(_)) => (
            "a later row can change the result of a window function".into(),
            "partition it by a window, or order it by a column that has a WATERMARK",
        ),
        _ => (
            "an aggregate's rows keep changing".into(),
            "group by a whole `window(…)` of the very column that has a WATERMARK",
        ),
    };
    Diagnostic::new(format!("{sink} only appends, but {problem}"))
        .help(format!("set outputMode to 'update' or 'complete', or {remedy}"))
}

/// The aggregates whose groups go straight to the output.
fn last_aggregates(graph: &Graph) -> Vec<Origin> {
    let is_last = |edge: &&Edge| matches!(graph.origin(edge), Some(Operator::Aggregate(_)));
    graph.edges_into(Target::Output).filter(is_last).map(|edge| edge.from).collect()
}

/// Has the output be given all rows at once.
pub fn make_complete(graph: &mut Graph, slots: &Slots) {
    if changes(graph) && !is_whole(graph, Target::Output) {
        let branch = graph.operators.values().last().map_or("", Operator::branch).into();
        let table =
            TopN { rows: Partitions { branch, ..Partitions::default() }, ..TopN::default() };
        graph.end_with(Operator::TopN(table), Change::Upsert, slots);
    }
    give_all(graph, Target::Output);
}

/// Whether all that ends at `target` can give its rows at once.
fn is_whole(graph: &Graph, target: Target) -> bool {
    let is_table = !graph.edges.iter().any(|edge| matches!(edge.from, Origin::Source(_)));
    graph.edges_into(target).all(|edge| match edge.change {
        Change::Upsert => graph.origin(edge).is_some_and(Operator::has_whole_table),
        _ => is_table,
    })
}

/// A sort of rows that arrive all at once keeps nothing.
fn give_all(graph: &mut Graph, target: Target) {
    let mut origins: Vec<OperatorId> = Vec::new();
    for edge in graph.edges.iter_mut().filter(|it| it.to == target && it.change == Change::Upsert) {
        edge.change = Change::Complete;
        origins.extend(if let Origin::Operator(id) = edge.from { Some(id) } else { None });
    }
    for id in origins {
        if let Operator::TopN(TopN { as_sort: Some(sort), .. }) = &graph.operators[&id]
            && is_whole(graph, Target::Operator(id, 0))
        {
            graph.operators.insert(id, Operator::Sort(sort.clone()));
            give_all(graph, Target::Operator(id, 0));
        }
    }
}

/// Has the output be given the rows that have changed, and the keys of those that are gone.
pub fn make_updates(
    sink: &Declaration,
    graph: &mut Graph,
    key: Option<&RowKey>,
    slots: &Slots,
) -> Planned<()> {
    let is_unlimited = |it: &TopN| it.limit.is_none() && it.offset == 0;
    if graph
        .edges_into(Target::Output)
        .any(|it| matches!(graph.origin(it), Some(Operator::TopN(it)) if is_unlimited(it)))
    {
        let help = format!("set outputMode to 'complete' for {sink}, or add LIMIT");
        return Err(Diagnostic::new("ORDER BY needs a complete table").help(help));
    }
    let no_key = || {
        Diagnostic::new(format!("{sink} takes updates, but the query selects no key for its rows"))
            .help("give the sink a `PRIMARY KEY (…)`, or set outputMode to 'complete'")
    };
    let key = key.ok_or_else(no_key)?;
    let last = last_aggregates(graph);
    for edge in graph.edges.iter_mut().filter(|edge| last.contains(&edge.from)) {
        edge.change = Change::Upsert;
    }
    if !key.is_whole {
        // Plain groups can still be written as they change, though not deleted.
        let has_sets = graph
            .steps()
            .any(|it| matches!(it.operation, Operation::Explode { noun: GROUPING_SET, .. }));
        let is_plain =
            |edge: &Edge| edge.change != Change::Upsert || plain_groups(graph, edge).is_some();
        return (!has_sets && graph.edges_into(Target::Output).all(is_plain))
            .then_some(())
            .ok_or_else(no_key);
    }
    if !graph.edges_into(Target::Output).any(|edge| may_delete(graph, edge, &key.slots)) {
        return Ok(());
    }
    if graph.schema.fields().iter().any(|it| it.name().eq_ignore_ascii_case(CHANGE_TYPE)) {
        let problem = format!("{sink} needs the name `{CHANGE_TYPE}` for its deletes");
        return Err(Diagnostic::new(problem).help("rename that column with AS"));
    }
    let columns = || graph.output.iter().copied().zip(graph.schema.fields().iter().cloned());
    let others = columns().filter(|(slot, _)| !key.slots.contains(slot)).collect();
    let (change, _) = slots.reserve(&DataType::Utf8);
    let keys = slots.sorted_columns(key.slots.iter().copied());
    graph.end_with(Operator::Updates(Updates { keys, others, change }), Change::Upsert, slots);
    insert_column(graph, key.is_key.len(), change, delete_field());
    Ok(())
}

/// The aggregate at the start of `edge`, if none of its groups can go.
fn plain_groups<'a>(graph: &'a Graph, edge: &Edge) -> Option<&'a Aggregate> {
    match graph.origin(edge)? {
        Operator::Aggregate(it) if it.irreversible.is_none() && !it.has_sessions => Some(it),
        _ => None,
    }
}

/// Whether a row that has come along `edge` can cease to be, or get other `keys`.
fn may_delete(graph: &Graph, edge: &Edge, keys: &[Slot]) -> bool {
    let Some(aggregate) = plain_groups(graph, edge) else { return edge.change == Change::Upsert };
    let mut of_totals = BTreeSet::from_iter(aggregate.outputs().skip(aggregate.keys.len()));
    let drops = edge.steps.iter().any(|step| {
        let mut read = BTreeSet::new();
        match &step.operation {
            Operation::Compute(..) => {}
            Operation::Join(join) if matches!(join.kind, JoinKind::Left | JoinKind::Mark(_)) => {}
            other => other.reads(&mut read),
        }
        step.operation.spread(&mut of_totals);
        !read.is_disjoint(&of_totals)
    });
    drops || keys.iter().any(|key| of_totals.contains(key))
}

/// Gives the output one more column, at `place`.
pub fn insert_column(graph: &mut Graph, place: usize, slot: Slot, field: Field) {
    let mut fields = graph.schema.fields().to_vec();
    fields.insert(place, field.into());
    graph.schema = Arc::new(Schema::new(fields));
    graph.output.insert(place, slot);
}
