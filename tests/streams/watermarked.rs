//! What a watermark lets append is, once it is drained, what the same query gives with no watermark.

use std::fmt::Write;

use super::{APPEND, OUT, WATERMARK, job, text, with_text};
use crate::harness::{DONE, SOME_REJECTED, UNUSABLE, sorted};

const CUTS: usize = 4;

/// For each cut, the records of `a` and of `b`. They are out of order by less than the delay.
fn records(seed: u64) -> Vec<[String; 2]> {
    let (mut random, mut cuts) =
        (fastrand::Rng::with_seed(seed), vec![[String::new(), String::new()]; CUTS]);
    for id in 0..160 {
        let (k, time) = (random.usize(..4), 1000 + id + random.usize(..9));
        let v = if random.usize(..6) == 0 { String::new() } else { random.usize(..9).to_string() };
        writeln!(cuts[id * CUTS / 160][usize::from(random.usize(..3) == 0)], "{id},{k},{v},{time}")
            .unwrap();
    }
    cuts
}

#[track_caller]
fn check(queries: &[impl AsRef<str>]) {
    for (query, seed) in queries.iter().map(AsRef::as_ref).zip(1..) {
        let (timed, untimed) = (with_text(&text(WATERMARK, APPEND, query)), job(OUT, query));
        for (cut, files) in records(seed).into_iter().enumerate() {
            for (source, records) in ["a", "b"].into_iter().zip(files) {
                [&timed, &untimed]
                    .into_iter()
                    .for_each(|it| it.put(format!("{source}/{cut}.csv"), &records));
            }
            timed.once().exits(DONE);
        }
        assert!(!timed.rows("out").is_empty(), "nothing was written before the drain: {query}");
        timed.once_with(&["--drain"]).exits(DONE);
        untimed.once().exits(DONE);
        assert_eq!(sorted(timed.rows("out")), sorted(untimed.rows("out")), "{query}");
    }
}

#[test]
fn window_functions_in_the_order_of_event_time_append() {
    let over = |calls: &str| {
        format!("SELECT id, {calls} FROM a WINDOW w AS (PARTITION BY k ORDER BY ts, id)")
    };
    let framed = |call: &str, frame: &str| {
        format!("SELECT id, {call} OVER (PARTITION BY k ORDER BY {frame}) AS x FROM a")
    };
    check(&[
        over("lag(v) OVER w AS x, lag(v, 3, -1) OVER w AS y"),
        over("lead(v, 2) OVER w AS x, row_number() OVER w AS y, sum(v) OVER w AS z"),
        over("lag(v) IGNORE NULLS OVER w AS x, first_value(v) OVER w AS y, collect_list(v) OVER w AS z"),
        framed("rank()", "ts"),
        framed("sum(v)", "ts RANGE INTERVAL 12 SECONDS PRECEDING"),
        framed("max(v)", "ts RANGE BETWEEN INTERVAL 30 SECONDS PRECEDING AND INTERVAL 5 SECONDS PRECEDING"),
        framed("count(v)", "ts, id ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING"),
        framed("sum(v)", "ts, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING"),
        "SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY v ORDER BY ts, id) = 1".into(),
        "SELECT window.start, sum(x) AS x FROM (SELECT ts, lag(v) OVER (ORDER BY ts, id) AS x FROM a) GROUP BY window(ts, '20 seconds')".into(),
    ]);
}

#[test]
fn a_partition_that_the_watermark_closes_appends() {
    let counts = "(SELECT window AS w, window.start AS since, window.end AS until, k, count(*) AS n FROM a GROUP BY window(ts, '30 seconds', '10 seconds'), k)";
    check(&[
        format!("SELECT since, k FROM {counts} QUALIFY rank() OVER (PARTITION BY since ORDER BY n DESC) <= 2"),
        format!("SELECT until, k, n / sum(n) OVER (PARTITION BY until) AS share FROM {counts}"),
        format!("SELECT since, k, lead(n) OVER (PARTITION BY w ORDER BY k) AS x FROM {counts}"),
        format!("SELECT since, k, n - lag(n) OVER (PARTITION BY k ORDER BY since) AS x FROM {counts}"),
        format!("SELECT since, max(n) AS n FROM {counts} GROUP BY since"),
        "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY w ORDER BY v DESC, id) AS place FROM (SELECT id, v, window(ts, '20 seconds') AS w FROM a)) WHERE place < 3".into(),
        "SELECT window.start, k, sum(v) AS v FROM a GROUP BY GROUPING SETS ((window(ts, '20 seconds'), k), (window(ts, '20 seconds')))".into(),
    ]);
}

