//! JOIN, and the choice of how to carry one out.

use sqlparser::ast::{self, JoinConstraint, JoinOperator, ObjectName};
use wasmhost_core::Diagnostic;
use wasmhost_functions::expr::Slot;

use super::binder::{Binder, builtin, conjuncts};
use super::flow::{Flow, Term};
use super::later::reads;
use super::lookup_join::range;
use super::matching::{Matching, Sides};
use super::query::Planner;
use super::scope::{Column, Reach};
use super::{Planned, refuse, simple};
use crate::plan::JoinKind;

/// Whether a row on the right is given even without a partner.
pub fn keeps_right(operator: &JoinOperator) -> bool {
    use JoinOperator::{FullOuter, Right, RightOuter};
    matches!(operator, Right(_) | RightOuter(_) | FullOuter(_))
}

/// A right join is a left one, once its sides have changed places.
pub fn kind_of(operator: &JoinOperator) -> Planned<(JoinKind, &JoinConstraint)> {
    use JoinOperator as Written;
    Ok(match operator {
        Written::Join(on) | Written::Inner(on) | Written::CrossJoin(on) => (JoinKind::Inner, on),
        Written::Left(on) | Written::LeftOuter(on) => (JoinKind::Left, on),
        Written::Right(on) | Written::RightOuter(on) => (JoinKind::Left, on),
        Written::FullOuter(on) => (JoinKind::Full, on),
        Written::Semi(on) | Written::LeftSemi(on) => (JoinKind::Semi, on),
        Written::Anti(on) | Written::LeftAnti(on) => (JoinKind::Anti, on),
        _ => {
            let help = "a join is INNER, LEFT, RIGHT, FULL, CROSS, LEFT SEMI or LEFT ANTI";
            return Err(Diagnostic::unsupported("this kind of join").help(help));
        }
    })
}

impl Planner<'_> {
    pub fn join(
        &mut self,
        mut left: Flow,
        mut right: Flow,
        operator: &JoinOperator,
        filter: Option<&ast::Expr>,
    ) -> Planned {
        let (kind, constraint) = kind_of(operator)?;
        let is_right = kind == JoinKind::Left && keeps_right(operator);
        let is_swapped = is_right || kind == JoinKind::Inner && left.is_table && !right.is_table;
        let is_lookup = left.is_table != right.is_table;
        let has_weights = left.weight.is_some() || right.weight.is_some();
        refuse(&[(has_weights && !is_lookup, "joining a stream to weighted rows")])?;
        match (is_lookup, left.is_table) {
            (true, true) => own_slots(&mut left),
            (true, false) => own_slots(&mut right),
            (false, _) => self.set_apart([&mut left, &mut right])?,
        }
        let filter = Vec::from_iter(filter.filter(|_| kind == JoinKind::Inner).map(conjuncts));
        let mut conditions = filter.concat();
        let mut matching = self.matching(constraint, &conditions, [&mut left, &mut right])?;
        if let JoinConstraint::On(on) = constraint {
            conditions.splice(0..0, conjuncts(on));
        }
        let shared = match constraint {
            JoinConstraint::Using(_) if keeps_right(operator) => matching.keys.clone(),
            _ => Vec::new(),
        };
        if is_swapped {
            std::mem::swap(&mut left, &mut right);
            matching.keys.iter_mut().for_each(|pair| pair.reverse());
        }
        let own = left.columns.len();
        let brought = slots_of(&right.columns);
        if is_lookup {
            let both = [left.columns.as_slice(), &right.columns].concat();
            let sides = Sides::new([&left.columns, &right.columns]);
            matching.range = range(&conditions, &sides, &mut Binder::new(self, &both, "ON"));
        }
        match self.bound([&left, &right], &matching.keys, &conditions) {
            Some(bound) => self.join_within(&mut left, right, kind, matching, bound)?,
            None => self.connect(&mut left, right, brought, kind, matching)?,
        }
        left.columns.rotate_left(if is_swapped { own } else { 0 });
        share_keys(&mut left, shared, kind).map(|()| left)
    }

    /// What `constraint` asks of a pair. Without one, the equalities among the `filters` are its keys.
    pub fn matching(
        &mut self,
        constraint: &JoinConstraint,
        filters: &[&ast::Expr],
        [left, right]: [&mut Flow; 2],
    ) -> Planned<Matching> {
        let is_taken = |new: &&Column| {
            !new.owner.is_empty() && left.columns.iter().any(|it| it.owner == new.owner)
        };
        if let Some(clash) = right.columns.iter().find(is_taken) {
            return Err(Diagnostic::new(format!("`{}` is in FROM twice", clash.owner))
                .help("give one an alias"));
        }
        let both = [left.columns.as_slice(), &right.columns].concat();
        let sides = Sides::new([&left.columns, &right.columns]);
        let (binder, mut matching) = (&mut Binder::new(self, &both, "ON"), Matching::default());
        match constraint {
            JoinConstraint::On(on) => {
                conjuncts(on).into_iter().try_for_each(|it| matching.add(it, &sides, binder))?;
            }
            JoinConstraint::Using(keys) => {
                matching = using(keys, &mut left.columns, &mut right.columns)?
            }
            JoinConstraint::Natural => return Err(Diagnostic::unsupported("NATURAL JOIN")),
            JoinConstraint::None => {
                let keys = filters.iter().filter_map(|it| sides.keys(it, binder));
                keys.for_each(|pair| matching.add_keys(pair));
            }
        }
        Ok(matching)
    }

    /// Joins `right`, whose columns are in the slots `brought`, with no bound in time.
    pub fn connect(
        &mut self,
        left: &mut Flow,
        right: Flow,
        brought: Vec<Slot>,
        kind: JoinKind,
        matching: Matching,
    ) -> Planned<()> {
        match (left.is_table, right.is_table) {
            (false, true) if kind != JoinKind::Full => {
                self.look_up(left, right, brought, kind, matching)
            }
            (false, true) | (true, false) => {
                let problem =
                    "a join cannot give the rows of a table by whether a stream has a match";
                Err(Diagnostic::new(problem).help("declare the table with CREATE SOURCE"))
            }
            _ => self.join_streams(left, right, brought, kind, matching),
        }
    }
}

/// After a right or full join by USING, the first columns have the `keys` of whichever side is there.
fn share_keys(flow: &mut Flow, keys: Vec<[Term; 2]>, kind: JoinKind) -> Planned<()> {
    let mut shared = Vec::new();
    for (column, [left, right]) in flow.columns.iter_mut().zip(keys.into_iter().rev()) {
        let either = if kind == JoinKind::Full { vec![left, right] } else { vec![right] };
        shared.push(Column::new(column.name.clone(), builtin("coalesce", either)?));
        column.reach = Reach::ByOwner;
    }
    for Column { term, .. } in &mut shared {
        term.expr = flow.column_of(term.expr.clone());
    }
    flow.columns.splice(0..0, shared);
    Ok(())
}

/// The slots that `columns` are in, in order.
pub fn slots_of(columns: &[Column]) -> Vec<Slot> {
    reads(columns.iter().map(|column| &column.term.expr)).into_iter().collect()
}

/// Moves each column to a slot that no other side has, and that a join can fill with NULL.
pub fn own_slots(side: &mut Flow) {
    let mut columns = std::mem::take(&mut side.columns);
    for column in &mut columns {
        side.move_to_new_slot(&mut column.term.expr);
    }
    side.columns = columns;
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
