//! A broker enforces a quota by answering a request, and then ignoring its connection for a while.
//! The answer says for how long, and the rdkafka crate passes that on only in its statistics.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Deserialize;
use tracing::info;
use wasmhost_core::lock;

/// How often a producer must give its statistics, and be polled for them.
pub const INTERVAL: Duration = Duration::from_secs(1);

/// When the latest throttling ends, if there has been any.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

#[derive(Deserialize)]
struct Statistics {
    brokers: HashMap<String, Broker>,
}

#[derive(Deserialize)]
struct Broker {
    throttle: Milliseconds,
}

#[derive(Deserialize)]
struct Milliseconds {
    max: u32,
}

impl Throttle {
    pub fn note(&self, statistics: &[u8]) {
        let Ok(Statistics { brokers }) = serde_json::from_slice(statistics) else { return };
        let Some(longest @ 1..) = brokers.values().map(|it| it.throttle.max).max() else { return };
        let mut end = lock(&self.0);
        if end.is_none() {
            info!("a quota of Kafka's is throttling the sink");
        }
        *end = end.max(Some(Instant::now() + Duration::from_millis(longest.into())));
    }

    /// How much of the time `since` then has passed after the throttling.
    pub fn unexplained(&self, since: Instant) -> Duration {
        lock(&self.0).map_or(since, |end| end.max(since)).elapsed()
    }

    pub fn has_held(&self, since: Instant) -> bool {
        lock(&self.0).is_some_and(|end| end > since)
    }
}
