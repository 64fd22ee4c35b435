//! Object stores, on real servers that these tests start. What a test itself puts and gets goes
//! through curl.

mod azure;
mod checkpoints;
mod delivery;
mod delta;
mod outages;
pub mod proxy;
mod reading;
pub mod server;
mod stored;
mod writing;

use std::fs;
use std::ops::Range;
use std::process::Command;

use serde_json::Value;

use self::server::{MINIO, Prefix};
use crate::docs::follow;
use crate::harness::{
    BINARY, DONE, Outcome, Running, Scratch, finish, lines, object_stores, repository,
};

/// It copies the numbers in `in` to `out`.
const COPY: &str = "
    CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = '${LAKE}/in', header = false);
    CREATE SINK o USING json OPTIONS (path = '${LAKE}/out');
    INSERT INTO o SELECT n FROM s";

/// A job with a prefix of its own, which its text knows as `${LAKE}`, and its checkpoint there.
struct Lake {
    scratch: Scratch,
    store: Prefix,
    /// Where the job reaches the store.
    address: String,
}

impl Lake {
    fn new(sql: &str) -> Self {
        let scratch = Scratch::with_job(sql);
        fs::create_dir(scratch.path("tmp")).unwrap();
        Self { scratch, store: Prefix::fresh(), address: MINIO.address.clone() }
    }

    /// `wasmhost` with the words of `line`.
    fn command(&self, line: &str) -> Command {
        let (url, mut command) = (self.store.url(), self.scratch.command(BINARY));
        command.envs(object_stores(&self.address)).env("LAKE", &url);
        command.env("TMPDIR", self.scratch.path("tmp"));
        command.args(line.split(' ').map(|word| word.replace("${LAKE}", &url)));
        command
    }

    /// A command such as `run --once`, on the job and its checkpoint.
    fn job(&self, line: &str) -> Command {
        self.command(&format!("{line} job.sql --checkpoint ${{LAKE}}/ckpt"))
    }

    fn call(&self, line: &str) -> Outcome {
        finish(&mut self.command(line), b"")
    }

    fn once(&self) -> Outcome {
        finish(&mut self.job("run --once"), b"")
    }

    fn start(&self) -> Running {
        self.scratch.start_command(self.job("run"))
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.call("status ${LAKE}/ckpt --json").exits(DONE).stdout).unwrap()
    }

    fn feed(&self, numbers: Range<i64>) {
        let name = format!("in/{:08}.csv", numbers.start);
        self.store.put(&name, String::from_iter(numbers.map(|n| format!("{n}\n"))));
    }

    /// The rows that a plain reader finds under a prefix.
    fn rows(&self, prefix: &str) -> Vec<Value> {
        let names = self.store.visible(prefix);
        lines(&String::from_utf8(self.store.get_all(&names)).unwrap())
    }

    /// The column `n` of `out`, in ascending order.
    fn numbers(&self) -> Vec<i64> {
        let mut all = Vec::from_iter(self.rows("out").iter().map(|row| row["n"].as_i64().unwrap()));
        all.sort_unstable();
        all
    }

    #[track_caller]
    fn wait_for_rows(&self, count: usize) {
        self.scratch.wait_until(&format!("{count} rows"), || self.rows("out").len() >= count);
    }
}

#[test]
fn the_guides_print_what_they_show() {
    let exports =
        object_stores(&MINIO.address).map(|(name, value)| format!("export {name}={value};"));
    for page in ["docs/object-stores.md", "docs/delta.md"] {
        assert!(follow(&repository(page), &exports.concat()) > 3);
    }
}
