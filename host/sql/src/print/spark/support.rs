//! The parts of a graph that are not sent to Spark, by name.

use super::printer::not_on_spark;
use crate::bind::{GROUPING_SET, Planned};
use crate::plan::{Edge, Graph, JoinKind, Operation, Operator, Origin, Plan};

pub fn check(plan: &Plan, graph: &Graph) -> Planned<()> {
    if let Some(feature) = graph.operators.values().find_map(of_operator) {
        return Err(not_on_spark(feature));
    }
    let feeds = |id| graph.path_from(id).filter_map(|edge| graph.target(edge));
    let is_stage = |it: &Operator| !matches!(it, Operator::Sort(_) | Operator::Updates(_));
    match graph.aggregates().find_map(|(id, _)| feeds(id).find(|it| is_stage(it))) {
        Some(Operator::Aggregate(_)) => return Err(not_on_spark("an aggregate over an aggregate")),
        Some(_) => return Err(not_on_spark("a join or DISTINCT after a windowed aggregate")),
        None if graph.aggregates().count() > 1 => {
            return Err(not_on_spark("a UNION of aggregates").help("give each its own sink"));
        }
        None => {}
    }
    let has_groups = graph.aggregates().next().is_some();
    let from_source = |it: &&Edge| matches!(it.from, Origin::Source(_));
    let mut ways = graph.edges.iter().filter(from_source).map(|edge| graph.path(edge));
    if has_groups
        && ways
            .any(|mut way| !way.any(|it| matches!(graph.target(it), Some(Operator::Aggregate(_)))))
    {
        return Err(not_on_spark("a UNION of an aggregate and a stream"));
    }
    let feature = graph.steps().find_map(|step| of_step(plan, &step.operation));
    feature.map_or(Ok(()), |feature| Err(not_on_spark(feature)))
}

fn of_operator(operator: &Operator) -> Option<&'static str> {
    match operator {
        Operator::Changelog(_) => Some("a source of database changes"),
        Operator::Join(_) => Some("a subquery or a join of streams with no bound in time"),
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
