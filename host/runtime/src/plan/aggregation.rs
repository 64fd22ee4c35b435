//! An aggregate under construction: the keys and the totals that a SELECT has asked for.
//!
//! They are kept in the order of their fingerprints, so the order of SELECT may change between runs.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::Field;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::AggregateBuilder;
use wasmhost_functions::Bound;
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::compare::{canonical, packed};
use wasmhost_functions::expr::{Expr, Node, Slot};

use super::bind::explained;
use super::changes::uncorrectable;
use super::flow::{Flow, Origin, Slots, Term};
use super::query::Planner;
use super::{Input, Planned};
use crate::operators::aggregate::{Aggregate, DistinctValues, Lifecycle, group_key};
use crate::operators::changes::{is_positive, presence, weighted};
use crate::operators::clock::Expiry;
use crate::operators::pipeline::Operation;
use crate::operators::stateful::Stateful;
use crate::plan::PluginFunction;

pub struct Aggregation {
    slots: Slots,
    /// What is to be computed before the aggregate.
    ahead: Vec<(Slot, Expr)>,
    keys: BTreeMap<String, Kept>,
    /// By meaning and type. Each has the fingerprint of its distinct values, if it takes only those.
    totals: BTreeMap<(String, String), (Kept, Accumulator, Option<String>)>,
    distinct: BTreeMap<String, Expr>,
    /// Plugins' aggregates, with their arguments and the slots of their states.
    folds: BTreeMap<String, (Stateful, Vec<Expr>, Slot)>,
    has_calls: bool,
    /// Present if its rows are database changes.
    pub weight: Option<Expr>,
    /// The fingerprint of the session that its rows are in, if any.
    pub session: Option<String>,
}

/// What rows bring in, and where groups have it.
struct Kept {
    input: Expr,
    slot: Slot,
}

impl Kept {
    fn read(&self) -> Expr {
        Expr::column(self.slot, self.input.data_type.clone())
    }
}

/// A call of an aggregate, with what stands around its arguments.
pub struct Call<'a> {
    aggregation: &'a mut Aggregation,
    pub arguments: Vec<Term>,
    filter: Option<Term>,
    is_distinct: bool,
}

impl Aggregation {
    pub fn new(slots: &Slots) -> Self {
        let (ahead, keys, totals, distinct, folds, has_calls, weight, session) = Default::default();
        Self {
            slots: slots.clone(),
            ahead,
            keys,
            totals,
            distinct,
            folds,
            has_calls,
            weight,
            session,
        }
    }

    pub fn is_needed(&self) -> bool {
        self.has_calls || !self.keys.is_empty()
    }

    /// Gives the key as groups have it.
    pub fn add_key(&mut self, Term { expr, fingerprint }: Term) -> Planned<Term> {
        let input = explained("GROUP BY", vec![expr], |mut one| canonical(one.remove(0)))?;
        let kept =
            self.keys.entry(fingerprint.clone()).or_insert(Kept { input, slot: self.slots.next() });
        Ok(Term { expr: kept.read(), fingerprint })
    }

    /// The key that means this, as groups have it.
    pub fn key(&self, fingerprint: &str) -> Option<Expr> {
        self.keys.get(fingerprint).map(Kept::read)
    }

    fn is_session(&self, key: &String) -> bool {
        self.session.as_ref() == Some(key)
    }

    /// A session comes last, so that those of one key are stored together.
    fn ordered_keys(&self) -> impl Iterator<Item = (&String, &Kept)> {
        let keys = |sessions| {
            self.keys
                .iter()
                .filter(move |(fingerprint, _)| self.is_session(fingerprint) == sessions)
        };
        keys(false).chain(keys(true))
    }

    /// The slots that groups fill, in order.
    pub fn filled(&self) -> Vec<Slot> {
        let kept = self
            .ordered_keys()
            .map(|(_, kept)| kept)
            .chain(self.totals.values().map(|(kept, ..)| kept));
        kept.map(|kept| kept.slot).chain(self.folds.values().map(|(.., slot)| *slot)).collect()
    }

