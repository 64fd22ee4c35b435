//! Reads the partitions of a source a second time, each from where the job began to where it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use wasmhost_core::connector::{Poll, Replay, Split, Taken, Watch};
use wasmhost_core::{Error, Result};

use super::bounds::{Bound, OffsetSpec};
use super::positions::{Extent, Partition, Position, Positions};
use super::reader::Reader;
use super::settings::Settings;
use super::survey;
use crate::kafka::cluster::Cluster;

const MAX_SLEEP: Duration = Duration::from_millis(50);

pub struct KafkaReplay {
    settings: Arc<Settings>,
    reader: Option<Reader>,
    /// Where each partition will have been read to once the reader has ended.
    planned: BTreeMap<Partition, i64>,
    /// Those that go on after that.
    longer: Vec<Partition>,
}

impl KafkaReplay {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, reader: None, planned: BTreeMap::new(), longer: Vec::new() }
    }

    /// The next offset to read in a partition, if that is known.
    fn next_in(&self, of: &Partition, stored: &Position, extent: &Extent) -> Option<i64> {
        let by_options = || match self.settings.start.place(of) {
            Ok(OffsetSpec::Offset(offset)) => Some(offset),
            // If some has aged out, too few records will show that.
            Ok(OffsetSpec::Earliest) => Some(extent.first),
            _ => None,
        };
        self.planned.get(of).copied().or(stored.origin).or_else(by_options)
    }
}

impl Replay for KafkaReplay {
    fn extend(
        &mut self,
        positions: BTreeMap<String, String>,
        watch: &Watch,
    ) -> Result<Vec<String>> {
        let cluster = Cluster::new(&self.settings.properties, watch)?;
        let found = survey::await_leaders(&cluster, &self.settings.subscription)?;
        let extents = cluster.insist("look up the offsets", || {
            survey::introduce(&cluster.probe, found.partitions.keys())?;
            survey::extents(&cluster.probe, &found)
        })?;
        let stored = Positions::restore(positions, true)?;
        let mut gone = Vec::from_iter(
            stored.all().keys().filter(|of| !extents.contains_key(of)).map(Partition::to_string),
        );
        let mut starts = Positions::restore(BTreeMap::new(), true)?;
        let mut ends = BTreeMap::<String, BTreeMap<_, _>>::new();
        self.longer.clear();
        for (of, extent) in &extents {
            let (mut from, mut until) = (extent.first, extent.first);
            match stored.all().get(of) {
                Some(_) if !stored.is_same_topic(of, &extent.topic_id) => gone.push(of.to_string()),
                Some(position) => {
                    until = position.next.offset;
                    match self.next_in(of, position, extent) {
                        Some(next) if next < from.min(until) => {
                            gone.push(format!("offsets {next} to {} of {of}", from.min(until) - 1))
                        }
                        Some(next) => from = next.clamp(from, extent.end.offset.max(from)),
                        None => gone.push(format!("the offset at which the job began in {of}")),
                    }
                    self.planned.insert(of.clone(), until);
                }
                None => {}
            }
            starts.rewind(of, &extent.topic_id, from);
            ends.entry(of.topic.to_string())
                .or_default()
                .insert(of.number, OffsetSpec::Offset(until));
            self.longer.extend((until < extent.end.offset).then(|| of.clone()));
        }
        starts.has_started = true;
        let end = Some(Bound::Each(ends));
        let settings =
            Settings { end, max_messages: usize::MAX, ..Settings::clone(&self.settings) };
        settings.columns.payload.iter().try_for_each(|it| it.open(watch))?;
        self.reader = Some(Reader::open(settings.into(), starts, watch)?);
        Ok(gone)
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        while let Some(reader) = &mut self.reader {
            if let Some(taken) = reader.next_chunk()? {
                return Ok(Some(taken));
            }
            let control = reader.cluster.watch.control.clone();
            match reader.poll()? {
                Poll::Ready => {}
                Poll::Ended => self.reader = None,
                Poll::Idle(_) if control.is_stopping() => return Err(Error::Stopped),
                Poll::Idle(wait) => control.sleep(wait.min(MAX_SLEEP)),
            }
        }
        Ok(None)
    }

    fn behind(&self) -> Vec<Split> {
        self.reader.iter().flat_map(Reader::behind).chain(&self.longer).map(Split::of).collect()
    }

    fn note_time(&mut self, split: Split, micros: i64) {
        self.reader.iter_mut().for_each(|reader| reader.pacing.note_time(split, micros));
    }
}
