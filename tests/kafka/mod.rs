//! Kafka, on real brokers that these tests start and stop. A mock fences nobody and hides no
//! aborted record, so it could show nothing about delivery.

mod changes;
mod connecting;
mod debezium;
mod delivery;
mod event_time;
mod guide;
mod losing;
mod monitoring;
pub mod node;
mod quotas;
mod reading;
mod records;
mod stored;
mod writing;
