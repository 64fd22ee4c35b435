//! The operators: one sibling for each kind in the plan.

mod aggregate;
mod distinct;
mod join;
mod keys;
mod plugin_state;
mod scan;
mod setup;
mod sort;

use wasmhost_core::Result;
use wasmhost_sql::plan;

pub use self::setup::Setup;
use crate::dataflow::operator::Operator;

pub fn new<'a>(spec: &'a plan::Operator, setup: Setup<'a, '_>) -> Result<Box<dyn Operator + 'a>> {
    Ok(match spec {
        plan::Operator::Aggregate(spec) => Box::new(aggregate::Aggregate::new(spec, setup)?),
        plan::Operator::Distinct(spec) => Box::new(distinct::Distinct::new(spec, setup)?),
        plan::Operator::Scan(spec) => Box::new(scan::Scan::new(spec, setup)?),
        plan::Operator::StreamJoin(spec) => Box::new(join::StreamJoin::new(spec, setup)?),
        plan::Operator::Sort(spec) => Box::new(sort::Sort::new(spec, setup)),
    })
}
