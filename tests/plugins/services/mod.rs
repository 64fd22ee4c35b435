//! Plugins that are granted hosts. Every service is the test's own, on loopback.

mod concurrency;
mod dry_runs;
mod guards;
mod languages;
mod outages;
pub mod server;

use std::fmt::Display;
use std::process::Command;

use serde_json::Value;

use crate::harness::{BINARY, DONE, Outcome, Scratch, finish};

const GET: &str = "
from urllib.request import urlopen
def get(url: str) -> str:
    return urlopen(url).read().decode()";

impl Scratch {
    /// One whose job calls `get` of the built plugin `p.wasm` on each line.
    fn calling(source: &str, grants: impl Display) -> Self {
        let scratch = Self::with_job(&job("p.wasm", grants));
        scratch.build_python(source);
        scratch
    }

    fn build_python(&self, source: &str) {
        self.put("p.py", source);
        self.plugin(&["build", "p.py"]).exits(DONE);
    }

    fn put_urls(&self, file: &str, lines: impl IntoIterator<Item = String>) {
        self.put(format!("in/{file}"), String::from_iter(lines.into_iter().map(|it| it + "\n")));
    }

    fn replies(&self) -> Vec<Value> {
        self.column("out", "answer")
    }

    fn refusals(&self) -> Vec<String> {
        let reasons = self.column("ckpt/rejected", "reason");
        reasons.iter().map(|reason| reason.as_str().unwrap().to_owned()).collect()
    }

    /// As [`once`](Self::once), where sources can be built, and with a say in the command.
    fn once_from_source(&self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Outcome {
        let mut command = self.with_toolchains(BINARY);
        finish(prepare(command.args(["run", "job.sql", "--checkpoint", "ckpt", "--once"])), b"")
    }
}

fn job(plugin: &str, grants: impl Display) -> String {
    format!(
        "CREATE PLUGIN '{plugin}' {grants};
         CREATE SOURCE lines USING text OPTIONS (path = 'in');
         CREATE SINK answers USING json OPTIONS (path = 'out');
         INSERT INTO answers SELECT get(value) AS answer FROM lines"
    )
}

fn granting(hosts: impl Display) -> String {
    format!("GRANT (hosts = '{hosts}')")
}

/// `/0`, `/1` and so on.
fn paths(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("/{number}")).collect()
}
