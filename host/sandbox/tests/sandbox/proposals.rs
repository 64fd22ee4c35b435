//! Components that need more than the first version of WebAssembly.

use crate::harness::{TIGHT, answers, ints, load, module};

const WIT: &str = "package a:b; world w { export act: func(n: s32) -> s32; }";

#[test]
fn a_guest_may_collect_garbage_within_its_memory_limit() {
    let plugin = load(
        &module(
            WIT,
            r#"(module (type $bytes (array (mut i8)))
              (func (export "act") (param i32) (result i32)
                (array.len (array.new_default $bytes (local.get 0)))))"#,
        ),
        TIGHT,
    );
    assert_eq!(answers(&plugin, "act", &[ints(&[1 << 20; 40])]), ["1048576"; 40]);
    let outcomes = answers(&plugin, "act", &[ints(&[1 << 30, 1])]);
    assert_eq!(outcomes, ["! exceeded the memory limit of 16.0 MiB", "1"]);
}

#[test]
fn a_guest_may_catch_exceptions_and_one_that_escapes_costs_its_record() {
    let plugin = load(
        &module(
            WIT,
            r#"(module (tag $error (param i32))
              (func (export "act") (param i32) (result i32)
                (if (i32.eqz (local.get 0)) (then (throw $error (i32.const 0))))
                (block (result i32) (try_table (catch $error 0) (throw $error (local.get 0))) unreachable)))"#,
        ),
        TIGHT,
    );
    let outcomes = answers(&plugin, "act", &[ints(&[7, 0, 8])]);
    assert_eq!([&outcomes[0], &outcomes[2]], ["7", "8"]);
    assert!(
        outcomes[1].starts_with("! trapped: ") && outcomes[1].contains("exception"),
        "{outcomes:?}"
    );
}