    /// The arguments are computed once, and only for the rows that pass the filter.
    pub fn call(
        &mut self,
        arguments: Vec<Term>,
        filter: Option<Term>,
        is_distinct: bool,
    ) -> Call<'_> {
        self.has_calls = true;
        let filter = filter.map(|it| Term { expr: self.once(it.expr), ..it });
        let argument = |Term { expr, fingerprint }| match expr.as_constant() {
            Some(_) => Term { expr, fingerprint },
            None => Term { expr: self.once(only_if(filter.as_ref(), expr)), fingerprint },
        };
        let arguments = arguments.into_iter().map(argument).collect();
        Call { aggregation: self, arguments, filter, is_distinct }
    }

    fn once(&mut self, expr: Expr) -> Expr {
        let (slot, column) = self.slots.reserve(&expr.data_type);
        self.ahead.push((slot, expr));
        column
    }

    /// Has its sums take back the rows of negative weight.
    fn correct(&mut self, weight: &Expr, before: &Flow) -> Planned<()> {
        let is_sum = |(_, total, distinct): &(_, Accumulator, Option<String>)| {
            matches!(total, Accumulator::Sum) && distinct.is_none()
        };
        let other = self
            .totals
            .iter()
            .find(|(_, total)| !is_sum(total))
            .map(|((fingerprint, _), _)| fingerprint);
        if let Some(fingerprint) = other.or(self.folds.keys().next()) {
            return Err(uncorrectable(&format!("`{fingerprint}`")));
        }
        let inputs =
            self.ahead.iter().map(|(_, expr)| expr).chain(self.keys.values().map(|key| &key.input));
        if inputs.into_iter().any(Expr::is_volatile)
            || before.has(|step| match step {
                Operation::Compute(_, expr) | Operation::Filter(expr, _) => expr.is_volatile(),
                other => !matches!(other, Operation::Explode { .. }),
            })
        {
            return Err(uncorrectable(
                "what has been through a join, DISTINCT, a scan, the clock or chance",
            ));
        }
        self.totals
            .values_mut()
            .for_each(|(kept, ..)| kept.input = weighted(kept.input.clone(), weight.clone()));
        let rows = Kept { input: weight.clone(), slot: self.slots.next() };
        self.totals.insert(("rows".into(), String::new()), (rows, Accumulator::Sum, None));
        Ok(())
    }

    fn lifecycle(&self, before: &mut Flow, planner: &mut Planner) -> Planned<Lifecycle> {
        let has_sessions = self.keys.keys().any(|fingerprint| self.is_session(fingerprint));
        if has_sessions && !self.distinct.is_empty() {
            return Err(Diagnostic::unsupported("DISTINCT within a session")
                .help("count with `size(collect_set(…))`"));
        } else if has_sessions && planner.weight(before).is_some() {
            return Err(uncorrectable("a session"));
        }
        let timed = self.ordered_keys().enumerate().filter_map(|(at, (fingerprint, kept))| {
            // A time is over once it is passed. So is a session, which a row at its very end would
            // extend.
            let passed = self.is_session(fingerprint) || !kept.input.data_type.is_nested();
            Some((
                at,
                before.timed.get(fingerprint).filter(|_| !planner.is_complete)?.clone(),
                passed,
            ))
        });
        let timed = timed.last().filter(|(at, ..)| !has_sessions || at + 1 == self.keys.len());
        let expiry = timed.map(|(at, timed, passed)| {
            planner.require_punctual(before, &timed);
            Expiry { at, after: timed.lag.saturating_add(passed.into()) }
        });
        Ok(Lifecycle { expiry, has_sessions, is_corrected: planner.weight(before).is_some() })
    }

    /// Ends `before` in this aggregate, and gives the flow of its groups.
    pub fn finish(mut self, mut before: Flow, planner: &mut Planner) -> Planned {
        match before.origin() {
            Origin::Source(_) | Origin::Expired(_) => {}
            Origin::Table(_) => return Err(Diagnostic::unsupported("an aggregate over a table")),
            Origin::Groups(_) => {
                return Err(Diagnostic::unsupported("an aggregate over an aggregate"));
            }
        }
        let lifecycle = self.lifecycle(&mut before, planner)?;
        planner.weight(&before).map(|weight| self.correct(&weight, &before)).transpose()?;
        let number = planner.aggregates.len();
        let mut after = Flow::new(Origin::Groups(number), self.filled(), &self.slots);
        after.group_key = Some(group_key(self.keys.values().map(Kept::read).collect()));

        let field = |fingerprint: &String, kept: &Kept| {
            Field::new(fingerprint, kept.input.data_type.clone(), true)
        };
        let keys =
            self.ordered_keys().map(|(fingerprint, kept)| field(fingerprint, kept)).collect();
        let mut fed: Vec<Expr> = self.ordered_keys().map(|(_, kept)| kept.input.clone()).collect();
        let totals = self
            .totals
            .iter()
            .map(|((fingerprint, _), (kept, total, _))| (field(fingerprint, kept), total.clone()));
        let distinct = self.distinct.keys().map(|fingerprint| {
            let takers = self
                .totals
                .values()
                .enumerate()
                .filter(|(_, (.., of))| of.as_ref() == Some(fingerprint));
            DistinctValues {
                fingerprint: planner.stores.claim(fingerprint.clone()),
                totals: takers.map(|(at, _)| at).collect(),
            }
        });
        let (totals, distinct) = (totals.collect(), distinct.collect());

        fed.extend(
            self.totals
                .into_values()
                .map(|(kept, ..)| kept.input)
                .chain(self.distinct.into_values()),
        );
        let folds = self.folds.into_values().map(|(fold, arguments, _)| {
            fed.extend(arguments);
            Stateful { fingerprint: planner.stores.claim(fold.fingerprint), ..fold }
        });
        let aggregate = Aggregate::new(keys, totals, distinct, folds.collect(), lifecycle);
        planner.aggregates.push(aggregate);

        self.ahead.into_iter().for_each(|(slot, expr)| before.postpone(slot, expr));
        let input = |(origin, pipeline)| Input { origin, pipeline, aggregate: Some(number) };
        planner.inputs.extend(before.finish_with(fed).into_iter().map(input));
        Ok(after)
    }
}

