//! `CREATE PLUGIN` with `OPTIONS` and `SHA256`.

use serde_json::json;

use super::toolchains::specimen;
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, files, finish};

#[test]
fn a_setting_that_a_guest_quotes_reaches_no_log_and_no_checkpoint() {
    for language in ["rust", "python"] {
        let scratch = Scratch::with_job(&format!(
            "CREATE PLUGIN '{}' OPTIONS (key = '${{KEY}}');
             CREATE SOURCE lines USING text OPTIONS (path = 'in');
             SELECT nth_char(setting('key'), 99, NULL) FROM lines WHERE value = 'refuse';
             CREATE SINK obeyed USING json OPTIONS (path = 'out');
             INSERT INTO obeyed SELECT obey(value) FROM lines",
            specimen(language)
        ));
        scratch.put("in/a", "refuse\npanic\nchatter\n");
        // Its lines are what `obey` prints.
        let mut job = scratch.job(&["--once"]);
        job.env("KEY", "told to\nline 7\n\\é\"hunter2").env("WASMHOST_LOG", "debug");
        let log = finish(&mut job, b"").exits(SOME_REJECTED).says("line 6\n").stderr;
        let stored = files(&scratch.path("ckpt"), |name| name != "plugins").into_iter();
        let stored = stored.flat_map(|file| std::fs::read(file).unwrap()).collect::<Vec<_>>();
        let all = log + &String::from_utf8_lossy(&stored);
        assert!(all.contains("***\\\" has no character"), "{all}");
        assert!(!["told to", "line 7", "hunter2"].iter().any(|secret| all.contains(secret)));
    }
}

#[test]
fn a_plugin_named_by_the_flag_too_keeps_its_settings() {
    let plugin = specimen("c");
    let job =
        format!("CREATE PLUGIN '{plugin}' OPTIONS (a = 1); SELECT setting(value) AS a FROM input");
    let outcome = Scratch::new().run(&["--plugin", plugin, "--sql", &job], "a\n");
    assert_eq!(outcome.exits(DONE).rows(), [json!({"a": "1"})]);
}

#[test]
fn settings_that_cannot_reach_a_plugin_are_refused() {
    let job =
        "CREATE PLUGIN 'strlen.wasm' OPTIONS (unit = 'bytes'); SELECT strlen(value) FROM input";
    Scratch::new()
        .run(&["--sql", job], "")
        .exits(UNUSABLE)
        .says("strlen.wasm: it reads no settings");
}

#[test]
fn a_pinned_plugin_runs_only_in_that_version() {
    let scratch = Scratch::new();
    let shown = scratch.plugin(&["inspect", "strlen.wasm"]).exits(DONE).stdout;
    let hash = shown.lines().find_map(|line| line.strip_prefix("sha256: ")).unwrap();
    let run = |file: &str| {
        let job =
            format!("CREATE PLUGIN '{file}' SHA256 '{}'; SELECT 1 FROM input", hash.to_uppercase());
        scratch.run(&["--sql", &job], "")
    };
    run("strlen.wasm").exits(DONE);
    run("jsonparse.wasm").exits(UNUSABLE).says("is not the pinned version").says("its SHA-256 is");
}
