//! How far each partition has been read, checked against what the cluster still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use rdkafka::message::{BorrowedMessage, Message};
use serde::{Deserialize, Serialize};
use tracing::warn;
use wasmhost_core::{Error, Result, from_json};

use crate::kafka::native;

/// Stored once the starting offsets have been resolved, even if there was no partition then. It holds the
/// JSON of the options that gave them, or until format 5 [`UNKNOWN_START`].
const STARTED: &str = "started";
const UNKNOWN_START: &str = "true";

/// A topic's id of all zeros, in base 64. A broker gives it when it knows no other.
const UNKNOWN_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic `{}`", self.number, self.topic)
    }
}

/// A place between two records of a partition.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Next {
    /// The offset to read next.
    #[serde(rename = "next")]
    pub offset: i64,
    /// A leader epoch in which the log had reached that offset. If a later leader says that this
    /// epoch ended sooner, the log was truncated. Format 1 has none.
    #[serde(rename = "leader_epoch", skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i32>,
}

impl Next {
    pub fn after(message: &BorrowedMessage) -> Self {
        Self { offset: message.offset().saturating_add(1), epoch: native::leader_epoch(message) }
    }

    /// The same, but no further than `end`.
    pub fn up_to(self, end: i64) -> Self {
        Self { offset: self.offset.min(end), ..self }
    }
}

/// What the checkpoint holds for a partition, under the key `topic:number`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    #[serde(flatten)]
    pub next: Next,
    topic_id: String,
    /// The offset that the job began with. It is not known if that was before format 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<i64>,
}

/// The partition that a position is stored for, and the offset to read next there.
pub fn next_offset(key: &str, stored: &str) -> Option<(Partition, i64)> {
    let (topic, number) = key.rsplit_once(':')?;
    let Position { next, .. } = serde_json::from_str(stored).ok()?;
    Some((Partition { topic: topic.into(), number: number.parse().ok()? }, next.offset))
}

/// A partition as the cluster has it now.
pub struct Extent {
    pub topic_id: String,
    pub first: i64,
    /// With the epoch of its present leader.
    pub end: Next,
}

pub struct Positions {
    pub has_started: bool,
    /// What is under [`STARTED`], and what is to go there.
    stored_start: Option<String>,
    start: Option<String>,
    fails_on_loss: bool,
    positions: BTreeMap<Partition, Position>,
    changed: BTreeSet<Partition>,
}

impl Positions {
    pub fn restore(mut stored: BTreeMap<String, String>, fails_on_loss: bool) -> Result<Self> {
        let stored_start = stored.remove(STARTED);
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
        let changed = BTreeSet::new();
        let has_started = stored_start.is_some();
        Ok(Self { has_started, stored_start, start: None, fails_on_loss, positions, changed })
    }

    /// Whether the job began with other options than these. If it has not begun, they will be stored.
    pub fn has_other_start(&mut self, start: String) -> bool {
        match self.stored_start.as_deref() {
            None | Some(UNKNOWN_START) => self.start = Some(start),
            Some(stored) => return stored != start,
        }
        false
    }

    pub fn all(&self) -> &BTreeMap<Partition, Position> {
        &self.positions
    }

    /// Has a partition be read from `offset`, wherever it stood.
    pub fn rewind(&mut self, partition: &Partition, topic_id: &str, offset: i64) {
        let (next, topic_id) = (Next { offset, epoch: None }, topic_id.into());
        self.positions.insert(partition.clone(), Position { next, topic_id, origin: None });
    }

    pub fn get(&self, partition: &Partition) -> Option<Next> {
        self.positions.get(partition).map(|position| position.next)
    }

    pub fn has_topic(&self, topic: &Arc<str>) -> bool {
        self.positions.contains_key(&Partition { topic: topic.clone(), number: 0 })
    }

    pub fn advance(&mut self, partition: &Partition, next: Next) {
        if self.get(partition).is_some_and(|now| now.offset < next.offset) {
            self.move_to(partition, next);
        }
    }

