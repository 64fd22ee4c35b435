//! All of a message but its value, as a rejected record holds it. That form must not change.

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::Timestamp;
use serde_json::{Map, Value, json};

use super::positions::Partition;

const FIELD: &str = "kafka";

pub type Headers = Vec<(String, Option<Vec<u8>>)>;

pub struct Envelope {
    pub partition: Partition,
    pub offset: i64,
    pub timestamp: Timestamp,
    pub key: Option<Vec<u8>>,
    pub headers: Headers,
    pub is_tombstone: bool,
}

/// As Spark numbers them.
pub fn timestamp_type(timestamp: Timestamp) -> i32 {
    match timestamp {
        Timestamp::NotAvailable => -1,
        Timestamp::CreateTime(_) => 0,
        Timestamp::LogAppendTime(_) => 1,
    }
}

impl Envelope {
    /// To hold the place of one that cannot be read.
    pub fn blank() -> Self {
        Self {
            partition: Partition { topic: "".into(), number: 0 },
            offset: 0,
            timestamp: Timestamp::NotAvailable,
            key: None,
            headers: Vec::new(),
            is_tombstone: true,
        }
    }

    pub fn into_context(self) -> Map<String, Value> {
        let encoded = |bytes: Option<Vec<u8>>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
        let headers = self.headers.into_iter();
        let headers =
            headers.map(|(name, value)| json!({"key": name, "value_base64": encoded(value)}));
        let kafka = json!({
            "topic": &*self.partition.topic,
            "partition": self.partition.number,
            "offset": self.offset,
            "timestamp_ms": self.timestamp.to_millis(),
            "timestamp_type": timestamp_type(self.timestamp),
            "key_base64": encoded(self.key),
            "headers": headers.collect::<Vec<_>>(),
            "tombstone": self.is_tombstone,
        });
        Map::from_iter([(FIELD.into(), kafka)])
    }

    pub fn from_context(context: &Map<String, Value>) -> Option<Self> {
        let kafka = context.get(FIELD)?;
        let decoded =
            |text: &Value| text.as_str().map(|it| BASE64_STANDARD.decode(it)).transpose().ok();
        let header = |it: &Value| Some((it["key"].as_str()?.into(), decoded(&it["value_base64"])?));
        let number = kafka["partition"].as_i64()?.try_into().ok()?;
        Some(Self {
            partition: Partition { topic: kafka["topic"].as_str()?.into(), number },
            offset: kafka["offset"].as_i64()?,
            timestamp: match (kafka["timestamp_type"].as_i64()?, kafka["timestamp_ms"].as_i64()) {
                (0, millis) => Timestamp::CreateTime(millis.unwrap_or(-1)),
                (1, millis) => Timestamp::LogAppendTime(millis.unwrap_or(-1)),
                _ => Timestamp::NotAvailable,
            },
            key: decoded(&kafka["key_base64"])?,
            headers: kafka["headers"].as_array()?.iter().map(header).collect::<Option<_>>()?,
            is_tombstone: kafka["tombstone"].as_bool()?,
        })
    }
}
