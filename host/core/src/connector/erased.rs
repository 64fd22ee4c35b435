//! Hides the type of a sink's parts from the runtime.

use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::rebuild::{Condition, Replacement};
use super::sink::{
    CommitId, Encoder, Held, Opening, Part, Payload, Refused, Sink, SinkStatus, Staged,
};
use crate::{Error, Failures, Result};

/// `sink` as the runtime holds it.
pub fn erase<P: Payload>(sink: impl Sink<P> + 'static) -> Box<dyn Sink> {
    Box::new(ErasedSink(Box::new(sink)))
}

struct ErasedSink<P>(Box<dyn Sink<P>>);

struct ErasedEncoder<P>(Arc<dyn Encoder<P>>);

struct ErasedReplacement<P>(Box<dyn Replacement<P>>);

impl<P: Payload> Encoder for ErasedEncoder<P> {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<Part>> {
        let parts = self.0.encode(rows, failures)?;
        Ok(parts.into_iter().map(|part| Box::new(part) as Part).collect())
    }
}

impl<P: Payload> Sink for ErasedSink<P> {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::new(ErasedEncoder(self.0.encoder()))
    }

    fn peek(&self) -> Result<SinkStatus> {
        self.0.peek()
    }

    fn open(&mut self, opening: &Opening) -> Result<SinkStatus> {
        self.0.open(opening)
    }

    fn discard(&mut self) -> Result<()> {
        self.0.discard()
    }

    fn write(&mut self, batch: &CommitId, part: Part) -> Result<()> {
        self.0.write(batch, own(part)?)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        self.0.stage(batch)
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        self.0.publish(batch, staged)
    }

    fn held(&self) -> Result<Option<Held>> {
        self.0.held()
    }

    fn roll(&mut self) {
        self.0.roll();
    }

    fn to_replace(&mut self, condition: Option<&dyn Condition>) -> Result<Option<String>> {
        self.0.to_replace(condition)
    }

    fn gap(&self, condition: Option<&dyn Condition>) -> Result<Option<String>> {
        self.0.gap(condition)
    }

    fn replacement(
        &mut self,
        condition: Option<Arc<dyn Condition>>,
    ) -> Result<Box<dyn Replacement>> {
        Ok(Box::new(ErasedReplacement(self.0.replacement(condition)?)))
    }
}

impl<P: Payload> Replacement for ErasedReplacement<P> {
    fn write(&mut self, batch: &CommitId, part: Part) -> Result<()> {
        self.0.write(batch, own(part)?)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        self.0.stage(batch)
    }
}

fn own<P: Payload>(part: Part) -> Result<P> {
    let own = (part as Box<dyn Any>).downcast().map(|part| *part);
    own.map_err(|_| Error::Internal("a sink was given a part of another".into()))
}
