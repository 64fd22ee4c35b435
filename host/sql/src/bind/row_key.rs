//! What tells a row of the output from the others, for a sink that takes updates.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::{Declaration, Name};
use wasmhost_core::output::GROUP_KEY;
use wasmhost_functions::expr::{Expr, Slot};

use super::Planned;
use super::flow::Flow;
use super::group_key::group_key;
use super::modes::{changes, insert_column};
use crate::plan::{Edge, Graph, Operation, Operator, Origin, Rank, Slots, Target};

/// The columns of a message that a delete needs besides its key.
const ADDRESS: [&str; 2] = ["topic", "partition"];

/// What is known of the keys of a flow's rows.
pub struct Keys {
    /// Those of its columns.
    fingerprints: Vec<String>,
    candidates: Vec<Vec<String>>,
    of_groups: Option<Expr>,
}

pub struct RowKey {
    /// For each of the query's own columns, whether it is part of the key, or depends on that alone.
    pub is_key: Vec<bool>,
    /// The places of the key's columns, if each is selected as it is.
    pub columns: Option<Vec<usize>>,
    /// All that a delete has.
    pub slots: Vec<Slot>,
    /// Whether the sink is given all of the key. Groups need not have all their keys selected.
    pub is_whole: bool,
}

impl Keys {
    pub fn of(flow: &Flow) -> Self {
        Self {
            fingerprints: flow.columns.iter().map(|it| it.term.fingerprint.clone()).collect(),
            candidates: flow.keys.clone(),
            of_groups: flow.group_key.clone(),
        }
    }

    /// If the sink `is_keyed`, the graph is given a column that has the key as text.
    pub fn choose(
        self,
        sink: &Declaration,
        is_keyed: bool,
        graph: &mut Graph,
        slots: &Slots,
    ) -> Planned<Option<RowKey>> {
        let names = Vec::from_iter(graph.schema.fields().iter().map(|it| it.name().to_lowercase()));
        let named = |name: &str| names.iter().position(|it| it == name);
        let place = |key: &Name| {
            let missing = || format!("the query has no column `{key}` for the key of {sink}");
            named(&key.key()).ok_or_else(|| Diagnostic::new(missing()).at(key.span))
        };
        let declared = sink.primary_key.iter().map(place).collect::<Planned<Vec<_>>>()?;
        let own = named("key").filter(|_| is_keyed && declared.is_empty());
        let places = match (declared.is_empty(), changes(graph)) {
            (false, _) => Some(declared),
            (true, true) => {
                let selected = || self.selected_candidate().filter(|_| self.of_groups.is_none());
                self.of_top_n(graph, slots).or_else(selected)
            }
            (true, false) => None,
        };
        let columns = places.clone().or_else(|| self.selected_candidate());
        let shown = places.is_none().then(|| shown_keys(graph));
        let is_whole = is_keyed || shown.as_ref().is_none_or(|it| it.are_all);
        let (is_key, text) = match (places, self.of_groups) {
            (Some(places), _) => {
                let column = |at: &usize| {
                    Expr::column(graph.output[*at], graph.schema.field(*at).data_type().clone())
                };
                let text = group_key(places.iter().map(column).collect());
                (Vec::from_iter((0..names.len()).map(|at| places.contains(&at))), Some(text))
            }
            (None, Some(text)) => (of_groups(graph), Some(text)),
            (None, None) if own.is_some() => (vec![false; names.len()], None),
            (None, None) => return Ok(None),
        };
        let is_encoded =
            |at| sink.option("keyFormat").and(columns.as_ref()).is_some_and(|it| it.contains(&at));
        let places = (0..names.len()).filter(|at| match is_keyed {
            true if own.is_none() && is_encoded(*at) => true,
            true => own == Some(*at) || ADDRESS.contains(&&*names[*at]) && named("value").is_some(),
            false => is_key[*at] && shown.as_ref().is_none_or(|it| it.columns[*at]),
        });
        let mut key_slots = Vec::from_iter(places.map(|at| graph.output[at]));
        if let Some(text) = text.filter(|_| is_keyed && own.is_none()) {
            let slot = slots.next();
            let field = Field::new(GROUP_KEY, DataType::Utf8, true);
            slots.describe(slot, field.clone().into());
            for edge in graph.edges_into_mut(Target::Output) {
                edge.steps.push(Operation::Compute(slot, text.clone()).into());
            }
            insert_column(graph, names.len(), slot, field);
            key_slots.push(slot);
        }
        Ok(Some(RowKey { is_key, columns, slots: key_slots, is_whole }))
    }

