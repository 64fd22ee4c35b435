//! Swaps, bad versions, rollbacks, promotions, migrations, changes of granted files, retries and kills,
//! in a seeded order. No record may be lost or repeated.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;
use wasmhost_core::failure_point::{FailurePoint, VARIABLE};

use super::guests::{PLUGIN, bad_versions, picky, plain};
use super::tallies::Kept::{self, Number, Record, Wider};
use super::tallies::{tallies, tallies_failing_on};
use crate::harness::{DONE, Running, Scratch, finish, lines, sorted};
use crate::plugins::toolchains::specimen;

/// What follows the source `s (n BIGINT)` and the sink `copies`. Two queries reject records.
pub const QUERIES: &str = "
    CREATE PLUGIN 'tallies.wasm';
    CREATE PLUGIN 'reader.wasm' GRANT (files = 'data');
    CREATE SINK sums USING json OPTIONS (path = 'sums');
    CREATE SINK counts USING json OPTIONS (path = 'counts');
    INSERT INTO sums SELECT total(n) AS total FROM s GROUP BY n % 3;
    INSERT INTO counts SELECT tally(1) OVER () AS count FROM s;
    CREATE SINK o USING json OPTIONS (path = 'out', rollInterval = '0s');
    CREATE SINK totals USING json OPTIONS (path = 'totals');
    INSERT INTO copies SELECT n AS value FROM s WHERE stamp(n) > 0;
    INSERT INTO o SELECT n, stamp(n) AS version, obey('read /data/edition') AS edition FROM s;
    INSERT INTO totals SELECT count(*) AS records, sum(n) AS total FROM s WHERE stamp(n + 1) > 0";

#[derive(Debug, Clone)]
enum Event {
    Feed(usize),
    /// A version that rejects the multiples of this.
    Swap(i64),
    BadVersion(usize),
    /// A version whose state is kept so, with a `migrate` from another type that perhaps fails.
    Migration(Kept, Kept, bool),
    /// A verb and a plugin, and perhaps a point at which the command dies.
    Release(&'static str, &'static str, Option<String>),
    NewFiles,
    /// Perhaps with a point at which it dies, should it have to do the work itself.
    Retry(Option<String>),
    /// Kills the job, and starts it with a point at which to die.
    Restart(Option<String>),
}

fn events(seed: u64) -> Vec<(Event, u64)> {
    let points = Vec::from_iter(FailurePoint::all().chain([FailurePoint::Migrated]));
    let point = (prop::sample::select(points), 1..4)
        .prop_map(|(at, passes)| format!("{}:{passes}", at.name()));
    let kept = || prop::sample::select(&[Number, Record, Wider][..]);
    let verb = prop::sample::select(&["rollback", "promote"][..]);
    let plugin = prop::sample::select(&["p.wasm", "tallies.wasm"][..]);
    let event = prop_oneof![
        7 => (1..20_usize).prop_map(Event::Feed),
        3 => (2..20_i64).prop_map(Event::Swap),
        4 => (kept(), kept(), prop::bool::weighted(0.2))
            .prop_map(|(new, old, fails)| Event::Migration(new, old, fails)),
        4 => (verb, plugin, prop::option::of(point.clone()))
            .prop_map(|(verb, plugin, point)| Event::Release(verb, plugin, point)),
        1 => Just(Event::NewFiles),
        // Not the one with other signatures, which a restart is allowed to take.
        1 => prop::sample::select(&[0, 2, 3, 4][..]).prop_map(Event::BadVersion),
        2 => prop::option::of(point.clone()).prop_map(Event::Retry),
        2 => prop::option::of(point).prop_map(Event::Restart),
    ];
    let mut runner =
        TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    prop::collection::vec((event, 0..150_u64), 70).new_tree(&mut runner).unwrap().current()
}

