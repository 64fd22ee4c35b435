//! A checkpoint on Spark opens in every later release. `stored/spark-N/` is never changed.

use serde_json::json;

use crate::harness::{DONE, Outcome, Scratch, finish, repository, sorted};
use crate::kafka::node::SHARED;
use crate::stored::store_in;

const FORMAT: u8 = 2;

/// Its source is a topic, since Spark knows files by their whole paths.
const JOB: &str = "
CREATE SOURCE s (k STRING, n BIGINT) USING kafka
  OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = 'on-spark', format = 'csv');
CREATE SINK o USING json OPTIONS (path = 'out');
INSERT INTO o SELECT k, sum(n) AS total, max(n) AS most, count(*) AS records FROM s GROUP BY k;
";

fn feed() {
    SHARED.create("on-spark", 1, &[]);
    SHARED.produce("on-spark", 0, &["a,1", "b,2", "a,3"]);
}

fn run(scratch: &Scratch) -> Outcome {
    finish(scratch.job_on("local[1]", &["--once"]).env("KAFKA", &SHARED.address), b"")
}

#[test]
fn a_checkpoint_of_each_format_goes_on_with_its_totals() {
    feed();
    SHARED.produce("on-spark", 0, &["a,10"]);
    for format in 1..=FORMAT {
        let scratch = Scratch::new();
        scratch.copy(&repository(&format!("tests/stored/spark-{format}")), "");
        run(&scratch).exits(DONE);
        let totals = [
            json!({"k": "a", "total": 14, "most": 10, "records": 3}),
            json!({"k": "b", "total": 2, "most": 2, "records": 1}),
        ];
        assert_eq!(sorted(scratch.rows("out")), totals);
    }
}

#[test]
#[ignore = "it writes to the repository"]
fn store_this_format() {
    feed();
    let scratch = Scratch::with_job(JOB);
    run(&scratch).exits(DONE);
    store_in(&scratch, &repository(&format!("tests/stored/spark-{FORMAT}")));
}
