//! A guest that misbehaves costs at most its record.

use std::sync::LazyLock;

use wasmhost_sandbox::{Failure, Fault, Plugin};

use crate::harness::{SPECIMEN, TIGHT, answers, call, ints, load, logged, longs, strings};

static CRAMPED_SPECIMEN: LazyLock<Plugin> = LazyLock::new(|| load(&SPECIMEN, TIGHT));

const TRAP: &str = "! trapped: wasm `unreachable` instruction executed\n  in act";
const OVERFLOW: &str = "! overflowed its stack";
const MEMORY: &str = "! exceeded the memory limit of 16.0 MiB";
const TIME: &str = "! exceeded the time limit of 300ms";

fn guest(wat: &str) -> Plugin {
    load(&wat::parse_str(wat).unwrap(), TIGHT)
}

#[test]
fn each_fault_costs_one_record_and_has_its_own_reason() {
    let unruly = guest(include_str!("guests/unruly.wat"));
    assert_eq!(
        answers(&unruly, "act", &[ints(&[0, 1, 2, 3, 4, 5, 6])]),
        ["0", TRAP, OVERFLOW, TIME, MEMORY, MEMORY, "6"]
    );
}

#[test]
fn a_chunk_that_faults_is_replayed_record_by_record() {
    for (order, reason) in [("recurse", OVERFLOW), ("spin", TIME), ("hoard", MEMORY)] {
        let orders = strings(&["a", order, "b"]);
        assert_eq!(answers(&CRAMPED_SPECIMEN, "obey", &[orders]), ["a", reason, "b"]);
    }
}

#[test]
fn a_leak_costs_no_record() {
    assert_eq!(answers(&CRAMPED_SPECIMEN, "obey", &[strings(&["leak"; 50])]), ["leak"; 50]);
}

#[test]
fn a_panic_message_is_in_the_reason_and_not_in_the_log() {
    let log = logged(|| {
        let reason = &answers(&CRAMPED_SPECIMEN, "obey", &[strings(&["panic"])])[0];
        assert!(reason.starts_with("! trapped: panic at") && reason.ends_with(": told to"));
    });
    assert_eq!(log, "");
}

#[test]
fn a_flood_of_log_lines_is_cut_off() {
    let plugin = load(&SPECIMEN, wasmhost_sandbox::Limits::DEFAULT);
    let log = logged(|| drop(call(&plugin, "obey", &[strings(&["chatter"])])));
    assert_eq!(log.lines().count(), 101);
    assert!(log.contains("guest: line 99") && log.contains("dropping the rest"), "{log}");
}

#[test]
fn a_result_larger_than_the_memory_limit_is_not_copied_out() {
    let bulky = guest(include_str!("guests/bulky.wat"));
    let columns = [ints(&[100_000, 2]), ints(&[1 << 20, 1])];
    assert_eq!(answers(&bulky, "bulk", &columns), [MEMORY, "[\0, \0]"]);
}

#[test]
fn large_results_cannot_pile_up_or_crowd_out_small_ones() {
    let times = [&[4 << 20; 99][..], &[10]].concat();
    let answers = call(&CRAMPED_SPECIMEN, "repeat", &[strings(&["x"; 100]), longs(&times)]);
    let failure = Failure::Fault(Fault::Memory(TIGHT.memory));
    assert_eq!(answers.failures, Vec::from_iter((4..99).map(|row| (row, failure.clone()))));
}
