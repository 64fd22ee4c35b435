//! A join of two streams that has no bound in time, or of two tables.

use sqlparser::ast::Value;
use wasmhost_core::Diagnostic;
use wasmhost_functions::expr::Slot;

use super::Planned;
use super::binder::value;
use super::flow::{Flow, Term};
use super::join::own_slots;
use super::matching::{Matching, comparable_keys};
use super::query::Planner;
use super::scope::Column;
use super::time::{Timed, event_time};
use crate::plan::{Change, Columns, Join, JoinKind, Operator, Pairing};

impl Planner<'_> {
    /// Gives both sides slots and fingerprints of their own, since they may be one source.
    pub fn set_apart(&mut self, sides: [&mut Flow; 2]) -> Planned<()> {
        self.stream_joins += 1;
        let suffix = |name| format!(" on the {name} of join {}", self.stream_joins);
        sides
            .into_iter()
            .zip(["left", "right"])
            .try_for_each(|(it, name)| rename(it, &suffix(name)))
    }

    pub fn join_streams(
        &mut self,
        left: &mut Flow,
        mut right: Flow,
        brought: Vec<Slot>,
        kind: JoinKind,
        mut matching: Matching,
    ) -> Planned<()> {
        let takes_back = left.changes() || right.changes();
        let is_fickle = |it: &Term| it.expr.is_volatile() || !it.expr.callees().is_empty();
        if takes_back && matching.others.iter().any(is_fickle) {
            let what = "a plugin, the clock or chance in a condition on rows that can change";
            return Err(
                Diagnostic::unsupported(what).help("compute it in a subquery, or after the join")
            );
        }
        let title = title([left, &right]);
        // A cast may make two keys equal.
        let stays_apart = |pair: &&[Term; 2]| {
            let [left, right] = pair.each_ref().map(|key| &key.expr.data_type);
            left == right || left.is_integer() && right.is_integer()
        };
        let names = Vec::from_iter(
            matching.keys.iter().filter(stays_apart).map(|[_, key]| &key.fingerprint),
        );
        let is_unique = right.keys.iter().any(|key| key.iter().all(|it| names.contains(&it)));
        matching.keys = matching.keys.into_iter().map(comparable_keys).collect::<Planned<_>>()?;
        if !kind.has_pairs() && matching.others.is_empty() && !is_unique {
            // Only whether a key is there matters, and that changes far less often than its rows.
            let terms = matching.keys.iter().map(|[_, key]| key.clone()).collect();
            let keys = self.each_once(&mut right, terms)?;
            matching.keys.iter_mut().zip(keys).for_each(|(pair, key)| pair[1] = key);
        }
        left.keys = match kind {
            JoinKind::Inner | JoinKind::Left if !is_unique => both_keys(left, &right),
            // A row that is alone on the left may have the NULLs of one on the right.
            JoinKind::Full => Vec::new(),
            _ => std::mem::take(&mut left.keys),
        };
        let only_adds =
            matches!(kind, JoinKind::Inner | JoinKind::Semi) && !left.changes() && !right.changes();
        let others = Vec::from_iter(matching.others.iter().map(|it| it.fingerprint.as_str()));
        let mut terms = others.join(" AND ");
        if left.sources() == right.sources() && !brought.is_empty() {
            // Nothing else would show that its sides have changed places.
            terms += &format!(" of SELECT {} and SELECT {}", left.text_hash, right.text_hash);
        }
        let on = matching.logical();
        let pairing =
            Pairing { title, ..self.pairing([left, &mut right], brought, kind, matching)? };
        (left.group_key, left.timed) = Default::default();
        let join = Operator::Join(Join { pairing, terms, on }.into());
        left.pass_through(
            join,
            Some(right),
            if only_adds { Change::Append } else { Change::Upsert },
        );
        Ok(())
    }

    /// Has the sides compute their keys, which must be comparable, and gives `left` all columns.
    pub fn pairing(
        &mut self,
        [left, right]: [&mut Flow; 2],
        brought: Vec<Slot>,
        kind: JoinKind,
        matching: Matching,
    ) -> Planned<Pairing> {
        let (title, condition) = (title([left, right]), matching.condition()?);
        let keys = [(0, &mut *left), (1, &mut *right)].map(|(side, flow)| {
            let keys = matching.keys.iter().map(|pair| &pair[side]);
            Columns::from_iter(keys.map(|key| (flow.slot_of(key.expr.clone()), key.field())))
        });
        if kind.has_pairs() && !right.columns.is_empty() {
            left.columns.extend(right.columns.clone());
            left.file = None;
        }
        let (columns, branch) = (Default::default(), self.branch());
        Ok(Pairing { title, kind, keys, columns, condition, brought, branch })
    }

    /// Leaves one row of each value of `terms`, and gives those as it has them.
    pub fn each_once(&mut self, flow: &mut Flow, terms: Vec<Term>) -> Planned<Vec<Term>> {
        flow.timed.clear();
        match (flow.changes() || flow.is_table, terms.is_empty()) {
            (false, _) => self.first_of_each(flow, terms.clone(), false).map(|()| terms),
            (true, false) => self.group(flow, terms),
            // Without a key there would be a group even of no rows.
            (true, true) => self.group(flow, vec![value(&Value::Boolean(true))?]).map(|_| terms),
        }
    }
}

/// Moves each column to a slot of its own, and ends its fingerprint with `suffix`.
pub fn rename(flow: &mut Flow, suffix: &str) -> Planned<()> {
    own_slots(flow);
    let timed = std::mem::take(&mut flow.timed);
    let mut keys = Vec::from_iter(flow.keys.iter().map(|_| Vec::new()));
    for Column { term, .. } in &mut flow.columns {
        let new = Term::new(term.expr.clone(), format!("{}{suffix}", term.fingerprint));
        if let Some(old) = timed.get(&term.fingerprint) {
            let own = Timed { time: event_time(new.expr.clone())?, last_end: None, ..old.clone() };
            flow.timed.insert(new.fingerprint.clone(), own);
        }
        for (key, old) in keys.iter_mut().zip(&flow.keys) {
            let is_new = old.contains(&term.fingerprint) && !key.contains(&new.fingerprint);
            key.extend(is_new.then(|| new.fingerprint.clone()));
        }
        *term = new;
    }
    let pairs = keys.into_iter().zip(&flow.keys);
    flow.keys = pairs.filter(|(new, old)| new.len() == old.len()).map(|(new, _)| new).collect();
    flow.describe_columns();
    Ok(())
}

fn both_keys(left: &Flow, right: &Flow) -> Vec<Vec<String>> {
    let both = left.keys.first().zip(right.keys.first());
    both.map(|(left, right)| [&left[..], right].concat()).into_iter().collect()
}

/// What the sides of a join are called in FROM.
pub fn title(sides: [&Flow; 2]) -> String {
    let name = |flow: &Flow| match flow.columns.first().map_or("", |it| &it.owner) {
        "" => "a subquery".into(),
        owner => format!("`{owner}`"),
    };
    sides.map(name).join(" and ")
}
