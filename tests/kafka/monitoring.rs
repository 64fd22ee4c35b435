//! What `--listen` shows of Kafka.

use super::node::{Node, SHARED};
use crate::harness::Scratch;
use crate::listening::Site;

fn reading(node: &Node, topic: &str) -> Scratch {
    Scratch::with_job(&format!(
        "CREATE SOURCE s USING kafka OPTIONS ({}, subscribe = '{topic}', maxOffsetsPerTrigger = 2);
         SELECT offset FROM s",
        node.option()
    ))
}

#[test]
fn the_lag_is_the_offsets_that_are_left() {
    let topic = SHARED.topic(1);
    SHARED.produce(&topic, 0, &["a"; 7]);
    let scratch = reading(&SHARED, &topic);
    Site::start(&scratch, &["--trigger", "1h"]).await_metric(
        &scratch,
        r#"lag_records{source="s"}"#,
        5.0,
    );
}

#[test]
fn a_job_that_waits_for_its_broker_is_not_healthy() {
    let node = Node::stopped();
    let scratch = reading(&node, "any");
    let site = Site::start(&scratch, &[]);
    scratch
        .wait_until("the outage", || site.get("/healthz") == (503, "waiting for Kafka\n".into()));
}
