//! An aggregate under construction: the keys and the totals that a SELECT has asked for.
//!
//! They are kept in the order of their fingerprints, so the order of SELECT may change between runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::Field;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::compare::canonical;
use wasmhost_functions::expr::{Expr, Form, Logical, Node, Slot};
use wasmhost_functions::{AggregateBuilder, Bound, window_time};
use wasmhost_state::{Column, Expiry};

use super::Planned;
use super::binder::{canonical_key, explained};
use super::changes::uncorrectable;
use super::flow::{Flow, Rows, Term};
use super::group_key::group_key;
use super::query::Planner;
use super::time::Timed;
use super::weights::{is_positive, presence, weighted};
use crate::plan::{
    Aggregate, AggregateColumn, Change, DistinctValues, Fold, Operation, Operator, Origin,
    PluginCall, PluginFunction, Slots,
};

pub struct Aggregation {
    slots: Slots,
    /// How many aggregates its rows have been through.
    level: usize,
    /// What is to be computed before the aggregate.
    ahead: Vec<(Slot, Expr)>,
    keys: BTreeMap<String, Kept>,
    /// By fingerprint and type. Each has the name of its distinct values, if it takes only those.
    totals: BTreeMap<(String, String), (Kept, Accumulator, Option<String>)>,
    distinct: BTreeMap<String, (Column, Expr)>,
    /// Plugins' aggregates, with their arguments.
    folds: BTreeMap<String, (Fold, Vec<Expr>)>,
    calls: Vec<(Slot, Option<Arc<Logical>>)>,
    /// Present if its rows are database changes.
    weight: Option<Expr>,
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

    fn column(&self, fingerprint: &str, flow: &mut Flow) -> AggregateColumn {
        let field = Field::new(fingerprint, self.input.data_type.clone(), true).into();
        AggregateColumn { field, input: flow.slot_of(self.input.clone()), output: self.slot }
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
    /// For the rows of `flow`.
    pub fn new(flow: &Flow) -> Self {
        Self {
            slots: flow.slots.clone(),
            level: flow.rows.level(),
            ahead: Vec::new(),
            keys: BTreeMap::new(),
            totals: BTreeMap::new(),
            distinct: BTreeMap::new(),
            folds: BTreeMap::new(),
            calls: Vec::new(),
            weight: flow.weight.clone(),
            session: None,
        }
    }

    pub fn is_needed(&self) -> bool {
        !self.calls.is_empty() || !self.keys.is_empty()
    }

    /// Gives the key as groups have it.
    pub fn add_key(&mut self, Term { expr, fingerprint }: Term) -> Planned<Term> {
        let input = canonical_key("GROUP BY", expr)?;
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
        kept.map(|kept| kept.slot).chain(self.folds.values().map(|(fold, _)| fold.output)).collect()
    }

    /// The arguments are computed once, and only for the rows that pass the filter.
    pub fn call(
        &mut self,
        arguments: Vec<Term>,
        filter: Option<Term>,
        is_distinct: bool,
    ) -> Call<'_> {
        let filter = filter.map(|it| Term { expr: self.once(it.expr), ..it });
        let argument = |Term { expr, fingerprint }| match expr.as_constant() {
            Some(_) => Term { expr, fingerprint },
            None => Term { expr: self.once(only_if(filter.as_ref(), expr)), fingerprint },
        };
        let arguments = arguments.into_iter().map(argument).collect();
        Call { aggregation: self, arguments, filter, is_distinct }
    }

