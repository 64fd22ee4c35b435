//! Faults in a job whose input is a topic, whose checkpoint is in an object store, and whose sinks are there, in Kafka
//! and in PostgreSQL. Each run has another disk, and some of its requests are mistreated. In the end
//! all must hold what a run on local files gives that meets no fault.
//!
//! `WASMHOST_TRIAL=17` repeats one trial, though not its timing.

use std::collections::BTreeMap;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rdkafka::Message;
use wasmhost_core::failure_point::{FailurePoint, VARIABLE};

use super::reader::{rows, written};
use super::workload::{LAKE, REBUILD, lake_on_files};
use super::{binary, scale, trials};
use crate::changes::tallies::{Kept, tallies};
use crate::harness::{DONE, FAILED, Running, SOME_REJECTED, Scratch, finish, object_stores};
use crate::kafka::node::{SHARED, text};
use crate::objects::proxy::{FAULTS, Fate, Proxy};
use crate::objects::server::Prefix;
use crate::server::Server;

const SOURCE: &str = "
    CREATE SOURCE s (n BIGINT) USING kafka
      OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = '${NAME}', format = 'csv', maxOffsetsPerTrigger = 8);";
const SINKS: &str = "
    CREATE SINK copies USING kafka OPTIONS (kafka.bootstrap.servers = '${KAFKA}', topic = '${NAME}-copies');
    CREATE SINK numbers USING postgres OPTIONS (url = '${POSTGRES}', table = 'numbers');
    CREATE SINK keyed (PRIMARY KEY (size)) USING postgres OPTIONS (url = '${POSTGRES}', table = 'sizes');
    INSERT INTO copies SELECT n AS value FROM s;
    INSERT INTO numbers SELECT n FROM s;
    INSERT INTO keyed SELECT size, count(*) AS rebuilt FROM squares GROUP BY size";

const ROUNDS: usize = 12;
const REQUESTS_PER_FAULT: usize = 40;

static POSTGRES: LazyLock<Server> = LazyLock::new(|| {
    let server = Server::start("clients/postgres");
    let url = format!("postgresql://test@{}/postgres", server.address);
    server.wait_until(|| psql(&url, "SELECT").output().unwrap().status.success());
    server
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    CrashAtAPoint,
    KillAtATime,
    SecondCopy,
    EndedSession,
    MistreatedRequest,
}

use Fault::*;

struct Trial {
    scratch: Scratch,
    random: Rng,
    /// That of its topic, and of its database.
    name: String,
    store: Prefix,
    proxy: Proxy,
    fed: usize,
    /// That of the last run that came to its end.
    usual_time: Duration,
}

fn psql(url: &str, sql: &str) -> Command {
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "--command", sql, url]);
    psql
}

fn ask(database: &str, sql: &str) -> Vec<String> {
    finish(&mut psql(&url_of(database), sql), b"").exits(0).stdout.lines().map(Into::into).collect()
}

fn url_of(database: &str) -> String {
    format!("postgresql://test@{}/{database}", POSTGRES.address)
}

impl Trial {
    /// Gives the faults that struck.
    fn run(seed: u64) -> Vec<Fault> {
        let (mistreated, luck) = (Arc::new(AtomicUsize::new(0)), Mutex::new(Rng::with_seed(seed)));
        let count = mistreated.clone();
        let proxy = Proxy::start(move |_| {
            let fault = FAULTS.get(luck.lock().unwrap().usize(..FAULTS.len() * REQUESTS_PER_FAULT));
            count.fetch_add(fault.is_some().into(), Ordering::Relaxed);
            fault.copied().unwrap_or(Fate::Pass)
        });
        let mut trial = Self::new(seed, proxy);
        trial.finish();
        let mut struck = Vec::new();
        for round in 0..ROUNDS {
            trial.feed();
            if round == ROUNDS / 2 {
                trial.scratch.put("tallies.wasm", tallies(Kept::Record, Some(Kept::Number)));
            }
            let fault =
                [CrashAtAPoint, KillAtATime, SecondCopy, CrashAtAPoint, EndedSession][round % 5];
            struck.extend(trial.strike(fault).then_some(fault));
        }
        trial.finish();
        trial.check(seed);
        [struck, vec![MistreatedRequest; mistreated.load(Ordering::Relaxed)]].concat()
    }

    fn new(seed: u64, proxy: Proxy) -> Self {
        let (scratch, name) =
            (Scratch::with_job(&format!("{SOURCE}\n{LAKE}{SINKS}")), SHARED.topic(2));
        SHARED.create(&format!("{name}-copies"), 2, &[]);
        ask("postgres", &format!("CREATE DATABASE {name}"));
        scratch.put("tallies.wasm", tallies(Kept::Number, None));
        let (random, store) = (Rng::with_seed(seed), Prefix::fresh());
        let mut trial =
            Self { scratch, random, name, store, proxy, fed: 0, usual_time: Duration::ZERO };
        trial.feed();
        trial
    }

