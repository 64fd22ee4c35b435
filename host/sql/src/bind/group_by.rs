//! The keys of GROUP BY, with ROLLUP, CUBE and GROUPING SETS.

use std::sync::Arc;

use arrow::array::{BooleanArray, Int8Array, Int64Array};
use arrow::datatypes::Int8Type;
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier, Select, Spanned};
use wasmhost_core::Diagnostic;
use wasmhost_functions::expr::Expr;

use super::aggregation::{Aggregation, only_if};
use super::binder::Binder;
use super::call::plain_arguments;
use super::flow::{Flow, Names, Term, pick};
use super::order::place;
use super::query::Planner;
use super::scope::Column;
use super::stream_join::rename;
use super::{Planned, refuse};

/// As in Spark.
const MAX_SETS: usize = 4096;
const MAX_KEYS_OF_SETS: usize = 63;

/// What the step is called that repeats a row for each set.
pub const GROUPING_SET: &str = "grouping set";

type Sets<'a> = Vec<Vec<&'a ast::Expr>>;

/// The sets of keys of one aggregate.
pub struct GroupingSets {
    /// The fingerprints of all keys, in the order written.
    keys: Vec<String>,
    /// For each set, whether it has each of those.
    sets: Vec<Vec<bool>>,
    /// The number of a group's set.
    number: Expr,
}

impl Planner<'_> {
    pub fn group_by(
        &mut self,
        select: &Select,
        visible: &[Column],
        flow: &mut Flow,
    ) -> Planned<Aggregation> {
        let span = select.select_token.0.span;
        let is_corrected = self.findings.corrected.contains(&span);
        let mut aggregation = Aggregation::new(flow, is_corrected);
        aggregation.span = span;
        let all = vec![ast::Expr::Identifier("all".into())];
        let (written, modifiers) = match &select.group_by {
            GroupByExpr::Expressions(keys, with) if keys.is_empty() && with.is_empty() => {
                return Ok(aggregation);
            }
            GroupByExpr::Expressions(keys, with) => (Some(keys), with),
            // As in Spark, a column of that name comes first.
            GroupByExpr::All(with) if visible.iter().any(|it| it.is("all")) => (Some(&all), with),
            GroupByExpr::All(with) => (None, with),
        };
        // A key may be one of the columns, so those are bound here as they would be without keys.
        let mut binder = Binder::new(self, visible, "GROUP BY").reading(flow);
        binder.aggregation = Some(Aggregation::new(flow, is_corrected));
        (binder.may_scan, binder.may_join) = (true, true);
        (binder.windows, binder.is_trial) = (Some(select.named_window.clone()), true);
        let columns = binder.items(&select.projection, &mut Names::default())?;
        (binder.aggregation, binder.windows) = (None, None);
        (binder.may_scan, binder.may_join) = (false, false);
        let plain = |(column, is_plain): &(Column, bool)| is_plain.then(|| column.term.clone());
        let plain_terms = Vec::from_iter(columns.iter().filter_map(plain));
        binder
            .aliases
            .retain(|alias| plain_terms.iter().any(|it| it.fingerprint == alias.term.fingerprint));
        let mut key = |key: &ast::Expr| match place(key, columns.len())? {
            Some(place) => plain(&columns[place]).ok_or_else(|| {
                let what = "an aggregate, a generator, a window function or a subquery";
                Diagnostic::new(format!("{what} cannot be a key")).at(key.span())
            }),
            None => binder.term(key),
        };
        let mut bind = |set: Vec<&ast::Expr>| set.into_iter().map(&mut key).collect::<Planned<_>>();
        let has_sets = has_sets(select);
        let (listed, sets): (Vec<Term>, Vec<Vec<Term>>) = match written {
            Some(keys) if has_sets => {
                let sets = sets(keys, modifiers)?.into_iter().map(&mut bind);
                let sets = sets.collect::<Planned<_>>()?;
                (bind(keys.iter().filter(|key| !is_several(key)).collect())?, sets)
            }
            Some(keys) => (bind(keys.iter().collect())?, Vec::new()),
            None if has_sets => return Err(Diagnostic::unsupported("GROUP BY ALL with sets")),
            None => (plain_terms, Vec::new()),
        };
        binder.later.columns.into_iter().for_each(|(slot, expr)| flow.compute(slot, expr));
        match has_sets {
            true => add_sets(listed, sets, &mut aggregation, flow)?,
            false => listed.into_iter().try_for_each(|key| aggregation.add_key(key).map(drop))?,
        }
        Ok(aggregation)
    }
}

