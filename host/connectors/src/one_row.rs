//! The source of a SELECT without FROM: one record without columns, once in the life of a checkpoint.

use std::collections::BTreeMap;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use wasmhost_core::connector::{
    Backlog, Chunk, Connector, Context, Decoded, Original, Poll, Progress, Replay, Source, Split,
    Taken, Watch,
};
use wasmhost_core::declaration::{Abilities, Declaration, ONE_ROW, OptionReader};
use wasmhost_core::{Failures, Result};

/// The key of its position.
const GIVEN: &str = "given";

#[derive(Default)]
pub struct OneRow {
    is_given: bool,
    is_stored: bool,
}

impl Connector for OneRow {
    fn name(&self) -> &'static str {
        ONE_ROW
    }

    fn abilities(&self) -> Abilities {
        Abilities { source: true, ..Abilities::default() }
    }

    fn source(
        &self,
        _: &Declaration,
        _: &mut OptionReader,
        _: &mut Context,
    ) -> Option<Box<dyn Source>> {
        Some(Box::new(Self::default()))
    }
}

impl Source for OneRow {
    fn schema(&self) -> SchemaRef {
        Schema::empty().into()
    }

    fn open(&mut self, positions: BTreeMap<String, String>, _: &Watch) -> Result<()> {
        (self.is_given, self.is_stored) =
            (positions.contains_key(GIVEN), positions.contains_key(GIVEN));
        Ok(())
    }

    fn poll(&mut self) -> Result<Poll> {
        Ok(if self.is_given { Poll::Ended } else { Poll::Ready })
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        Ok((!std::mem::replace(&mut self.is_given, true)).then(record))
    }

    fn behind(&self) -> Vec<Split> {
        Vec::new()
    }

    fn backlog(&self) -> Option<Backlog> {
        None
    }

    fn progress(&mut self) -> Result<Progress> {
        let is_news = self.is_given && !std::mem::replace(&mut self.is_stored, true);
        let positions = Vec::from_iter(is_news.then(|| (GIVEN.into(), Some("true".into()))));
        Ok(Progress { positions, refusals: Vec::new() })
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        Records(records.len()).decode()
    }

    fn replay(&self) -> Option<Box<dyn Replay>> {
        Some(Box::new(Again::default()))
    }
}

#[derive(Default)]
struct Again {
    is_wanted: bool,
    is_given: bool,
}

impl Replay for Again {
    fn extend(&mut self, positions: BTreeMap<String, String>, _: &Watch) -> Result<Vec<String>> {
        self.is_wanted = positions.contains_key(GIVEN);
        Ok(Vec::new())
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        Ok((self.is_wanted && !std::mem::replace(&mut self.is_given, true)).then(record))
    }

    fn behind(&self) -> Vec<Split> {
        Vec::new()
    }
}

fn record() -> Taken {
    Taken { chunk: Box::new(Records(1)), splits: vec![(Split::of(ONE_ROW), 0)] }
}

struct Records(usize);

impl Chunk for Records {
    fn size(&self) -> usize {
        0
    }

    fn decode(&self) -> Result<Decoded> {
        let length = RecordBatchOptions::new().with_row_count(Some(self.0));
        let rows = RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &length)?;
        Ok(Decoded { rows, failures: Failures::default() })
    }

    fn originals(&self, numbers: &[usize]) -> Vec<Original> {
        let record =
            Original { is_whole: true, ..Original::stand_in("the SELECT".into(), String::new()) };
        vec![record; numbers.len()]
    }
}
