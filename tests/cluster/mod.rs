//! `--master`, on a real standalone Spark that these tests start and stop. They take both cores of
//! a small machine, so `./dev test` runs them by themselves.

mod agreement;
mod lake;
mod printing;
mod refusals;
mod rejections;
mod standalone;
mod state;
mod stored;
mod surviving;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use crate::harness::{DONE, Outcome, Scratch, finish, repository};

const PATIENCE: Duration = Duration::from_secs(300);

/// A Python that has pyspark and the package as it is now, which the first use builds.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| python("4.3"));

fn python(spark: &str) -> PathBuf {
    let found = finish(Command::new(repository("dev")).args(["python", spark]), b"");
    found.exits(DONE).stdout.trim_end().into()
}

fn set_up<'a>(command: &'a mut Command, python: &Path) -> &'a mut Command {
    command.env("PYSPARK_PYTHON", python).env("SPARK_LOCAL_IP", "127.0.0.1")
}

impl Scratch {
    fn job_on(&self, master: &str, more: &[&str]) -> Command {
        let mut command = self.job(more);
        set_up(command.args(["--master", master]), &PYTHON);
        command
    }

    /// As [`once`](Self::once), on a Spark within one process.
    fn once_on_spark(&self, more: &[&str]) -> Outcome {
        finish(self.job_on("local[2]", more).arg("--once"), b"")
    }
}

#[test]
fn the_page_about_spark_prints_what_it_shows() {
    let folder = PYTHON.parent().unwrap().display();
    let before = format!("export PATH={folder}:$PATH SPARK_LOCAL_IP=127.0.0.1; ");
    assert!(crate::docs::follow(&repository("docs/spark.md"), &before) > 2);
}
