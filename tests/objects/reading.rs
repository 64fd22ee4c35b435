//! Objects as sources and tables.

use std::io::Write;
use std::time::Duration;

use flate2::write::GzEncoder;
use serde_json::json;

use super::proxy::{Fate, Proxy};
use super::{COPY, Lake};
use crate::harness::{DONE, SOME_REJECTED, UNUSABLE, finish, sorted};

#[test]
fn objects_are_read_as_files_are_whatever_they_are_called() {
    let lake = Lake::new(
        "CREATE SOURCE s (n INT, day STRING) USING csv OPTIONS (path = '${LAKE}/in');
         SELECT n, day, _metadata.file_path AS path FROM s",
    );
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"n\n2\n").unwrap();
    lake.store.put("in/day=a%2Fb/ä +#&.csv", "\u{feff}n\r\n1");
    lake.store.put("in/day=c/2.csv.gz", gzip.finish().unwrap());
    let hidden =
        ["in/_SUCCESS", "in/_temporary/0.csv", "in/.x/0.csv", "in/0.csv.tmp", "inside/0.csv"];
    lake.store.put_all(&hidden.map(String::from), "n\n0\n");
    let url = lake.store.url();
    assert_eq!(
        sorted(lake.once().exits(DONE).rows()),
        [
            json!({"n": 1, "day": "a/b", "path": format!("{url}/in/day=a%252Fb/ä%20+%23&.csv")}),
            json!({"n": 2, "day": "c", "path": format!("{url}/in/day=c/2.csv.gz")}),
        ]
    );
    let one = lake.call("run --once --from ${LAKE}/in/day=c/2.csv.gz");
    assert_eq!(one.exits(DONE).rows(), [json!({"n": "2"})]);
}

#[test]
fn each_object_of_several_pages_is_read_once_whatever_the_order_of_their_keys() {
    let lake = Lake::new(COPY);
    lake.store.put_all(&Vec::from_iter((0..1010).map(|it| format!("in/b{it}.csv"))), "1\n");
    lake.once().exits(DONE);
    lake.store.put("in/a.csv", "2\n");
    lake.once().exits(DONE);
    assert_eq!(lake.numbers(), [&[1; 1010][..], &[2]].concat());
}

#[test]
fn an_object_that_is_written_again_gives_only_its_new_records() {
    let lake = Lake::new(COPY);
    for content in ["1\n2\n", "1\n2\n", "1\n2\n3\n", "4\n"] {
        lake.store.put("in/a.csv", content);
        lake.once().exits(DONE);
    }
    lake.store.delete("in/a.csv");
    (0..2).for_each(|_| _ = lake.once().exits(DONE));
    lake.store.put("in/a.csv", "4\n");
    lake.once().exits(DONE);
    assert_eq!(lake.numbers(), [1, 2, 3, 4]);
    lake.store.put("in/a.csv", "4\n5\n");
    lake.once().exits(DONE);
    lake.store.put("in/a.csv", "4\n6\n");
    lake.once().exits(SOME_REJECTED).says("onReplace");
}

#[test]
fn an_idle_source_lists_seldom_and_still_finds_what_comes() {
    let (proxy, mut lake) = (Proxy::start(|_| Fate::Pass), Lake::new(COPY));
    lake.address.clone_from(&proxy.address);
    lake.feed(0..1);
    let job = lake.start();
    lake.wait_for_rows(1);
    let (before, began) = (proxy.count(""), std::time::Instant::now());
    std::thread::sleep(Duration::from_secs(6));
    let requests = proxy.count("") - before;
    assert!(requests as f64 <= 8.0 + 2.0 * began.elapsed().as_secs_f64(), "{requests}");
    lake.feed(1..2);
    lake.wait_for_rows(2);
    assert_eq!(job.stop(), Some(DONE));
}

#[test]
fn a_delta_table_is_refused_as_files_and_so_is_a_partition_of_one() {
    let lake = Lake::new("");
    lake.store.put("t/_delta_log/00000000000000000000.json", "{}");
    lake.store.put("t/day=1/a.csv", "n\n1\n");
    for path in ["", "/t", "/t/day=1"] {
        let run = lake.call(&format!("run --once --option format=csv --from ${{LAKE}}{path}"));
        run.exits(UNUSABLE).says("/t is a Delta table");
    }
}

#[test]
fn only_what_sparks_log_names_is_read_of_its_output() {
    let lake = Lake::new("");
    lake.store.put("t/day=1/part-good.csv", "n\n1\n");
    lake.store.put("t/day=1/part-failed.csv", "n\n2\n");
    lake.store.put("t/_spark_metadata/0", "v1\n{\"path\":\"s3a://x/t/day=1/part-good.csv\"}");
    for path in ["t", "t/day=1"] {
        let rows = lake.call(&format!("run --once --from ${{LAKE}}/{path}")).exits(DONE).rows();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["n"])), ["1"]);
    }
}

#[test]
fn a_table_is_followed_and_a_misspelt_one_is_not_taken_for_empty() {
    let lake = Lake::new(&COPY.replace("/out'", "/out', rollInterval = '0s'").replace(
        "INSERT INTO o SELECT n FROM s",
        "CREATE TABLE t (k BIGINT, n BIGINT) USING csv OPTIONS (path = '${LAKE}/t');
         INSERT INTO o SELECT t.n FROM s JOIN t ON s.n % 1 = k",
    ));
    lake.once().exits(UNUSABLE).says("holds no objects");
    lake.store.put("t/a.csv", "k,n\n0,7\n");
    let _job = lake.start();
    lake.feed(0..1);
    lake.wait_for_rows(1);
    lake.store.put("t/a.csv", "k,n\n0,8\n");
    let mut fed = 1;
    lake.scratch.wait_until("the new table", || {
        lake.feed(fed..fed + 1);
        fed += 1;
        lake.wait_for_rows(fed as usize);
        lake.numbers().contains(&8)
    });
    assert_eq!(lake.numbers()[0], 7);
}

#[test]
fn what_cannot_be_done_there_is_refused_by_name() {
    let lake = Lake::new(COPY);
    let elsewhere = &mut lake.command("check job.sql --checkpoint gs://lake/ckpt --master local");
    finish(elsewhere, b"").exits(UNUSABLE).says("an object store other than S3");
    lake.call("run --from ${LAKE}/in --option format=text --option cleanSource=delete")
        .exits(UNUSABLE)
        .says("`cleanSource` is not supported in an object store");
    let own_output = lake.store.url().replace("s3:", "s3a:") + "/in/out";
    lake.call(&format!("run --from ${{LAKE}}/in --to {own_output}"))
        .exits(UNUSABLE)
        .says("would read");
    lake.call("run ${LAKE}/job.sql").exits(UNUSABLE).says("s3:// is not supported here");
    lake.call("status s3:/lake").exits(UNUSABLE).says("two slashes");
}

#[test]
fn an_object_that_is_empty_at_the_start_is_read_when_it_is_written() {
    let lake = Lake::new(&COPY.replace("/in'", "/one.csv'"));
    lake.store.put("one.csv", "");
    let _job = lake.start();
    lake.scratch.wait_for_log("watching for input");
    lake.store.put("one.csv", "1\n");
    lake.wait_for_rows(1);
    assert_eq!(lake.numbers(), [1]);
}
