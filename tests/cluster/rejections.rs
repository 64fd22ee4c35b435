//! What the driver keeps of the records that its executors have staged as rejected.

use std::process::Command;

use serde_json::json;
use wasmhost_core::checksum::Checksum;

use super::PYTHON;
use crate::harness::{DONE, Scratch, finish};

const PUBLISH: &str = "
from pathlib import PurePosixPath
from wasmhost.job import events, places, rejections
events.tell = lambda *_: None
staged, kept = (places.Local(PurePosixPath(name)) for name in ['staged', 'kept'])
rejections.Rejections('o', kept, 'o').publish(staged, 7)";

#[test]
fn only_the_last_attempt_of_a_task_counts_and_each_line_has_its_checksum() {
    let scratch = Scratch::new();
    let line = |record| json!({"source": "s", "position": "p", "record": record, "reason": "r"});
    for (file, record) in
        [("a/001/1", "lost"), ("a/002/1", "é"), ("a/002/2", "b"), ("b/003/1", "lost")]
    {
        scratch.put(format!("staged/{file}"), format!("{}\n", line(record)));
    }
    scratch.put("staged/b/004/1", "");
    finish(Command::new(&*PYTHON).current_dir(scratch.path("")).args(["-c", PUBLISH]), b"")
        .exits(DONE);
    assert_eq!(scratch.column("kept", "record"), ["é", "b"]);
    for line in scratch.read("kept/part-0000000007-o.jsonl").lines() {
        let (covered, rest) = line.split_once(r#","checksum":"#).unwrap();
        let Checksum { length, crc } = Checksum::default().and(covered.as_bytes());
        assert_eq!(rest, format!("\"{length}:{crc:08x}\"}}"));
    }
}