    fn move_to(&mut self, partition: &Partition, next: Next) {
        if let Some(position) = self.positions.get_mut(partition) {
            position.next = next;
            self.changed.insert(partition.clone());
        }
    }

    /// Stops the job for a `loss` of data, or if that is not wanted, goes on from `next`.
    pub fn lose(&mut self, partition: &Partition, loss: &str, next: Next) -> Result<()> {
        if self.fails_on_loss {
            return Err(Error::Failed(format!(
                "{partition}: {loss}. Set failOnDataLoss = false to go on with what is there"
            )));
        }
        warn!("{partition}: {loss}");
        self.move_to(partition, next);
        Ok(())
    }

    /// Makes sure that a partition's position is within its `extent`. One that has none is given
    /// `start`.
    pub fn settle(&mut self, partition: &Partition, extent: &Extent, start: i64) -> Result<()> {
        let Extent { topic_id, first, end } = extent;
        let known = self.positions.get(partition);
        let is_another = known.is_some() && !self.is_same_topic(partition, topic_id);
        let next = known.map_or(start, |known| known.next.offset);
        let epoch = known.and_then(|known| known.next.epoch).or(end.epoch);
        let topic_id = match known {
            Some(known) if topic_id == UNKNOWN_ID => known.topic_id.clone(),
            _ => topic_id.clone(),
        };
        let origin = match known {
            Some(_) if is_another => Some(*first),
            Some(known) => known.origin,
            None => Some(start.max(*first)),
        };
        let position = Position { next: Next { offset: next, epoch }, topic_id, origin };
        if known != Some(&position) {
            self.positions.insert(partition.clone(), position);
            self.changed.insert(partition.clone());
        }
        let (loss, offset) = if is_another {
            let loss = format!(
                "the topic was deleted and created again; whatever it held from offset {next} on \
                 is gone"
            );
            (loss, *first)
        } else if next < *first {
            (format!("offsets {next} to {} are gone, and were never read", first - 1), *first)
        } else if next > end.offset {
            let loss =
                format!("it ends at offset {}, but was to be read on from {next}", end.offset);
            (loss, end.offset.max(*first))
        } else {
            return Ok(());
        };
        self.lose(partition, &loss, Next { offset, ..*end })
    }

    /// Whether this is the topic that was read before, as far as is known.
    pub fn is_same_topic(&self, partition: &Partition, topic_id: &str) -> bool {
        self.positions.get(partition).is_some_and(|Position { topic_id: known, .. }| {
            known == topic_id || known == UNKNOWN_ID || topic_id == UNKNOWN_ID
        })
    }

    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let mut changes = Vec::new();
        for partition in std::mem::take(&mut self.changed) {
            let position = serde_json::to_string(&self.positions[&partition])?;
            changes.push((format!("{}:{}", partition.topic, partition.number), Some(position)));
        }
        if let Some(start) = self.start.take_if(|_| self.has_started) {
            changes.push((STARTED.into(), Some(start)));
        }
        Ok(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_of_zeros_is_no_other_topic_and_does_not_displace_a_real_one() {
        let partition = Partition { topic: "t".into(), number: 0 };
        let stored = format!(r#"{{"next":2,"topic_id":"{UNKNOWN_ID}"}}"#);
        let mut positions = Positions::restore([("t:0".into(), stored)].into(), true).unwrap();
        let mut settle = |id: &str| {
            let end = Next { offset: 5, epoch: Some(3) };
            positions.settle(&partition, &Extent { topic_id: id.into(), first: 0, end }, 0)?;
            positions.take_changes()
        };
        let stored = r#"{"next":2,"leader_epoch":3,"topic_id":"real"}"#;
        assert_eq!(settle("real").unwrap(), [("t:0".into(), Some(stored.into()))]);
        assert_eq!(settle(UNKNOWN_ID).unwrap(), []);
        assert!(settle("other").unwrap_err().to_string().contains("created again"));
    }
}
