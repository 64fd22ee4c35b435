//! The operators: one sibling for each kind in the plan.
//!
//! They share a few parts. A `buffer` sorts the changes of a batch, an `outlet` gathers rows into pages,
//! a `bag` counts keys, `ordering` numbers rows, and `waiting` holds them for the watermark.

mod aggregate;
mod bag;
mod buffer;
mod changelog;
mod distinct;
mod distinct_within;
mod interval_join;
mod join;
mod keys;
mod ordering;
mod outlet;
mod over;
mod paired;
pub mod plugin_state;
mod scan;
mod setup;
mod sort;
mod temporal_join;
mod timed_scan;
mod top_n;
mod updates;
mod waiting;

use wasmhost_core::Result;
use wasmhost_sql::plan;

pub use self::setup::Setup;
use crate::dataflow::operator::Operator;

pub fn new<'a>(spec: &'a plan::Operator, setup: Setup<'a, '_>) -> Result<Box<dyn Operator + 'a>> {
    Ok(match spec {
        plan::Operator::Aggregate(spec) => Box::new(aggregate::Aggregate::new(spec, setup)?),
        plan::Operator::Distinct(spec) if let Some(within) = distinct_within::Spec::of(spec) => {
            Box::new(distinct_within::DistinctWithin::new(within, setup)?)
        }
        plan::Operator::Distinct(spec) => Box::new(distinct::Distinct::new(spec, setup)?),
        plan::Operator::Scan(spec @ plan::Scan { timers: Some(timers), .. }) => {
            Box::new(timed_scan::TimedScan::new(spec, timers, setup)?)
        }
        plan::Operator::Scan(spec) => Box::new(scan::Scan::new(spec, setup)?),
        plan::Operator::Changelog(spec) => Box::new(changelog::Changelog::new(spec, setup)?),
        plan::Operator::Join(spec) => Box::new(join::Join::new(spec, setup)?),
        plan::Operator::IntervalJoin(spec) => {
            Box::new(interval_join::IntervalJoin::new(spec, setup)?)
        }
        plan::Operator::TemporalJoin(spec) => {
            Box::new(temporal_join::TemporalJoin::new(spec, setup)?)
        }
        plan::Operator::Over(spec) => Box::new(over::Over::new(spec, setup)?),
        plan::Operator::TopN(spec) => Box::new(top_n::TopN::new(spec, setup)?),
        plan::Operator::Updates(spec) => Box::new(updates::Updates::new(spec, &setup)),
        plan::Operator::Sort(spec) => Box::new(sort::Sort::new(spec, setup)),
    })
}
