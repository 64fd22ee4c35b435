//! The option `lineSep` of text.

use serde_json::json;

use super::{copy_job, copying};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE};

#[test]
fn records_end_at_the_separator_as_their_file_grows() {
    let scratch = copying(r"USING text OPTIONS (path = 'in', lineSep = '\n[')");
    for (more, code) in [
        ("a\r\n b\n[\n[c\n[", DONE),
        ("d\n", DONE),
        // The separator began in the last run.
        ("[e", DONE),
        (" goes on\n[f\n[", SOME_REJECTED),
    ] {
        match scratch.path("in/a").exists() {
            true => scratch.append("in/a", more),
            false => scratch.put("in/a", more),
        }
        scratch.once().exits(code);
    }
    assert_eq!(scratch.column("out", "value"), ["a\r\n b", "", "c", "d\n", "e", "f"]);
    assert_eq!(scratch.column("ckpt/rejected", "record"), [" goes on"]);
}

#[test]
fn a_rejected_record_is_retried_with_its_line_breaks() {
    let job = copy_job("USING text OPTIONS (path = 'in', lineSep = '§')");
    let scratch = Scratch::with_job(&format!("{job} WHERE CAST(value AS INT) > 0"));
    scratch.put("in/a", "1\n§two\nlines\n§");
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.column("ckpt/rejected", "position"), ["in/a:2"]);
    scratch.put("job.sql", job);
    scratch.retry(&[]).exits(DONE);
    assert_eq!(scratch.column("out", "value"), ["1\n", "two\nlines\n"]);
}

#[test]
fn a_sink_ends_each_value_with_it_and_rejects_one_that_would_be_read_as_two() {
    let job = r"CREATE SOURCE s (v STRING) USING json OPTIONS (path = 'in');
        CREATE SINK o USING text OPTIONS (path = 'out', lineSep = '\n\n');
        INSERT INTO o SELECT v FROM s";
    let scratch = Scratch::with_job(job);
    let values = [json!("a\nb"), json!(null), json!("c\n\nd"), json!("e\n"), json!("f")];
    scratch.put("in/a", String::from_iter(values.map(|v| format!("{}\n", json!({"v": v})))));
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.read(&scratch.visible("out")[0]), "a\nb\n\n\n\nf\n\n");
    scratch.put("job.sql", job.replace(r"\n\n", ""));
    scratch.once().exits(UNUSABLE).says("expected from 1 to 64 bytes");
}
