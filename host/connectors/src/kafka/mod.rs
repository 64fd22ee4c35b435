//! Kafka topics as sources and sinks. Only this module uses rdkafka.

mod client;
mod cluster;
mod jaas;
pub mod java;
mod native;
mod properties;
mod sink;
mod source;

pub use sink::{KafkaSink, is_message};
pub use source::{KafkaSource, Subscription, describe};

/// Parses the name of a topic.
fn topic(name: &str) -> Result<String, String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.starts_with("__") {
        return Err("topics that begin with `__` are Kafka's own".into());
    }
    if (1..=249).contains(&name.len()) && name.chars().all(is_legal) && name != "." && name != ".."
    {
        return Ok(name.into());
    }
    Err("a topic's name has 1 to 249 letters, digits, dots, dashes or underscores".into())
}
