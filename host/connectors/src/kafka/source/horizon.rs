//! Where the partitions of a table ended when a batch began, and so how far it must be read first.

use std::collections::BTreeMap;
use std::time::Instant;

use wasmhost_core::Result;

use super::positions::Partition;
use super::reader::Reader;
use super::survey;
use crate::kafka::cluster::CALL;

#[derive(Default)]
pub struct Horizon {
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
        let partitions = reader.unfinished().map(|(of, _)| of);
        let ends =
            cluster.insist("look up the offsets", || survey::ends(cluster, partitions.clone()))?;
        self.asked = Some(Instant::now());
        Ok(ends.into_iter().map(|(of, end)| (of, end.offset)).collect())
    }
}
