//! `wasmhost check`.

use serde_json::json;

use crate::harness::{BINARY, DONE, Outcome, Scratch, UNUSABLE, files, finish, lines};

const JOB: &str = "
CREATE SOURCE s (k STRING, v BIGINT) USING csv OPTIONS (path = 'in', header = false);
CREATE SINK o USING json OPTIONS (path = 'out');
INSERT INTO o SELECT k, sum(v) AS total FROM s WHERE v > 0 GROUP BY k";

fn check(scratch: &Scratch, more: &[&str]) -> Outcome {
    finish(
        scratch.command(BINARY).args(["check", "job.sql", "--checkpoint", "ckpt"]).args(more),
        b"",
    )
}

#[test]
fn it_prints_the_plan_and_changes_nothing() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("in/1.csv", "a,5\n");
    let expected = "\
query 1: to o, using json in complete mode
  read s
    keep where v > 0
    group by s.k
  columns
    k      STRING
    total  BIGINT
  state
    sum(s.v) for each s.k, for good

checkpoint ckpt would be new
";
    assert_eq!(check(&scratch, &[]).exits(DONE).stdout, expected);
    assert_eq!(files(&scratch.path(""), |_| true).len(), 2);
    assert!(!scratch.path("ckpt").exists() && !scratch.path("out").exists());
}

/// The lines of the plan of `query`, without its columns and its state.
fn steps(query: &str) -> Vec<String> {
    let (start, _) = JOB.split_once("SELECT").unwrap();
    let plan = check(&Scratch::with_job(&format!("{start}{query}")), &[]).exits(DONE).stdout;
    plan.lines().skip(1).take_while(|it| *it != "  columns").map(|it| it.trim().into()).collect()
}

#[test]
fn a_filter_goes_ahead_of_a_join_unless_it_could_see_the_nulls_of_that() {
    let is_ahead = |kind: &str| {
        let steps =
            steps(&format!("SELECT a.k FROM s a {kind} JOIN s b ON a.k = b.k WHERE b.v IS NULL"));
        let place = |start: &str| steps.iter().rposition(|it| it.starts_with(start)).unwrap();
        steps[place("read")..]
            .iter()
            .take_while(|it| !it.contains("join"))
            .any(|it| it.starts_with("keep"))
    };
    assert_eq!(["INNER", "LEFT", "FULL"].map(is_ahead), [true, false, false]);
}

#[test]
fn a_rank_that_is_filtered_from_above_becomes_a_top_n() {
    let ranked = |test| steps(&format!("SELECT k FROM s QUALIFY rank() OVER (ORDER BY v) {test}"));
    assert_eq!(ranked("< 4")[1], "keep the top 3");
    assert_eq!(ranked("> 4")[1], "compute window functions");
}

#[test]
fn a_sink_with_a_primary_key_is_said_to_upsert() {
    let (source, _) = JOB.split_once("CREATE SINK").unwrap();
    let sink = "CREATE SINK o (PRIMARY KEY (k)) USING delta OPTIONS (path = 'out');";
    let scratch = Scratch::with_job(&format!("{source} {sink} INSERT INTO o SELECT * FROM s"));
    let plan = check(&scratch, &[]).exits(DONE).stdout;
    assert_eq!(plan.lines().next(), Some("query 1: to o, using delta with upserts by k"));
}

#[test]
fn it_tells_whether_a_checkpoint_fits_while_its_job_runs_and_after() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("in/1.csv", "a,5\n");
    let job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    let fits = "checkpoint ckpt fits, and its next batch is 1";
    assert!(
        check(&scratch, &[])
            .exits(DONE)
            .stdout
            .ends_with(&format!("{fits}; a job is running on it\n"))
    );
    scratch.put("job.sql", JOB.replace("sum(", "max("));
    check(&scratch, &[]).exits(UNUSABLE).says("+ o: total max(s.v)");
    check(&scratch, &["--start-over"]).exits(DONE);

    assert_eq!(job.stop(), Some(DONE));
    scratch.put("job.sql", JOB.replace("> 0", "> 1"));
    assert!(check(&scratch, &[]).exits(DONE).stdout.ends_with(&format!("{fits}\n")));
    scratch.remove("ckpt");
    check(&scratch, &[]).exits(UNUSABLE).says("may have been lost");
}

/// The line and the message of each mistake.
fn mistakes(job: &str) -> Vec<(u64, String)> {
    let log = check(&Scratch::with_job(job), &["--log-format", "json"]).exits(UNUSABLE).stderr;
    lines(&log)
        .iter()
        .map(|it| serde_json::from_value(json!([it["line"], it["message"]])).unwrap())
        .collect()
}

#[test]
fn mistakes_of_every_stage_are_told_at_once_and_what_follows_from_them_is_not() {
    let found = mistakes(
        "CREATE SOURCE s (k STRING, v BIGINT) USING csv OPTIONS (path = 'nowhere');
         CREATE SOURCE broken (k STRING USING csv;
         CREATE SINK o USING json OPTIONS (path = 'out', partitionBy = 'k', compresion = 'gzip');
         CREATE VIEW named AS SELECT uper(k) AS k, w AS v FROM s;
         CREATE VIEW typed AS SELECT v + true AS v FROM s;
         INSERT INTO o SELECT k, sum(value) AS total FROM named GROUP BY k;
         SELECT v FROM typed;
         SELECT k FROM broken;
         INSERT INTO p SELECT k FROM s;
         CREATE SINK unused USING orc;
         CREATE VIEW slipped AS SELECT kk FROM s;
         SELECT k, summ(other) FROM slipped;
         SELECT i FROM s LATERAL VIEW explod(array(1)) t AS i;
         SELECT k FROM s WHERE",
    );
    let expected = [
        (1, "cannot read nowhere"),
        (2, "expected `,` or `)`"),
        (3, "no option `compresion`"),
        (4, "`uper` is unknown"),
        (4, "no column `w`"),
        (5, "`+` cannot take"),
        (6, "no column `value`"),
        (9, "no sink `p`"),
        (10, "`USING orc`"),
        (11, "no column `kk`"),
        (12, "`summ` is unknown"),
        (12, "no column `other`"),
        (13, "`explod` is unknown"),
        (14, "expected an expression"),
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for ((line, message), (expected_line, words)) in found.iter().zip(expected) {
        assert!(*line == expected_line && message.contains(words), "{found:#?}");
    }
}

#[test]
fn a_plugin_that_is_missing_hides_no_mistake_and_adds_only_one() {
    let found =
        mistakes(&format!("CREATE PLUGIN 'gone.wasm';{}", JOB.replace("sum(v)", "its_own(v), w")));
    assert_eq!(found.iter().map(|(line, _)| *line).collect::<Vec<_>>(), [1, 4], "{found:#?}");
    assert!(found[1].1.contains("no column `w`"));
}
