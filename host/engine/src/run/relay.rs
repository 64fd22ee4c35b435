//! Takes what workers have made to the outputs in the order of their chunks, with little waiting.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::outputs::Outputs;
use super::turnstile::{Ticket, Turnstile};
use crate::Result;
use crate::connector::{Mark, Piece};
use crate::lock;

/// Once this many chunks have left their output to later ones, the next waits for its turn.
const MOST_LEFT: usize = 4;

/// Some of one chunk's output.
#[derive(Default)]
pub struct Made {
    /// Each with the place of its sink.
    pub pieces: Vec<(usize, Piece)>,
    /// The lines of rejected records.
    pub rejections: Vec<u8>,
}

pub struct Relay<'a> {
    batch: &'a Mark,
    outputs: Turnstile<&'a mut Outputs>,
    /// The output of chunks that were finished before their turn, by their numbers.
    left: Mutex<BTreeMap<u64, Made>>,
}

/// One chunk's place in the order.
pub struct Leg<'a, 'b> {
    relay: &'a Relay<'b>,
    ticket: Ticket<'a, &'b mut Outputs>,
    chunk: u64,
}

impl<'b> Relay<'b> {
    pub fn new(batch: &'b Mark, outputs: &'b mut Outputs) -> Self {
        Self { batch, outputs: Turnstile::new(outputs), left: Mutex::default() }
    }

    /// Each number must be taken exactly once.
    pub fn leg<'a>(&'a self, chunk: u64) -> Leg<'a, 'b> {
        Leg { relay: self, ticket: self.outputs.ticket(chunk), chunk }
    }

    /// Writes what the last of the batch's `chunks` have left.
    pub fn finish(&self, chunks: u64) -> Result<()> {
        self.leg(chunks).write(Made::default())
    }
}

impl Leg<'_, '_> {
    /// Waits for its turn.
    pub fn write(&self, made: Made) -> Result<()> {
        let Relay { batch, left, .. } = self.relay;
        self.ticket.enter(|outputs| {
            let earlier = Vec::from_iter(lock(left).extract_if(..self.chunk, |_, _| true));
            for Made { pieces, rejections } in earlier.into_iter().map(|it| it.1).chain([made]) {
                for (sink, piece) in pieces {
                    outputs.write(batch, sink, piece)?;
                }
                outputs.reject(batch, &rejections)?;
            }
            Ok(())
        })
    }

    /// Writes the last of its output, or leaves that to a later chunk if it would have to wait.
    pub fn finish(self, made: Made) -> Result<()> {
        if made.pieces.is_empty() && made.rejections.is_empty() {
            return Ok(());
        }
        if self.ticket.has_turn() || lock(&self.relay.left).len() >= MOST_LEFT {
            return self.write(made);
        }
        lock(&self.relay.left).insert(self.chunk, made);
        Ok(())
    }
}
