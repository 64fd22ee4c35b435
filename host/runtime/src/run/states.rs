//! The states of a job while a batch is under way.

use wasmhost_core::Result;
use wasmhost_state::{Change, ChangedStates, Checkpoint, store_name};

use super::buffers::{self, Buffers};
use super::turnstile::Ticket;
use crate::operators::buffer::Buffer;
use crate::operators::stateful::States;
use crate::operators::stream_join::StreamJoin;

/// What the batch has changed, over what the checkpoint holds.
pub struct BatchStates<'a> {
    checkpoint: &'a mut Checkpoint,
    pub changed: ChangedStates,
    pub buffers: &'a mut Buffers,
    /// What those took when it began.
    bytes_before: usize,
}

impl<'a> BatchStates<'a> {
    pub fn new(checkpoint: &'a mut Checkpoint, buffers: &'a mut Buffers) -> Self {
        Self {
            checkpoint,
            changed: ChangedStates::default(),
            bytes_before: buffers::bytes(buffers),
            buffers,
        }
    }

    /// About how much more memory they take than when the batch began.
    pub fn growth(&self) -> usize {
        self.changed.bytes() + buffers::bytes(self.buffers).saturating_sub(self.bytes_before)
    }
}

/// One chunk's turn at them.
pub type Turn<'a, 'b, 'c> = Ticket<'a, &'b mut BatchStates<'c>>;

/// A turn, and the query that takes it.
pub struct QueryTurn<'t, 'a, 'b, 'c> {
    pub turn: &'t Turn<'a, 'b, 'c>,
    pub place: usize,
    pub name: &'t str,
}

impl States for QueryTurn<'_, '_, '_, '_> {
    fn load(&self, fingerprint: &str, keys: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        self.turn.enter(|BatchStates { checkpoint, changed, .. }| {
            checkpoint.states(changed, &store_name(self.name, fingerprint), keys)
        })
    }

    fn save(&self, fingerprint: &str, states: &mut dyn Iterator<Item = Change>) {
        self.turn.enter(|batch| batch.changed.set(&store_name(self.name, fingerprint), states));
    }

    fn buffers(&self, join: &StreamJoin, borrow: &mut dyn FnMut(&mut [Buffer; 2])) {
        self.turn.enter(|batch| borrow(buffers::of(batch.buffers, self.place, join)));
    }
}
