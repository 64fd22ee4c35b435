//! JOIN.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, BinaryOperator, JoinConstraint, JoinOperator, ObjectName};
use wasmhost_core::Diagnostic;
use wasmhost_functions::compare::{comparable, connective};
use wasmhost_functions::expr::{Expr, Form, Logical, Slot};

use super::binder::{Binder, applied, conjuncts, explained};
use super::flow::{Flow, Rows, Term};
use super::query::Planner;
use super::scope::{Column, Reach};
use super::{Planned, simple};
use crate::plan::{JoinKind, LookupJoin, Operation, Origin, TableSide};
use crate::rules::optimize;

/// What a pair of rows must meet.
#[derive(Default)]
pub struct Matching {
    /// Values that must be equal: the left side's, then the right side's.
    pub keys: Vec<[Term; 2]>,
    pub others: Vec<Expr>,
    /// All of that, in the order written.
    written: Vec<Option<Arc<Logical>>>,
}

impl Matching {
    fn add_keys(&mut self, pair: [Term; 2]) {
        let operands = pair.iter().map(|key| key.expr.logical.clone());
        self.written.push(Logical::new(Form::Operator("=".into()), operands, &DataType::Boolean));
        self.keys.push(pair);
    }

    /// As one condition.
    pub fn logical(&self) -> Option<Arc<Logical>> {
        Logical::new(Form::Operator("AND".into()), self.written.clone(), &DataType::Boolean)
    }
}

/// A pair of keys, in the one type that they are compared in.
pub fn comparable_keys(pair: [Term; 2]) -> Planned<Vec<Expr>> {
    let given = pair.each_ref().map(|key| key.expr.logical.clone());
    let keys = explained("=", pair.map(|key| key.expr).into(), comparable)?.into_iter();
    Ok(keys.zip(given).map(|(key, given)| key.meaning(Form::Implicit("ON"), [given])).collect())
}

impl<'a> Planner<'a> {
    /// `WHERE value IN (subquery)`, which is a semi join.
    pub fn among(&mut self, stream: Flow, value: &ast::Expr, subquery: &'a ast::Query) -> Planned {
        let value = Binder::new(self, &stream.columns, "WHERE").reading(&stream).term(value)?;
        let mut table = self.query(subquery, false)?;
        let brought = own_slots(&mut table);
        let mut matching = Matching::default();
        match (stream.rows, table.rows, table.columns.as_slice()) {
            (Rows::Stream | Rows::Groups(_), Rows::Table, [only]) => {
                matching.add_keys([value, only.term.clone()]);
            }
            _ => {
                return Err(Diagnostic::new(
                    "IN looks for the values of a stream in one column of a table",
                ));
            }
        }
        self.look_up([stream, table], brought, JoinKind::Semi, matching, false)
    }