    fn feed(&mut self) {
        let numbers = self.fed..self.fed + self.random.usize(1..12);
        self.fed = numbers.end;
        SHARED.produce(
            &self.name,
            self.random.i32(0..2),
            &Vec::from_iter(numbers.map(|n| n.to_string())),
        );
    }

    fn command(&self, words: &[&str]) -> Command {
        let (mut command, lake) = (self.scratch.command(&binary()), self.store.url());
        command.args(words).args(["job.sql", "--checkpoint", &format!("{lake}/ckpt")]);
        command.envs(object_stores(&self.proxy.address)).env("TMPDIR", self.scratch.path("in"));
        command.envs([("NAME", &self.name), ("KAFKA", &SHARED.address)]);
        command.envs([("OUT", format!("{lake}/out")), ("POSTGRES", url_of(&self.name))]);
        command
    }

    fn finish(&mut self) {
        let began = Instant::now();
        let status = self.scratch.start_command(self.command(&["run", "--once"])).0.wait().unwrap();
        assert!(has_finished(status), "{status}\n{}", self.scratch.read("log"));
        self.usual_time = began.elapsed();
    }

    /// Runs the job into `fault`, or else a rebuild, which must change no row. Says whether it struck.
    fn strike(&mut self, fault: Fault) -> bool {
        let rebuild = [REBUILD, &["--sink", "numbers", "--sink", "keyed", "--allow-gap"]].concat();
        // A rebuild would be handed to a second copy.
        let rebuilds = fault != SecondCopy && self.random.u8(..4) == 0;
        let mut command = self.command(if rebuilds { &rebuild } else { &["run", "--once"] });
        if fault == CrashAtAPoint {
            let points = [&FailurePoint::OF_A_BATCH[..], &[FailurePoint::Uploaded]].concat();
            let point = self.random.choice(points).unwrap().name();
            command.env(VARIABLE, format!("{point}:{}", self.random.u8(1..4)));
        }
        let (mut job, pause) =
            (self.scratch.start_command(command), self.usual_time.mul_f64(self.random.f64() / 2.0));
        let (mut has_struck, mut others) = (false, Vec::<Running>::new());
        if fault != CrashAtAPoint {
            sleep(pause);
        }
        match fault {
            KillAtATime => job.0.kill().unwrap(),
            SecondCopy => others.push(self.scratch.start_command(self.command(&["run", "--once"]))),
            EndedSession => {
                let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname";
                has_struck = !ask("postgres", &format!("{end} = '{}'", self.name)).is_empty();
            }
            CrashAtAPoint | MistreatedRequest => {}
        }
        for status in others.iter_mut().chain([&mut job]).map(|it| it.0.wait().unwrap()) {
            let is_struck = match status.code() {
                None => matches!(fault, CrashAtAPoint | KillAtATime),
                code => fault == SecondCopy && code == Some(FAILED),
            };
            assert!(
                is_struck || has_finished(status),
                "{fault:?}: {status}\n{}",
                self.scratch.read("log")
            );
            has_struck |= is_struck;
        }
        has_struck
    }

    fn check(&self, seed: u64) {
        let story = format!("trial {seed}:\n{}", self.scratch.read("log"));
        let local = lake_on_files();
        local.feed(self.fed);
        finish(local.job(&["--once"]).env("OUT", "out"), b"").exits(SOME_REJECTED);
        let (rejected, expected): (Vec<_>, Vec<_>) =
            written(&local).into_iter().partition(|it| it.starts_with("ckpt"));
        let names = self.store.list("out").into_iter().map(|(name, _)| name);
        assert_eq!(
            rows(names.collect(), |name| self.store.get_all(&[name.into()])),
            expected,
            "{story}"
        );
        let kept = finish(&mut self.command(&["retry", "--dry-run"]), b"").exits(DONE).rows();
        assert_eq!(kept.len(), rejected.len(), "{story}");

        let numbers = Vec::from_iter((0..self.fed).map(|n| n.to_string()));
        assert_eq!(ask(&self.name, "SELECT n FROM numbers ORDER BY n"), numbers, "{story}");
        let copies = SHARED.await_committed(&format!("{}-copies", self.name), self.fed);
        let mut copies = Vec::from_iter(copies.iter().map(|it| text(it.payload())));
        copies.sort_by_key(|it| (it.len(), *it));
        assert_eq!(copies, numbers, "{story}");
        let sizes = counts(counts((0..self.fed).map(|n| n * n % 23)).into_values());
        let sizes = Vec::from_iter(sizes.iter().map(|(size, count)| format!("{size}|{count}")));
        assert_eq!(
            ask(&self.name, "SELECT size, rebuilt FROM sizes ORDER BY size"),
            sizes,
            "{story}"
        );
    }
}

fn has_finished(status: ExitStatus) -> bool {
    matches!(status.code(), Some(DONE | SOME_REJECTED))
}

fn counts(values: impl Iterator<Item = usize>) -> BTreeMap<usize, usize> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts
}

#[test]
fn after_any_faults_every_service_holds_what_an_uninterrupted_run_gives() {
    let (threads, faults) = (scale(1, 4), scale(1, 5000));
    trials(threads, faults, &[CrashAtAPoint, MistreatedRequest], Trial::run);
}
