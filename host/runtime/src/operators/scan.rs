//! A plugin's scan: a result for each row, from that row and the state of its key.
//!
//! It sees records in the order of arrival. A call that fails rejects its record, and no row of that
//! record leaves a trace in any state.

use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan;

use super::keys::Keys;
use super::plugin_state::PluginStates;
use super::setup::Setup;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Emit, Operator, Outcome};
use crate::dataflow::stages::by_record;

pub struct Scan<'a> {
    spec: &'a plan::Scan,
    states: PluginStates<'a>,
}

impl<'a> Scan<'a> {
    pub fn new(spec: &'a plan::Scan, mut setup: Setup) -> Result<Self> {
        Ok(Self { spec, states: PluginStates::new(&spec.call, setup.store()?) })
    }
}

impl Operator for Scan<'_> {
    fn process(
        &self,
        _: usize,
        mut rows: Frame,
        _: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let keys = Keys::of(&rows.columns(&self.spec.keys)?, rows.rows())?;
        let arguments = rows.columns(&self.spec.call.arguments)?;
        let mut failures = Failures::default();
        context.await_turn();
        let callee = &self.states.callee;
        let before = self.states.load(&keys.packed(), context.plugins)?;
        let (after, results) =
            context.plugins.step(callee, &before, &keys.numbers, &arguments, &mut failures)?;
        let failures = by_record(&rows, failures);
        if !spend(&rows, &failures, context) {
            return Ok(Outcome::Again(failures));
        }
        self.states.save(&keys.packed(), &after)?;
        rows.set(self.spec.result, results);
        Ok(Outcome::Rows(rows, failures))
    }

    fn end_batch(&self, _: &BatchEnd, _: &mut Context, _: Emit) -> Result<()> {
        self.states.store.flush()
    }

    fn buffered_bytes(&self) -> usize {
        self.states.store.pending_bytes()
    }
}

/// Notes the records that are about to leave a trace in the states, and says whether they may. They
/// may not if a record that failed can have other rows, since those have changed the states.
pub fn spend(rows: &Frame, failures: &Failures, context: &mut Context) -> bool {
    let records = rows.records();
    if !failures.is_empty() && !records.is_sorted_by(|a, b| a < b) {
        return false;
    }
    let survives = failures.survivors(records.last().map_or(0, |last| *last as usize + 1));
    context.spent.extend(records.iter().filter(|record| survives.value(**record as usize)));
    true
}