#[test]
fn every_kind_of_join_appends_within_a_time_bound() {
    let on =
        "b ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL 2 SECONDS AND a.ts + INTERVAL 4 SECONDS";
    let pairs = ["LEFT", "RIGHT", "FULL"]
        .map(|kind| format!("SELECT a.id, b.id AS x FROM a {kind} JOIN {on}"));
    let rows = ["SEMI", "ANTI"].map(|kind| format!("SELECT id FROM a LEFT {kind} JOIN {on}"));
    let counts = |of| {
        format!(
            "(SELECT window, v, count(*) AS n FROM {of} GROUP BY window(ts, '20 seconds'), v) {of}"
        )
    };
    let others = [
        "SELECT a.id, b.id AS x FROM a, b WHERE b.ts BETWEEN a.ts AND a.ts + INTERVAL 1 SECOND".into(),
        format!("SELECT a.window.start, a.v, a.n, b.n AS x FROM {} LEFT JOIN {} ON a.window = b.window AND a.v = b.v", counts("a"), counts("b")),
        "SELECT id FROM a LEFT ANTI JOIN (SELECT window.start AS since, max(v) AS most FROM a GROUP BY window(ts, '20 seconds')) m
         ON v = most AND ts >= since AND ts < since + INTERVAL 20 SECONDS".into(),
    ];
    check(&[&pairs[..], &rows, &others].concat());
}

#[test]
fn a_record_counts_in_those_of_its_windows_that_are_open() {
    let query = "SELECT bigint(window.start) AS at, count(*) AS n FROM a GROUP BY window(ts, '40 seconds', '20 seconds')";
    let scratch = with_text(&text(WATERMARK, OUT, query));
    scratch.put("a/1.csv", "1,0,0,25\n2,0,0,55\n");
    scratch.once().exits(DONE);
    scratch.put("a/2.csv", "3,0,0,21\n4,0,0,19\n");
    scratch.once_with(&["--drain"]).exits(SOME_REJECTED).says("has closed its window");
    assert_eq!(scratch.column("out", "at"), [0, 20, 40]);
    assert_eq!(scratch.column("out", "n"), [1, 3, 1]);
    assert_eq!(scratch.rows("ckpt/rejected").len(), 1);
}

#[test]
fn a_complete_table_shows_open_windows_and_rejects_a_record_without_a_time() {
    let query =
        "SELECT max(n) AS n FROM (SELECT count(*) AS n FROM a GROUP BY window(ts, '20 seconds'))";
    let scratch = with_text(&text(WATERMARK, OUT, query));
    scratch.put("a/1.csv", "1,0,0,5\n2,0,0,100\n3,0,0,101\n4,0,0,\n");
    scratch.once().exits(SOME_REJECTED).says("event time is NULL");
    assert_eq!(scratch.column("out", "n"), [2]);
}

#[test]
fn a_row_from_the_far_future_that_a_drain_releases_leaves_later_rows_their_numbers() {
    let scratch =
        with_text(&text(WATERMARK, OUT, "SELECT row_number() OVER (ORDER BY ts) AS n FROM a"));
    for (cut, records) in
        ["1,0,0,1\n2,0,0,4000000000\n", "3,0,0,3\n4,0,0,4\n"].into_iter().enumerate()
    {
        scratch.put(format!("a/{cut}.csv"), records);
        scratch.once_with(&["--drain"]).exits(DONE);
    }
    assert_eq!(scratch.column("out", "n"), [1, 2, 2, 3]);
}

#[test]
fn sessions_close_in_another_order_than_they_sort() {
    let query = "SELECT rank() OVER (ORDER BY session_window) FROM a GROUP BY k, session_window(ts, '1 minute')";
    with_text(&text(WATERMARK, APPEND, query)).once().exits(UNUSABLE).says("only appends");
}
