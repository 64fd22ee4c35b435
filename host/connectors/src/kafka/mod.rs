//! Kafka topics as sources, tables and sinks. Only this module uses rdkafka.
//!
//! The `connector` makes a `source` or a `sink` from the `properties` that its options give. Both
//! reach the brokers through a `cluster`, which waits out an outage. `client` makes and closes
//! librdkafka's clients, and `oauth` fetches their tokens. `native` has the calls that rdkafka lacks,
//! and `jaas` and `java` translate from and to the options of Spark's client.

mod client;
mod cluster;
mod connector;
mod jaas;
mod java;
mod native;
mod oauth;
mod properties;
mod sink;
mod source;
mod topic;

pub use connector::Kafka;
pub use source::next_offset;
pub use wasmhost_schemas::{DEBEZIUM_AVRO, PROTOBUF};