    /// The first candidate whose columns are all selected.
    fn selected_candidate(&self) -> Option<Vec<usize>> {
        self.candidates.iter().find_map(|key| self.places(key.iter().map(String::as_str)))
    }

    /// The partition and the number of the top rows that make the output, or for the top row of each
    /// partition, that alone.
    fn of_top_n(&self, graph: &Graph, slots: &Slots) -> Option<Vec<usize>> {
        let mut last = graph.edges_into(Target::Output);
        let (Some(Operator::TopN(top)), None) = (graph.origin(last.next()?), last.next()) else {
            return None;
        };
        let number = slots.columns(top.result.filter(|_| top.limit != Some(1)));
        let names = [top.rows.keys.names(), number.names()].concat();
        let is_numbered = top.rank == Rank::RowNumber && top.result.is_some();
        is_numbered.then(|| self.places(names.into_iter()))?
    }

    fn places<'a>(&self, key: impl Iterator<Item = &'a str>) -> Option<Vec<usize>> {
        key.map(|name| self.fingerprints.iter().position(|it| it == name)).collect()
    }
}

/// For each column of the output, whether it depends on nothing but the keys of its group.
fn of_groups(graph: &Graph) -> Vec<bool> {
    let mut others = BTreeSet::new();
    for (&id, operator) in &graph.operators {
        match operator {
            Operator::Aggregate(it) => others.extend(it.outputs().skip(it.keys.len())),
            Operator::Over(it) => others.extend(&it.results.slots),
            Operator::TopN(it) => others.extend(it.result),
            Operator::Join(it) => {
                others.extend(it.pairing.brought.iter().copied().chain(it.pairing.kind.mark()));
            }
            _ => {}
        }
        let steps = graph.edges_from(Origin::Operator(id)).flat_map(|edge| &edge.steps);
        steps.for_each(|step| step.operation.spread(&mut others));
    }
    graph.output.iter().map(|slot| !others.contains(slot)).collect()
}

/// What the output has of the keys of its groups.
struct Shown {
    /// For each column, whether it depends on one, or may tell the branches of a union apart.
    columns: Vec<bool>,
    are_all: bool,
}

fn shown_keys(graph: &Graph) -> Shown {
    let is_union = graph.edges_into(Target::Output).count() > 1;
    let mut shown = Shown { columns: vec![is_union; graph.output.len()], are_all: true };
    let feeds = |edge| matches!(graph.target(edge), Some(Operator::Aggregate(_)));
    // Those of a subquery reach the output only as the right side of a join.
    let is_aside = |edge: &Edge| matches!(edge.to, Target::Operator(_, 1));
    let is_last = |id| !graph.path_from(id).any(|edge| feeds(edge) || is_aside(edge));
    for (id, aggregate) in graph.aggregates().filter(|(id, _)| is_last(*id)) {
        for key in &aggregate.keys {
            let mut of_key = BTreeSet::from([key.output]);
            let steps = graph.path_from(id).flat_map(|edge| &edge.steps);
            steps.for_each(|step| step.operation.spread(&mut of_key));
            shown.are_all &= graph.output.iter().any(|slot| of_key.contains(slot));
            for (column, slot) in shown.columns.iter_mut().zip(&graph.output) {
                *column |= of_key.contains(slot);
            }
        }
    }
    shown
}
