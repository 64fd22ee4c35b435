//! A scan with timers, which adds rows to those that it is given.

use std::collections::BTreeSet;

use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::expr::{Expr, Slot};

use super::Planned;
use super::flow::Flow;
use super::later::{Later, check_scannable};
use super::query::Planner;
use super::time::Timed;
use crate::plan::{Change, Operator, Scan, ScanTimers, Slots};

impl Planner<'_> {
    /// Takes `flow` through `scan`, and leaves in `later` the columns that can wait until after it.
    /// Those are then computed for the timers' rows too.
    pub fn scan_with_timers(
        &mut self,
        flow: &mut Flow,
        mut scan: Scan,
        later: &mut Later,
    ) -> Planned<()> {
        let name = &scan.call.function.function.name;
        check_scannable(flow)?;
        if !(later.scans.is_empty() && later.windows.is_empty() && later.joins.is_empty()) {
            let problem = format!(
                "`{name}` has timers, which add rows, so its SELECT can have no other OVER and no \
                 subquery among its columns"
            );
            return Err(Diagnostic::new(problem).help("move those to a view before or after it"));
        }
        let (time_fingerprint, timed) = event_time(flow, name, &later.scanned)?;
        self.require_punctual(flow, &timed);
        let needed = needed_before(&scan, later, &self.slots);
        if later.explosion.iter().any(|(_, item)| needed.contains(item)) {
            return Err(Diagnostic::unsupported("a scan of a generator in the same SELECT"));
        }
        for (slot, expr) in later.columns.extract_if(.., |(slot, _)| needed.contains(slot)) {
            flow.compute(slot, expr);
        }

        let (time, lag) = (flow.slot_of(timed.time.clone()), timed.lag);
        let timed = Timed { time: Expr::column(time, types::timestamp()), ..timed };
        flow.timed = [(time_fingerprint.clone(), timed)].into();
        flow.keys.clear();
        scan.timers = Some(ScanTimers { time, lag, columns: Vec::new(), time_fingerprint });
        flow.pass_through(Operator::Scan(scan), None, Change::Append);
        Ok(())
    }
}

/// The column that the timers of `name` go by, and its fingerprint. A join may have left several,
/// and then it is the one among the function's `arguments`.
fn event_time(flow: &Flow, name: &str, arguments: &[String]) -> Planned<(String, Timed)> {
    let is_time = |it: &Timed| it.last_end.is_none() && it.time.data_type == types::timestamp();
    let mut times = Vec::from_iter(flow.timed.iter().filter(|(_, it)| is_time(it)));
    if times.is_empty() {
        let problem = format!("`{name}` has timers, so its rows need a watermark to fire them");
        return Err(Diagnostic::new(problem).help(
            "give its source or a view one, as in WATERMARK FOR at AS at - INTERVAL 10 SECONDS",
        ));
    } else if times.len() > 1 {
        times.retain(|(fingerprint, _)| arguments.contains(fingerprint));
    }
    let [(fingerprint, timed)] = times[..] else {
        let problem = format!("`{name}` has timers, and its rows have several event times");
        return Err(Diagnostic::new(problem).help("pass it exactly one of them as an argument"));
    };
    Ok((fingerprint.clone(), timed.clone()))
}

/// The slots that `scan` depends on, and the columns that repeat one of its keys. Such a key may be
/// an expression, whose inputs a timer's row lacks.
fn needed_before(scan: &Scan, later: &Later, slots: &Slots) -> BTreeSet<Slot> {
    let all = slots.columns(later.columns.iter().map(|(slot, _)| *slot));
    let keys = all.iter().filter(|(_, field)| scan.key_fields.find(field.name()).is_some());
    let mut needed = BTreeSet::from_iter(keys.map(|(slot, _)| slot));
    needed.extend(scan.keys.iter().chain(&scan.call.arguments));
    for (slot, expr) in later.columns.iter().rev() {
        if needed.contains(slot) {
            expr.reads(&mut needed);
        }
    }
    needed
}
