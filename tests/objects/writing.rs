//! Objects as sinks.

use serde_json::json;

use super::proxy::Proxy;
use super::{COPY, Lake};
use crate::harness::{DONE, FAILED, UNUSABLE, finish, sorted};

#[test]
fn every_format_is_written_in_partitions_and_read_back() {
    for (format, more) in [("csv", ""), ("json", ", compression = 'zstd'"), ("parquet", "")] {
        let lake = Lake::new(&format!(
            "CREATE SOURCE s (n INT, k STRING) USING json OPTIONS (path = 'in');
             CREATE SINK o USING {format} OPTIONS (path = '${{LAKE}}/out', partitionBy = 'k'{more});
             INSERT INTO o SELECT * FROM s"
        ));
        let keys = ["a", "../..", "x y+ü%", "a?b#c\n"];
        let rows = Vec::from_iter((0..8).map(|n| json!({"n": n, "k": keys[n % 4]})));
        lake.scratch.put("in/a.json", String::from_iter(rows.iter().map(|it| format!("{it}\n"))));
        lake.once().exits(DONE);
        assert_eq!(lake.store.visible("out").len(), keys.len());
        let back = format!(
            "CREATE SOURCE s (n INT, k STRING) USING {format} OPTIONS (path = '${{LAKE}}/out'); SELECT * FROM s"
        );
        lake.scratch.put("back.sql", back);
        assert_eq!(sorted(lake.call("run back.sql --once").exits(DONE).rows()), sorted(rows));
    }
}

#[test]
fn a_large_object_goes_up_and_comes_down_in_parts_through_faults() {
    let (proxy, mut lake) = (Proxy::flaky(1), Lake::new(""));
    lake.address.clone_from(&proxy.address);
    let text = String::from_iter((0..2000).map(|n| format!("{n:9999}\n")));
    lake.store.put("in/a.txt", &text);
    lake.call("run --once --from ${LAKE}/in --to ${LAKE}/out.txt").exits(DONE);
    assert!(lake.store.get_all(&lake.store.visible("out.txt")) == text.as_bytes());
    assert!(proxy.count("partNumber=") > 1 && proxy.count("in/a.txt") > 4);
}

#[test]
fn a_complete_table_is_one_object_under_any_compression() {
    let sums = COPY.replace("SELECT n", "SELECT sum(n) AS n");
    let lake = Lake::new(&sums.replace("/out'", "/out', compression = 'gzip'"));
    lake.feed(0..4);
    lake.once().exits(DONE);
    lake.scratch.put("job.sql", sums);
    lake.feed(4..5);
    lake.once().exits(DONE);
    assert_eq!(lake.store.visible("out"), ["out/part-00000.json"]);
    assert_eq!(lake.numbers(), [10]);
}

#[test]
fn an_output_refuses_another_checkpoint_another_type_and_a_second_sink() {
    let lake = Lake::new(COPY);
    lake.feed(0..1);
    lake.once().exits(DONE);
    lake.call("run job.sql --once").exits(UNUSABLE).says("already holds batches up to 0");
    lake.scratch.put("job.sql", COPY.replace("SELECT n", "SELECT string(n) AS n"));
    finish(&mut lake.job("check"), b"").exits(UNUSABLE).says("the type of column `n`");
    let twice = "; CREATE SINK p USING json OPTIONS (path = '${LAKE}/other'); INSERT INTO p SELECT n FROM s";
    lake.scratch.put("job.sql", COPY.replace("/out", "/other") + twice);
    lake.call("run job.sql --once").exits(FAILED).says("another sink or another process");
    assert_eq!((lake.numbers(), lake.store.visible("other").len()), (vec![0], 0));
}
