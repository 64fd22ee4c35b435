//! Kafka, on real brokers that these tests start and stop. A mock fences nobody and hides no
//! aborted record, so it could show nothing about delivery.

mod changes;
mod connecting;
mod debezium;
mod delivery;
mod event_time;
mod guide;
mod monitoring;
pub mod node;
mod reading;
mod stored;
mod writing;
