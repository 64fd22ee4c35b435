//! The same functions mean the same in every language.

use serde_json::json;

use super::toolchains::{in_each_language, specimen};
use crate::harness::{DONE, SOME_REJECTED, Scratch, finish};

in_each_language!(has_the_same_signatures);
fn has_the_same_signatures(language: &str) {
    let signatures = |language| {
        let shown = Scratch::new().plugin(&["inspect", specimen(language)]).exits(DONE).stdout;
        let lines = shown.lines().filter(|line| line.contains(" -> "));
        let mut lines =
            Vec::from_iter(lines.map(|line| line.split("  [").next().unwrap().to_owned()));
        lines.sort();
        lines
    };
    assert_eq!(signatures(language).len(), 20);
    assert_eq!(signatures(language), signatures("c"));
}

in_each_language!(gives_the_same_answers);
fn gives_the_same_answers(language: &str) {
    check_calls(&Scratch::new(), specimen(language), include_str!("calls.txt"));
}

/// `cases` are written as calls.txt says.
pub fn check_calls(scratch: &Scratch, plugin: &str, cases: &str) {
    for case in cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (call, expected) = case.split_once(" => ").or(case.split_once(" ! ")).unwrap();
        let command = ["call", "--json", plugin].into_iter().chain(call.split(" | "));
        let outcome = scratch.plugin(&Vec::from_iter(command));
        if case.contains(" => ") {
            assert_eq!(outcome.exits(DONE).stdout.trim_end(), expected, "{case}");
        } else {
            outcome.exits(SOME_REJECTED).says(&format!(": {expected}\n"));
        }
    }
}

in_each_language!(reads_settings);
fn reads_settings(language: &str) {
    let job = format!(
        "CREATE PLUGIN '{}' OPTIONS (Key = '${{KEY}}', depth.most = 3, blank = '');
         SELECT setting(value) AS value FROM input",
        specimen(language)
    );
    let run = Scratch::new();
    let outcome = finish(
        run.wasmhost(&["--sql", &job]).env("KEY", "sé🍎ret"),
        b"kEY\ndepth.most\nblank\nPATH\n",
    );
    assert_eq!(
        outcome.exits(DONE).rows(),
        [json!({"value": "sé🍎ret"}), json!({"value": "3"}), json!({"value": ""}), json!({})]
    );
}

in_each_language!(loses_one_record_to_each_fault);
fn loses_one_record_to_each_fault(language: &str) {
    let scratch = Scratch::with_job(
        "CREATE SOURCE orders USING text OPTIONS (path = 'in');
         CREATE SINK obeyed USING json OPTIONS (path = 'out');
         INSERT INTO obeyed SELECT obey(value) AS value FROM orders",
    );
    let harmless = [&["chatter"][..], &["leak"; 80]].concat();
    scratch.put("in/a", format!("panic\nspin\nrecurse\nhoard\n{}\n", harmless.join("\n")));
    let limits = ["--plugin-memory", "64MiB", "--plugin-timeout", "2s"];
    scratch
        .once_with(&[&["--plugin", specimen(language)], &limits[..]].concat())
        .exits(SOME_REJECTED)
        .says(": line 0\n")
        .says("dropping the rest");
    assert_eq!(scratch.column("out", "value"), harmless);

    let reasons = scratch.column("ckpt/rejected", "reason");
    let reasons = Vec::from_iter(reasons.iter().map(|reason| reason.as_str().unwrap()));
    let [panic, spin, recurse, hoard] = reasons[..] else { panic!("{reasons:?}") };
    let place = match language {
        "rust" => "src/lib.rs:",
        "python" => "plugin.py\", line",
        "javascript" => "plugin.js:24",
        "go" => "functions/functions.go:",
        _ => "",
    };
    assert!(panic.starts_with("obey: trapped: ") && panic.contains("told to"), "{panic}");
    assert!(panic.contains(place) && !panic.contains("RUST_BACKTRACE"), "{panic}");
    assert_eq!(spin, "obey: exceeded the time limit of 2s");
    let overflow = if language == "python" { "RecursionError" } else { "overflowed its stack" };
    assert!(recurse.contains(overflow), "{recurse}");
    assert_eq!(hoard, "obey: exceeded the memory limit of 64.0 MiB");
}

in_each_language!(outlasts_its_memory_on_one_instance);
/// More passes through than the instance could hold. `calls` would start again with a new one.
fn outlasts_its_memory_on_one_instance(language: &str) {
    const RECORDS: usize = 50_000;
    let query =
        "SELECT max(calls()) AS calls, sum(count_chars(same_text(value))) AS characters FROM input";
    let arguments = ["--plugin", specimen(language), "--plugin-memory", "40MiB", "--sql", query];
    let outcome = Scratch::new().run(
        &[&arguments[..], &["--threads", "1", "--once"]].concat(),
        format!("é{}\n", "x".repeat(1022)).repeat(RECORDS),
    );
    assert_eq!(
        outcome.exits(DONE).rows(),
        [json!({"calls": RECORDS, "characters": RECORDS * 1023})]
    );
}
