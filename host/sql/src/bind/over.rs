//! Window functions: calls with OVER.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;
use sqlparser::ast::{
    self, NamedWindowDefinition, NamedWindowExpr, NullTreatment, Value, WindowSpec, WindowType,
};
use wasmhost_core::declaration::Name;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::builtins::Kind;
use wasmhost_functions::expr::{Expr, Slot};
use wasmhost_functions::{AggregateBuilder, Bound};

use super::binder::{Binder, builtin, builtin_kind, canonical_key, explained, operator, value};
use super::call::{has_inner_clauses, split, written_arguments};
use super::flow::{Flow, Term};
use super::frame::{Frame, whole_number, widened};
use super::later::Later;
use super::order::Order;
use super::query::Planner;
use super::time::{Timed, event_time};
use super::{Planned, refuse};
use crate::plan::{
    Change, Columns, FrameBound, Operator, Over, Partitions, Rank, Release, Slots, WindowFunction,
};

type AggregateFunction = fn(Vec<Expr>, &mut dyn AggregateBuilder) -> Bound;

/// The window functions of one SELECT that share a partition and an order.
pub struct Windows {
    fingerprint: String,
    partition: Vec<Term>,
    keys: Columns,
    pub order: Order,
    /// By their fingerprints, each with the slot of its result.
    functions: BTreeMap<String, (Slot, WindowFunction)>,
    checked: Vec<Slot>,
    /// Some frame takes in rows that come any number later.
    has_no_end: bool,
}

/// Whether it is one of the functions that exist only with OVER.
pub fn is_window_function(name: &str) -> bool {
    ["lag", "lead", "ntile", "percent_rank", "cume_dist"].contains(&name)
        || Rank::ALL.iter().any(|rank| rank.name() == name)
}

impl Windows {
    pub fn results(&self) -> impl Iterator<Item = Slot> {
        self.functions.values().map(|(slot, _)| *slot)
    }

    /// The slots that must be there before it.
    pub fn reads(&self) -> BTreeSet<Slot> {
        let shifted = self.functions.values().filter_map(|(_, function)| match function {
            WindowFunction::Shift(slot, _) => Some(slot),
            _ => None,
        });
        let order = self.order.keys.iter().map(|key| &key.slot);
        self.keys.slots.iter().chain(order).chain(&self.checked).chain(shifted).copied().collect()
    }

    /// Gives the result of `function`, which is known as `call`.
    fn add(&mut self, call: &str, function: WindowFunction, of: &DataType, slots: &Slots) -> Term {
        let term = Term::new(Expr::null(of), format!("{call} {}", self.fingerprint));
        let (slot, _) =
            self.functions.entry(term.fingerprint.clone()).or_insert((slots.next(), function));
        slots.describe(*slot, term.field());
        Term { expr: Expr::column(*slot, of.clone()), ..term }
    }

    /// The column whose watermark makes a row final, and whether that closes its whole partition.
    fn closing<'a>(&self, flow: &'a Flow) -> Option<(&Term, &'a Timed, bool)> {
        let timed = |term: &Term| flow.timed.get(&term.fingerprint);
        let of_partition = self.partition.iter().find_map(|it| Some((it, timed(it)?, true)));
        let first =
            self.order.terms.first().filter(|_| !self.has_no_end && !self.order.keys[0].descending);
        let of_order = first.and_then(|it| Some((it, timed(it)?, false)));
        // Sessions sort by their starts, and close by their ends.
        let is_session = |(it, timed, _): &(&Term, &Timed, bool)| {
            it.expr.data_type.is_nested() && timed.length.is_none()
        };
        of_partition.or(of_order.filter(|it| !is_session(it)))
    }
}

/// Takes the totals of one call of an aggregate.
struct WindowCall<'a> {
    later: &'a mut Later,
    window: usize,
    arguments: String,
    frame: &'a Frame,
    slots: &'a Slots,
}

impl AggregateBuilder for WindowCall<'_> {
    fn keep(&mut self, name: &str, accumulator: Accumulator, input: Expr) -> Bound {
        let checked = self.later.slot_of(input.clone(), self.slots);
        let call = format!("{name}({}) {}", self.arguments, self.frame.fingerprint);
        let of = input.data_type.clone();
        let windows = &mut self.later.windows[self.window];
        windows.checked.push(checked);
        windows.has_no_end |= self.frame.has_no_end;
        let total = WindowFunction::Total(accumulator, input, self.frame.bounds);
        Ok(windows.add(&format!("{call} as {}", types::name(&of)), total, &of, self.slots).expr)
    }

    fn values_end_at(&mut self, _: usize) {}
}

