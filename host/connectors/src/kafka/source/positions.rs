//! How far each partition has been read, checked against what the cluster still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tracing::warn;
use wasmhost_engine::checkpoint::from_json;
use wasmhost_engine::{Error, Result};

use crate::Place;

/// Stored once the starting offsets have been resolved, even if there was no partition then.
const STARTED: &str = "started";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

/// What the checkpoint holds for a partition, under the key `topic:number`.
#[derive(Debug, Serialize, Deserialize)]
struct Position {
    /// The offset to read next.
    next: i64,
    topic_id: String,
}

/// A stored position for people, if it is a partition's.
pub fn describe(key: &str, stored: &str) -> Option<Place> {
    let ((topic, number), Position { next, .. }) =
        key.rsplit_once(':').zip(serde_json::from_str(stored).ok())?;
    Some(Place::Partition {
        topic: topic.into(),
        partition: number.parse().ok()?,
        next_offset: next,
    })
}

/// A partition as the cluster has it now.
pub struct Extent {
    pub topic_id: String,
    pub first: i64,
    pub end: i64,
}

#[derive(Default)]
pub struct Positions {
    pub has_started: bool,
    is_start_stored: bool,
    positions: BTreeMap<Partition, Position>,
    changed: BTreeSet<Partition>,
}

impl Positions {
    pub fn restore(mut stored: BTreeMap<String, String>) -> Result<Self> {
        let has_started = stored.remove(STARTED).is_some();
        let mut positions = BTreeMap::new();
        // Other keys were left by a source of this name that read files.
        for ((topic, number), position) in
            stored.iter().filter_map(|(key, at)| Some((key.rsplit_once(':')?, at)))
        {
            positions.insert(
                Partition { topic: topic.into(), number: from_json(number)? },
                from_json(position)?,
            );
        }
        Ok(Self { has_started, is_start_stored: has_started, positions, changed: BTreeSet::new() })
    }

    pub fn next(&self, partition: &Partition) -> Option<i64> {
        self.positions.get(partition).map(|position| position.next)
    }

    pub fn advance(&mut self, partition: &Partition, next: i64) {
        if let Some(position) =
            self.positions.get_mut(partition).filter(|position| position.next < next)
        {
            position.next = next;
            self.changed.insert(partition.clone());
        }
    }

    /// Makes sure that a partition can be read on from its position, or from `start` if it has
    /// none.
    pub fn settle(
        &mut self,
        partition: &Partition,
        extent: &Extent,
        start: i64,
        fail_on_loss: bool,
    ) -> Result<()> {
        let Extent { topic_id, first, end } = extent;
        let known = self.positions.get(partition);
        let (next, was) = known.map_or((start, topic_id), |known| (known.next, &known.topic_id));
        let loss = if was != topic_id {
            Some(format!(
                "the topic was deleted and created again; whatever it held from offset \
                 {next} on is gone"
            ))
        } else if next < *first {
            Some(format!("offsets {next} to {} are gone, and were never read", first - 1))
        } else if next > *end {
            Some(format!("it ends at offset {end}, but was to be read on from {next}"))
        } else if known.is_some() {
            return Ok(());
        } else {
            None
        };
        let next = match loss.map(|loss| {
            format!("partition {} of topic `{}`: {loss}", partition.number, partition.topic)
        }) {
            Some(loss) if fail_on_loss => {
                return Err(Error::Failed(format!(
                    "{loss}. Set failOnDataLoss = false to go on with what is there"
                )));
            }
            Some(loss) => {
                warn!("{loss}");
                if was == topic_id { next.clamp(*first, *end.max(first)) } else { *first }
            }
            None => next,
        };
        self.positions.insert(partition.clone(), Position { next, topic_id: topic_id.clone() });
        self.changed.insert(partition.clone());
        Ok(())
    }

    /// Whether this is the topic that was read before, as far as is known.
    pub fn is_same_topic(&self, partition: &Partition, topic_id: &str) -> bool {
        self.positions.get(partition).is_some_and(|position| position.topic_id == topic_id)
    }

    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let mut changes = Vec::new();
        for partition in std::mem::take(&mut self.changed) {
            let position = serde_json::to_string(&self.positions[&partition])?;
            changes.push((format!("{}:{}", partition.topic, partition.number), Some(position)));
        }
        if self.has_started && !std::mem::replace(&mut self.is_start_stored, true) {
            changes.push((STARTED.into(), Some("true".into())));
        }
        Ok(changes)
    }
}
