//! The states of plugins while a batch is under way.

use super::turnstile::Ticket;
use crate::Result;
use crate::checkpoint::{ChangedStates, Checkpoint, store_name};
use crate::operators::stateful::States;

/// What the batch has changed, over what the checkpoint holds.
pub struct BatchStates<'a> {
    checkpoint: &'a mut Checkpoint,
    pub changed: ChangedStates,
}

impl<'a> BatchStates<'a> {
    pub fn new(checkpoint: &'a mut Checkpoint) -> Self {
        Self { checkpoint, changed: ChangedStates::default() }
    }
}

/// One chunk's turn at them.
pub type Turn<'a, 'b, 'c> = Ticket<'a, &'b mut BatchStates<'c>>;

/// A turn, and the name of the query that takes it.
impl States for (&Turn<'_, '_, '_>, &str) {
    fn load(&self, meaning: &str, keys: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let (turn, query) = self;
        turn.enter(|BatchStates { checkpoint, changed }| {
            checkpoint.states(changed, &store_name(query, meaning), keys)
        })
    }

    fn save(&self, meaning: &str, keys: &[&[u8]], states: &[&[u8]]) {
        let ((turn, query), pairs) = (self, keys.iter().copied().zip(states.iter().copied()));
        turn.enter(|batch| batch.changed.set(&store_name(query, meaning), pairs));
    }
}
