//! Each folder of `cases/` is a job, its input `in/`, and in `expected.txt` every line that it
//! writes. It must write those however its input arrives and wherever it crashes.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use wasmhost_core::failure_point::{FailurePoint, VARIABLE};

use crate::harness::{DONE, SOME_REJECTED, Scratch, files, finish, repository};

struct Case(PathBuf);

impl Case {
    fn all() -> Vec<Self> {
        let folders = fs::read_dir(repository("tests/cases")).unwrap();
        let cases: Vec<Self> = folders.map(|folder| Self(folder.unwrap().path())).collect();
        assert!(!cases.is_empty());
        cases
    }

    fn set_up(&self) -> Scratch {
        let scratch = Scratch::new();
        scratch.copy(&self.0, "");
        scratch
    }

    /// Runs the job to its end, and checks all that it has written by then.
    #[track_caller]
    fn finish(&self, scratch: &Scratch, how: &str) {
        let outcome = scratch.once();
        assert!(
            matches!(outcome.status.code(), Some(DONE | SOME_REJECTED)),
            "{how}: {}",
            outcome.stderr
        );
        assert_eq!(written(scratch), scratch.read("expected.txt"), "{}, {how}", self.0.display());
        let leftovers = files(&scratch.path(""), |_| true)
            .into_iter()
            .filter(|file| file.extension() == Some("tmp".as_ref()));
        assert_eq!(leftovers.collect::<Vec<_>>(), [] as [PathBuf; 0], "{how}");
    }
}

/// Each row after its folder, then each rejected record. Which file a row is in is of no account.
fn written(scratch: &Scratch) -> String {
    let mut lines = Vec::new();
    for file in scratch.visible("out") {
        let folder =
            file.parent().unwrap().strip_prefix(scratch.path("out")).unwrap().display().to_string();
        let (text, header) = (scratch.read(&file), usize::from(file.extension().unwrap() == "csv"));
        lines.extend(text.lines().skip(header).map(|line| format!("{folder} {line}\n")));
    }
    let rejected = scratch.rows("ckpt/rejected").into_iter();
    lines.extend(rejected.map(|line| {
        format!("rejected {} {} {}\n", line["position"], line["query"], line["reason"])
    }));
    lines.sort();
    lines.concat()
}

#[test]
fn each_case_gives_its_result_and_a_second_run_adds_nothing() {
    for case in Case::all() {
        let scratch = case.set_up();
        case.finish(&scratch, "straight through");
        case.finish(&scratch, "run again");
    }
}

#[test]
fn one_record_a_batch_gives_the_same_result() {
    for case in Case::all() {
        let scratch = case.set_up();
        scratch.remove("in");
        for file in files(&case.0.join("in"), |_| true) {
            for line in fs::read_to_string(&file).unwrap().split_inclusive('\n') {
                scratch.append(file.strip_prefix(&case.0).unwrap(), line);
                scratch.once();
            }
        }
        case.finish(&scratch, "one record a batch");
    }
}

#[test]
fn a_crash_at_any_step_of_any_commit_gives_the_uninterrupted_result() {
    let mut reached = BTreeSet::new();
    for (case, point) in
        Case::all().iter().flat_map(|case| FailurePoint::OF_A_BATCH.map(|point| (case, point)))
    {
        for passes in 1.. {
            let (scratch, at) = (case.set_up(), format!("{}:{passes}", point.name()));
            let crashes = |at: &str| {
                finish(scratch.job(&["--once"]).env(VARIABLE, at), b"").status.code().is_none()
            };
            if !crashes(&at) {
                break;
            }
            reached.insert(point.name());
            // Recovery has steps of its own to crash in.
            crashes("renamed");
            case.finish(&scratch, &format!("after a crash at {at}"));
        }
    }
    // Only a transaction has the point `sent`.
    assert_eq!(reached.len(), FailurePoint::OF_A_BATCH.len() - 1);
}