    /// Notes a call as it was written, and has its `result` stand for that.
    pub fn note(&mut self, form: Form, arguments: Vec<Option<Arc<Logical>>>, result: Expr) -> Expr {
        let slot = self.slots.next();
        self.calls.push((slot, Logical::new(form, arguments, &result.data_type)));
        result.meaning(Form::Column(slot), [])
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
        let is_unrepeatable = |step: &Operation| match step.expr() {
            Some(expr) => expr.is_volatile(),
            None => !matches!(step, Operation::Explode { .. }),
        };
        if inputs.into_iter().any(Expr::is_volatile)
            || before.has(is_unrepeatable)
            || !before.operators.is_empty()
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

    fn has_sessions(&self) -> bool {
        self.keys.keys().any(|fingerprint| self.is_session(fingerprint))
    }

    /// The key by which the watermark closes a group, if any does, and what is known of its time.
    fn closing(&self, before: &Flow) -> Option<(Expiry, Timed)> {
        let timed = self.ordered_keys().enumerate().filter_map(|(column, (fingerprint, kept))| {
            let timed = before.timed.get(fingerprint)?;
            // A time is over once it is passed. So is a session, which a row at its very end would
            // extend.
            let passed = self.is_session(fingerprint) || !kept.input.data_type.is_nested();
            Some((Expiry { column, after: timed.lag.saturating_add(passed.into()) }, timed.clone()))
        });
        timed.last().filter(|(it, _)| !self.has_sessions() || it.column + 1 == self.keys.len())
    }

    /// Refuses the rows of `before` if it cannot take them. `closes` says whether it would close groups.
    fn check_input(&self, before: &Flow, closes: bool, planner: &Planner) -> Planned<()> {
        let is_closed = |origin| match origin {
            Origin::Operator(id) => {
                matches!(&before.operators[&id], Operator::Aggregate(it) if it.expiry.is_some())
            }
            _ => false,
        };
        match before.rows {
            Rows::Table => Err(Diagnostic::unsupported("an aggregate over a table")),
            Rows::Groups(_) if !(closes && before.origins().all(is_closed)) => {
                Err(Diagnostic::unsupported("an aggregate over an aggregate").help(
                    "it works if a watermark closes both: group by `window(…)` of the first one's \
                     window, and do not ask for a complete table",
                ))
            }
            _ if self.has_sessions() && !self.distinct.is_empty() => {
                Err(Diagnostic::unsupported("DISTINCT within a session")
                    .help("count with `size(collect_set(…))`"))
            }
            _ if self.has_sessions() && planner.weight(before).is_some() => {
                Err(uncorrectable("a session"))
            }
            _ => Ok(()),
        }
    }

    /// Takes the rows of `flow` through this aggregate, and gives the flow of its groups.
    pub fn finish(mut self, mut flow: Flow, planner: &mut Planner) -> Planned {
        let closing = if planner.is_complete { None } else { self.closing(&flow) };
        self.check_input(&flow, closing.is_some(), planner)?;
        closing.iter().for_each(|(_, timed)| planner.require_punctual(&mut flow, timed));
        let weight = planner.weight(&flow);
        weight.iter().try_for_each(|weight| self.correct(weight, &flow))?;
        flow.set_change(if weight.is_some() { Change::Retract } else { Change::Append });

        let aggregate =
            self.aggregate(&mut flow, closing.as_ref().map(|it| it.0), planner.branch());
        flow.pass_through(Operator::Aggregate(aggregate), None);
        flow.rows = Rows::Groups(self.level);
        flow.group_key = Some(group_key(self.keys.values().map(Kept::read).collect()));
        (flow.file, flow.weight) = (None, None);
        flow.timed =
            closing.map_or(Ok(BTreeMap::new()), |(expiry, timed)| self.timed(expiry, timed))?;
        Ok(flow)
    }

    /// Has `flow` compute all that it takes.
    fn aggregate(&self, flow: &mut Flow, expiry: Option<Expiry>, branch: String) -> Aggregate {
        self.ahead.iter().for_each(|(slot, expr)| flow.compute(*slot, expr.clone()));
        let keys = self.ordered_keys().map(|(name, kept)| kept.column(name, flow)).collect();
        let totals = self.totals.iter();
        let totals =
            totals.map(|((name, _), (kept, kind, _))| (kept.column(name, flow), kind.clone()));
        let totals = totals.collect();
        let distinct = self.distinct.iter().map(|(name, (column, values))| {
            let all = self.totals.values().enumerate();
            let takers = all.filter(|(_, (.., of))| of.as_ref() == Some(name)).map(|(at, _)| at);
            let input = flow.slot_of(values.clone());
            DistinctValues { input, totals: takers.collect(), column: column.clone() }
        });
        let distinct = distinct.collect();
        let folds = self.folds.values().cloned().map(|(mut fold, arguments)| {
            fold.call.arguments = arguments.into_iter().map(|it| flow.slot_of(it)).collect();
            fold
        });
        let (folds, has_sessions) = (folds.collect(), self.has_sessions());
        let calls = self.calls.clone();
        Aggregate { keys, totals, distinct, folds, expiry, has_sessions, calls, branch }
    }

    /// The event time of its groups, which come out once the watermark is `expiry.after` past it.
    fn timed(&self, expiry: Expiry, of_rows: Timed) -> Planned<BTreeMap<String, Timed>> {
        let Some((name, kept)) = self.ordered_keys().nth(expiry.column) else {
            return Ok(BTreeMap::new());
        };
        let (mut names, mut time) = (vec![name.clone()], kept.read());
        if time.data_type.is_nested() {
            time = explained("window_time", vec![time], |mut one| window_time(one.remove(0)))?;
            names.push(Term::new(time.clone(), format!("window_time({name})")).fingerprint);
        }
        let timed = Timed { time, lag: expiry.after, ..of_rows };
        Ok(names.into_iter().map(|name| (name, timed.clone())).collect())
    }
}

/// `value`, but NULL in the rows that do not pass `filter`.
fn only_if(filter: Option<&Term>, value: Expr) -> Expr {
    let Some(filter) = filter else { return value };
    let data_type = value.data_type.clone();
    Expr::new(Node::Case, vec![filter.expr.clone(), value, Expr::null(&data_type)], data_type)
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
        // Or the `count(*)` of groups would pass for the `count(*)` within them.
        let level = " of groups".repeat(self.aggregation.level);
        format!("{name}({distinct}{}){}{level}", arguments.join(", "), filter.unwrap_or_default())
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
        let (function, fingerprint) = (callee.clone(), fingerprint.to_owned());
        let call = PluginCall { function, fingerprint: fingerprint.clone(), arguments: Vec::new() };
        let (fold, _) =
            folds.entry(fingerprint).or_insert((Fold { call, output: slots.next() }, arguments));
        callee.call(vec![Expr::column(fold.output, fold.call.state_type())], Vec::new())
    }

    /// Notes the values that DISTINCT tells apart, and gives their name.
    fn distinct_values(&mut self) -> Bound<String> {
        let values = wasmhost_functions::structure(self.exprs().into_iter().map(|it| ("", it)))?;
        let data_type = types::listed(self.exprs().iter().map(|it| &it.data_type));
        let column = Column { fingerprint: self.fingerprint("values"), data_type };
        let (name, values) = (column.to_string(), self.aggregation.once(canonical(values)?));
        let values = only_if(self.filter.as_ref(), values);
        self.aggregation.distinct.entry(name.clone()).or_insert((column, values));
        Ok(name)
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