/// Each row is repeated for each set, with NULL for the keys that this lacks.
fn add_sets(
    listed: Vec<Term>,
    sets: Vec<Vec<Term>>,
    aggregation: &mut Aggregation,
    flow: &mut Flow,
) -> Planned<()> {
    let mut terms: Vec<&Term> = Vec::new();
    for term in listed.iter().chain(sets.iter().flatten()) {
        terms.extend(terms.iter().all(|it| it.fingerprint != term.fingerprint).then_some(term));
    }
    let most = format!("grouping sets of over {MAX_KEYS_OF_SETS} keys");
    refuse(&[(terms.len() > MAX_KEYS_OF_SETS, &most)])?;
    let keys = Vec::from_iter(terms.iter().map(|term| term.fingerprint.clone()));
    let names = |set: &Vec<Term>| Vec::from_iter(set.iter().map(|it| it.fingerprint.clone()));
    let names = Vec::from_iter(sets.iter().map(names));
    let has = |set: &Vec<String>| Vec::from_iter(keys.iter().map(|key| set.contains(key)));
    let sets = Vec::from_iter(names.iter().map(has));
    let number = flow.repeat(sets.len(), GROUPING_SET);
    for (at, term) in terms.into_iter().enumerate() {
        let mut key = term.clone();
        if !sets.iter().all(|set| set[at]) {
            let is_in = BooleanArray::from_iter(sets.iter().map(|set| Some(set[at])));
            key.expr = only_if(Some(&pick(Arc::new(is_in), number.clone())), key.expr);
            flow.timed.remove(&key.fingerprint);
        }
        aggregation.add_key(key)?;
    }
    let text = Vec::from_iter(names.iter().map(|set| set.join(", "))).join("), (");
    let number = aggregation.add_key(Term::new(number, format!("the set among ({text})")))?.expr;
    aggregation.sets = Some(GroupingSets { keys, sets, number });
    Ok(())
}

fn has_sets(select: &Select) -> bool {
    match &select.group_by {
        GroupByExpr::Expressions(keys, with) => !with.is_empty() || keys.iter().any(is_several),
        GroupByExpr::All(with) => !with.is_empty(),
    }
}

/// A set may lack a column that equals another, an expression or a constant. So if the `select` has sets,
/// each column of its `flow` is given a slot and a fingerprint of its own.
pub fn tell_apart(flow: &mut Flow, select: &Select) -> Planned<()> {
    if has_sets(select) {
        rename(flow, " in sets")?;
        let mut names = Names::default();
        for Column { term, .. } in &mut flow.columns {
            *term = Term::new(term.expr.clone(), names.claim(term.fingerprint.clone()));
        }
    }
    Ok(())
}

/// The keys of a SELECT as they are written, out of any sets.
pub fn written_keys(select: &Select) -> Vec<&ast::Expr> {
    let GroupByExpr::Expressions(keys, _) = &select.group_by else { return Vec::new() };
    let each = keys.iter().map(|key| match key {
        ast::Expr::Rollup(all) | ast::Expr::Cube(all) | ast::Expr::GroupingSets(all) => {
            all.iter().flatten().collect()
        }
        key => vec![key],
    });
    each.flatten().collect()
}

impl GroupingSets {
    /// Whether every set has the key with this fingerprint.
    pub fn all_have(&self, key: &str) -> bool {
        self.keys
            .iter()
            .position(|it| it == key)
            .is_some_and(|at| self.sets.iter().all(|set| set[at]))
    }
}

fn is_several(key: &ast::Expr) -> bool {
    matches!(key, ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_))
}

