//! An aggregate under construction: the keys and the totals that a SELECT has asked for.
//!
//! They are kept in the order of their fingerprints, so the order of SELECT may change between runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::{Field, FieldRef};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Span;
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::expr::{Expr, Form, Logical, Node, Slot};
use wasmhost_functions::field;
use wasmhost_state::{Column, Expiry};

use super::binder::{canonical_key, explained};
use super::changes::uncorrectable;
use super::flow::{Flow, Names, Term};
use super::group_by::GroupingSets;
use super::group_key::group_key;
use super::later::Later;
use super::panes::Panes;
use super::query::Planner;
use super::time::{Timed, event_time};
use super::weights::weighted;
use super::{Planned, refuse, scope};
use crate::plan::{
    Aggregate, AggregateColumn, Change, DistinctValues, Fold, Operation, Operator, Slides, Slots,
};

pub struct Aggregation {
    pub slots: Slots,
    /// How many aggregates and window functions its rows have been through.
    pub level: usize,
    /// What is to be computed before the aggregate.
    ahead: Vec<(Slot, Expr)>,
    keys: BTreeMap<String, Kept>,
    /// By fingerprint and type. Each has the name of its distinct values, if it takes only those.
    pub totals: BTreeMap<(String, String), (Kept, Accumulator, Option<String>)>,
    pub distinct: BTreeMap<String, (Column, Expr)>,
    /// Plugins' aggregates, with their arguments.
    pub folds: BTreeMap<String, (Fold, Vec<Expr>)>,
    calls: Vec<(Slot, Option<Arc<Logical>>)>,
    /// Whether rows can be taken back from it.
    pub is_corrected: bool,
    /// Present if they are weighted instead.
    pub weight: Option<Expr>,
    /// The fingerprint of the session that its rows are in, if any.
    pub session: Option<String>,
    pub sets: Option<GroupingSets>,
    pub panes: Option<Panes>,
    /// The subqueries within the arguments of its calls.
    pub before: Later,
    /// Where its SELECT is.
    pub span: Span,
}

/// What rows bring in, and where groups have it.
pub struct Kept {
    pub input: Expr,
    pub slot: Slot,
}

impl Kept {
    pub fn read(&self) -> Expr {
        Expr::column(self.slot, self.input.data_type.clone())
    }

    fn column(&self, fingerprint: &str, flow: &mut Flow) -> AggregateColumn {
        let field = Field::new(fingerprint, self.input.data_type.clone(), true).into();
        flow.slots.describe(self.slot, FieldRef::clone(&field));
        AggregateColumn { field, input: flow.slot_of(self.input.clone()), output: self.slot }
    }
}

