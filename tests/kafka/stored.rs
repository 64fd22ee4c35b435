//! The part of a [stored format](crate::stored) that is Kafka's: positions, and an outbox.

use serde_json::json;
use wasmhost_core::failure_point::VARIABLE;
use wasmhost_state::FORMAT;

use super::node::SHARED;
use crate::harness::{DONE, FAILED, Outcome, Scratch, UNUSABLE, files, finish};
use crate::stored::{folder, store};

const JOB: &str = "
CREATE SOURCE s USING kafka OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = 'stored');
CREATE SINK o USING kafka
  OPTIONS (kafka.bootstrap.servers = '${KAFKA}', topic = 'restored', delivery = 'at-least-once');
INSERT INTO o SELECT key, value FROM s;
";

const FROM: &str = "stored";
const TO: &str = "restored";

fn run(scratch: &Scratch, crash: &str) -> Outcome {
    let settings = [("KAFKA", &*SHARED.address), (VARIABLE, crash)];
    finish(scratch.job(&["--once"]).envs(settings), b"")
}

fn restored(format: i64) -> Scratch {
    let scratch = Scratch::new();
    scratch.copy(&folder(format).join("kafka"), "");
    scratch
}

#[test]
fn a_checkpoint_of_each_format_sends_its_outbox_unless_that_is_damaged() {
    [FROM, TO].into_iter().for_each(|topic| SHARED.create(topic, 1, &[]));
    for format in 1..=FORMAT {
        let (scratch, damaged) = (restored(format), restored(format));
        let outbox = &files(&damaged.path("ckpt/outbox"), |_| true)[0];
        let mut bytes = std::fs::read(outbox).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        damaged.put(outbox, bytes);
        run(&damaged, "").exits(UNUSABLE).says("the checkpoint is damaged");

        let position = json!([{"topic": FROM, "partition": 0, "next_offset": 2}]);
        assert_eq!(scratch.status()["sources"]["s"]["positions"], position);
        // The topic that it had read was another of that name.
        run(&scratch, "").exits(FAILED).says("created again");
        SHARED.assert_values(TO, &["one", "two"].repeat(format as usize));
    }
}

#[test]
#[ignore = "it writes to the repository"]
fn store_this_format() {
    let scratch = Scratch::with_job(JOB);
    SHARED.create(FROM, 1, &[]);
    SHARED.produce(FROM, 0, &["one", "two"]);
    assert_ne!(run(&scratch, "committed").status.code(), Some(DONE));
    store(&scratch, "kafka");
}
