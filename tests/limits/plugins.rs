//! Files that are given as plugins, and settings that never reach one.

use std::fs::File;

use wasmhost_sandbox::Wasm;

use crate::changes::guests::{JOB, PLUGIN, plain};
use crate::harness::{BINARY, DONE, Outcome, Scratch, UNUSABLE, finish, repository};

fn inspect(scratch: &Scratch, file: &str) -> Outcome {
    finish(scratch.command(BINARY).args(["plugin", "inspect", file]), b"")
}

/// A component with so many copies of a function that has this `block` and `step` for each local.
fn costly(functions: usize, locals: usize, block: &str, step: &str) -> Vec<u8> {
    let steps = String::from_iter((1..=locals).map(|n| step.replace('N', &n.to_string())));
    let (types, blocks) = ("i32 ".repeat(locals), block.repeat(locals));
    let function = format!("(func (param i32) (local {types}) {blocks} {steps})");
    wat::parse_str(format!("(component (core module {}))", function.repeat(functions))).unwrap()
}

#[test]
fn a_file_that_is_cut_short_or_too_large_is_refused() {
    let (scratch, whole) = (Scratch::new(), Wasm::bundled("strlen.wasm").unwrap());
    for tenths in 1..10 {
        scratch.put("p.wasm", &whole.bytes()[..whole.bytes().len() * tenths / 10]);
        inspect(&scratch, "p.wasm").exits(UNUSABLE).says("damaged or unsupported WebAssembly");
    }
    File::create(scratch.path("p.wasm")).unwrap().set_len(6 << 30).unwrap();
    for file in ["p.wasm", "/dev/zero"] {
        inspect(&scratch, file).exits(UNUSABLE).says("it is over the limit of 256 MiB");
    }
}

#[test]
fn compiling_has_a_limit_of_time() {
    let scratch = Scratch::new();
    scratch
        .put("p.wasm", costly(22, 4000, "(block (br_if 0 (local.get 0)))", "(drop (local.get N))"));
    // On many threads it would reach the limit of memory first.
    let mut command = scratch.command(BINARY);
    command.args(["plugin", "inspect", "p.wasm"]).env("RAYON_NUM_THREADS", "1");
    finish(&mut command, b"").exits(UNUSABLE).says("the limit of 20 s of processor time");
}

#[test]
fn a_job_outlives_a_version_that_takes_gigabytes_to_read_or_to_compile() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", plain(1));
    let job = scratch.start(&PLUGIN);
    assert_eq!(scratch.feed_and_see(), 1);
    File::options().write(true).open(scratch.path("p.wasm")).unwrap().set_len(6 << 30).unwrap();
    scratch.wait_for_log("it is over the limit of 256 MiB");
    scratch.put("p.wasm", costly(1, 40_000, "(block)", "(local.set N (local.get 0))"));
    scratch.wait_for_log("compiling it exceeded the memory limit of 1.0 GiB");
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.put("p.wasm", plain(2));
    scratch.wait_until("the next version", || scratch.feed_and_see() == 2);
    assert_eq!(job.stop(), Some(DONE));
}

fn with_settings(options: &str, column: &str) -> Scratch {
    let plugin = repository("tests/stored/format-1/files/specimen.wasm");
    let scratch = Scratch::with_job(&format!(
        "CREATE PLUGIN '{}' OPTIONS ({options});
         CREATE SOURCE s USING text OPTIONS (path = 'in');
         SELECT length({column}) AS n FROM s",
        plugin.display()
    ));
    scratch.put("in/a.txt", "a\n");
    scratch
}

#[test]
fn a_misspelt_setting_is_named_while_the_job_runs() {
    let scratch = with_settings("kye = 'hunter2'", "setting('key')");
    let job = scratch.start(&[]);
    scratch.wait_for_log("has not asked for its setting `kye`; it found no `key`");
    assert_eq!(job.stop(), Some(DONE));
    let log = scratch.read("log");
    assert!(log.matches("kye").count() == 1 && !log.contains("hunter2"), "{log}");
}

#[test]
fn only_a_setting_that_was_not_asked_for_is_named_at_the_end() {
    let scratch = with_settings("KEY = 'a', spare = 'b'", "setting('Key')");
    let told = scratch.once().exits(DONE).says("has not asked for its setting `spare`\n").stderr;
    assert_eq!(told.matches("warning").count(), 1, "{told}");
    // With no record, it has had no occasion to.
    assert!(!scratch.once().exits(DONE).stderr.contains("warning"));
}