impl Binder<'_, '_> {
    /// One of the functions that exist only with OVER.
    pub fn window_function(&mut self, name: &Name, written: &ast::Function) -> Planned<Term> {
        let key = name.key();
        self.within_window(name, written, |binder, window, spec| {
            if spec.order_by.is_empty() {
                return Err(Diagnostic::new(format!("`{name}` needs ORDER BY within its OVER")));
            }
            refuse(&[(spec.window_frame.is_some(), &format!("a frame for `{name}`"))])?;
            match (&*key, Rank::ALL.into_iter().find(|rank| rank.name() == key)) {
                ("lag" | "lead", _) => binder.shift(&key, written, window),
                ("ntile", _) => binder.ntile(written, window),
                _ if !written_arguments(written).is_empty() => {
                    Err(Diagnostic::new(format!("`{name}` takes no arguments")))
                }
                (_, Some(rank)) => Ok(binder.rank(rank, window)),
                ("percent_rank", _) => binder.percent_rank(window),
                _ => binder.cume_dist(window),
            }
        })
    }

    pub fn rank(&mut self, rank: Rank, window: usize) -> Term {
        let (call, function) = (format!("{}()", rank.name()), WindowFunction::Rank(rank));
        self.later.windows[window].add(&call, function, &DataType::Int32, &self.planner.slots)
    }

    pub fn window_aggregate(
        &mut self,
        name: &Name,
        function: AggregateFunction,
        written: &ast::Function,
    ) -> Planned<Term> {
        self.within_window(name, written, |binder, window, spec| {
            let order = binder.later.windows[window].order.clone();
            let frame = binder.frame(spec.window_frame.as_ref(), &order)?;
            let arguments = binder.aggregated(name, true, written)?;
            binder.total(&name.key(), function, arguments, window, &frame)
        })
    }

    /// `lag(value[, offset[, default]])`, or `lead`.
    fn shift(&mut self, name: &str, written: &ast::Function, window: usize) -> Planned<Term> {
        let mut arguments = self.arguments(written)?.into_iter().map(|(term, _)| term);
        let (Some(shifted), offset, default, None) =
            (arguments.next(), arguments.next(), arguments.next(), arguments.next())
        else {
            return Err(Diagnostic::new(format!(
                "`{name}` takes a value, an offset and a default"
            )));
        };
        let offset = offset.as_ref().map_or(Ok(1), whole_number)?;
        let by = if name == "lag" { -offset } else { offset };
        let yes = value(&Value::Boolean(true))?;
        if written.null_treatment == Some(NullTreatment::IgnoreNulls) {
            refuse(&[(by.abs() != 1, "IGNORE NULLS with an offset other than 1")])?;
            let (pick, frame) =
                if by < 0 { ("last", Frame::before()) } else { ("first", Frame::after()) };
            let found = self.total_named(pick, vec![shifted, yes], window, &frame)?;
            return builtin("coalesce", [found].into_iter().chain(default).collect());
        }
        let mut shift = |term: Term| {
            let (call, of) = (format!("{} by {by}", term.fingerprint), term.expr.data_type.clone());
            let slots = &self.planner.slots;
            let function = WindowFunction::Shift(self.later.column_of(term, slots), by);
            self.later.windows[window].add(&call, function, &of, slots)
        };
        match default {
            None => Ok(shift(shifted)),
            Some(default) => operator("CASE", vec![shift(yes), shift(shifted), default]),
        }
    }

    /// A call of a built-in aggregate, whatever a plugin has of that name.
    pub fn total_named(
        &mut self,
        name: &str,
        arguments: Vec<Term>,
        window: usize,
        frame: &Frame,
    ) -> Planned<Term> {
        let Some(Kind::Aggregate(function)) = builtin_kind(name) else {
            return Err(Diagnostic::unsupported(format!("`{name}`")));
        };
        self.total(name, function, arguments, window, frame)
    }

    fn total(
        &mut self,
        name: &str,
        function: AggregateFunction,
        arguments: Vec<Term>,
        window: usize,
        frame: &Frame,
    ) -> Planned<Term> {
        let slots = &self.planner.slots;
        let kept = |term: Term| match term.expr.as_constant() {
            Some(_) => term,
            None => {
                let slot = self.later.column_of(term.clone(), slots);
                Term { expr: Expr::column(slot, term.expr.data_type), ..term }
            }
        };
        let (exprs, names) = split(Vec::from_iter(arguments.into_iter().map(kept)));
        let (arguments, over) = (names.join(", "), &self.later.windows[window].fingerprint);
        let fingerprint = format!("{name}({arguments}) {} {over}", frame.fingerprint);
        let mut call = WindowCall { later: &mut self.later, window, arguments, frame, slots };
        Ok(Term::new(explained(name, exprs, |exprs| function(exprs, &mut call))?, fingerprint))
    }

