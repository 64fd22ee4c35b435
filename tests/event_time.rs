//! Windows, joins of streams and deduplication, against a naive model and at their edges.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use wasmhost_core::failure_point::VARIABLE;
use wasmhost_state::StateKind;

use crate::harness::{DONE, POINTS_OF_FILES, SOME_REJECTED, Scratch, UNUSABLE, finish, sorted};

/// Times are whole seconds since 1970.
const DELAY: i64 = 10;

fn job(options: &str, queries: &[(&str, &str)]) -> Scratch {
    let mut text = String::new();
    for name in ["a", "b"] {
        text += &format!(
            "CREATE SOURCE raw_{name} (id INT, k INT, t BIGINT) USING csv OPTIONS (path = '{name}', header = false {options});
             CREATE VIEW {name} WATERMARK FOR ts AS ts - INTERVAL {DELAY} SECONDS AS SELECT *, timestamp_seconds(t) AS ts FROM raw_{name};"
        );
    }
    for (sink, query) in queries {
        let mode = if *sink == "updates" { ", outputMode = 'update'" } else { "" };
        text += &format!(
            "CREATE SINK {sink} USING json OPTIONS (path = '{sink}' {mode}); INSERT INTO {sink} {query};"
        );
    }
    let scratch = Scratch::with_job(&text);
    scratch.put("a/_folder", "");
    scratch.put("b/_folder", "");
    scratch
}

const COUNTS: &str =
    "SELECT bigint(window.start) AS at, count(*) AS n FROM a GROUP BY window(ts, '20 seconds')";
const PAIRS: &str = "FROM a LEFT JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts - INTERVAL 3 SECONDS AND a.ts + INTERVAL 7 SECONDS";

#[derive(Debug, Clone, Copy)]
struct Event {
    id: usize,
    key: i64,
    time: i64,
}

/// Events that arrive at most [`DELAY`] behind the newest.
fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((0..3_i64, 0..6_i64, 0..=DELAY), 5..50).prop_map(|steps| {
        let mut newest = 100;
        let event = |(id, (key, ahead, behind))| {
            newest += ahead;
            Event { id, key, time: newest - behind }
        };
        steps.into_iter().enumerate().map(event).collect()
    })
}

fn lines<'a>(events: impl IntoIterator<Item = &'a Event>) -> String {
    events.into_iter().map(|Event { id, key, time }| format!("{id},{key},{time}\n")).collect()
}

fn windows<'a>(events: impl IntoIterator<Item = &'a Event>, size: i64, slide: i64) -> Vec<Value> {
    let mut groups = BTreeMap::<i64, Vec<i64>>::new();
    for event in events {
        let starts = (event.time - size + 1..=event.time).filter(|start| start % slide == 0);
        starts.for_each(|start| groups.entry(start).or_default().push(event.key));
    }
    let row = |(at, keys): (i64, Vec<i64>)| json!({"at": at, "n": keys.len(), "keys": BTreeSet::from_iter(keys).len()});
    groups.into_iter().map(row).collect()
}

fn sessions(events: &[Event], gap: i64) -> Vec<Value> {
    let mut events = events.to_vec();
    events.sort_by_key(|event| (event.key, event.time));
    let runs = events.chunk_by(|a, b| a.key == b.key && b.time <= a.time + gap);
    runs.map(|run| json!({"k": run[0].key, "at": run[0].time, "until": run[run.len() - 1].time + gap, "n": run.len()})).collect()
}

