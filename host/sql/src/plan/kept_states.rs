//! The states that a query keeps for plugins.

use arrow::datatypes::Fields;
use wasmhost_functions::expr::Slot;

use super::{Graph, Operator, OperatorId, PluginCall};

/// Those of one call, which have a store to themselves.
pub struct KeptStates<'a> {
    /// The call.
    pub call: &'a PluginCall,
    /// What the store's keys are packed from.
    pub keys: Fields,
    /// Whether they reach a later operator, which keeps them as a column of the planned type.
    pub are_copied: bool,
}

impl Graph {
    /// In the order of their stores.
    pub fn kept_states(&self) -> Vec<KeptStates<'_>> {
        let of_operators = self.operators.iter().map(|(id, operator)| match operator {
            Operator::Scan(it) => {
                vec![KeptStates { call: &it.call, keys: it.key_fields.clone(), are_copied: false }]
            }
            Operator::Aggregate(it) => Vec::from_iter(it.folds.iter().map(|fold| KeptStates {
                call: &fold.call,
                keys: it.keys.iter().map(|key| key.field.clone()).collect(),
                are_copied: self.outlasts_next_operator(*id, fold.output),
            })),
            _ => Vec::new(),
        });
        of_operators.flatten().collect()
    }

    fn outlasts_next_operator(&self, operator: OperatorId, slot: Slot) -> bool {
        self.path_from(operator).skip(1).any(|edge| edge.live.contains(&slot))
    }
}
