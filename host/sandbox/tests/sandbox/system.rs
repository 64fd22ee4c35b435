//! What a guest gets from WASI, and what it does not.

use wasmhost_sandbox::Plugin;

use crate::harness::{TIGHT, answers, call, ints, load, logged, module};

fn system() -> Plugin {
    load(&module(include_str!("guests/system.wit"), include_str!("guests/system.wat")), TIGHT)
}

#[test]
fn no_environment_folder_or_socket_is_granted() {
    let plugin = system();
    assert_eq!(answers(&plugin, "variables", &[]), ["0"]);
    assert_eq!(answers(&plugin, "folders", &[]), ["1"], "an empty root");
    assert_eq!(answers(&plugin, "gets_a_socket", &[]), ["false"]);
}

#[test]
fn random_numbers_are_granted() {
    let plugin = system();
    assert_ne!(answers(&plugin, "random", &[]), answers(&plugin, "random", &[]));
}

#[test]
fn sleeping_counts_against_the_time_limit() {
    for function in ["sleep", "poll"] {
        assert_eq!(
            answers(&system(), function, &[ints(&[1, i32::MAX, 2])]),
            ["1", "! exceeded the time limit of 300ms", "2"]
        );
    }
}

#[test]
fn writing_to_a_request_that_is_never_sent_counts_against_the_time_limit() {
    assert_eq!(answers(&system(), "fill_a_request", &[]), ["! exceeded the time limit of 300ms"]);
}

#[test]
fn prints_reach_the_log_as_whole_lines_without_control_characters() {
    let log = logged(|| drop(call(&system(), "greet", &[])));
    let has_line = |words| log.contains(&format!("guest: {words} plugin=\"guest\"\n"));
    assert!(has_line("hello ") && has_line("world"), "{log}");
}
