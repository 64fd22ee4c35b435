//! The partitions that a source reads, and how far it may go in each.

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

use super::positions::Partition;

pub struct Assigned {
    pub partition: Partition,
    /// The offset that this batch must stay below.
    pub limit: i64,
    /// The offset that this run must stay below: with `--once`, the partition's end at the start.
    pub end: i64,
}

#[derive(Default)]
pub struct Assignment {
    /// In the order of their partitions.
    pub all: Vec<Assigned>,
    /// Messages come in long runs of one partition, so the last one's split is tried first.
    last: usize,
}

impl Assignment {
    pub fn new(ends: impl Iterator<Item = (Partition, i64)>) -> Self {
        Self {
            all: ends.map(|(partition, end)| Assigned { partition, limit: 0, end }).collect(),
            last: 0,
        }
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> + Clone {
        self.all.iter().map(|split| &split.partition)
    }

    pub fn topics(&self) -> Vec<String> {
        let mut topics: Vec<String> = self.partitions().map(|of| of.topic.to_string()).collect();
        topics.dedup();
        topics
    }

    pub fn get(&self, partition: &Partition) -> Option<&Assigned> {
        self.all
            .binary_search_by(|split| split.partition.cmp(partition))
            .ok()
            .map(|at| &self.all[at])
    }

    pub fn of(&mut self, message: &BorrowedMessage) -> Option<&Assigned> {
        let wanted = (message.topic(), message.partition());
        let order =
            |split: &Assigned| (&*split.partition.topic, split.partition.number).cmp(&wanted);
        if self.all.get(self.last).is_none_or(|split| order(split).is_ne()) {
            self.last = self.all.binary_search_by(order).ok()?;
        }
        self.all.get(self.last)
    }

    /// The split with this number, if only one topic has such a partition.
    pub fn only(&self, number: i32) -> Option<&Assigned> {
        let mut candidates = self.all.iter().filter(|split| split.partition.number == number);
        candidates.next().filter(|_| candidates.next().is_none())
    }
}

/// Says in a line what is being read.
pub fn describe(splits: &Assignment) -> String {
    match splits.topics().as_slice() {
        [] => "there is no topic to read yet".into(),
        [topic] => format!("reading topic `{topic}`"),
        topics => format!("reading topics `{}`", topics.join("`, `")),
    }
}
