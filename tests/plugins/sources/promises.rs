//! What a source means in every language. Each check takes the ending of a file's name.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish, repository};
use crate::plugins::conformance::check_calls;
use crate::plugins::folders::check_reading;

/// Makes a test of each promise, for `plugins/specimen/sources/specimen.$ending`.
macro_rules! keeps_the_promises {
    ($ending:literal) => {
        super::promises::keeps_the_promises!($ending:
            gives_the_same_answers
            a_new_file_runs_as_it_is
            the_same_source_gives_the_same_file_which_needs_no_toolchain
            has_its_settings_and_no_other_variable
            reads_only_its_granted_folder
            a_secret_is_hidden_before_a_long_reason_is_cut
            an_error_costs_its_record_and_no_instance
            loses_one_record_to_each_fault
            a_failed_row_leaves_no_trace_in_a_state
            saving_the_file_is_a_swap_unless_it_is_broken
        );
    };
    ($ending:literal: $($check:ident)*) => {
        $(#[test]
        fn $check() {
            super::promises::$check($ending);
        })*
    };
}
pub(super) use keeps_the_promises;

fn specimen(ending: &str) -> String {
    repository(&format!("plugins/specimen/sources/specimen.{ending}")).display().to_string()
}

pub fn reads_only_its_granted_folder(ending: &str) {
    check_reading(&specimen(ending));
}

pub fn gives_the_same_answers(ending: &str) {
    let scratch = Scratch::new();
    scratch.put(format!("s.{ending}"), fs::read(specimen(ending)).unwrap());
    let built = scratch.plugin(&["build", &format!("s.{ending}")]).exits(DONE).stdout;
    assert!(built.lines().all(|line| line.contains("  [fast path")), "{built}");
    check_calls(&scratch, "s.wasm", include_str!("calls.txt"));
}

pub fn a_new_file_runs_as_it_is(ending: &str) {
    let (scratch, file) = (Scratch::new(), format!("my_redact.{ending}"));
    scratch.plugin(&["new", &file]).exits(DONE);
    let run = scratch.run_source(&["--plugin", &file], "é 42🍎\n\n").exits(DONE);
    assert_eq!(run.rows(), [json!({"my_redact": "é ##🍎"}), json!({"my_redact": ""})]);
    assert_eq!(fs::read_dir(scratch.path(".")).unwrap().count(), 1, "a build leaves nothing");
    scratch.plugin(&["new", &file]).exits(UNUSABLE).says("is there already");
}

pub fn the_same_source_gives_the_same_file_which_needs_no_toolchain(ending: &str) {
    let scratch = Scratch::new();
    let [here, there] = ["here", "some where/else"].map(|folder| {
        let file = format!("{folder}/s.{ending}");
        scratch.put(&file, fs::read(specimen(ending)).unwrap());
        scratch.plugin(&["build", &file]).exits(DONE);
        fs::read(scratch.path(format!("{folder}/s.wasm"))).unwrap()
    });
    assert!(here == there);
    let mut bare = scratch.command(BINARY);
    bare.env("PATH", "").args(["plugin", "call", "here/s.wasm", "count_chars", "é🍎"]);
    assert_eq!(finish(&mut bare, b"").exits(DONE).rows(), [2]);
}

pub fn has_its_settings_and_no_other_variable(ending: &str) {
    let job = format!(
        "CREATE PLUGIN '{}' OPTIONS (API_KEY = 'sé🍎=ret', blank = '');
         SELECT setting(value) AS value FROM input",
        specimen(ending)
    );
    let outcome = Scratch::new().run_source(&["--sql", &job], "API_KEY\nblank\nPATH\nPYTHONHOME\n");
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    assert_eq!(
        outcome.exits(DONE).rows(),
        [json!({"value": "sé🍎=ret"}), json!({"value": ""}), json!({}), json!({})]
    );
}

pub fn a_secret_is_hidden_before_a_long_reason_is_cut(ending: &str) {
    let job = format!(
        "CREATE PLUGIN '{}' OPTIONS (key = 'hunter2hunter2hunter2');
         CREATE SOURCE s USING stdin; CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT refuse(concat(repeat('x', int(value)), setting('key'))) FROM s",
        specimen(ending)
    );
    let scratch = Scratch::with_job(&job);
    let lengths = String::from_iter((850..1050).map(|length| format!("{length}\n")));
    scratch.run_source(&["job.sql", "--checkpoint", "ckpt"], lengths).exits(SOME_REJECTED);
    let reasons = scratch.column("ckpt/rejected", "reason");
    assert_eq!(reasons.len(), 200);
    assert!(reasons[0].to_string().contains("x***"), "{}", reasons[0]);
    assert!(reasons.iter().all(|reason| !reason.to_string().contains("xh")));
}

pub fn an_error_costs_its_record_and_no_instance(ending: &str) {
    let query = "SELECT max(calls()) AS calls, count(parse_access_log(value)) AS good FROM input";
    let good = "h - - [t] \"GET / HTTP/1.1\" 200 -\n";
    let arguments = ["--plugin", &specimen(ending), "--sql", query, "--threads", "1", "--once"];
    let outcome = Scratch::new().run_source(&arguments, format!("bad\n{good}").repeat(500));
    let outcome = outcome.exits(SOME_REJECTED).says("parse_access_log: ");
    assert_eq!(
        outcome.says("not a line of an access log").rows(),
        [json!({"calls": 1000, "good": 500})]
    );
}

