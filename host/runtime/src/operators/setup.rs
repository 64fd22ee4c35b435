//! What an operator is made with.

use wasmhost_core::pool::Pool;
use wasmhost_core::{Error, Result};
use wasmhost_functions::expr::Slot;
use wasmhost_sql::plan::{Change, Edge, Graph, Operation, OperatorId, Origin};
use wasmhost_state::Store;

use crate::dataflow::serials::Serials;

pub struct Setup<'a, 'b> {
    pub plan: &'a Graph,
    pub id: OperatorId,
    /// Its own come first.
    pub stores: &'b mut dyn Iterator<Item = Store>,
    /// It has as many threads as there are workers.
    pub pool: &'b Pool,
    pub serials: &'b Serials,
}

impl<'a> Setup<'a, '_> {
    /// The next of the stores that its plan [lists](wasmhost_sql::plan::Operator::stores).
    pub fn store(&mut self) -> Result<Store> {
        self.stores.next().ok_or_else(|| Error::Internal("an operator has no store".into()))
    }

    /// The slots that are needed of it, in order.
    pub fn live(&self) -> &'a [Slot] {
        self.edge().map_or(&[], |edge| &edge.live)
    }

    /// The kind of change that it is to give.
    pub fn change(&self) -> Change {
        self.edge().map_or(Change::Append, |edge| edge.change)
    }

    /// Whether rows can be taken back from it.
    pub fn is_corrected(&self) -> bool {
        self.plan.is_corrected(self.id)
    }

    /// Whether its rows are joined to a table before they reach another operator.
    pub fn meets_table(&self) -> bool {
        let mut steps = self.edge().into_iter().flat_map(|edge| &edge.steps);
        steps.any(|step| step.operation.any(&|it| matches!(it, Operation::Join(_))))
    }

    /// Whether its rows need [ids](crate::dataflow::operator::Ids).
    pub fn has_ledger(&self) -> bool {
        self.edge().is_some_and(|edge| edge.ledger.is_some())
    }

    fn edge(&self) -> Option<&'a Edge> {
        self.plan.edges_from(Origin::Operator(self.id)).next()
    }
}