fn pairs(left: &[Event], right: &[Event]) -> Vec<(Event, Option<usize>)> {
    let partners = |a: &Event| {
        let found =
            right.iter().filter(|b| a.key == b.key && (-3..=7).contains(&(b.time - a.time)));
        let found: Vec<_> = found.map(|b| (*a, Some(b.id))).collect();
        if found.is_empty() { vec![(*a, None)] } else { found }
    };
    left.iter().flat_map(partners).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), cases: 12, max_shrink_iters: 20, failure_persistence: None, ..Default::default()
    })]

    /// Each run finds some events of each source, spread over two files that overlap in time.
    #[test]
    fn any_arrival_within_the_delay_gives_the_models_rows(
        left in events(),
        right in events(),
        runs in prop::collection::vec((0..20_usize, 0..20_usize, any::<prop::sample::Index>()), 1..6),
        file_by_file in any::<bool>(),
    ) {
        let counts = "bigint(window.start) AS at, count(*) AS n, count(DISTINCT k) AS keys";
        let scratch = job(if file_by_file { ", maxFilesPerTrigger = 1" } else { "" }, &[
            ("tumbling", &format!("SELECT {counts} FROM a GROUP BY window(ts, '20 seconds')")),
            ("sliding", &format!("SELECT {counts} FROM a GROUP BY window(ts, '20 seconds', '6 seconds')")),
            ("updates", &format!("SELECT {counts} FROM a GROUP BY window(ts, '20 seconds')")),
            ("both", &format!("SELECT {counts} FROM (SELECT * FROM a UNION ALL SELECT * FROM b) GROUP BY window(ts, '9 seconds')")),
            ("sessions", "SELECT k, bigint(session_window.start) AS at, bigint(session_window.end) AS until, count(*) AS n
                          FROM a GROUP BY session_window(ts, '5 seconds'), k"),
            ("pairs", &format!("SELECT a.id, b.id AS partner {PAIRS}")),
            ("paired", &format!("SELECT {} {PAIRS} GROUP BY window(a.ts, '20 seconds')", counts.replace(" k)", " a.k)"))),
            ("twins", "SELECT x.id, y.id AS partner FROM a x JOIN a y USING (k)
                       WHERE y.ts - x.ts < INTERVAL 8 SECONDS AND x.ts <= y.ts + INTERVAL 3 SECONDS"),
            ("rolled_up", "SELECT bigint(window.start) AS at, sum(n) AS n, count(DISTINCT k) AS keys
                           FROM (SELECT window AS w, k, count(*) AS n FROM a GROUP BY window(ts, '5 seconds'), k)
                           GROUP BY window(w, '20 seconds')"),
            ("busy", "SELECT bigint(window.start) AS at, count(*) AS n
                      FROM (SELECT window_time(window) AS t, count(*) FROM a GROUP BY window(ts, '1 second'))
                      GROUP BY window(t, '20 seconds')"),
            ("firsts", "SELECT DISTINCT k, ts, t FROM a"),
        ]);
        let mut rest = [left.as_slice(), &right];
        for (run, (from_left, from_right, crash)) in runs.iter().chain(&[(99, 99, runs[0].2)]).enumerate() {
            for (folder, (rest, count)) in ["a", "b"].iter().zip(rest.iter_mut().zip([from_left, from_right])) {
                let some = rest.split_off(..rest.len().min(*count)).unwrap();
                for half in 0..2 {
                    scratch.append(format!("{folder}/{half}-{}.csv", run / 2), lines(some.iter().filter(|it| it.id % 2 == half)));
                }
            }
            let run = finish(scratch.job(&["--once"]).env(VARIABLE, crash.get(&POINTS_OF_FILES)), b"");
            // Most points are passed only with rows.
            if !run.stderr.contains("wrote 0 rows") {
                run.crashes();
            }
            scratch.once().exits(DONE);
        }
        // One last event closes all that came before it.
        scratch.put("a/last.csv", "99,9,1000\n");
        scratch.put("b/last.csv", "99,8,1000\n");
        scratch.once().exits(DONE);

        let same = |sink: &str, expected: Vec<Value>| {
            let rows = scratch.rows(sink).into_iter().filter(|row| row["id"] != 99 && row["k"] != 9);
            assert_eq!(sorted(rows.collect()), sorted(expected), "{sink}");
        };
        same("tumbling", windows(&left, 20, 20));
        same("sliding", windows(&left, 20, 6));
        same("both", windows(left.iter().chain(&right), 9, 9));
        same("rolled_up", windows(&left, 20, 20));
        let seconds = Vec::from_iter(BTreeSet::from_iter(left.iter().map(|it| it.time)));
        let busy = seconds.chunk_by(|a, b| a / 20 == b / 20).map(|it| json!({"at": it[0] / 20 * 20, "n": it.len()}));
        same("busy", busy.collect());
        same("sessions", sessions(&left, 5));
        let row = |(a, partner): (Event, Option<usize>)| partner.map_or(json!({"id": a.id}), |it| json!({"id": a.id, "partner": it}));
        same("pairs", pairs(&left, &right).into_iter().map(row).collect());
        same("paired", windows(pairs(&left, &right).iter().map(|(a, _)| a), 20, 20));
        same("twins", pairs(&left, &left).into_iter().map(row).collect());
        let latest: BTreeMap<_, _> = scratch.rows("updates").into_iter().map(|row| (row["at"].as_i64(), row)).collect();
        prop_assert_eq!(latest.into_values().filter(|row| row["at"] != 1000).collect::<Vec<_>>(), windows(&left, 20, 20));
        let firsts = scratch.rows("firsts").into_iter().map(|row| json!([row["k"], row["t"]])).collect();
        let distinct: BTreeSet<_> = left.iter().map(|it| (it.key, it.time)).chain([(9, 1000)]).collect();
        prop_assert_eq!(sorted(firsts), sorted(distinct.into_iter().map(|it| json!(it)).collect()));
        let is_group = |kind| matches!(kind, StateKind::Groups(_));
        prop_assert!(scratch.stored(is_group).len() <= 12 && scratch.stored(|it| !is_group(it)).len() <= 16);
    }
}

#[test]
fn a_late_record_is_rejected_only_by_the_queries_that_forget() {
    let scratch = job("", &[("counts", COUNTS), ("copies", "SELECT id FROM a")]);
    scratch.put("a/1.csv", "1,0,5\n2,0,45\n");
    scratch.once().exits(DONE);
    scratch.put("a/2.csv", "3,0,19\n4,0,20\n5,0,\n6,0,99\n");
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.column("counts", "n"), [1, 1, 1]);
    assert_eq!(scratch.column("copies", "id"), [1, 2, 3, 4, 5, 6]);
    assert_eq!(
        scratch.column("ckpt/rejected", "reason"),
        [
            "it is late: its time is '1970-01-01 00:00:19', and the watermark '1970-01-01 00:00:35' \
             has closed its window",
            "its event time is NULL"
        ]
    );
}

#[test]
fn a_time_far_in_the_future_makes_nothing_late() {
    let scratch = job("", &[("counts", COUNTS)]);
    scratch.put("a/1.csv", "1,0,5\n2,0,32000000000\n");
    scratch.once().exits(DONE);
    scratch.put("a/2.csv", "3,0,6\n4,0,50\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("counts"), [json!({"at": 0, "n": 2})]);
}

#[test]
fn a_last_line_that_must_wait_for_its_end_is_not_made_late() {
    let scratch = job("", &[("counts", COUNTS)]);
    scratch.put("a/1.csv", "1,0,5\n2,0,500\n");
    scratch.append("a/2.csv", "3,0,6\n4,0,7");
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("counts"), [json!({"at": 0, "n": 3})]);
}

#[test]
fn files_that_are_dropped_in_together_do_not_make_each_other_late() {
    let scratch = job("", &[("out", COUNTS)]);
    let running = scratch.start(&[]);
    scratch.put("a/0.csv", "0,0,5\n0,0,30\n");
    scratch.wait_for_rows(1);
    for file in 1..=20 {
        scratch.put(format!("a/{file}.csv"), "1,0,45\n2,0,500\n");
        std::thread::sleep(Duration::from_millis(5));
    }
    scratch.wait_for_rows(3);
    assert_eq!(running.stop(), Some(DONE));
    assert_eq!(scratch.column("out", "n"), [1, 1, 20]);
}

#[test]
fn copies_are_dropped_for_good_or_within_the_watermark() {
    let scratch = job(
        "",
        &[
            ("ever", "SELECT DISTINCT ON (k) id FROM a"),
            ("lately", "SELECT DISTINCT ON (k) WITHIN WATERMARK id FROM a"),
        ],
    );
    for (number, records) in
        ["1,7,100\n2,7,101\n3,8,120\n", "4,7,110\n5,8,121\n", "6,7,122\n"].iter().enumerate()
    {
        scratch.put(format!("a/{number}.csv"), records);
        scratch.once().exits(DONE);
    }
    assert_eq!(scratch.column("ever", "id"), [1, 3]);
    assert_eq!(scratch.column("lately", "id"), [1, 3, 6]);
}

#[test]
fn a_pair_that_fails_takes_no_other_along() {
    let scratch = job(
        "",
        &[("pairs", &format!("SELECT 10 DIV a.id AS n {PAIRS} AND 10 DIV (a.id - 1) <> 0"))],
    );
    scratch.put("a/1.csv", "0,7,100\n1,7,100\n2,7,100\n0,8,100\n");
    scratch.once().exits(DONE);
    scratch.put("a/2.csv", "5,9,200\n");
    scratch.put("b/1.csv", "1,7,101\n2,7,102\n3,0,200\n");
    scratch.once().exits(SOME_REJECTED);
    // The row whose condition could not be computed has found no partner.
    assert_eq!(scratch.column("pairs", "n"), [5, 5, 10]);
    assert_eq!(scratch.column("ckpt/rejected", "reason"), ["division by zero"; 5]);

    scratch.put("job.sql", scratch.read("job.sql").replace("LEFT JOIN", "JOIN"));
    scratch.once().exits(UNUSABLE).says("no longer fits");
}

#[test]
fn a_record_without_a_time_is_rejected_wherever_its_window_is_made() {
    let scratch = job(
        "",
        &[
            (
                "outer",
                "SELECT count(*) FROM (SELECT window(ts, '1 minute') AS w FROM a) GROUP BY w",
            ),
            ("every", "SELECT session_window(ts, '1 minute'), count(*) FROM a GROUP BY ALL"),
        ],
    );
    scratch.put("a/1.csv", "1,1,\n");
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.column("ckpt/rejected", "query"), ["outer", "every"]);
}

#[test]
fn a_join_holds_more_rows_than_max_state_has_room_for() {
    let scratch = job("", &[("pairs", &format!("SELECT a.id, b.id AS partner {PAIRS}"))]);
    scratch.put("a/1.csv", (0..20_000).map(|id| format!("{id},{id},100\n")).collect::<String>());
    scratch.once_with(&["--max-state", "4KiB"]).exits(DONE);
    assert_eq!(scratch.stored(|_| true).len(), 20_000);

    scratch.put("a/2.csv", "-1,-1,200\n");
    scratch.put("b/1.csv", "1,1,101\n2,-2,200\n");
    scratch.once_with(&["--max-state", "4KiB"]).exits(DONE);
    let partners = scratch.column("pairs", "partner");
    assert_eq!((partners.len(), partners.iter().filter(|it| !it.is_null()).count()), (20_000, 1));
    assert_eq!(scratch.stored(|_| true).len(), 2);
}

#[test]
fn a_group_may_outgrow_max_state() {
    let scratch = job("", &[("lists", "SELECT size(collect_list(id)) AS n FROM a")]);
    scratch.put("a/1.csv", "1,1,1\n".repeat(5000));
    scratch.once_with(&["--max-state", "4KiB"]).exits(DONE);
    assert_eq!(scratch.column("lists", "n"), [5000]);
}

#[test]
fn a_backlog_of_files_in_order_of_time_needs_little_state() {
    let scratch = job(
        ", maxFilesPerTrigger = 1",
        &[("pairs", &format!("SELECT count(*) AS n {PAIRS} GROUP BY window(a.ts, '1 day')"))],
    );
    for (folder, file) in ["a", "b"].into_iter().flat_map(|it| (0..12).map(move |file| (it, file)))
    {
        let lines = (file * 1000..(file + 1) * 1000).map(|time| format!("0,{time},{time}\n"));
        scratch.put(format!("{folder}/{file:02}.csv"), lines.collect::<String>());
    }
    scratch.once_with(&["--max-state", "2MiB", "--threads", "1"]).exits(DONE);
    scratch.put("a/last.csv", "0,0,999999\n");
    scratch.put("b/last.csv", "0,0,999999\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("pairs", "n"), [12_000]);
}

#[test]
fn what_has_no_meaning_in_event_time_is_refused_with_the_remedy() {
    for (sink, query, cause) in [
        ("o", "SELECT DISTINCT ON (k) WITHIN WATERMARK id FROM raw_a", "with a WATERMARK"),
        ("o", "SELECT count(*) FROM a GROUP BY window(ts, '1 month')", "in weeks or less"),
        (
            "o",
            "SELECT count(*) FROM a GROUP BY window(ts, '1 hour', '2 hours')",
            "up to its length",
        ),
        ("o", "SELECT session_window(ts, '1 hour') FROM a", "key of GROUP BY"),
        (
            "o",
            "SELECT count(DISTINCT k) FROM a GROUP BY session_window(ts, '1 hour')",
            "collect_set",
        ),
    ] {
        job("", &[(sink, query)]).once().exits(UNUSABLE).says(cause);
    }
}

#[test]
fn a_pair_that_fails_in_on_is_rejected_and_not_written() {
    let query = format!("SELECT b.id {PAIRS} AND coalesce(10 DIV b.id, 0) < 99");
    let scratch = job("", &[("out", &query.replace("LEFT ", ""))]);
    scratch.put("a/1.csv", "1,1,100\n");
    scratch.put("b/1.csv", "0,1,100\n2,1,101\n");
    scratch.once().says("division by zero");
    assert_eq!(scratch.column("out", "id"), [2]);
}

#[test]
fn where_may_name_what_comes_after_a_join_of_streams() {
    let query = format!("SELECT x {PAIRS} LATERAL VIEW explode(array(1, 2)) t AS x WHERE x > 1");
    let scratch = job("", &[("out", &query.replace("LEFT ", ""))]);
    scratch.put("a/1.csv", "1,1,100\n");
    scratch.put("b/1.csv", "2,1,101\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "x"), [2]);
}

#[test]
fn the_keys_of_two_stages_stay_apart_however_alike_they_are_written() {
    let first = "SELECT window, x, count(*) AS n FROM a LATERAL VIEW explode(array(1, 2)) e AS x
                 GROUP BY window(ts, '2 minutes', '1 minute'), x";
    let second = |keys| {
        format!(
            "SELECT sum(n) AS n FROM ({first}) LATERAL VIEW explode(array(1, 2)) e AS y GROUP BY {keys}"
        )
    };
    let scratch = job(
        "",
        &[
            ("items", &second("window(window, '1 hour'), x, y")),
            ("times", &second("window(window_time(window), '1 hour')")),
            ("sessions", &second("session_window(window, '1 hour'), x")),
        ],
    );
    scratch.put("a/1.csv", "1,1,600\n2,2,99999\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("items", "n"), [2; 4]);
    assert_eq!(scratch.column("times", "n"), [8]);
    assert_eq!(scratch.column("sessions", "n"), [4; 2]);
}

#[test]
fn a_window_of_groups_is_not_the_like_one_of_their_rows() {
    // Of two keys that a watermark could close a group by, it takes the later in the alphabet.
    let scratch = Scratch::with_job(
        "CREATE SOURCE z (at TIMESTAMP, WATERMARK FOR at AS at) USING csv OPTIONS (path = 'in');
         SELECT sum(n) AS n
         FROM (SELECT window AS w, at, count(*) AS n FROM z GROUP BY window(at, '2 minutes', '1 minute'), at)
         GROUP BY window(at, '2 minutes', '1 minute'), w",
    );
    scratch.put("in/1.csv", "at\n2024-01-01 00:10:00\n2024-01-02 00:00:00\n");
    assert_eq!(scratch.once().exits(DONE).rows(), vec![json!({"n": 1}); 4]);
}
