//! Seeded edits, rebuilds and kills end with what a fresh run of the final job gives.

use serde_json::Value;
use wasmhost_core::failure_point::VARIABLE;

use super::job;
use crate::harness::{DONE, Scratch, UNUSABLE, finish, sorted};

const SOURCE: &str = "CREATE SOURCE s (day STRING, qty INT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
    USING csv OPTIONS (path = 'in', header = false, maxFilesPerTrigger = 1);";

const QUERIES: [&str; 10] = [
    "SELECT day, qty FROM s",
    "partitionBy = 'day': SELECT day, qty * 2 AS qty FROM s WHERE qty % 3 > 0",
    "SELECT day, sum(qty) AS qty FROM s GROUP BY day",
    "SELECT day, sum(qty) AS qty, count(DISTINCT qty) AS n FROM s GROUP BY day",
    "SELECT DISTINCT day, qty FROM s",
    "partitionBy = 'day': SELECT day, window.start, sum(qty) AS qty FROM s GROUP BY day, window(at, '5 minutes')",
    "SELECT day, count(*) AS n FROM s GROUP BY day, session_window(at, '2 minutes')",
    "SELECT n, count(*) AS days FROM (SELECT day, count(*) AS n FROM s GROUP BY day) GROUP BY n",
    "SELECT a.qty, b.qty AS next FROM s a LEFT JOIN s b ON a.day = b.day AND b.at > a.at AND b.at < a.at + INTERVAL 3 MINUTES",
    "SELECT a.day, count(*) AS n FROM s a JOIN s b ON a.qty = b.qty GROUP BY a.day",
];
const POINTS: [&str; 7] =
    ["written", "staged", "committed", "marked", "renamed", "published", "recorded"];
const SINKS: [(&str, &str); 3] = [("o", "out"), ("p", "out1"), ("q", "out2")];

struct Campaign {
    scratch: Scratch,
    random: fastrand::Rng,
    queries: Vec<&'static str>,
    seconds: u32,
}

impl Campaign {
    fn feed(&mut self) {
        let lines = (0..self.random.usize(1..12)).map(|_| {
            self.seconds += self.random.u32(1..90);
            let (day, qty, at) = (self.random.u8(0..3), self.random.u8(0..9), self.seconds);
            format!("d{day},{qty},2024-03-01 {:02}:{:02}:{:02}\n", at / 3600, at / 60 % 60, at % 60)
        });
        let lines = String::from_iter(lines);
        self.scratch.put(format!("in/{:06}.csv", self.seconds), lines);
    }

    fn save(&self, scratch: &Scratch) {
        scratch.put("job.sql", job(&self.queries).replace(super::SOURCE, SOURCE));
    }

    /// Runs a command, which may be killed first.
    fn attempt(&mut self, command: &[&str]) {
        let arguments = [command, &["job.sql", "--checkpoint", "ckpt"]].concat();
        for _ in 0..self.random.u8(0..3) {
            let point = format!("{}:{}", self.random.choice(POINTS).unwrap(), self.random.u8(1..4));
            let mut doomed = self.scratch.command(crate::harness::BINARY);
            let outcome = finish(doomed.args(&arguments).env(VARIABLE, point), b"");
            assert_ne!(outcome.status.code(), Some(UNUSABLE), "{}", outcome.stderr);
        }
        self.scratch.call(&arguments).exits(DONE);
    }

    /// Changes a query, adds one, or drops one, and rebuilds what has to be.
    fn edit(&mut self) {
        let at = self.random.usize(0..SINKS.len().min(self.queries.len() + 1));
        if at > 0 && at + 1 == self.queries.len() && self.random.bool() {
            self.queries.pop();
            return self.save(&self.scratch);
        }
        let query = self.random.choice(QUERIES).unwrap();
        self.queries.splice(at..self.queries.len().min(at + 1), [query]);
        self.save(&self.scratch);
        self.attempt(&["rebuild", "--sink", SINKS[at].0]);
    }
}

/// Each row with the folder that it is in.
fn rows(scratch: &Scratch, folder: &str) -> Vec<Value> {
    let each = scratch.visible(folder).into_iter().flat_map(|file| {
        let partition = file.parent().unwrap().file_name().unwrap().display().to_string();
        let rows = crate::harness::lines(&scratch.read(file)).into_iter();
        rows.map(move |row| Value::from(vec![partition.clone().into(), row]))
    });
    sorted(each.collect())
}

#[test]
fn edits_rebuilds_and_kills_end_with_what_a_fresh_run_gives() {
    for seed in 0..12 {
        let (scratch, random) = (Scratch::with_job(""), fastrand::Rng::with_seed(seed));
        let mut campaign = Campaign { scratch, random, queries: vec![QUERIES[0]], seconds: 0 };
        campaign.save(&campaign.scratch);
        for _ in 0..7 {
            (0..campaign.random.u8(1..4)).for_each(|_| campaign.feed());
            campaign.attempt(&["run", "--once"]);
            campaign.feed();
            campaign.edit();
        }
        campaign.scratch.once_with(&["--drain"]).exits(DONE);
        let fresh = Scratch::with_job("");
        campaign.save(&fresh);
        fresh.copy(&campaign.scratch.path("in"), "in");
        fresh.once_with(&["--drain"]).exits(DONE);
        for (query, (_, folder)) in campaign.queries.iter().zip(SINKS) {
            assert_eq!(
                rows(&campaign.scratch, folder),
                rows(&fresh, folder),
                "seed {seed}: {query}"
            );
        }
    }
}
