//! What is particular to Go.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::json;

use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, files, finish, repository};
use crate::plugins::conformance::check_calls;

super::promises::keeps_the_promises!("go");

/// `go/assorted.go` as it is built, and the functions that the build has listed.
static ASSORTED: LazyLock<(Vec<u8>, String)> = LazyLock::new(|| {
    let scratch = Scratch::new();
    let source = fs::read_to_string(repository("tests/plugins/sources/go/assorted.go")).unwrap();
    // As an editor on Windows saves it.
    scratch.put("assorted.go", format!("\u{feff}{}", source.replace('\n', "\r\n")));
    let built = scratch.plugin(&["build", "assorted.go"]).exits(DONE);
    (fs::read(scratch.path("assorted.wasm")).unwrap(), built.stdout)
});

fn assorted() -> Scratch {
    let scratch = Scratch::new();
    scratch.put("assorted.wasm", &ASSORTED.0);
    scratch
}

#[test]
fn has_its_own_types_and_time_zones() {
    check_calls(&assorted(), "assorted.wasm", include_str!("go/calls.txt"));
}

#[test]
fn a_function_that_sql_cannot_call_says_why() {
    let printed = &ASSORTED.1;
    for (name, reason) in [
        ("generic", "it has type parameters (assorted.go:"),
        ("variadic", "it is variadic"),
        ("two_results", "it must return one value"),
        ("only_error", "it must return one value"),
        ("anything", "parameter `value` uses `interface {}`, which has no SQL form"),
        ("tree", "its result uses `Node`, which contains itself"),
        ("opaque", "its result uses `strings.Builder`, which has no exported field"),
        ("by_float", "keys that are neither strings nor integers"),
        ("forgetful", "its state uses `hidden`, which would lose its unexported field `count`"),
        ("counter", "its type must be struct{}"),
        ("unmerged", "an aggregate needs Step"),
        ("by_value", "a scan needs Scan"),
    ] {
        let is_named = |line: &str| line.contains(name) && line.contains(reason);
        assert!(printed.lines().any(is_named), "{name}: {printed}");
    }
}

#[test]
fn rows_share_nothing_that_a_function_can_change() {
    let columns = "reused(value) AS reused, grown(CAST(value AS BINARY)) AS grown, bump(1) AS bump";
    let outcome = assorted().select("assorted.wasm", columns, "a\nb\n").exits(DONE);
    let row = |byte: u8, grown| json!({"reused": [byte], "grown": grown, "bump": 2});
    assert_eq!(outcome.rows(), [row(b'a', "a!"), row(b'b', "b!")]);
}

#[test]
fn a_result_that_fails_halfway_leaves_its_neighbours_whole() {
    let outcome = assorted().select("assorted.wasm", "halves(value) AS v", "ab\naéb\ncd\n");
    let outcome = outcome.exits(SOME_REJECTED).says("not valid UTF-8");
    assert_eq!(outcome.rows(), [json!({"v": ["", "a", "b"]}), json!({"v": ["", "c", "d"]})]);
}

#[test]
fn a_nul_or_an_invalid_byte_is_found_at_any_place_in_a_string() {
    let (mut input, mut expected) = (String::new(), Vec::new());
    for (before, after) in (0..20).flat_map(|before| (0..20).map(move |after| (before, after))) {
        input.extend([0, 127, 128, 255].map(|byte| format!("{before:02}{byte:03}{after:02}\n")));
        let text = |middle| format!("{}{middle}{}!", "a".repeat(before), "z".repeat(after));
        expected.extend(
            ['\0', '\x7f'].map(|middle| json!({"v": text(middle), "n": before + after + 1})),
        );
    }
    let number = |start, length| format!("CAST(substr(value, {start}, {length}) AS INT)");
    let text = format!("spliced({}, {}, {})", number(1, 2), number(3, 3), number(6, 2));
    let columns = format!("concat({text}, '!') AS v, bytes_in({text}) AS n");
    let outcome = assorted().select("assorted.wasm", &columns, input);
    assert_eq!(outcome.exits(SOME_REJECTED).rows(), expected);
}

#[test]
fn a_panic_costs_no_instance_and_settings_are_there_from_the_start() {
    let job = "CREATE PLUGIN 'assorted.wasm' OPTIONS (GREETING = 'hi');
        SELECT greet(value) AS v FROM input";
    let outcome = assorted().run_source(&["--sql", job, "--threads", "1"], "a\n\nb\n");
    assert_eq!(
        outcome.exits(SOME_REJECTED).rows(),
        [json!({"v": "hi a 1"}), json!({"v": "hi b 3"})]
    );
}

