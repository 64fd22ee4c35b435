//! Which partitions a source reads, and where a new job starts in them.

use std::collections::BTreeMap;

use regex::Regex;
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::OptionReader;

use crate::kafka::topic::topic;

#[derive(Debug, Clone)]
pub enum Subscription {
    Topics(Vec<String>),
    Pattern(Regex),
    Partitions(BTreeMap<String, Vec<i32>>),
}

impl Subscription {
    pub fn new(options: &mut OptionReader) -> Option<Self> {
        let names = ["subscribe", "subscribePattern", "assign"];
        if options.count_of(&names) != 1 {
            options.refuse(Diagnostic::new(
                "a Kafka source needs exactly one of `subscribe`, `subscribePattern` and `assign`",
            ));
        }
        let topics =
            options.get(names[0], |list| list.split(',').map(|name| topic(name.trim())).collect());
        let pattern = options.get(names[1], |pattern| {
            Regex::new(&format!("^(?:{pattern})$"))
                .map_err(|_| "expected a regular expression".into())
        });
        let partitions = options.get(names[2], |json| {
            let assigned: BTreeMap<String, Vec<i32>> = serde_json::from_str(json)
                .map_err(|_| r#"expected JSON such as {"fruit": [0, 1]}"#)?;
            if assigned.is_empty() || assigned.values().any(Vec::is_empty) {
                return Err("it assigns no partition".into());
            }
            assigned.keys().try_for_each(|name| topic(name).map(drop)).map(|()| assigned)
        });
        let distinct = |mut topics: Vec<String>| {
            topics.sort();
            topics.dedup();
            Self::Topics(topics)
        };
        topics.map(distinct).or(pattern.map(Self::Pattern)).or(partitions.map(Self::Partitions))
    }

    /// The topics that it names, which must exist. A pattern names none.
    pub fn named(&self) -> Vec<String> {
        match self {
            Self::Topics(topics) => topics.clone(),
            Self::Pattern(_) => Vec::new(),
            Self::Partitions(assigned) => assigned.keys().cloned().collect(),
        }
    }

    pub fn includes(&self, topic: &str) -> bool {
        match self {
            // Those with two underscores before them are Kafka's own.
            Self::Pattern(pattern) => pattern.is_match(topic) && !topic.starts_with("__"),
            _ => self.named().iter().any(|name| name == topic),
        }
    }

    /// The partitions to read of a topic that has `count`.
    pub fn partitions(&self, topic: &str, count: i32) -> Vec<i32> {
        match self {
            Self::Partitions(assigned) => assigned.get(topic).cloned().unwrap_or_default(),
            _ => (0..count).collect(),
        }
    }
}

/// Where a new checkpoint starts.
#[derive(Debug)]
pub enum Start {
    Everywhere(StartAt),
    Each(BTreeMap<String, BTreeMap<i32, StartAt>>),
}

#[derive(Debug, Clone, Copy)]
pub enum StartAt {
    Earliest,
    Latest,
    Offset(i64),
    /// The first record at or after these milliseconds since 1970.
    Time(i64),
}

impl Start {
    /// As in Spark, a timestamp wins over timestamps for each partition, and those over offsets.
    pub fn new(options: &mut OptionReader, default: StartAt) -> Self {
        let time = |millis: i64| (millis >= 0).then_some(StartAt::Time(millis));
        let timestamp = options.get("startingTimestamp", |millis| {
            millis
                .parse()
                .ok()
                .and_then(time)
                .map(Self::Everywhere)
                .ok_or("expected milliseconds since 1970".into())
        });
        let timestamps = options.get("startingOffsetsByTimestamp", |json| {
            Self::each(json, time)
                .ok_or(r#"expected JSON such as {"fruit": {"0": 1709214330000}}"#.into())
        });
        let offsets =
            options.get("startingOffsets", |text| match text.trim().to_lowercase().as_str() {
                "earliest" => Ok(Self::Everywhere(StartAt::Earliest)),
                "latest" => Ok(Self::Everywhere(StartAt::Latest)),
                _ => Self::each(text, |offset| match offset {
                    -2 => Some(StartAt::Earliest),
                    -1 => Some(StartAt::Latest),
                    _ => (offset >= 0).then_some(StartAt::Offset(offset)),
                })
                .ok_or(
                    r#"expected `earliest`, `latest` or JSON such as {"fruit": {"0": 23}}"#.into(),
                ),
            });
        timestamp.or(timestamps).or(offsets).unwrap_or(Self::Everywhere(default))
    }

    fn each(json: &str, place: impl Fn(i64) -> Option<StartAt>) -> Option<Self> {
        let numbers: BTreeMap<String, BTreeMap<i32, i64>> = serde_json::from_str(json).ok()?;
        let places = |of: BTreeMap<i32, i64>| {
            of.into_iter().map(|(partition, n)| Some((partition, place(n)?))).collect::<Option<_>>()
        };
        numbers
            .into_iter()
            .map(|(topic, of)| Some((topic, places(of)?)))
            .collect::<Option<_>>()
            .map(Self::Each)
    }

    pub fn place(&self, topic: &str, partition: i32) -> Result<StartAt, Diagnostic> {
        match self {
            Self::Everywhere(place) => Ok(*place),
            Self::Each(places) => {
                places.get(topic).and_then(|of| of.get(&partition)).copied().ok_or_else(|| {
                    Diagnostic::new(format!(
                        "the starting offsets leave out partition {partition} of topic `{topic}`"
                    ))
                    .help(
                        "list every partition; as an offset, -2 is the earliest and -1 the latest",
                    )
                })
            }
        }
    }
}

impl StartAt {
    pub fn as_time(self) -> Option<i64> {
        if let Self::Time(millis) = self { Some(millis) } else { None }
    }
}