fn once(scratch: &Scratch, more: &[&str]) -> crate::harness::Outcome {
    scratch.run_source(&[&["job.sql", "--checkpoint", "ckpt", "--once"], more].concat(), "")
}

pub fn loses_one_record_to_each_fault(ending: &str) {
    let scratch = Scratch::with_job(
        "CREATE SOURCE orders USING text OPTIONS (path = 'in');
         CREATE SINK obeyed USING json OPTIONS (path = 'out');
         INSERT INTO obeyed SELECT obey(value) AS value FROM orders",
    );
    let harmless = [&["chatter"][..], &["leak"; 80]].concat();
    scratch.put("in/a", format!("panic\nspin\nrecurse\nhoard\n{}\n", harmless.join("\n")));
    let plugin = specimen(ending);
    once(&scratch, &["--plugin", &plugin, "--plugin-memory", "64MiB", "--plugin-timeout", "2s"])
        .exits(SOME_REJECTED)
        .says(": line 0\n");
    assert_eq!(scratch.column("out", "value"), harmless);

    let reasons = scratch.column("ckpt/rejected", "reason");
    let reasons = Vec::from_iter(reasons.iter().map(|reason| reason.as_str().unwrap()));
    let [panic, spin, recurse, hoard] = reasons[..] else { panic!("{reasons:?}") };
    let source = fs::read_to_string(&plugin).unwrap();
    let lines = Vec::from_iter(source.lines());
    let line = 1 + lines.iter().rposition(|line| line.contains("told to")).unwrap();
    assert!(panic.starts_with("obey: ") && panic.contains("told to"), "{panic}");
    assert!(panic.contains(&format!("specimen.{ending}:{line}")), "{panic}");
    assert_eq!(spin, "obey: exceeded the time limit of 2s");
    assert!(recurse.contains("Recursion") || recurse.contains("stack"), "{recurse}");
    assert_eq!(hoard, "obey: exceeded the memory limit of 64.0 MiB");
}

/// A hot key and many rare ones, over two runs, beside a model.
pub fn a_failed_row_leaves_no_trace_in_a_state(ending: &str) {
    let mut random = fastrand::Rng::with_seed(18);
    let (mut joined, mut recent) = (BTreeMap::<_, String>::new(), BTreeMap::<_, Vec<i64>>::new());
    let mut scanned = Vec::new();
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (k INT, part STRING, n BIGINT) USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK scans USING json OPTIONS (path = 'scans');
         CREATE SINK parts USING json OPTIONS (path = 'parts');
         INSERT INTO scans SELECT recent(n) OVER (PARTITION BY k) AS last FROM s;
         INSERT INTO parts SELECT k, joined(part) AS parts FROM s GROUP BY k",
    );
    for file in 0..2 {
        let mut records = String::new();
        for _ in 0..3000 {
            let key = if random.bool() { 0 } else { random.i32(0..300) };
            let part =
                if random.u8(..40) == 0 { "bad".into() } else { random.lowercase().to_string() };
            let n = random.i64(-1..20);
            records += &format!("{key},{part},{n}\n");
            if part != "bad" {
                *joined.entry(key).or_default() += &part;
            }
            if n >= 0 {
                let last = recent.entry(key).or_default();
                last.push(n);
                last.drain(..last.len().saturating_sub(3));
                scanned.push(json!(last));
                last.retain(|_| n != 0);
            }
        }
        scratch.put(format!("in/{file}.csv"), records);
        once(&scratch, &["--plugin", &specimen(ending)]).exits(SOME_REJECTED);
    }
    assert_eq!(scratch.column("scans", "last"), scanned);
    let group = |row: &Value| Some((row["k"].as_i64()? as i32, row["parts"].as_str()?.to_owned()));
    assert_eq!(BTreeMap::from_iter(scratch.rows("parts").iter().filter_map(group)), joined);
}

pub fn saving_the_file_is_a_swap_unless_it_is_broken(ending: &str) {
    let (scratch, file) = (Scratch::new(), format!("redact.{ending}"));
    scratch.plugin(&["new", &file]).exits(DONE);
    scratch.put(
        "job.sql",
        format!(
            "CREATE PLUGIN '{file}';
             CREATE SOURCE s USING text OPTIONS (path = 'in');
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT redact(value) AS value FROM s"
        ),
    );
    let (first, mut fed) = (scratch.read(&file), 0);
    let mut answer = || {
        fed += 1;
        scratch.put(format!("in/{fed}"), "7\n");
        scratch.wait_up_to(Duration::from_secs(300), "a row", || scratch.rows("out").len() == fed);
        scratch.column("out", "value").pop().unwrap()
    };
    scratch.put("in/.keep", "");
    let mut command = scratch.with_toolchains(BINARY);
    command.args(["run", "job.sql", "--checkpoint", "ckpt"]);
    let job = scratch.start_command(command);
    assert_eq!(answer(), "#");

    fs::write(scratch.path(&file), format!("{first}\n)")).unwrap();
    scratch.wait_for_log(&format!("{file}:"));
    assert_eq!(answer(), "#");
    fs::write(scratch.path(&file), first.replace("\"#\"", "\"*\"")).unwrap();
    scratch.wait_up_to(Duration::from_secs(120), "the new version", || answer() == "*");
    assert_eq!(job.stop(), Some(DONE));
}
