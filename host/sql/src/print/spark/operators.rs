//! The operators of a graph, as SELECTs.
//!
//! Spark knows its stored state only by position. So the order in which an aggregate's keys and calls
//! and a join's columns are printed is part of the checkpoint's format.

use std::collections::{BTreeMap, BTreeSet};

use wasmhost_core::Diagnostic;
use wasmhost_functions::expr::{Form, Logical, Slot};

use super::printer::{DistinctView, Printer, known, not_on_spark};
use super::select::{Check, Select};
use super::syntax::string;
use crate::bind::Planned;
use crate::plan::{Aggregate, Distinct, Graph, Operator, OperatorId, Origin, Sort, Target};

/// The record of a row that has none of its own.
const NO_RECORD: &str = "named_struct('source', '', 'position', 'a row', 'record', X'')";
/// Stands for the column that says why a group is to be rejected.
const REASON: Slot = Slot::MAX;

impl Printer<'_> {
    /// The rows that an operator gives.
    pub fn operator(&mut self, graph: &Graph, id: OperatorId) -> Planned<Select> {
        let mut select = self.input(graph, Target::Operator(id, 0))?;
        match &graph.operators[&id] {
            Operator::Aggregate(aggregate) => self.aggregate(aggregate, select),
            Operator::Distinct(distinct) => self.first_of_each(distinct, select),
            Operator::Scan(scan) => Err(with_state(&scan.call.function.function.name)),
            Operator::IntervalJoin(join) => {
                let right = self.input(graph, Target::Operator(id, 1))?;
                self.interval_join(join, [select, right])
            }
            Operator::Join(join) => {
                let right = self.input(graph, Target::Operator(id, 1))?;
                self.join(&mut select, join.pairing.kind, right, known(&join.on)?).map(|()| select)
            }
            Operator::Sort(sort) if sort.distinct => {
                let passed = graph.edges_from(Origin::Operator(id)).flat_map(|edge| &edge.live);
                self.distinct(sort, &Vec::from_iter(passed.copied()), select)
            }
            Operator::Sort(sort) => order(sort, &mut select).map(|()| select),
            // Spark's update mode writes no deletes.
            Operator::Updates(_) => Ok(select),
            _ => Err(not_on_spark("this query")),
        }
    }

    fn aggregate(&mut self, aggregate: &Aggregate, mut rows: Select) -> Planned<Select> {
        if let Some(fold) = aggregate.folds.first() {
            return Err(with_state(&fold.call.function.function.name));
        }
        // Their slots were handed out in the order written.
        let inputs = BTreeMap::from_iter(aggregate.keys.iter().map(|it| (it.output, it.input)));
        let keys = rows.names(inputs.values().copied())?;
        let mut columns = Vec::from_iter(inputs.into_keys().zip(keys.clone()));
        let mut reasons = Vec::new();
        for (slot, call) in &aggregate.calls {
            let (value, reason) = self.total(known(call)?, &mut rows)?;
            columns.push((*slot, value));
            reasons.extend(reason);
        }
        columns.extend(
            (!reasons.is_empty()).then(|| (REASON, format!("coalesce({})", reasons.join(", ")))),
        );
        let clause = if keys.is_empty() { "" } else { " GROUP BY " };
        let mut groups =
            self.project(columns, None, |it| rows.text(it) + clause + &keys.join(", "));
        groups.record = Some(self.record_of_group(aggregate, &mut groups)?);
        let reason = groups.columns.remove(&REASON);
        groups.checks.extend(reason.map(|reason| Check { site: self.fresh_name(), reason }));
        Ok(groups)
    }

    /// What stands for the record of a group: its keys, as Kafka is given them.
    fn record_of_group(&self, aggregate: &Aggregate, groups: &mut Select) -> Planned<String> {
        let keys =
            BTreeMap::from_iter(aggregate.keys.iter().map(|it| (it.field.name(), it.output)));
        let texts = groups.names(keys.into_values())?.into_iter();
        let text =
            match Vec::from_iter(texts.map(|key| format!("CAST({key} AS STRING)"))).as_slice() {
                [] => "'[]'".into(),
                [only] => format!(r"coalesce({only}, '\u0000')"),
                several => format!("to_json(array({}))", several.join(", ")),
            };
        let source = string(&self.plan.sources[self.query.first_source()].text);
        Ok(format!(
            "named_struct('source', {source}, 'position', 'a group', 'record', binary({text}))"
        ))
    }

    fn first_of_each(&mut self, distinct: &Distinct, mut rows: Select) -> Planned<Select> {
        let keys = rows.names(distinct.keys.iter().copied().collect::<BTreeSet<_>>())?;
        rows.nest("");
        let name = format!("wasmhost_distinct_{}_{}", self.query.sink.index(), self.distinct.len());
        let mut firsts = Select::of(&format!("SELECT * FROM {name}"));
        let (sql, is_within_watermark) = (rows.text("*"), distinct.within.is_some());
        self.distinct.push(DistinctView { name, sql, keys, is_within_watermark });
        (firsts.columns, firsts.record) = (rows.columns, rows.record);
        Ok(firsts)
    }

    fn distinct(&mut self, sort: &Sort, passed: &[Slot], mut rows: Select) -> Planned<Select> {
        let slots = Vec::from_iter(sort.keys.iter().map(|key| key.slot));
        let keys = rows.names(slots.clone())?;
        let mut columns = Vec::from_iter(slots.iter().copied().zip(keys));
        for slot in passed.iter().filter(|slot| rows.columns.contains_key(slot)) {
            let is_of = |key: &&Slot| {
                let definition = self.needs.definition(**key).and_then(|it| it.as_deref());
                *key == slot || definition.is_some_and(|it| is_conversion_of(it, *slot))
            };
            let key = slots.iter().find(is_of).ok_or_else(|| not_on_spark("DISTINCT ON"))?;
            columns.push((*slot, rows.columns[key].clone()));
        }
        let mut select = self.project(columns, None, |it| rows.text(&format!("DISTINCT {it}")));
        select.record = rows.record.map(|_| NO_RECORD.into());
        Ok(select)
    }
}

fn is_conversion_of(expr: &Logical, slot: Slot) -> bool {
    matches!(expr.form, Form::Implicit(_)) && expr.arguments[0].form == Form::Column(slot)
}

fn order(sort: &Sort, rows: &mut Select) -> Planned<()> {
    let mut clauses = String::new();
    let keys = rows.names(sort.keys.iter().map(|key| key.slot))?;
    for (at, (key, name)) in sort.keys.iter().zip(keys).enumerate() {
        let before = if at == 0 { " ORDER BY" } else { "," };
        clauses += &format!("{before} {name} {}", key.direction_sql());
    }
    clauses.extend(sort.limit.map(|limit| format!(" LIMIT {limit}")));
    clauses.extend((sort.offset > 0).then(|| format!(" OFFSET {}", sort.offset)));
    rows.nest(&clauses);
    Ok(())
}

fn with_state(function: &str) -> Diagnostic {
    not_on_spark(format!("`{function}`, a plugin's function with a state,"))
}
