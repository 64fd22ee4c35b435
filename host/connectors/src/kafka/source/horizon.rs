//! Where the partitions of a table ended when a batch began, and so how far it must be read first.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::BaseConsumer;
use wasmhost_engine::Result;

use super::positions::Partition;
use super::reader::Reader;
use super::survey;
use crate::kafka::client::{Closing, Listener, client};
use crate::kafka::cluster::CALL;

#[derive(Default)]
pub struct Horizon {
    /// The reader's own consumer would not ask until its waiting fetch had come back.
    asker: Option<Closing<BaseConsumer<Listener>>>,
    ends: BTreeMap<Partition, i64>,
    asked: Option<Instant>,
}

impl Horizon {
    pub fn mark(&mut self, reader: &Reader) -> Result<()> {
        self.ends = self.ask(reader)?;
        Ok(())
    }

    pub fn is_reached(&mut self, reader: &Reader) -> Result<bool> {
        // A long wait may be for a broker that is down, or for records that are no more.
        if self.asked.is_some_and(|asked| asked.elapsed() > CALL) {
            let now = self.ask(reader)?;
            self.ends
                .iter_mut()
                .for_each(|(of, end)| *end = now.get(of).map_or(0, |it| *it.min(end)));
        }
        Ok(reader.unfinished().all(|(of, next)| self.ends.get(of).is_none_or(|end| next >= *end)))
    }

    fn ask(&mut self, reader: &Reader) -> Result<BTreeMap<Partition, i64>> {
        let cluster = &reader.cluster;
        let config = || cluster.properties.config(&[("isolation.level", "read_committed")], &[]);
        let asker = self.asker.take().map_or_else(|| client(&config(), Listener::default()), Ok)?;
        let asker = self.asker.insert(asker);
        let ends = cluster.insist("look up the offsets", || {
            // Its reports would pile up.
            while asker.poll(Duration::ZERO).is_some() {}
            survey::offsets(asker, reader.unfinished().map(|(of, _)| (of, Offset::End)))
        })?;
        self.asked = Some(Instant::now());
        Ok(ends)
    }
}
