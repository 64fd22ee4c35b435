//! Delta tables in a store that mistreats requests, as `deltalake` sees them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use wasmhost_core::failure_point::VARIABLE;

use super::proxy::Proxy;
use super::server::MINIO;
use super::{COPY, Lake};
use crate::harness::{DONE, Running, finish, object_stores, repository};

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    finish(Command::new(repository("dev")).arg("clients"), b"").exits(DONE).stdout.trim_end().into()
});

/// Each number is fed twice. One job drops the copies itself, and the other leaves that to the table.
fn jobs() -> [String; 2] {
    let append =
        COPY.replace("USING json", "USING delta").replace("/out'", "/out', rollInterval = '1s'");
    [
        append.replace("SELECT n", "SELECT DISTINCT n"),
        append.replace("SINK o", "SINK o (PRIMARY KEY (n))"),
    ]
}

impl Lake {
    /// A program that has the table's URL in `url`, and reaches the store directly.
    fn deltalake(&self, program: &str) -> Command {
        let url = format!("{}/out", self.store.url());
        let mut python = self.scratch.command(PYTHON.to_str().unwrap());
        python.envs(object_stores(&MINIO.address)).env("AWS_EC2_METADATA_DISABLED", "true");
        python
            .args(["-c", &format!("import deltalake as d, os, pyarrow\nurl = '{url}'\n{program}")]);
        python
    }

    fn table(&self) -> Vec<i64> {
        let column = "d.DeltaTable(url).to_pyarrow_table()['n'].to_pylist()";
        let program = format!("print(sorted({column}), flush=True); os._exit(0)");
        serde_json::from_str(&finish(&mut self.deltalake(&program), b"").exits(DONE).stdout)
            .unwrap()
    }
}

#[test]
fn a_crash_at_any_step_leaves_a_table_exact_on_another_disk() {
    for job in jobs() {
        let (proxy, mut lake, mut fed) = (Proxy::flaky(11), Lake::new(&job), 0);
        lake.address.clone_from(&proxy.address);
        for point in
            ["written", "staged", "uploaded:2", "committed", "marked", "published", "recorded"]
        {
            lake.feed(fed..fed + 20);
            fed += 10;
            finish(lake.job("run --once").env(VARIABLE, point), b"").crashes();
            lake.once().exits(DONE);
        }
        assert_eq!(lake.table(), Vec::from_iter(0..fed + 10));
        assert_eq!(
            lake.call("run --from ${LAKE}/out --once").exits(DONE).rows().len() as i64,
            fed + 10
        );
    }
}

#[test]
fn copies_that_race_beside_another_writer_leave_a_table_exact() {
    const OTHER: &str = "
import time
for n in range(-30, 0):
    while True:
        try:
            if n % 10 == 0: d.DeltaTable(url).optimize.compact()
            d.write_deltalake(url, pyarrow.table({'n': [n]}), mode='append')
            break
        except d.exceptions.CommitFailedError: pass
    time.sleep(0.4)
os._exit(0)";
    for job in jobs() {
        let (proxy, mut lake) = (Proxy::flaky(4), Lake::new(&job));
        lake.once().exits(DONE);
        lake.address.clone_from(&proxy.address);
        let mut other = Running(lake.deltalake(OTHER).spawn().unwrap());
        let (mut random, mut copies) = (fastrand::Rng::with_seed(6), Vec::new());
        for round in 0..30 {
            lake.feed(10 * round..10 * round + 20);
            if round % 3 == 0 {
                copies.push(lake.scratch.start_command(lake.job("run --trigger 0s")));
            }
            std::thread::sleep(Duration::from_millis(random.u64(..1200)));
            if copies.len() > 2 {
                copies.remove(random.usize(..2));
            }
        }
        drop(copies);
        assert!(other.0.wait().unwrap().success());
        lake.once().exits(DONE);
        assert_eq!(lake.table(), Vec::from_iter(-30..310));
        let log = lake.scratch.read("log");
        assert!(!log.contains("--start-over"), "{log}");
    }
}

#[test]
fn rows_that_are_held_outlast_the_disk() {
    for sink in ["USING delta", "USING json"] {
        let lake = Lake::new(&COPY.replace("USING json", sink));
        let running = lake.scratch.start_command(lake.job("run --trigger 0s"));
        lake.scratch.wait_for_log("watching for input");
        for n in 0..4 {
            lake.feed(n..n + 1);
            lake.scratch
                .wait_until("a record", || lake.status()["sources"]["s"]["records"] == n + 1);
        }
        let numbers = || if sink == "USING delta" { lake.table() } else { lake.numbers() };
        assert_eq!(numbers(), [0]);
        drop(running);
        lake.once().exits(DONE);
        assert_eq!(numbers(), [0, 1, 2, 3]);
    }
}
