//! Asks the cluster which partitions there are, and what each of them holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use wasmhost_core::Result;

use super::bounds::OffsetSpec;
use super::positions::{Extent, Next, Partition};
use super::subscription::Subscription;
use crate::kafka::client::{Listener, hear_reports};
use crate::kafka::cluster::{CALL, Cluster, refresh};
use crate::kafka::native;

/// The subscribed partitions, each with the id of its topic; and in words, those that are missing.
pub struct Found {
    pub partitions: BTreeMap<Partition, String>,
    pub missing: Vec<String>,
    pub leaderless: BTreeSet<Partition>,
}

/// The partitions, if the cluster answers; and the time to wait, unless each of them has a leader.
pub fn with_leaders(
    cluster: &Cluster,
    subscription: &Subscription,
) -> Result<(Option<Found>, Option<Duration>)> {
    let began = Instant::now();
    Ok(match partitions(cluster, subscription) {
        Ok(found) => {
            let pause = found.leaderless.first().map(|of| cluster.tolerate_leaderless(of, began));
            (Some(found), pause.transpose()?)
        }
        Err(error) => (None, Some(cluster.tolerate_error("look up the topics", began, &error)?)),
    })
}

/// The partitions, once each of them has a leader.
pub fn await_leaders(cluster: &Cluster, subscription: &Subscription) -> Result<Found> {
    loop {
        match with_leaders(cluster, subscription)? {
            (Some(found), None) => {
                cluster.answered();
                return Ok(found);
            }
            (_, pause) => cluster.watch.control.pause(pause.unwrap_or_default()),
        }
    }
}

fn partitions(cluster: &Cluster, subscription: &Subscription) -> KafkaResult<Found> {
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
        leaderless: BTreeSet::new(),
    };
    for (topic, description) in described {
        for number in subscription.partitions(&topic, description.partitions) {
            let partition = Partition { topic: topic.as_str().into(), number };
            if description.leaderless.contains(&number) {
                found.leaderless.insert(partition.clone());
            }
            if (0..description.partitions).contains(&number) {
                found.partitions.insert(partition, description.id.clone());
            } else {
                found.missing.push(partition.to_string());
            }
        }
    }
    Ok(found)
}

/// Makes sure that the consumer knows of these partitions, and of their leaders.
pub fn introduce<'a>(
    consumer: &BaseConsumer<Listener>,
    partitions: impl Iterator<Item = &'a Partition>,
) -> KafkaResult<()> {
    let topics: BTreeSet<&str> = partitions.map(|partition| &*partition.topic).collect();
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
                first: firsts.get(partition)?.offset,
                end: *ends.get(partition)?,
            },
        ))
    });
    Ok(extents.collect())
}

/// The offset of the place in each partition that has one of `extents`.
pub fn resolve(
    cluster: &Cluster,
    consumer: &BaseConsumer<Listener>,
    places: &BTreeMap<&Partition, OffsetSpec>,
    extents: &BTreeMap<Partition, Extent>,
) -> Result<BTreeMap<Partition, i64>> {
    let times =
        places.iter().filter_map(|(of, place)| Some((*of, Offset::Offset(place.as_time()?))));
    let times = cluster.insist("look up the offsets", || offsets(consumer, times.clone()))?;
    let resolved = extents.iter().filter_map(|(partition, extent)| {
        let offset = match places.get(partition)? {
            OffsetSpec::Earliest => extent.first,
            OffsetSpec::Latest => extent.end.offset,
            OffsetSpec::Offset(offset) => *offset,
            OffsetSpec::Time(_) => times.get(partition).unwrap_or(&extent.end).offset,
        };
        Some((partition.clone(), offset))
    });
    Ok(resolved.collect())
}

/// Where these partitions end now.
pub fn ends<'a>(
    cluster: &Cluster,
    partitions: impl Iterator<Item = &'a Partition> + Clone,
) -> KafkaResult<BTreeMap<Partition, Next>> {
    hear_reports(&cluster.probe);
    offsets(&cluster.probe, partitions.clone().map(|of| (of, Offset::End)))
        .inspect_err(|_| _ = introduce(&cluster.probe, partitions))
}

/// Resolves a place or a time for each partition. A time that no record has reached gives nothing.
pub fn offsets<'a>(
    consumer: &BaseConsumer<Listener>,
    asked: impl Iterator<Item = (&'a Partition, Offset)>,
) -> KafkaResult<BTreeMap<Partition, Next>> {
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

pub fn list_with_epochs<'a>(
    places: impl Iterator<Item = (&'a Partition, Next)> + Clone,
) -> KafkaResult<TopicPartitionList> {
    let mut list = list(places.clone().map(|(of, next)| (of, Offset::Offset(next.offset))))?;
    native::set_leader_epochs(&mut list, places.map(|(_, next)| next.epoch));
    Ok(list)
}

/// The entries that have a real offset.
pub fn unlist(list: &TopicPartitionList) -> BTreeMap<Partition, Next> {
    let entries = list.elements().into_iter().zip(native::leader_epochs(list));
    let entries = entries.filter_map(|(entry, epoch)| {
        let Offset::Offset(offset) = entry.offset() else { return None };
        let partition = Partition { topic: entry.topic().into(), number: entry.partition() };
        Some((partition, Next { offset, epoch }))
    });
    entries.collect()
}
