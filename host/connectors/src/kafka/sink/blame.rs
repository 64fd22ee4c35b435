//! Which of the messages that were not delivered are themselves at fault.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::error::RDKafkaErrorCode as Code;
use serde_json::{Map, json};
use wasmhost_core::connector::Original;
use wasmhost_core::{IoContext, Result};

use super::outbox::{Message, Reader};

/// Messages that the broker will never take, by their numbers, each with the reason.
pub type Refusals = BTreeMap<usize, (Original, String)>;

/// A broker judges all messages that travel together as one, and need not say which it meant.
#[derive(Default)]
pub struct Blame {
    pub refusals: Refusals,
    /// One or more of these is invalid.
    pub suspects: Vec<usize>,
    /// The size of the largest message that was too large perhaps only in company.
    pub largest_crowded: Option<usize>,
}

/// `request_bytes` is the most that could travel together. `partitions` counts a topic's afresh.
pub fn assign(
    outbox: &Path,
    failures: &BTreeMap<usize, Code>,
    request_bytes: usize,
    partitions: impl Fn(&str) -> Result<i32>,
) -> Result<Blame> {
    let is_invalid = |code: &Code| matches!(code, Code::InvalidRecord | Code::InvalidTimestamp);
    let is_one_invalid = failures.values().filter(|code| is_invalid(code)).count() == 1;
    let (mut blame, mut counts) = (Blame::default(), HashMap::new());
    let mut reader = Reader::open(outbox).doing("read", outbox)?;
    for number in 0..failures.last_key_value().map_or(0, |(last, _)| last + 1) {
        let Some(message) = reader.next().doing("read", outbox)? else { break };
        let Some(code) = failures.get(&number) else { continue };
        let is_at_fault = match code {
            _ if is_invalid(code) && !is_one_invalid => {
                blame.suspects.push(number);
                continue;
            }
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                let crowded = Some(message.size().max(1)).filter(|size| *size < request_bytes);
                blame.largest_crowded = blame.largest_crowded.max(crowded);
                crowded.is_none()
            }
            // The producer may only not have heard yet that it was added.
            Code::UnknownPartition => {
                if !counts.contains_key(message.topic) {
                    counts.insert(message.topic.to_owned(), partitions(message.topic)?);
                }
                message.partition >= counts.get(message.topic).copied()
            }
            _ => is_invalid(code) || *code == Code::InvalidTopic,
        };
        if is_at_fault {
            let reason = format!("topic `{}` refuses its message: {code}", message.topic);
            blame.refusals.insert(number, (original(&message), reason));
        }
    }
    Ok(blame)
}

/// The record is no longer known by now, so its message stands in for it.
fn original(message: &Message) -> Original {
    let key = message.key.map(|key| BASE64_STANDARD.encode(key));
    let kafka = json!({"topic": message.topic, "key_base64": key});
    Original {
        position: format!("a message for {}", message.topic),
        bytes: message.value.unwrap_or_default().to_vec(),
        context: Map::from_iter([("kafka".into(), kafka)]).into(),
        is_whole: false,
    }
}
