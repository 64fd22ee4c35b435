//! Event time: which columns a watermark vouches for, and the windows that are made of them.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use sqlparser::ast::{self, Select, SelectItem, Spanned};
use wasmhost_core::declaration::{Name, Watermark};
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::expr::{Expr, Node};
use wasmhost_functions::print::quote;
use wasmhost_functions::{constant_micros, field, last_end, window_length, window_time};

use super::Planned;
use super::binder::{Binder, explained};
use super::flow::{Flow, Term};
use super::group_by::written_keys;
use super::panes::Panes;
use super::query::Planner;
use super::scope::{self, Column, Reach};
use crate::plan::{Operation, Operator, Scan, WatermarkAssigner, WatermarkSpec};

pub const SESSION: &str = "session_window";

/// What is known of a column whose times are held to a watermark, or of a window over one.
#[derive(Clone)]
pub struct Timed {
    /// The time itself.
    pub time: Expr,
    /// The places of the watermarks that it depends on.
    pub watermarks: Vec<usize>,
    /// The longest of their delays.
    pub delay: i64,
    /// How far behind the watermark it may rightly be, because a join has held its row.
    pub lag: i64,
    /// For a window, how long it is, unless it is a session.
    pub length: Option<i64>,
    /// For a window that a row has just been put in, the end of the last of its windows.
    pub last_end: Option<Expr>,
}

/// The window that a SELECT has put its rows in.
pub struct Window {
    /// Its call. Bound again, `window(window, …)` would find the new column and not the old one.
    pub written: ast::Expr,
    pub fingerprint: String,
    pub column: Column,
    /// Present if its rows can be added up by pane.
    pub panes: Option<Panes>,
}

impl Timed {
    /// For a column that has the rows of two.
    pub fn either(self, other: Self, time: Expr) -> Self {
        let watermarks = [self.watermarks, other.watermarks].concat();
        Self {
            time,
            watermarks,
            delay: self.delay.max(other.delay),
            lag: self.lag.max(other.lag),
            length: None,
            last_end: None,
        }
    }
}

impl Planner<'_> {
    /// Applies the `WATERMARK` of the source or view that `flow` is all of.
    pub fn watermark(
        &mut self,
        flow: &mut Flow,
        owner: &Name,
        declared: &Watermark,
    ) -> Planned<()> {
        let (name, path) = (&declared.column, [ast::Ident::new(&declared.column.text)]);
        let refuse = |problem: &str| Diagnostic::new(problem).at(name.span);
        let (column, _) = scope::find(&flow.columns, &path)?
            .ok_or_else(|| scope::unknown(&flow.columns, &path).at(name.span))?;
        let Term { expr, fingerprint } = column.term.clone();
        if expr.data_type != types::timestamp() {
            let problem = format!(
                "a watermark needs a TIMESTAMP, and `{name}` is {}",
                types::name(&expr.data_type)
            );
            return Err(refuse(&problem)
                .help("convert it in a view, and put WATERMARK after the view's name"));
        } else if flow.weight.is_some() || flow.changes() && flow.level == 0 {
            return Err(refuse(
                "database changes correct the past, so they have a watermark only as a source with \
                 a PRIMARY KEY, for a temporal join",
            ));
        } else if flow.is_table || !flow.operators.values().all(passes_records_on) {
            return Err(refuse(
                "a watermark must come before any aggregate or join of streams, or a scan with \
                 timers, and is not for tables",
            ));
        }
        let delay = match &declared.delay {
            Some(delay) => constant_micros(&Binder::new(self, &[], "WATERMARK").term(delay)?.expr),
            None => Some(0),
        };
        let delay = delay
            .filter(|delay| *delay >= 0)
            .ok_or_else(|| refuse("its delay must be an interval of weeks or less"))?;

        let name = format!("{}.{}", owner.key(), name.key());
        let known = self.watermarks.iter().find(|watermark| watermark.name == name);
        let assigner = known.map_or(self.slots.next(), |it| it.assigner);
        let mut watermarks = Vec::new();
        for source in flow.sources() {
            let is_same = |it: &WatermarkSpec| (it.assigner, it.source) == (assigner, source);
            let known = self.watermarks.iter().position(is_same);
            watermarks.push(known.unwrap_or(self.watermarks.len()));
            if known.is_none() {
                let name = name.clone();
                self.watermarks.push(WatermarkSpec {
                    name,
                    assigner,
                    source,
                    delay,
                    is_used: false,
                });
            }
        }
        let (output, time) = self.slots.reserve(&expr.data_type);
        let input = flow.slot_of(expr);
        flow.add(Operation::Watermark(WatermarkAssigner { number: assigner, input, output }));
        flow.columns
            .iter_mut()
            .filter(|it| it.term.fingerprint == fingerprint)
            .for_each(|it| it.term.expr = time.clone());
        flow.timed.insert(
            fingerprint,
            Timed { time, watermarks, delay, lag: 0, length: None, last_end: None },
        );
        Ok(())
    }

    /// Has the rows whose time is late rejected, ahead of a step that forgets by that time.
    pub fn require_punctual(&mut self, flow: &mut Flow, timed: &Timed) {
        self.use_watermarks(timed);
        flow.guard(punctual(timed.time.clone(), timed.lag), "reject what is late");
    }

    /// The same ahead of an aggregate whose groups close once the watermark is `after` past their
    /// `key`. A row counts in those of its windows that are open, and is late if none is. A row that has a
    /// pane has no key yet.
    pub fn require_open(
        &mut self,
        flow: &mut Flow,
        timed: &Timed,
        key: Option<Expr>,
        after: i64,
    ) -> Planned<()> {
        let Some(last_end) = timed.last_end.clone() else {
            self.require_punctual(flow, timed);
            return Ok(());
        };
        self.use_watermarks(timed);
        let end = |key| explained("end", vec![key], |mut key| field(key.remove(0), "end"));
        let end = key.map_or(Ok(last_end.clone()), end)?;
        flow.guard(is_open([timed.time.clone(), end, last_end], after), "reject what is late");
        Ok(())
    }

    /// Has the query's watermark go by those that `timed` depends on.
    pub fn use_watermarks(&mut self, timed: &Timed) {
        timed.watermarks.iter().for_each(|at| self.watermarks[*at].is_used = true);
    }

    /// If the SELECT has a window among its keys or columns, makes a row of each that a row is in.
    pub fn window(&mut self, flow: &mut Flow, select: &Select) -> Planned<()> {
        let columns = select.projection.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        for mut written in written_keys(select).into_iter().chain(columns) {
            if let ast::Expr::CompoundFieldAccess { root, .. } = written {
                written = root;
            }
            let found = Binder::new(self, &flow.columns, "a window").reading(flow).windows(written);
            let Some((name, Term { expr, fingerprint }, arguments)) =
                found.map_err(|it| it.at(written.span()))?
            else {
                continue;
            };
            let timed = flow.timed.get(&arguments[0].fingerprint).cloned();
            // A row without a time is in no window, and would vanish. Whether it is late is asked
            // later.
            if let Some(timed) = &timed {
                flow.guard(punctual(timed.time.clone(), i64::MAX), "reject what has no time");
            }
            let (item, window) =
                self.slots.reserve(&types::item(&expr.data_type).unwrap_or(DataType::Null));
            // A window of groups is not the like one that their rows were in.
            let own = Term::new(window, fingerprint.clone() + &" of groups".repeat(flow.level));
            let array = flow.slot_of(expr.clone());
            let end = flow.slot_of(last_end(Expr::column(array, expr.data_type.clone()), 0));
            let panes = Panes::new(&own.fingerprint, &arguments, &expr, [array, item, end])?;
            if let Some(timed) = timed {
                let last_end = Some(Expr::column(end, types::timestamp()));
                let length =
                    window_length(arguments[1].expr.clone()).filter(|_| name.text != SESSION);
                flow.timed.insert(own.fingerprint.clone(), Timed { length, last_end, ..timed });
            }
            flow.add(Operation::Explode { array, item, outer: false, noun: "window" });
            flow.columns
                .iter_mut()
                .filter(|it| it.is(&name.text))
                .for_each(|it| it.reach = Reach::ByOwner);
            let column = Column { reach: Reach::ByName, ..Column::new(name, own) };
            flow.columns.push(column.clone());
            self.window = Some(Window { written: written.clone(), fingerprint, column, panes });
            break;
        }
        Ok(())
    }
}