#[test]
fn the_collector_keeps_up_with_more_input_than_memory() {
    let line = format!("{}\n", "x".repeat(1 << 14));
    let query = "SELECT sum(bytes_in(value)) AS bytes FROM input";
    let arguments = ["--plugin", "assorted.wasm", "--sql", query, "--plugin-memory", "64MiB"];
    let arguments = [&arguments[..], &["--threads", "1", "--once"]].concat();
    let outcome = assorted().run_source(&arguments, line.repeat(1 << 13)).exits(DONE);
    assert_eq!(outcome.rows(), [json!({"bytes": 1 << 27})]);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    let scratch = Scratch::new();
    for (source, said) in [
        ("package p\n\nfunc F() int { return x }", "\nmy file.go:3:23: undefined: x"),
        ("package p\n\nfunc F( {", "my file.go:3:9: expected"),
        ("", "my file.go:1:1: expected 'package'"),
        ("package p\nimport _ \"example.invalid/absent\"", "go mod init"),
    ] {
        scratch.put("my file.go", source);
        scratch.plugin(&["build", "my file.go"]).exits(UNUSABLE).says(said);
    }
    scratch.put("_p.go", "package p");
    scratch.plugin(&["build", "_p.go"]).exits(UNUSABLE).says("Go leaves _p.go out");
}

#[test]
fn a_file_in_the_folder_for_temporary_files_is_like_any_other() {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "p.go"]).exits(DONE);
    scratch.plugin(&["build", "p.go"]).exits(DONE);
    let first = fs::read(scratch.path("p.wasm")).unwrap();
    let mut build = scratch.with_toolchains(BINARY);
    build.env("TMPDIR", scratch.path("")).args(["plugin", "build", "p.go"]);
    finish(&mut build, b"").exits(DONE);
    assert!(fs::read(scratch.path("p.wasm")).unwrap() == first);
}

#[test]
fn a_folder_is_a_package_of_the_nearest_module_whose_imports_are_watched() {
    let scratch = Scratch::with_job(
        "CREATE PLUGIN 'shop/udf';
         CREATE SOURCE s USING text OPTIONS (path = 'in');
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT label(value) AS value FROM s",
    );
    let marks = |mark: &str| format!("package marks\nconst Mark = \"{mark}\"");
    for (file, text) in [
        ("marks/go.mod", "module example.invalid/marks"),
        ("marks/marks.go", &marks("!")),
        // A version from before generics.
        (
            "shop/go.mod",
            "module example.invalid/shop\ngo 1.17\nrequire example.invalid/marks v0.0.0
             replace example.invalid/marks => ../marks",
        ),
        (
            "shop/internal/text/text.go",
            "package text\nfunc First(s string) string {\nreturn s[:1] }",
        ),
        ("shop/udf/plugin.go", "package udf\nimport _ \"embed\"\n//go:embed a.txt\nvar a string"),
        ("shop/udf/a.txt", "> "),
        ("shop/udf/label_test.go", "package udf\nfunc Label() {}"),
        ("shop/udf/label_linux.go", "package udf\nfunc Label() {}"),
        (
            "shop/udf/label.go",
            r#"package udf
            import ("example.invalid/marks"; "example.invalid/shop/internal/text")
            func Label(s string) string { return a + text.First(s) + marks.Mark }"#,
        ),
    ] {
        scratch.put(file, text);
    }
    let before = files(&scratch.path("shop"), |_| true);
    scratch.put("in/0", "\nxy\n");
    let mut command = scratch.with_toolchains(BINARY);
    command.args(["run", "job.sql", "--checkpoint", "ckpt"]);
    let (job, patience) = (scratch.start_command(command), Duration::from_secs(300));
    scratch.wait_up_to(patience, "a row", || scratch.column("out", "value") == ["> x!"]);
    scratch.wait_for_log("(internal/text/text.go:3)");

    scratch.put("marks/marks.go", marks("?"));
    let mut fed = 0;
    scratch.wait_up_to(patience, "the new version", || {
        fed += 1;
        scratch.put(format!("in/{fed}"), "xy\n");
        scratch.wait_up_to(patience, "a row", || scratch.rows("out").len() > fed);
        scratch.column("out", "value").contains(&json!("> x?"))
    });
    assert_eq!(job.stop(), Some(DONE));
    assert_eq!(files(&scratch.path("shop"), |_| true), before);
}

#[test]
fn a_project_has_time_zones_too() {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "p", "--lang", "go", "--wit"]).exits(DONE);
    scratch.put(
        "p/functions/functions.go",
        r#"package functions
        import ("time"; types "go.bytecodealliance.org/pkg/wit/types")
        var oslo, _ = time.LoadLocation("Europe/Oslo")
        func P(layout string) types.Result[string, string] {
            return types.Ok[string, string](time.Unix(1700000000, 0).In(oslo).Format(layout))
        }"#,
    );
    assert_eq!(scratch.select("p", "p(value) AS v", "15 MST\n").rows(), [json!({"v": "23 CET"})]);
}