/// `value`, but NULL in the rows that do not pass `filter`.
fn only_if(filter: Option<&Term>, value: Expr) -> Expr {
    let Some(filter) = filter else { return value };
    let data_type = value.data_type.clone();
    Expr {
        node: Node::Case,
        inputs: vec![filter.expr.clone(), value, Expr::null(&data_type)],
        data_type,
    }
}

impl Call<'_> {
    pub fn exprs(&self) -> Vec<Expr> {
        self.arguments.iter().map(|argument| argument.expr.clone()).collect()
    }

    /// What the call would mean if it were one of `name`.
    pub fn fingerprint(&self, name: &str) -> String {
        let arguments: Vec<_> = self.arguments.iter().map(|it| it.fingerprint.as_str()).collect();
        let filter =
            self.filter.as_ref().map(|filter| format!(" FILTER (WHERE {})", filter.fingerprint));
        let distinct = if self.is_distinct { "DISTINCT " } else { "" };
        format!("{name}({distinct}{}){}", arguments.join(", "), filter.unwrap_or_default())
    }

    /// Keeps the state of a plugin's aggregate, which is given `arguments`, and gives its result.
    pub fn fold(
        &mut self,
        callee: &PluginFunction,
        fingerprint: &str,
        arguments: Vec<Expr>,
    ) -> Expr {
        let arguments = arguments.into_iter().map(|it| only_if(self.filter.as_ref(), it)).collect();
        let Aggregation { folds, slots, .. } = &mut *self.aggregation;
        let fold = Stateful::new(callee.clone(), fingerprint.into());
        let (fold, _, state) =
            folds.entry(fingerprint.into()).or_insert((fold, arguments, slots.next()));
        callee.call(vec![Expr::column(*state, fold.state_type.clone())])
    }

    /// Notes the values that DISTINCT tells apart, and gives their fingerprint.
    fn distinct_values(&mut self) -> Bound<String> {
        let values = wasmhost_functions::structure(self.exprs().into_iter().map(|it| ("", it)))?;
        let fingerprint = format!(
            "{} as ({})",
            self.fingerprint("values"),
            types::listed(self.exprs().iter().map(|it| &it.data_type))
        );
        let values = only_if(self.filter.as_ref(), packed(canonical(values)?));
        self.aggregation.distinct.insert(fingerprint.clone(), values);
        Ok(fingerprint)
    }
}

impl AggregateBuilder for Call<'_> {
    fn keep(&mut self, name: &str, total: Accumulator, input: Expr) -> Bound {
        // Once its last value is taken back, a sum is NULL and not 0.
        if self.aggregation.weight.is_some() && name == "sum" {
            let count = self.keep("count", Accumulator::Sum, presence(input.clone()))?;
            let sum = self.keep("signed sum", total, input)?;
            return Ok(only_if(Some(&Term::new(is_positive(count), String::new())), sum));
        }
        let distinct = self.is_distinct.then(|| self.distinct_values()).transpose()?;
        let id = (
            Term::new(input.clone(), self.fingerprint(name)).fingerprint,
            types::name(&input.data_type),
        );
        let kept = Kept {
            input: only_if(self.filter.as_ref(), input),
            slot: self.aggregation.slots.next(),
        };
        Ok(self.aggregation.totals.entry(id).or_insert((kept, total, distinct)).0.read())
    }

    fn values_end_at(&mut self, count: usize) {
        self.arguments.truncate(count);
    }
}

/// The first slot that one of `exprs` reads and that is not `available`, nor filled by an earlier
/// one.
pub fn first_missing<'a>(
    exprs: impl Iterator<Item = (Option<Slot>, &'a Expr)>,
    available: Vec<Slot>,
) -> Option<Slot> {
    let mut available = BTreeSet::from_iter(available);
    let mut missing = exprs.map(|(slot, expr)| {
        let mut read = BTreeSet::new();
        expr.reads(&mut read);
        available.extend(slot);
        read.difference(&available).next().copied()
    });
    missing.find_map(|slot| slot)
}
