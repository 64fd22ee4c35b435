//! `wasmhost plugin new`, `build`, `inspect` and `call`.

use std::fs;

use serde_json::json;

use super::toolchains::{in_each_language, specimen};
use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish};

fn project(name: &str, language: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.plugin(&["new", name, "--lang", language, "--wit"]).exits(DONE);
    scratch
}

in_each_language!(three_commands_make_a_running_function);
fn three_commands_make_a_running_function(language: &str) {
    let scratch = project("My Redact", language);
    let built = scratch.plugin(&["build", "My Redact"]).exits(DONE);
    assert!(built.stdout.starts_with("my_redact(text STRING) -> STRING"), "{}", built.stdout);
    assert!(!built.stderr.contains("warning"), "{}", built.stderr);
    let run = scratch.run(&["--plugin", "My Redact/My Redact.wasm"], "é 42🍎\n\n").exits(DONE);
    assert_eq!(run.rows(), [json!({"my_redact": "é ##🍎"}), json!({"my_redact": ""})]);
    assert_eq!(run.stderr, "", "the build has filled the cache");
}

#[test]
fn a_missing_tool_is_named_with_the_command_that_installs_it() {
    for (language, tool, command) in [
        ("rust", "rustc", "rustup"),
        ("python", "componentize-py", "pip install componentize-py"),
        ("javascript", "jco", "npm install --global @bytecodealliance/jco"),
        ("go", "go", "snap install go"),
        ("c", "clang", "apt-get install clang"),
    ] {
        let scratch = Scratch::new();
        let bare = |arguments: &[&str]| {
            finish(scratch.with_toolchains(BINARY).env("PATH", "").args(arguments), b"")
        };
        bare(&["plugin", "new", "p", "--lang", language, "--wit"]).exits(DONE);
        let missing = format!("`{tool}` is not installed");
        bare(&["plugin", "build", "p"]).exits(UNUSABLE).says(&missing).says(command);
    }
}

#[test]
fn a_name_that_no_function_can_have_gets_a_plain_one() {
    for name in ["type", "2fa", "größe", "_"] {
        assert!(project(name, "c").read(format!("{name}/plugin.wit")).contains(" transform: func"));
    }
}

#[test]
fn nothing_of_the_authors_is_overwritten() {
    let scratch = project("p", "c");
    scratch.plugin(&["new", "p", "--lang", "go"]).exits(UNUSABLE).says("p is there already");
    scratch.remove("p/generated");
    scratch.put("p/generated/plugin.h", "mine");
    scratch.plugin(&["build", "p"]).exits(UNUSABLE).says("was not made by wasmhost");
    assert_eq!(scratch.read("p/generated/plugin.h"), "mine");
}

#[test]
fn a_build_that_fails_shows_why_and_keeps_the_last_plugin() {
    let scratch = project("p", "c");
    scratch.plugin(&["build", "p"]).exits(DONE);
    let (source, built) = (scratch.read("p/plugin.c"), fs::read(scratch.path("p/p.wasm")).unwrap());
    for (more, cause) in [
        ("oops", "plugin.c:"),
        (
            "__attribute__((constructor)) void f(void) { __builtin_trap(); }",
            "failed while starting",
        ),
    ] {
        scratch.put("p/plugin.c", source.clone() + more);
        scratch.plugin(&["build", "p"]).exits(UNUSABLE).says(cause);
    }
    scratch.put("p/plugin.wit", scratch.read("p/plugin.wit").replace("text: string", "text: str"));
    scratch.plugin(&["build", "p"]).exits(UNUSABLE).says("p/plugin.wit:").says("`str`");
    assert_eq!(fs::read(scratch.path("p/p.wasm")).unwrap(), built);
}

