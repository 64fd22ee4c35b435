//! What the options of a source come to.

use std::sync::Arc;

use super::bounds::Bound;
use super::columns::Columns;
use super::subscription::Subscription;
use crate::kafka::properties::{Config, Properties};

const CONSUMER_DEFAULTS: [(&str, &str); 6] = [
    // Otherwise the search for the group's coordinator spins while all brokers are down.
    ("enable.sparse.connections", "false"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    // The default of a second would stall a consumer that has only just filled its queue.
    ("fetch.queue.backoff.ms", "5"),
    ("queued.max.messages.kbytes", "32768"),
    // A fetch that is waiting for data holds up any other request on its connection.
    ("fetch.wait.max.ms", "250"),
];

#[derive(Clone)]
pub struct Settings {
    pub properties: Properties,
    pub subscription: Subscription,
    pub start: Bound,
    /// Only for a run that ends by itself.
    pub end: Option<Bound>,
    pub columns: Arc<Columns>,
    pub fail_on_loss: bool,
    pub max_messages: usize,
    pub max_message_bytes: usize,
    /// The consumer group that progress is mirrored to.
    pub group: String,
}

impl Settings {
    pub fn consumer_config(&self, more: &[(&str, &str)]) -> Config {
        let fixed = [
            ("group.id", self.group.as_str()),
            // The default would skip lost records in silence.
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
        ];
        self.properties.config(&CONSUMER_DEFAULTS, &[&fixed, more].concat())
    }
}
