//! Which partitions a source reads.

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