fn sets<'a>(keys: &'a [ast::Expr], modifiers: &'a [GroupByWithModifier]) -> Planned<Sets<'a>> {
    let singles = || keys.iter().map(|key| vec![key]).collect();
    match modifiers {
        [] => product(keys.iter().map(sets_of)),
        [GroupByWithModifier::Rollup] => Ok(rollup(singles())),
        [GroupByWithModifier::Cube] => cube(singles()),
        [GroupByWithModifier::GroupingSets(sets)] => sets_of(sets),
        [.., other] => Err(Diagnostic::unsupported(format!("this `{other}`"))),
    }
}

fn sets_of<'a>(key: &'a ast::Expr) -> Planned<Sets<'a>> {
    let listed = |all: &'a [Vec<ast::Expr>]| all.iter().map(|set| set.iter().collect()).collect();
    match key {
        ast::Expr::Rollup(parts) => Ok(rollup(listed(parts))),
        ast::Expr::Cube(parts) => cube(listed(parts)),
        ast::Expr::GroupingSets(sets) => product([Ok(listed(sets))].into_iter()),
        key => Ok(vec![vec![key]]),
    }
}

fn rollup(parts: Sets) -> Sets {
    (0..=parts.len()).rev().map(|count| parts[..count].concat()).collect()
}

fn cube(parts: Sets) -> Planned<Sets> {
    product(parts.into_iter().map(|part| Ok(vec![part, Vec::new()])))
}

/// Each way to put one set of each factor together.
fn product<'a>(mut factors: impl Iterator<Item = Planned<Sets<'a>>>) -> Planned<Sets<'a>> {
    factors.try_fold(vec![Vec::new()], |all: Sets, factor| {
        let factor = factor?;
        if all.len() * factor.len() > MAX_SETS {
            return Err(Diagnostic::new(format!("GROUP BY may have at most {MAX_SETS} sets")));
        }
        Ok(all.iter().flat_map(|a| factor.iter().map(move |b| [&a[..], b].concat())).collect())
    })
}

impl Binder<'_, '_> {
    /// `grouping(key)` or `grouping_id(keys)`: a bit for each key, which is set if a group's set
    /// lacks that.
    pub fn grouping(&mut self, name: &str, written: &ast::Function) -> Planned<Term> {
        let terms = plain_arguments(written).map(|it| Ok(self.term(it)?.fingerprint));
        let mut names = terms.collect::<Planned<Vec<_>>>()?;
        let fingerprint = format!("{name}({}) of level {}", names.join(", "), self.level);
        self.totals_used += 1;
        let sets = self.aggregation.as_ref().and_then(|it| it.sets.as_ref());
        let Some(GroupingSets { keys, sets, number }) = sets else {
            let rule = format!("`{name}` needs GROUP BY with ROLLUP, CUBE or GROUPING SETS");
            let stand_in =
                Term::new(Expr::constant(Arc::new(Int8Array::from(vec![0]))), fingerprint);
            return if self.is_trial { Ok(stand_in) } else { Err(Diagnostic::new(rule)) };
        };
        if names.is_empty() && name == "grouping_id" {
            names.clone_from(keys);
        }
        let places = names.iter().map(|name| keys.iter().position(|key| key == name));
        let places = places.collect::<Option<Vec<_>>>();
        let places = places.filter(|all| name != "grouping" || all.len() == 1);
        let places = places.ok_or_else(|| {
            let what = if name == "grouping" { "one key" } else { "keys" };
            Diagnostic::new(format!("`{name}` takes {what} of GROUP BY"))
        })?;
        let bits = |set: &Vec<bool>| places.iter().fold(0, |id, at| id << 1 | i64::from(!set[*at]));
        let ids = Int64Array::from_iter_values(sets.iter().map(bits));
        let expr = match name {
            "grouping" => pick(Arc::new(ids.unary::<_, Int8Type>(|id| id as i8)), number.clone()),
            _ => pick(Arc::new(ids), number.clone()),
        };
        Ok(Term::new(expr, fingerprint))
    }
}