    /// Runs `bind` with the place of the call's window among those of the SELECT.
    fn within_window(
        &mut self,
        name: &Name,
        written: &ast::Function,
        bind: impl FnOnce(&mut Self, usize, &WindowSpec) -> Planned<Term>,
    ) -> Planned<Term> {
        let Some(over) = &written.over else {
            return Err(Diagnostic::new(format!("`{name}` needs OVER")));
        };
        refuse(&[
            (written.filter.is_some(), "FILTER with OVER"),
            (has_inner_clauses(written), "DISTINCT with OVER"),
        ])?;
        let Some(named) = self.windows.take().filter(|_| self.variables.is_empty()) else {
            let rule = "OVER can stand only in SELECT, QUALIFY and ORDER BY, and not within a call \
                        of an aggregate or a window function";
            return Err(Diagnostic::new(rule).help("filter with QUALIFY, or use a subquery"));
        };
        let may_scan = std::mem::take(&mut self.may_scan);
        let spec = resolve(over, &named)?;
        let window = self.window_of(spec)?;
        let term = bind(self, window, spec)?;
        (self.windows, self.may_scan) = (Some(named), may_scan);
        self.totals_used += usize::from(self.is_trial);
        Ok(term)
    }

    fn window_of(&mut self, spec: &WindowSpec) -> Planned<usize> {
        let partition = spec.partition_by.iter().map(|it| self.term(it));
        let partition = partition.collect::<Planned<Vec<_>>>()?;
        let order =
            spec.order_by.iter().map(|it| Ok((widened(self.term(&it.expr)?)?, &it.options)));
        let order = order.collect::<Planned<_>>()?;
        let order = self.order(order)?;
        let names = Vec::from_iter(partition.iter().map(|it| it.fingerprint.as_str())).join(", ");
        let (by, level) = (order.fingerprint(), self.level);
        let fingerprint = format!("OVER (PARTITION BY {names} ORDER BY {by}) of level {level}");
        if let Some(known) = self.later.windows.iter().position(|it| it.fingerprint == fingerprint)
        {
            return Ok(known);
        }
        let keys = partition.iter().map(|term| {
            let key =
                Term { expr: canonical_key("PARTITION BY", term.expr.clone())?, ..term.clone() };
            Ok((self.later.column_of(key.clone(), &self.planner.slots), key.field()))
        });
        let (keys, (functions, checked, has_no_end)) =
            (keys.collect::<Planned<_>>()?, Default::default());
        self.later.windows.push(Windows {
            fingerprint,
            partition,
            keys,
            order,
            functions,
            checked,
            has_no_end,
        });
        Ok(self.later.windows.len() - 1)
    }
}

/// What stands in the brackets after OVER, or after the name that follows it.
fn resolve<'a>(
    over: &'a WindowType,
    named: &'a [NamedWindowDefinition],
) -> Planned<&'a WindowSpec> {
    let name = match over {
        WindowType::NamedWindow(name) => name,
        WindowType::WindowSpec(spec) => {
            refuse(&[(spec.window_name.is_some(), "a window that extends another")])?;
            return Ok(spec);
        }
    };
    match named.iter().find(|it| it.0.value.to_lowercase() == name.value.to_lowercase()) {
        Some(NamedWindowDefinition(_, NamedWindowExpr::WindowSpec(spec)))
            if spec.window_name.is_none() =>
        {
            Ok(spec)
        }
        Some(_) => Err(Diagnostic::unsupported("a window that extends another")),
        None => Err(Diagnostic::new(format!("there is no window `{name}`")).at(name.span)),
    }
}

impl Planner<'_> {
    /// Takes the rows of `flow` through the functions of one window.
    pub fn over(&mut self, flow: &mut Flow, windows: Windows) -> Planned<()> {
        refuse(&[(flow.weight.is_some(), "OVER on weighted rows")])?;
        let closing = windows.closing(flow).filter(|_| !self.findings.is_complete);
        let closing = closing.map(|(term, timed, closes)| (term.clone(), timed.clone(), closes));
        let mut release = None;
        flow.timed.clear();
        if let Some((term, timed, closes_partition)) = closing {
            let timed = Timed { time: event_time(term.expr)?, last_end: None, ..timed };
            self.require_punctual(flow, &timed);
            let (time, after) = (flow.slot_of(timed.time.clone()), timed.lag.saturating_add(1));
            release = Some(Release { time, after, closes_partition });
            // A row that waits for later ones may be any way behind the watermark.
            let mut ends = windows.functions.values().map(|(_, function)| function.frame()[1]);
            if closes_partition || !ends.any(|end| matches!(end, FrameBound::Rows(1..))) {
                flow.timed.insert(term.fingerprint, timed);
            }
        }
        let is_number = |it: &WindowFunction| matches!(it, WindowFunction::Rank(Rank::RowNumber));
        if let Some((number, _)) = windows.functions.iter().find(|(_, (_, it))| is_number(it)) {
            let key = windows.partition.iter().map(|it| &it.fingerprint).chain([number]);
            flow.keys.push(key.cloned().collect());
        }
        let results = self.slots.columns(windows.results());
        let Windows { keys, order, functions, checked, .. } = windows;
        let (order_text, columns, branch) =
            (order.fingerprint(), Columns::default(), self.branch());
        let rows = Partitions { keys, order: order.keys, order_text, columns, release, branch };
        let functions = functions.into_values().map(|(_, function)| function).collect();
        let change = if release.is_some() { Change::Append } else { Change::Upsert };
        flow.pass_through(Operator::Over(Over { rows, results, functions, checked }), None, change);
        flow.level += 1;
        Ok(())
    }
}
