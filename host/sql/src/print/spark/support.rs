//! The parts of a graph that are not sent to Spark, by name.

use super::printer::not_on_spark;
use crate::bind::{GROUPING_SET, Planned};
use crate::plan::{Change, Edge, Graph, JoinKind, Operation, Operator, OperatorId, Origin, Plan};

pub fn check(plan: &Plan, graph: &Graph) -> Planned<()> {
    if let Some(feature) = graph.operators.values().find_map(of_operator) {
        return Err(not_on_spark(feature));
    }
    // Windows that are given once, as they close, go on as any other rows do.
    let changes = |id| graph.edges_from(Origin::Operator(id)).any(|it| it.change != Change::Append);
    if let Some((id, _)) = graph.aggregates().find(|(id, _)| changes(*id)) {
        check_changing_groups(graph, id)?;
    }
    let feature = graph.steps().find_map(|step| of_step(plan, &step.operation));
    feature.map_or(Ok(()), |feature| Err(not_on_spark(feature)))
}

/// Spark takes an aggregate whose groups change only as the last step with a state, and of all rows.
fn check_changing_groups(graph: &Graph, id: OperatorId) -> Planned<()> {
    let is_stage = |it: &&Operator| !matches!(it, Operator::Sort(_) | Operator::Updates(_));
    let is_aggregate = |it: &Edge| matches!(graph.target(it), Some(Operator::Aggregate(_)));
    let mut ways = graph.edges.iter().filter(|it| matches!(it.from, Origin::Source(_)));
    match graph.path_from(id).filter_map(|edge| graph.target(edge)).find(is_stage) {
        Some(Operator::Aggregate(_)) => {
            Err(not_on_spark("an aggregate over an aggregate whose groups change"))
        }
        Some(_) => Err(not_on_spark("a join or DISTINCT after an aggregate whose groups change")),
        None if graph.aggregates().count() > 1 => {
            Err(not_on_spark("a UNION of aggregates, or several of them outside append mode,")
                .help("give each its own sink"))
        }
        None if ways.any(|edge| !graph.path(edge).any(is_aggregate)) => {
            Err(not_on_spark("a UNION of an aggregate and a stream"))
        }
        None => Ok(()),
    }
}

fn of_operator(operator: &Operator) -> Option<&'static str> {
    match operator {
        Operator::Changelog(_) => Some("a source of database changes"),
        Operator::Join(it)
            if it.pairing.kind != JoinKind::Inner || it.pairing.keys[0].slots.is_empty() =>
        {
            Some(
                "a subquery, or a join of streams with no bound in time other than an inner one by `=`,",
            )
        }
        Operator::IntervalJoin(it) if it.sides[0].keys.is_empty() => Some("a join without `=`"),
        Operator::TemporalJoin(_) => Some("FOR SYSTEM_TIME"),
        Operator::TopN(it) if it.result.is_none() && it.rows.keys.slots.is_empty() => {
            Some("ORDER BY, LIMIT or UNION on these rows")
        }
        Operator::Over(_) | Operator::TopN(_) => Some("OVER, or DISTINCT on rows that change"),
        _ => None,
    }
}

fn of_step(plan: &Plan, operation: &Operation) -> Option<&'static str> {
    match operation {
        Operation::Explode { noun: GROUPING_SET, .. } => Some("ROLLUP, CUBE or GROUPING SETS"),
        Operation::Union(all) => all.iter().flatten().find_map(|it| of_step(plan, &it.operation)),
        Operation::Join(join) if matches!(join.kind, JoinKind::Mark(_)) => {
            Some("NOT IN, or a subquery within an expression")
        }
        Operation::Join(join) => {
            let side = &plan.lookups[join.lookup];
            if side.graph.edges.iter().any(|edge| edge.from == Origin::Unit) {
                Some("VALUES")
            } else if side.graph.operators.values().any(|it| !matches!(it, Operator::Sort(_))) {
                Some("an aggregate, a join or OVER within a table")
            } else {
                join.keys.is_empty().then_some("a join without `=`")
            }
        }
        _ => None,
    }
}
