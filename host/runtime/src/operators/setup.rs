//! What an operator is made with.

use wasmhost_core::pool::Pool;
use wasmhost_core::{Error, Result};
use wasmhost_functions::expr::Slot;
use wasmhost_sql::plan::{Change, Edge, Graph, OperatorId, Origin};
use wasmhost_state::Store;

pub struct Setup<'a, 'b> {
    pub plan: &'a Graph,
    pub id: OperatorId,
    /// Its own come first.
    pub stores: &'b mut dyn Iterator<Item = Store>,
    /// It has as many threads as there are workers.
    pub pool: &'b Pool,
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

    fn edge(&self) -> Option<&'a Edge> {
        self.plan.edges_from(Origin::Operator(self.id)).next()
    }
}
