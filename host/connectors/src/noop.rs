//! Spark's `noop` sink, which takes every row and keeps none, to time a query without its output.

use std::sync::Arc;

use arrow::array::RecordBatch;
use wasmhost_core::connector::{
    CommitId, Connector, Context, Encoder, Opening, Refused, Sink, SinkStatus, Staged, erase,
};
use wasmhost_core::declaration::{Abilities, OptionReader};
use wasmhost_core::output::Output;
use wasmhost_core::{Failures, Result};

pub struct Noop;

impl Connector for Noop {
    fn name(&self) -> &'static str {
        "noop"
    }

    fn abilities(&self) -> Abilities {
        Abilities { sink: true, ..Abilities::default() }
    }

    fn sink(&self, _: &Output, _: &mut OptionReader, _: &mut Context) -> Option<Box<dyn Sink>> {
        Some(erase(Self))
    }
}

impl Encoder<Vec<u8>> for Noop {
    fn encode(&self, _: &RecordBatch, _: &mut Failures) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }
}

impl Sink<Vec<u8>> for Noop {
    fn encoder(&self) -> Arc<dyn Encoder<Vec<u8>>> {
        Arc::new(Self)
    }

    fn peek(&self) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn open(&mut self, _: &Opening) -> Result<SinkStatus> {
        self.peek()
    }

    fn discard(&mut self) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &CommitId, _: Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn stage(&mut self, _: &CommitId) -> Result<Option<Staged>> {
        Ok(None)
    }

    fn publish(&mut self, _: &CommitId, _: &Staged) -> Result<Option<Refused>> {
        Ok(None)
    }
}
