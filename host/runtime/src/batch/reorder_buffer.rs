//! Takes what workers have made to the outputs in the order of their chunks, with little waiting.

use std::collections::BTreeMap;
use std::sync::Mutex;

use wasmhost_core::connector::{CommitId, Part};
use wasmhost_core::{Result, lock};
use wasmhost_sql::plan::SinkId;

use super::turnstile::{Ticket, Turnstile};
use crate::output::BatchOutput;

/// Once this many chunks have left their output to later ones, the next waits for its turn.
const MAX_LEFT: usize = 4;

/// Some of one chunk's output.
#[derive(Default)]
pub struct ChunkOutput {
    pub parts: Vec<SinkPart>,
    /// The lines of rejected records.
    pub rejections: Vec<u8>,
}

pub struct SinkPart {
    pub sink: SinkId,
    pub part: Part,
}

pub struct ReorderBuffer<'a> {
    batch: &'a CommitId,
    outputs: Turnstile<&'a mut dyn BatchOutput>,
    /// The output of chunks that were finished before their turn, by their numbers.
    left: Mutex<BTreeMap<u64, ChunkOutput>>,
}

/// One chunk's place in the order.
pub struct Permit<'a, 'b> {
    buffer: &'a ReorderBuffer<'b>,
    ticket: Ticket<'a, &'b mut dyn BatchOutput>,
}

impl<'b> ReorderBuffer<'b> {
    pub fn new(batch: &'b CommitId, outputs: &'b mut dyn BatchOutput) -> Self {
        Self { batch, outputs: Turnstile::new(outputs), left: Mutex::default() }
    }

    /// Each number must be taken exactly once.
    pub fn permit<'a>(&'a self, chunk: u64) -> Permit<'a, 'b> {
        Permit { buffer: self, ticket: self.outputs.ticket(chunk) }
    }

    /// Writes what the last of the batch's `chunks` have left.
    pub fn finish(&self, chunks: u64) -> Result<()> {
        self.permit(chunks).write(ChunkOutput::default())
    }
}

impl Permit<'_, '_> {
    /// Waits for its turn.
    pub fn write(&self, made: ChunkOutput) -> Result<()> {
        let ReorderBuffer { batch, left, .. } = self.buffer;
        self.ticket.enter(|outputs| {
            let earlier =
                Vec::from_iter(lock(left).extract_if(..self.ticket.number(), |_, _| true));
            for ChunkOutput { parts, rejections } in
                earlier.into_iter().map(|it| it.1).chain([made])
            {
                for SinkPart { sink, part } in parts {
                    outputs.write(batch, sink, part)?;
                }
                outputs.reject(batch, &rejections)?;
            }
            Ok(())
        })
    }

    /// Writes the last of its output, or leaves that to a later chunk if it would have to wait.
    pub fn finish(self, made: ChunkOutput) -> Result<()> {
        if made.parts.is_empty() && made.rejections.is_empty() {
            return Ok(());
        }
        if self.ticket.has_turn() || lock(&self.buffer.left).len() >= MAX_LEFT {
            return self.write(made);
        }
        lock(&self.buffer.left).insert(self.ticket.number(), made);
        Ok(())
    }
}