/// Whether the rows that leave an operator are still those of a chunk's records.
fn passes_records_on(operator: &Operator) -> bool {
    matches!(
        operator,
        Operator::Changelog(_) | Operator::Distinct(_) | Operator::Scan(Scan { timers: None, .. })
    )
}

/// A time as it is, or the last microsecond of a window.
pub fn event_time(time: Expr) -> Planned<Expr> {
    match time.data_type.is_nested() {
        true => explained("window_time", vec![time], |mut one| window_time(one.remove(0))),
        false => Ok(time),
    }
}

/// Of a row's time, the end of its window and that of its last: whether its window is open, which it is
/// until the watermark is `after` past its end. The row fails if its last is not.
fn is_open(times: [Expr; 3], after: i64) -> Expr {
    let inputs = times.into_iter().chain([Expr::leaf(Node::Watermark, types::timestamp())]);
    Expr::call(inputs.collect(), DataType::Boolean, move |inputs, failures| {
        let arrays = inputs.arrays()?;
        let [ends, lasts, watermarks] =
            [1, 2, 3].map(|at| arrays[at].as_primitive::<TimestampMicrosecondType>());
        let watermark = watermarks.iter().next().flatten().unwrap_or(i64::MIN);
        let is_open = |end: i64| end.saturating_add(after) > watermark;
        for row in (0..inputs.rows).filter(|row| !is_open(lasts.value(*row))) {
            let [time, watermark] = [0, 3].map(|at| quote(&arrays[at], row));
            let closed = format!("the watermark '{watermark}' has closed its window");
            failures.push(row, format!("it is late: its time is '{time}', and {closed}"));
        }
        Ok(Arc::new(BooleanArray::from_unary(ends, is_open)))
    })
}

/// True, but a row fails if its `time` is NULL, or more than `lag` behind the watermark.
fn punctual(time: Expr, lag: i64) -> Expr {
    let inputs = vec![time, Expr::leaf(Node::Watermark, types::timestamp())];
    Expr::call(inputs, DataType::Boolean, move |inputs, failures| {
        let (times, watermarks) = (inputs.array(0)?, inputs.array(1)?);
        let earliest =
            watermarks.as_primitive::<TimestampMicrosecondType>().value(0).saturating_sub(lag);
        for (row, time) in times.as_primitive::<TimestampMicrosecondType>().iter().enumerate() {
            match time {
                None => failures.push(row, "its event time is NULL"),
                Some(time) if time < earliest => {
                    let [time, watermark] = [&times, &watermarks].map(|it| quote(it, row));
                    failures.push(
                        row,
                        format!(
                            "it is late: its time '{time}' is behind the watermark '{watermark}'"
                        ),
                    );
                }
                Some(_) => {}
            }
        }
        Ok(Arc::new(BooleanArray::from(vec![true; inputs.rows])))
    })
}
