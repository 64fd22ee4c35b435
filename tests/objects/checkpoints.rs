//! A checkpoint in an object store, as each command finds it from any machine.

use serde_json::json;

use super::{COPY, Lake};
use crate::changes::guests::{picky, plain, sha256};
use crate::harness::{DONE, SOME_REJECTED, UNUSABLE, finish};

/// The plugin is in the store too.
fn stamping() -> Lake {
    let (lake, query) = (Lake::new(""), COPY.replace("SELECT n", "SELECT n, stamp(n) AS version"));
    lake.scratch.put("job.sql", format!("CREATE PLUGIN '{}/p.wasm'; {query}", lake.store.url()));
    lake
}

impl Lake {
    fn version_of(&self, n: i64) -> serde_json::Value {
        self.rows("out").into_iter().find(|row| row["n"] == n).unwrap()["version"].take()
    }

    fn stored_bytes(&self) -> (usize, usize) {
        let objects = self.store.list("ckpt");
        (objects.len(), objects.iter().map(|(_, size)| size).sum())
    }
}

#[test]
fn a_stopped_job_keeps_its_rejected_records_and_its_versions() {
    let lake = stamping();
    lake.call("status ${LAKE}/ckpt").exits(UNUSABLE).says("there is no checkpoint at s3://");
    lake.store.put("p.wasm", picky(1, 2));
    lake.feed(1..4);
    lake.once().exits(SOME_REJECTED).says("retry --dry-run");
    let status = lake.status();
    assert_eq!([&status["running"], &status["rejected"][0]["count"]], [&json!(false), &json!(1)]);
    assert_eq!(finish(&mut lake.job("retry --dry-run"), b"").exits(DONE).rows()[0]["record"], "2");

    lake.store.put("p.wasm", plain(2));
    finish(&mut lake.job("retry"), b"").exits(DONE).says("1 recovered");
    assert_eq!(lake.status()["rejected"], json!([]));
    lake.call("plugin rollback job.sql p.wasm --checkpoint ${LAKE}/ckpt").exits(DONE);
    lake.feed(5..6);
    lake.once().exits(DONE);
    assert_eq!([1, 2, 5].map(|n| lake.version_of(n)), [1, 2, 1]);
}

#[test]
fn a_running_job_follows_its_plugin_and_takes_requests_without_being_stopped() {
    let lake = stamping();
    lake.store.put("p.wasm", picky(1, 2));
    lake.feed(1..4);
    let job = lake.start();
    lake.wait_for_rows(2);
    assert_eq!(lake.status()["running"], true);
    lake.store.put("p.wasm", plain(2));
    lake.scratch.wait_for_swap(&plain(2));
    finish(&mut lake.job("retry"), b"").exits(DONE).says("goes to it").says("1 recovered");
    let rollback = lake.call("plugin rollback job.sql p.wasm --checkpoint ${LAKE}/ckpt");
    rollback.exits(DONE).says(&sha256(&picky(1, 2))[..12]);
    lake.feed(5..6);
    lake.wait_for_rows(4);
    assert_eq!(job.stop(), Some(DONE));
    assert_eq!([1, 2, 5].map(|n| lake.version_of(n)), [1, 2, 1]);
    assert!(lake.store.list("ckpt/requests").is_empty());
}

#[test]
fn its_size_follows_the_state_and_not_the_commits() {
    let lake = Lake::new(
        "CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false, maxFilesPerTrigger = 1);
         SELECT DISTINCT md5(string(n)) AS key FROM s",
    );
    lake.scratch.feed(20_000);
    lake.once().exits(DONE);
    let (_, after_one) = lake.stored_bytes();
    (0..120).for_each(|file| lake.scratch.put(format!("in/more{file}"), format!("-1{file}\n0\n")));
    assert_eq!(lake.once().exits(DONE).rows().len(), 120);
    let (objects, bytes) = lake.stored_bytes();
    assert!(objects < 40 && bytes < 3 * after_one + (1 << 20), "{objects} {bytes} {after_one}");

    lake.scratch.remove("in");
    lake.scratch.put("in/a", "1\n");
    finish(&mut lake.job("run --once --start-over"), b"").exits(DONE);
    assert!(lake.stored_bytes().1 < after_one / 2);
}

#[test]
fn damage_and_another_prefixs_objects_are_refused() {
    let lake = Lake::new(COPY);
    lake.feed(0..1);
    lake.call("run job.sql --checkpoint ${LAKE}").exits(UNUSABLE).says("is not a checkpoint");
    lake.once().exits(DONE);
    lake.store.put("ckpt/README.txt", "x");
    lake.once().exits(DONE);
    let segment = lake.store.visible("ckpt/segments").remove(0);
    lake.store.put(&segment, "x");
    lake.once().exits(UNUSABLE).says("is not as it was written");
    lake.store.delete(&segment);
    lake.once().exits(UNUSABLE).says("is gone");
    lake.store.put("ckpt/head", r#"{"format": 99}"#);
    lake.once().exits(UNUSABLE).says("upgrade wasmhost");
}