#[test]
fn javascript_has_packages_a_console_and_fresh_random_numbers() {
    let scratch = project("p", "javascript");
    scratch.put("p/package.json", "{}");
    scratch.put("p/node_modules/hex/package.json", r#"{"main": "index.js"}"#);
    scratch
        .put("p/node_modules/hex/index.js", "exports.hex = (s) => Buffer.from(s).toString('hex');");
    scratch.put(
        "p/plugin.js",
        "import { hex } from 'hex';
         export const functions = { p: (text) => (console.log(hex(text), [1n]), `${Math.random()}`) };",
    );
    scratch.plugin(&["build", "p"]).exits(DONE);
    let call = || scratch.plugin(&["call", "p/p.wasm", "p", "é"]).exits(DONE).says("c3a9 [\"1\"]");
    assert_ne!(call().stdout, call().stdout);
}

#[test]
fn python_has_the_modules_that_its_library_imports_late() {
    for (order, answer) in [("date 29.02.2024", "2024-02-29"), ("commonest abb", "b")] {
        let outcome = Scratch::new().plugin(&["call", specimen("python"), "obey", order]);
        assert_eq!(outcome.exits(DONE).rows(), [answer]);
    }
}

#[test]
fn javascript_is_held_to_its_declarations() {
    let scratch = project("p", "javascript");
    scratch.put(
        "p/plugin.wit",
        "package local:plugin; world plugin { include wasmhost:plugin/imports@0.1.0;
        export p: func(code: string) -> tuple<list<option<u8>>, s64>; }",
    );
    scratch.plugin(&["build", "p"]).exits(UNUSABLE).says("declares p, which plugin.js does not");
    scratch.put("p/plugin.js", "console.log('built'); export const p = (code) => eval(code);");
    scratch.plugin(&["build", "p"]).exits(DONE);
    let call = |code| scratch.plugin(&["call", "p/p.wasm", "p", code]);
    assert_eq!(
        call("[[255, null], -(2n ** 63n)]").rows(),
        [json!({"_1": [255, null], "_2": i64::MIN})]
    );
    assert_eq!(call("[[7n], 8]").rows(), [json!({"_1": [7], "_2": 8})]);
    for code in ["[[256], 0n]", "[[-1], 0n]", "[[NaN], 0n]", "[[1.5], 0n]", "[[], 2n ** 63n]"] {
        call(code).exits(SOME_REJECTED).says("is not a value of");
    }
}

#[test]
fn rust_projects_of_one_name_can_share_a_target_folder() {
    let scratch = project("a/twin", "rust");
    scratch.plugin(&["new", "b/twin"]).exits(DONE);
    scratch.put("b/twin/src/lib.rs", scratch.read("a/twin/src/lib.rs").replace("\"#\"", "\"b\""));
    for (twin, answer) in [("a/twin", "#"), ("b/twin", "b")] {
        scratch.plugin(&["build", twin]).exits(DONE);
        assert_eq!(
            scratch.plugin(&["call", &format!("{twin}/twin.wasm"), "twin", "1"]).rows(),
            [answer]
        );
    }
}

#[test]
fn inspect_shows_the_path_of_each_function_and_what_is_imported() {
    let shown = |language| Scratch::new().plugin(&["inspect", specimen(language)]).stdout;
    assert!(shown("rust").contains("\n  twice(n BIGINT) -> BIGINT  [fast path]\n"));
    assert!(shown("rust").contains("\n  wasmhost:plugin/config@0.1.0\n"));
    let python = shown("python");
    assert!(python.contains("\n  twice(n BIGINT) -> BIGINT  [generated loop]\n"));
    let sockets = python.lines().find(|line| line.contains("wasi:sockets/tcp@"));
    assert!(sockets.unwrap().ends_with("[grants nothing]"));
}

#[test]
fn call_takes_text_as_text_and_names_its_mistakes() {
    let scratch = Scratch::new();
    let call = |arguments: &[&str]| scratch.plugin(&[&["call", specimen("c")], arguments].concat());
    for (arguments, printed) in [
        (&["same-text", "null"][..], "\"null\""),
        (&["same_text", "--", "--\"'"], r#""--\"'""#),
        (&["twice", "NULL"], "null"),
        (&["same_matrix", "[[-1]]"], "[[-1]]"),
        (&["setting", "a", "--option", "a=b=c"], "\"b=c\""),
    ] {
        assert_eq!(call(arguments).exits(DONE).stdout.trim_end(), printed);
    }
    call(&["twise", "1"]).exits(UNUSABLE).says("did you mean `twice`?");
    call(&["twice"]).exits(UNUSABLE).says("takes 1 argument, not 0").says("twice(n BIGINT)");
    call(&["twice", "one"]).exits(UNUSABLE).says("argument `n`: 'one' is not a valid BIGINT");
    call(&["same_matrix", "[1"]).exits(UNUSABLE).says("argument `value`: malformed JSON");
}

#[test]
fn a_large_plugin_says_that_it_is_compiling_only_the_first_time() {
    let scratch = Scratch::new();
    let run = || {
        let mut run = scratch.wasmhost(&["--plugin", specimen("javascript")]);
        finish(run.env("XDG_CACHE_HOME", scratch.path("cache")), b"").exits(DONE)
    };
    run().says("compiling ").says("compiled ");
    assert_eq!(run().stderr, "");
}