impl Aggregation {
    /// For the rows of `flow`, which `will_change` even if they do not yet.
    pub fn new(flow: &Flow, will_change: bool) -> Self {
        Self {
            slots: flow.slots.clone(),
            level: flow.level,
            ahead: Vec::new(),
            keys: BTreeMap::new(),
            totals: BTreeMap::new(),
            distinct: BTreeMap::new(),
            folds: BTreeMap::new(),
            calls: Vec::new(),
            weight: flow.weight.clone(),
            is_corrected: flow.changes() || will_change,
            session: None,
            sets: None,
            panes: None,
            before: Later::default(),
            span: Span::empty(),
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

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// With grouping sets a key may be NULL where its expression is not, so the `columns` of its
    /// SELECT must not pass for the same expressions later.
    pub fn set_apart(&self, columns: &mut [scope::Column]) {
        let Some(sets) = &self.sets else { return };
        let mut names = Names::default();
        for scope::Column { term, .. } in
            columns.iter_mut().filter(|it| !sets.all_have(&it.term.fingerprint))
        {
            *term =
                Term::new(term.expr.clone(), names.claim(format!("{} of sets", term.fingerprint)));
        }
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

    /// Notes a call as it was written, and has its `result` stand for that.
    pub fn note(&mut self, form: Form, arguments: Vec<Option<Arc<Logical>>>, result: Expr) -> Expr {
        let slot = self.slots.next();
        self.calls.push((slot, Logical::new(form, arguments, &result.data_type)));
        result.meaning(Form::Column(slot), [])
    }

    pub fn once(&mut self, expr: Expr) -> Expr {
        let (slot, column) = self.slots.reserve(&expr.data_type);
        self.ahead.push((slot, expr));
        column
    }

    /// Has its sums take back the rows of negative weight.
    fn weigh(&mut self, weight: &Expr, before: &Flow) -> Planned<()> {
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
        self.count_rows(weight.clone());
        Ok(())
    }

    /// So that it can tell when a group has none left.
    fn count_rows(&mut self, each: Expr) {
        let rows = Kept { input: each, slot: self.slots.next() };
        self.totals.insert(("rows".into(), String::new()), (rows, Accumulator::Sum, None));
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

    /// Refuses what it cannot do with its rows.
    fn check(&self) -> Planned<()> {
        let changing = "over rows that can change";
        if self.has_sessions() && !self.distinct.is_empty() {
            return Err(Diagnostic::unsupported("DISTINCT within a session")
                .help("count with `size(collect_set(…))`"));
        }
        refuse(&[
            (self.has_sessions() && self.sets.is_some(), "a session within grouping sets"),
            (
                self.has_sessions() && (self.is_corrected || self.weight.is_some()),
                &format!("a session {changing}"),
            ),
            (
                self.is_corrected && !self.folds.is_empty(),
                &format!("a plugin's aggregate {changing}"),
            ),
        ])
    }

    /// Has rows come with their panes, if that gives the same groups.
    fn by_panes(&mut self, flow: &mut Flow) -> Option<Slides> {
        let has_only_totals =
            self.distinct.is_empty() && self.folds.is_empty() && self.sets.is_none();
        let is_plain = !self.is_corrected && self.weight.is_none() && self.before.is_plain();
        let panes = self.panes.take().filter(|_| has_only_totals && is_plain)?;
        let key = self.ordered_keys().position(|(name, _)| *name == panes.fingerprint)?;
        let keys =
            self.ordered_keys().enumerate().filter(|(at, _)| *at != key).map(|(_, (_, it))| it);
        let others = keys.chain(self.totals.values().map(|(it, ..)| it));
        panes.apply(flow, key, &self.ahead, others.map(|it| &it.input))
    }

    /// Takes the rows of `flow` through this aggregate, which leaves it with its groups.
    pub fn finish(mut self, flow: &mut Flow, planner: &mut Planner) -> Planned<()> {
        let slides = self.by_panes(flow);
        std::mem::take(&mut self.before).add_to(flow, planner)?;
        if flow.changes() && !self.is_corrected {
            planner.findings.corrected.insert(self.span);
        }
        self.check()?;
        let closing = if planner.findings.is_complete { None } else { self.closing(flow) };
        if let Some((expiry, timed)) = &closing {
            let key = self.ordered_keys().nth(expiry.column).map(|(_, it)| it.input.clone());
            let has_pane = slides.is_some_and(|it| it.key == expiry.column);
            planner.require_open(flow, timed, if has_pane { None } else { key }, expiry.after)?;
        }
        if let Some(weight) = flow.weight.take() {
            self.weigh(&weight, flow)?;
            flow.set_change(Change::Weighted);
        } else if self.is_corrected {
            self.count_rows(Expr::constant(Arc::new(Int64Array::from(vec![1]))));
        }
        let aggregate = self.aggregate(flow, closing.as_ref().map(|it| it.0), planner.branch());
        let change = if closing.is_some() { Change::Append } else { Change::Upsert };
        flow.pass_through(Operator::Aggregate(Aggregate { slides, ..aggregate }), None, change);
        flow.level = self.level + 1;
        flow.group_key = Some(group_key(self.keys.values().map(Kept::read).collect()));
        flow.keys = vec![self.keys.keys().cloned().collect()];
        flow.file = None;
        flow.timed =
            closing.map_or(Ok(BTreeMap::new()), |(expiry, timed)| self.timed(expiry, timed))?;
        Ok(())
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
            let state = Field::new(&fold.call.fingerprint, fold.call.state_type(), true);
            flow.slots.describe(fold.output, state.into());
            fold
        });
        let (folds, has_sessions) = (folds.collect(), self.has_sessions());
        let calls = self.calls.clone();
        let kinds = self.totals.values().enumerate();
        let irreversible = kinds.filter(|(_, (_, kind, _))| !kind.subtracts()).map(|(at, _)| at);
        let irreversible = self.is_corrected.then(|| irreversible.collect());
        Aggregate {
            keys,
            totals,
            distinct,
            folds,
            expiry,
            has_sessions,
            slides: None,
            irreversible,
            calls,
            branch,
        }
    }

    /// The event time of its groups, which come out once the watermark is `expiry.after` past it.
    fn timed(&self, expiry: Expiry, of_rows: Timed) -> Planned<BTreeMap<String, Timed>> {
        let Some((name, kept)) = self.ordered_keys().nth(expiry.column) else {
            return Ok(BTreeMap::new());
        };
        let time = event_time(kept.read())?;
        let own = Timed { time, lag: expiry.after, last_end: None, ..of_rows };
        let mut all = vec![(name.clone(), own.clone())];
        if kept.input.data_type.is_nested() {
            all.push((format!("window_time({name})"), own.clone()));
            let start = own.length.map(|length| ("start", own.lag.saturating_add(length - 1)));
            for (part, lag) in start.into_iter().chain([("end", own.lag.saturating_sub(1))]) {
                let time = explained(part, vec![kept.read()], |mut it| field(it.remove(0), part))?;
                all.push((format!("{name}.{part}"), Timed { time, lag, ..own.clone() }));
            }
        }
        let named =
            |(name, it): (String, Timed)| (Term::new(it.time.clone(), name).fingerprint, it);
        Ok(all.into_iter().map(named).collect())
    }
}

/// `value`, but NULL in the rows that do not pass `filter`.
pub fn only_if(filter: Option<&Expr>, value: Expr) -> Expr {
    let Some(filter) = filter else { return value };
    let data_type = value.data_type.clone();
    Expr::new(Node::Case, vec![filter.clone(), value, Expr::null(&data_type)], data_type)
}
