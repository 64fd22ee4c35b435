//! Gives each partition a position that it can be read on from, whatever has befallen it.

use std::collections::BTreeMap;

use rdkafka::consumer::BaseConsumer;
use wasmhost_core::Result;

use super::bounds::OffsetSpec;
use super::inspector::{Finding, Inspector};
use super::messages::Messages;
use super::positions::{Extent, Next, Partition, Positions};
use super::settings::Settings;
use super::subscription::Subscription;
use super::survey::{self, Found};
use crate::kafka::client::Listener;
use crate::kafka::cluster::Cluster;

pub struct Settling<'a> {
    pub cluster: &'a Cluster,
    pub consumer: &'a BaseConsumer<Listener>,
    pub settings: &'a Settings,
    pub positions: &'a mut Positions,
    /// The consumer has lost its place, perhaps at a batch that it could not read.
    pub suspects_damage: bool,
}

pub struct Settled {
    /// Where each partition ends now.
    pub ends: BTreeMap<Partition, Next>,
    /// Where the source's options have the run end in each, if they do.
    pub limits: BTreeMap<Partition, i64>,
    /// Rejections for batches that lie at the positions. Reading goes on after them.
    pub stand_ins: Messages,
}

impl Settling<'_> {
    /// It `is_first` if the run has not settled any before.
    pub fn settle(mut self, found: &Found, is_first: bool) -> Result<Settled> {
        let Self { cluster, consumer, .. } = self;
        let places = found
            .partitions
            .keys()
            .map(|partition| Ok((partition, self.start_of(partition)?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let extents = cluster.insist("look up the offsets", || {
            survey::introduce(consumer, found.partitions.keys())?;
            survey::extents(consumer, found)
        })?;
        let starts = survey::resolve(cluster, consumer, &places, &extents)?;
        let stand_ins = self.inspect(&extents)?;
        for (partition, extent) in &extents {
            self.positions.settle(partition, extent, starts[partition])?;
        }
        let mut limits = BTreeMap::new();
        if let Some(end) = &self.settings.end {
            // One that has appeared since the run began is not read in any case.
            let places = extents.keys().filter(|of| is_first || end.place(of).is_ok());
            let places = places.map(|of| Ok((of, end.place(of)?))).collect::<Result<_>>()?;
            limits = survey::resolve(cluster, consumer, &places, &extents)?;
        }
        self.positions.has_started = true;
        let ends = extents.into_iter().map(|(partition, extent)| (partition, extent.end)).collect();
        Ok(Settled { ends, limits, stand_ins })
    }

    /// Where to begin in a partition, if it has no position.
    fn start_of(&self, partition: &Partition) -> Result<OffsetSpec> {
        if !self.positions.has_started {
            return Ok(self.settings.start.place(partition)?);
        }
        let is_newly_named = match self.settings.subscription {
            Subscription::Topics(_) => !self.positions.has_topic(&partition.topic),
            Subscription::Pattern(_) => false,
            Subscription::Partitions(_) => true,
        };
        // Any other was created after the first start, so all that it ever held is the job's.
        Ok(if is_newly_named { OffsetSpec::Earliest } else { OffsetSpec::Offset(0) })
    }

    /// Deals with logs that were truncated, and with batches that cannot be read.
    fn inspect(&mut self, extents: &BTreeMap<Partition, Extent>) -> Result<Messages> {
        let mut stand_ins = Messages::new(&self.settings.columns);
        let doubts = extents.iter().filter_map(|(of, extent)| {
            self.doubtful(of, extent).map(|position| (of.clone(), position))
        });
        let doubts: BTreeMap<_, _> = doubts.collect();
        if doubts.is_empty() {
            return Ok(stand_ins);
        }
        let inspector = Inspector { cluster: self.cluster, settings: self.settings, extents };
        for (partition, finding) in &inspector.look(&doubts)? {
            let (offset, Extent { first, end, .. }) =
                (doubts[partition].offset, &extents[partition]);
            let at = |offset| Next { offset, epoch: end.epoch };
            let after = || inspector.end_of_batch(partition, finding, offset);
            match finding {
                Finding::Truncated(from) => {
                    let from = from.unwrap_or(*first).max(*first);
                    let loss = format!(
                        "its log was truncated, as by an unclean leader election; {} had been \
                         read, and other records may now have those offsets",
                        offsets(from, offset)
                    );
                    self.positions.lose(partition, &loss, at(from))?;
                }
                Finding::Damaged(cause) if offset < end.offset => {
                    let after = if self.settings.fail_on_loss { offset + 1 } else { after()? };
                    let loss = format!("{} cannot be read: {cause}", offsets(offset, after));
                    self.positions.lose(partition, &loss, at(after))?;
                }
                Finding::Unpackable(_) if offset < end.offset => {
                    let after = after()?;
                    let reason = format!(
                        "the batch of {} cannot be unpacked, or not within \
                         kafka.receive.message.max.bytes, which is {}",
                        offsets(offset, after),
                        self.settings.max_message_bytes
                    );
                    stand_ins.push_stand_in(partition, offset, at(after), reason);
                }
                _ => {}
            }
        }
        Ok(stand_ins)
    }

    /// The position in a partition, if it takes a look to know that reading can go on from there.
    fn doubtful(&self, partition: &Partition, extent: &Extent) -> Option<Next> {
        let next = self.positions.get(partition)?;
        let is_same = self.positions.is_same_topic(partition, &extent.topic_id);
        let has_new_leader = next.epoch.is_some() && next.epoch != extent.end.epoch;
        let may_be_truncated = has_new_leader && next.offset > extent.first;
        let is_unread = (extent.first..extent.end.offset).contains(&next.offset);
        (is_same && (may_be_truncated || self.suspects_damage && is_unread)).then_some(next)
    }
}

/// Those from `first` on that are below `end`, in words.
fn offsets(first: i64, end: i64) -> String {
    match end - 1 {
        last if last > first => format!("offsets {first} to {last}"),
        _ => format!("offset {first}"),
    }
}
