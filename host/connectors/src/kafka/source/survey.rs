//! Asks the cluster which partitions there are, and what each of them holds.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::positions::{Extent, Partition};
use super::subscription::Subscription;
use crate::kafka::client::Listener;
use crate::kafka::cluster::{CALL, Cluster, refresh};

/// The subscribed partitions, each with the id of its topic; and in words, those that are missing.
pub struct Found {
    pub partitions: BTreeMap<Partition, String>,
    pub missing: Vec<String>,
}

pub fn partitions(cluster: &Cluster, subscription: &Subscription) -> KafkaResult<Found> {
    let mut topics = subscription.named();
    if let Subscription::Pattern(_) = subscription {
        topics = cluster
            .topic_names()?
            .into_iter()
            .filter(|topic| subscription.includes(topic))
            .collect();
    }
    let described = cluster.describe(&topics)?;
    let absent = subscription.named().into_iter().filter(|topic| !described.contains_key(topic));
    let mut found = Found {
        partitions: BTreeMap::new(),
        missing: absent.map(|topic| format!("topic `{topic}`")).collect(),
    };
    for (topic, description) in described {
        for number in subscription.partitions(&topic, description.partitions) {
            if (0..description.partitions).contains(&number) {
                found.partitions.insert(
                    Partition { topic: topic.as_str().into(), number },
                    description.id.clone(),
                );
            } else {
                found.missing.push(format!("partition {number} of topic `{topic}`"));
            }
        }
    }
    Ok(found)
}

/// Makes sure that the consumer knows of all that was found.
pub fn introduce(consumer: &BaseConsumer<Listener>, found: &Found) -> KafkaResult<()> {
    let topics: BTreeSet<&str> =
        found.partitions.keys().map(|partition| &*partition.topic).collect();
    topics.into_iter().try_for_each(|topic| refresh(consumer.client(), topic).map(drop))
}

pub fn extents(
    consumer: &BaseConsumer<Listener>,
    found: &Found,
) -> KafkaResult<BTreeMap<Partition, Extent>> {
    let all = |at| offsets(consumer, found.partitions.keys().map(|partition| (partition, at)));
    let (firsts, ends) = (all(Offset::Beginning)?, all(Offset::End)?);
    let extents = found.partitions.iter().filter_map(|(partition, id)| {
        Some((
            partition.clone(),
            Extent {
                topic_id: id.clone(),
                first: *firsts.get(partition)?,
                end: *ends.get(partition)?,
            },
        ))
    });
    Ok(extents.collect())
}

/// Resolves a place or a time for each partition. A time that no record has reached gives nothing.
pub fn offsets<'a>(
    consumer: &BaseConsumer<Listener>,
    asked: impl Iterator<Item = (&'a Partition, Offset)>,
) -> KafkaResult<BTreeMap<Partition, i64>> {
    let asked = list(asked)?;
    if asked.count() == 0 {
        return Ok(BTreeMap::new());
    }
    let answers = consumer.offsets_for_times(asked, CALL)?;
    answers.elements().iter().try_for_each(|answer| answer.error())?;
    Ok(unlist(&answers))
}

pub fn list<'a>(
    offsets: impl Iterator<Item = (&'a Partition, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition(&partition.topic, partition.number).set_offset(offset)?;
    }
    Ok(list)
}

/// The entries that have a real offset.
pub fn unlist(list: &TopicPartitionList) -> BTreeMap<Partition, i64> {
    let entries = list.elements().into_iter().filter_map(|entry| match entry.offset() {
        Offset::Offset(offset) => {
            Some((Partition { topic: entry.topic().into(), number: entry.partition() }, offset))
        }
        _ => None,
    });
    entries.collect()
}