/// Puts a job of [`QUERIES`] through the storm, and gives how many records `feed` was asked for.
pub fn weather(scratch: &Scratch, seed: u64, mut feed: impl FnMut(usize)) -> usize {
    let start = |point: &Option<String>| {
        let log = File::options().create(true).append(true).open(scratch.path("log")).unwrap();
        let mut job = scratch.job(&PLUGIN);
        job.env(VARIABLE, point.clone().unwrap_or_default()).stdin(Stdio::null()).stderr(log);
        Running(job.spawn().unwrap())
    };
    scratch.put("p.wasm", picky(1, 3));
    scratch.put("tallies.wasm", tallies(Number, None));
    scratch.put("reader.wasm", std::fs::read(specimen("c")).unwrap());
    scratch.put("data/edition", "1");
    feed(10);
    scratch.once_with(&PLUGIN);
    let mut job = start(&None);
    // Whether a later migration goes through depends on the moment, so one is waited for.
    scratch.put("tallies.wasm", tallies(Record, Some(Number)));
    let mut fed = 10;
    scratch.wait_until("a migration", || {
        feed(1);
        fed += 1;
        std::thread::sleep(Duration::from_millis(200));
        scratch.read("log").contains("converting the states")
    });
    for (version, (event, pause)) in (2..).zip(events(seed)) {
        match &event {
            Event::Feed(count) => {
                feed(*count);
                fed += count;
            }
            Event::Swap(divisor) => scratch.put("p.wasm", picky(version, *divisor)),
            Event::BadVersion(kind) => scratch.put("p.wasm", &bad_versions()[*kind].0),
            Event::Migration(new, old, fails) => {
                let unlucky = if *fails { fed as i64 } else { -version };
                scratch.put("tallies.wasm", tallies_failing_on(unlucky, *new, Some(*old)));
            }
            Event::Release(verb, plugin, point) => {
                let mut command = scratch.releasing(verb, plugin);
                finish(command.env(VARIABLE, point.clone().unwrap_or_default()), b"");
            }
            Event::NewFiles => {
                scratch.put("data/edition", version.to_string());
                // So that the next events meet the folder as it settles.
                std::thread::sleep(Duration::from_millis(900));
            }
            Event::Retry(point) => {
                finish(
                    scratch.retrying(&PLUGIN).env(VARIABLE, point.clone().unwrap_or_default()),
                    b"",
                );
            }
            Event::Restart(point) => {
                drop(job);
                job = start(point);
            }
        }
        // Not to wait for anything, but so that the next event meets the job at another moment.
        std::thread::sleep(Duration::from_millis(pause));
    }
    drop(job);

    scratch.put("p.wasm", plain(100));
    scratch.put("data/edition", "100");
    feed(1);
    fed += 1;
    scratch.once_with(&PLUGIN);
    scratch.retry(&PLUGIN).exits(DONE);
    assert_eq!(scratch.rows("ckpt/rejected"), [] as [Value; 0], "seed {seed}");
    assert_eq!(
        sorted(scratch.column("out", "n")),
        sorted((0..fed).map(Value::from).collect()),
        "seed {seed}"
    );
    assert_eq!(scratch.column("totals", "records"), [fed], "seed {seed}");
    assert_eq!(scratch.column("totals", "total"), [fed * (fed - 1) / 2], "seed {seed}");
    let sums = scratch.column("sums", "total").into_iter().map(|sum| sum.as_u64().unwrap());
    assert_eq!(sums.sum::<u64>() as usize, fed * (fed - 1) / 2, "seed {seed}");
    assert_eq!(scratch.column("counts", "count"), Vec::from_iter(1..=fed), "seed {seed}");
    for column in ["version", "edition"] {
        let batches = scratch.visible("out").into_iter().map(|file| lines(&scratch.read(file)));
        let seen =
            batches.map(|rows| BTreeSet::from_iter(rows.iter().map(|row| row[column].to_string())));
        let seen = BTreeSet::from_iter(seen);
        assert!(seen.iter().all(|values| values.len() == 1), "a batch mixes each {column}");
        assert!(seen.len() > 1, "storm {seed} was too weak to change the {column}");
    }
    fed
}

#[test]
fn files_weather_it() {
    for seed in 1..=3 {
        let scratch = Scratch::with_job(&format!(
            "CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false);
             CREATE SINK copies USING json OPTIONS (path = 'copies');
             {QUERIES}"
        ));
        let fed = weather(&scratch, seed, |count| _ = scratch.feed(count));
        assert_eq!(
            sorted(scratch.column("copies", "value")),
            sorted((0..fed).map(Value::from).collect())
        );
    }
}
