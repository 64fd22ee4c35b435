//! A join to a table.

use arrow::datatypes::DataType;
use sqlparser::ast;
use wasmhost_functions::expr::{Expr, Slot};

use super::Planned;
use super::binder::Binder;
use super::flow::{Flow, Term};
use super::matching::{Matching, Sides, comparable_keys, inequalities};
use super::modes::make_complete;
use super::query::Planner;
use super::scope::Column;
use crate::plan::{JoinKind, LookupJoin, Operation, Origin, TableSide};
use crate::rules::{find_top_n, optimize};

impl Planner<'_> {
    /// Joins a stream to a table, whose columns are in the slots `brought`.
    pub fn look_up(
        &mut self,
        stream: &mut Flow,
        side: Flow,
        brought: Vec<Slot>,
        kind: JoinKind,
        matching: Matching,
    ) -> Planned<()> {
        let (on, condition) = (matching.logical(), matching.condition()?);
        let (mut keys, mut indexed, mut looked_up) = (Vec::new(), Vec::new(), Vec::new());
        for pair in matching.keys {
            let [own, other] = comparable_keys(pair)?;
            keys.push(stream.slot_of(own.expr));
            looked_up.push(own.fingerprint);
            indexed.push(other.expr);
        }
        let probe = matching.range.map(|[value, low, high]| {
            indexed.extend([low.expr, high.expr]);
            stream.slot_of(value.expr)
        });
        looked_up.sort();
        let mut columns = side.columns.clone();
        for Column { term, .. } in &mut columns {
            let fingerprint =
                stream.brought.claim(format!("{}[{}]", term.fingerprint, looked_up.join(", ")));
            *term = Term::new(term.expr.clone(), fingerprint);
        }
        let all = self.slots.columns(brought.iter().copied());
        indexed.extend(all.iter().map(|(slot, it)| Expr::column(slot, it.data_type().clone())));
        let mut graph = side.finish(indexed.into_iter().map(|it| (String::new(), it)).collect());
        find_top_n(&mut graph);
        make_complete(&mut graph, &self.slots);
        optimize(&mut graph, &self.slots);
        let table = |from| if let Origin::Table(table) = from { Some(table) } else { None };
        let mut tables = Vec::from_iter(graph.edges.iter().filter_map(|edge| table(edge.from)));
        tables.sort();
        tables.dedup();
        let side = TableSide { tables, keys: keys.len(), has_range: probe.is_some(), graph };
        let lookup = self.lookups.push_and_get_key(side);
        let join = LookupJoin { kind, lookup, keys, probe, columns: brought, condition, on };
        stream.add(Operation::Join(join));
        if kind.has_pairs() {
            stream.columns.append(&mut columns);
        }
        Ok(())
    }
}

/// A value of the left side that the `conditions` hold between two of the right, and those two.
pub fn range(conditions: &[&ast::Expr], sides: &Sides, binder: &mut Binder) -> Option<[Term; 3]> {
    let all = conditions.iter().flat_map(|it| inequalities(it));
    let bound = |(more, less, _)| Some([binder.try_term(more)?, binder.try_term(less)?]);
    let all = Vec::from_iter(all.filter_map(bound));
    let of = |wanted| {
        let is_wanted = move |it: &&[Term; 2]| it.each_ref().map(|it| sides.of(it)) == wanted;
        all.iter().filter(is_wanted)
    };
    of([Some(0), Some(1)]).find_map(|[value, low]| {
        let is_other_end = |[high, same]: &&[Term; 2]| {
            same.fingerprint == value.fingerprint && high.fingerprint != low.fingerprint
        };
        let [high, _] = of([Some(1), Some(0)]).find(is_other_end)?;
        let terms = [value, low, high];
        // Text compares with a number as a number, and with text as text.
        let texts = terms.iter().filter(|it| it.expr.data_type == DataType::Utf8).count();
        let is_safe = texts % terms.len() == 0 && !terms.iter().any(|it| it.expr.may_vary());
        is_safe.then(|| comparable_keys(terms.map(Term::clone)).ok())?
    })
}
