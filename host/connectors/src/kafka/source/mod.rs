//! Topics as a stream. The checkpoint says where to read; no consumer group has a say in it.
//!
//! A `survey` finds the partitions of the `subscription`, and `settling` gives each a position within
//! its log: one of the stored `positions`, or else the start that `bounds` names. The `inspector`
//! looks for truncated logs and damaged batches.
//!
//! The `reader` takes `messages` from its `splits`, which `pacing` keeps in step by event time. Their
//! `payload` gives the `columns`, and a rejected one keeps its `envelope`. The `mirror` copies offsets
//! to a consumer group. A table reads up to its `horizon`, and a `replay` reads again for a rebuild.

mod bounds;
mod columns;
mod envelope;
mod horizon;
mod inspector;
mod messages;
mod mirror;
mod pacing;
mod payload;
mod positions;
mod reader;
mod replay;
mod settings;
mod settling;
mod splits;
mod subscription;
mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use tracing::warn;
use wasmhost_core::connector::{
    Backlog, Context, Decoded, Log, Original, Poll, Progress, Replay, Source, Split, Taken, Watch,
};
use wasmhost_core::declaration::{Declaration, Kind, OptionReader, count, flag};
use wasmhost_core::{Diagnostic, Error, Result};

use self::bounds::{Bound, ENDING, OffsetSpec, STARTING};
use self::columns::Columns;
use self::horizon::Horizon;
use self::messages::Messages;
use self::positions::Positions;
use self::reader::Reader;
use self::replay::KafkaReplay;
use self::settings::Settings;
use super::properties::Properties;
pub use positions::next_offset;
pub use subscription::Subscription;

/// librdkafka's default for `receive.message.max.bytes`, within which it decompresses zstd.
const USUAL_MESSAGE_BYTES: usize = 100_000_000;

pub struct KafkaSource {
    settings: Arc<Settings>,
    reader: Option<Reader>,
    horizon: Horizon,
}

impl KafkaSource {
    pub fn new(
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Self> {
        let (properties, subscription) = (Properties::new(options), Subscription::new(options));
        // A table that began any later would lack rows, and must not do so unasked.
        let first =
            if declared.kind == Kind::Table { OffsetSpec::Offset(0) } else { OffsetSpec::Earliest };
        let start = Bound::new(STARTING, options).unwrap_or(Bound::Everywhere(first));
        let end = if declared.kind == Kind::Source { Bound::new(ENDING, options) } else { None };
        let topic = subscription.iter().flat_map(Subscription::named).next();
        let columns = Columns::new(declared, topic.as_deref(), options, context);
        let fail_on_loss = options.get("failOnDataLoss", flag).unwrap_or(true);
        let max_messages = options.get("maxOffsetsPerTrigger", count).unwrap_or(usize::MAX);
        let (properties, subscription, columns) = (properties?, subscription?, Arc::new(columns?));
        let group = properties.get("group.id").map_or_else(
            || format!("wasmhost.{}.{}", context.job, declared.name.key()),
            str::to_owned,
        );
        let max_message_bytes =
            properties.number("receive.message.max.bytes").unwrap_or(USUAL_MESSAGE_BYTES);
        let settings = Settings {
            properties,
            subscription,
            start,
            end,
            columns,
            fail_on_loss,
            max_messages,
            max_message_bytes,
            group,
        };
        Some(Self { settings: Arc::new(settings), reader: None, horizon: Horizon::default() })
    }

    /// Its brokers, and what it reads there.
    pub fn reads(&self) -> (String, Subscription) {
        (self.settings.properties.servers.clone(), self.settings.subscription.clone())
    }

    fn reader(&mut self) -> Result<&mut Reader> {
        opened(&mut self.reader)
    }
}

fn opened(reader: &mut Option<Reader>) -> Result<&mut Reader> {
    reader.as_mut().ok_or_else(|| Error::Internal("a source was used before it was opened".into()))
}

impl Log for KafkaSource {
    fn mark_end(&mut self) -> Result<()> {
        self.horizon.mark(opened(&mut self.reader)?)
    }

    fn has_reached_mark(&mut self) -> Result<bool> {
        self.horizon.is_reached(opened(&mut self.reader)?)
    }
}

impl Source for KafkaSource {
    fn schema(&self) -> SchemaRef {
        self.settings.columns.schema.clone()
    }

    fn open(&mut self, positions: BTreeMap<String, String>, watch: &Watch) -> Result<()> {
        self.settings.columns.payload.iter().try_for_each(|it| it.open(watch))?;
        if self.settings.end.is_some() && !watch.once {
            let problem = "`endingOffsets` and `endingTimestamp` are for a run that ends";
            return Err(Diagnostic::new(problem).help("pass --once, or leave them out").into());
        }
        let mut positions = Positions::restore(positions, self.settings.fail_on_loss)?;
        if positions.has_other_start(serde_json::to_string(&self.settings.start)?) {
            warn!(
                "the starting position in Kafka was edited, but is only for a new checkpoint: the job \
                 reads on from its stored offsets, unless it is told to --start-over"
            );
        }
        self.reader = Some(Reader::open(self.settings.clone(), positions, watch)?);
        Ok(())
    }

    fn poll(&mut self) -> Result<Poll> {
        self.reader()?.poll()
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        self.reader()?.next_chunk()
    }

    fn await_trigger(&mut self) -> Result<Duration> {
        self.reader()?.await_trigger()
    }

    fn is_catching_up(&self) -> bool {
        self.reader.as_ref().is_some_and(Reader::is_catching_up)
    }

    fn behind(&self) -> Vec<Split> {
        self.reader.iter().flat_map(Reader::behind).map(Split::of).collect()
    }

    fn partitions(&self) -> Vec<Split> {
        self.reader.iter().flat_map(Reader::growing).map(Split::of).collect()
    }

    fn note_time(&mut self, split: Split, micros: i64) {
        self.reader.iter_mut().for_each(|reader| reader.pacing.note_time(split, micros));
    }

    fn backlog(&self) -> Option<Backlog> {
        self.reader.as_ref().map(|reader| Backlog::Records(reader.lag()))
    }

    fn progress(&mut self) -> Result<Progress> {
        Ok(Progress { positions: self.reader()?.take_changes()?, refusals: Vec::new() })
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        Messages::decode_again(&self.settings.columns, records)
    }

    fn replay(&self) -> Option<Box<dyn Replay>> {
        Some(Box::new(KafkaReplay::new(self.settings.clone())))
    }

    fn committed(&mut self) {
        self.reader.iter_mut().for_each(Reader::committed);
    }
}