    pub fn join(
        &mut self,
        mut left: Flow,
        mut right: Flow,
        operator: &JoinOperator,
        filter: Option<&ast::Expr>,
    ) -> Planned {
        let (kind, constraint) = match operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinKind::Inner, on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, on),
            JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (JoinKind::Semi, on),
            JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (JoinKind::Anti, on),
            _ => {
                let diagnostic = Diagnostic::unsupported("a right, full or cross join");
                return Err(diagnostic.help("a join is INNER, LEFT, LEFT SEMI or LEFT ANTI"));
            }
        };
        let is_taken = |new: &&Column| {
            !new.owner.is_empty() && left.columns.iter().any(|it| it.owner == new.owner)
        };
        if let Some(clash) = right.columns.iter().find(is_taken) {
            return Err(Diagnostic::new(format!("`{}` is in FROM twice", clash.owner))
                .help("give one an alias"));
        }
        let table_first = match (left.rows, right.rows) {
            (Rows::Table, Rows::Table) => {
                return Err(Diagnostic::unsupported("joining two tables")
                    .help("join each of them to the source"));
            }
            (_, Rows::Table) => Some(false),
            (Rows::Table, _) if kind == JoinKind::Inner => Some(true),
            (Rows::Table, _) => {
                return Err(Diagnostic::new("the source must be on the left of this join"));
            }
            _ if left.weight.is_some() || right.weight.is_some() => {
                return Err(Diagnostic::unsupported("joining a stream to database changes")
                    .help("declare the changes with CREATE TABLE and a PRIMARY KEY"));
            }
            (Rows::Stream, Rows::Stream) => None,
            _ => {
                return Err(Diagnostic::unsupported(
                    "joining an aggregate to a stream or to another",
                ));
            }
        };
        let brought = match table_first {
            Some(first) => own_slots(if first { &mut left } else { &mut right }),
            None => {
                self.set_apart([&mut left, &mut right]);
                Vec::new()
            }
        };
        let matching = match constraint {
            JoinConstraint::On(condition) => self.on(condition, &left, &right)?,
            JoinConstraint::Using(keys) => using(keys, &mut left.columns, &mut right.columns)?,
            _ => return Err(Diagnostic::new("a join needs ON or USING")),
        };
        if matching.keys.is_empty() {
            let diagnostic = Diagnostic::new("a join needs `=` between its two sides");
            return Err(diagnostic.help("add one to ON, with AND"));
        }
        let Some(table_first) = table_first else {
            let on = if let JoinConstraint::On(on) = constraint { Some(on) } else { None };
            let conditions = on.into_iter().chain(filter.filter(|_| kind == JoinKind::Inner));
            return self.join_streams(
                [left, right],
                kind,
                matching,
                &Vec::from_iter(conditions.flat_map(conjuncts)),
            );
        };
        let sides = if table_first { [right, left] } else { [left, right] };
        self.look_up(sides, brought, kind, matching, table_first)
    }

    fn on(&mut self, condition: &ast::Expr, left: &Flow, right: &Flow) -> Planned<Matching> {
        let both = [left.columns.as_slice(), &right.columns].concat();
        let sides = [left, right].map(|side| reads(side.columns.iter().map(|it| &it.term.expr)));
        let side_of = |term: &Term| {
            let read = reads([&term.expr]);
            sides.iter().position(|side| !read.is_empty() && read.is_subset(side))
        };
        let (mut binder, mut matching) = (Binder::new(self, &both, "ON"), Matching::default());
        for part in conjuncts(condition) {
            if let ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = part {
                let mut pair = [binder.term(left)?, binder.term(right)?];
                pair.sort_by_key(side_of);
                if pair.each_ref().map(side_of) == [Some(0), Some(1)] {
                    matching.add_keys(pair);
                    continue;
                }
            }
            let other = binder.condition(part)?;
            matching.written.push(other.logical.clone());
            matching.others.push(other);
        }
        Ok(matching)
    }

    /// Joins a stream to a table, whose columns are in the slots `brought`.
    fn look_up(
        &mut self,
        [mut stream, mut side]: [Flow; 2],
        brought: Vec<Slot>,
        kind: JoinKind,
        matching: Matching,
        table_first: bool,
    ) -> Planned {
        let on = matching.logical();
        let Matching { keys: pairs, others, .. } = matching;
        let (mut keys, mut indexed, mut looked_up) = (Vec::new(), Vec::new(), Vec::new());
        for mut pair in pairs {
            pair.rotate_left(table_first.into());
            looked_up.push(pair[0].fingerprint.clone());
            let mut pair = comparable_keys(pair)?;
            indexed.extend(pair.pop());
            keys.extend(pair.pop().map(|key| stream.slot_of(key)));
        }
        looked_up.sort();
        let mut columns = std::mem::take(&mut side.columns);
        for Column { term, .. } in &mut columns {
            let fingerprint =
                stream.brought.claim(format!("{}[{}]", term.fingerprint, looked_up.join(", ")));
            *term = Term::new(term.expr.clone(), fingerprint);
        }
        // USING has changed the order of the columns, but not of their slots.
        let in_slot =
            |slot| columns.iter().map(|it| &it.term.expr).find(|it| reads([*it]).contains(slot));
        indexed.extend(brought.iter().filter_map(in_slot).cloned());

        let mut graph = side.finish(indexed.into_iter().map(|it| (String::new(), it)).collect());
        optimize(&mut graph, &self.slots);
        let inputs = graph.edges.iter().filter(|edge| !matches!(edge.from, Origin::Operator(_)));
        let [Origin::Table(table)] = Vec::from_iter(inputs.map(|edge| edge.from))[..] else {
            return Err(Diagnostic::unsupported("this UNION on a table's side")
                .help("its sides must be plain selections from one table"));
        };
        let lookup = self.lookups.push_and_get_key(TableSide { table, keys: keys.len(), graph });
        let form = Form::Operator("AND".into());
        let all = |others| applied(form, "AND", others, |others| connective(false, others));
        let condition = (!others.is_empty()).then(|| all(others)).transpose()?;

        stream.add(Operation::Join(LookupJoin {
            kind,
            lookup,
            keys,
            columns: brought,
            condition,
            on,
        }));
        if matches!(kind, JoinKind::Inner | JoinKind::Left) {
            let place = if table_first { 0 } else { stream.columns.len() };
            stream.columns.splice(place..place, columns);
        }
        Ok(stream)
    }
}

fn reads<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<Slot> {
    let mut slots = BTreeSet::new();
    exprs.into_iter().for_each(|expr| expr.reads(&mut slots));
    slots
}

/// Moves each column to a slot that no other side has, and that a join can fill with NULL.
pub fn own_slots(side: &mut Flow) -> Vec<Slot> {
    let mut columns = std::mem::take(&mut side.columns);
    let moved = columns.iter_mut().map(|Column { term, .. }| {
        let (slot, column) = side.slots.reserve(&term.expr.data_type);
        side.compute(slot, std::mem::replace(&mut term.expr, column));
        slot
    });
    let slots = moved.collect();
    side.columns = columns;
    slots
}

/// As in Spark, the keys then come first and stand once.
fn using(names: &[ObjectName], left: &mut Vec<Column>, right: &mut [Column]) -> Planned<Matching> {
    let mut matching = Matching::default();
    for name in names.iter().rev() {
        let name = simple(name)?;
        let find = |side: &[Column]| {
            let mut places = (0..side.len())
                .filter(|at| side[*at].reach != Reach::ByOwner && side[*at].is(&name.text));
            places.next().filter(|_| places.next().is_none()).ok_or_else(|| {
                let diagnostic =
                    Diagnostic::new(format!("each side of the join needs one column `{name}`"));
                diagnostic
                    .at(name.span)
                    .suggest(&name.text, side.iter().map(|it| it.name.text.as_str()))
            })
        };
        let (shared, copy) = (left.remove(find(left)?), &mut right[find(right)?]);
        matching.add_keys([shared.term.clone(), copy.term.clone()]);
        left.insert(0, shared);
        copy.reach = Reach::ByOwner;
    }
    matching.written.reverse();
    Ok(matching)
}
