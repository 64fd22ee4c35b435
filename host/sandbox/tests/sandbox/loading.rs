//! Which files become plugins, what they offer, and the cache of their code.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmhost_sandbox::{Instance, Plugin, Sandbox, Wasm};

use crate::harness::{ALL_PATHS, TIGHT, answers, ints, load, load_in, logged, module};

fn assorted() -> Vec<u8> {
    module(include_str!("guests/assorted.wit"), include_str!("guests/assorted.wat"))
}

#[test]
fn exports_at_the_top_level_and_in_interfaces_are_functions() {
    let plugin = load(&assorted(), TIGHT);
    let names: Vec<_> = plugin.functions().iter().map(|function| &function.name).collect();
    assert_eq!(names, ["top_level", "picky", "seven"]);
    assert_eq!(plugin.functions()[0].parameters[0].name, "first_value");
    assert_eq!(answers(&plugin, "top_level", &[ints(&[5])]), ["5"]);
    assert_eq!(answers(&plugin, "seven", &[]), ["7"]);
    assert_eq!(plugin.sha256(), format!("{:x}", Sha256::digest(assorted())));
}

#[test]
fn the_sdk_keeps_functions_in_the_order_written() {
    let names: Vec<_> = ALL_PATHS[0].functions().iter().map(|function| &function.name).collect();
    assert_eq!(names[names.len() - 5..], ["setting", "calls", "obey", "joined", "running"]);
}

#[test]
fn unusable_functions_are_listed_with_their_reasons() {
    let plugin = load(&assorted(), TIGHT);
    assert_eq!(
        Vec::from_iter(plugin.unusable().iter().map(|f| format!("{}: {}", f.name, f.reason))),
        [
            "styled: parameter `style` uses flags, which has no SQL form",
            "silent: it returns no value",
            "top_level: an earlier export has the same name",
        ]
    );
}

#[test]
fn an_interface_that_is_almost_an_aggregate_or_a_scan_says_what_it_lacks() {
    let wit = "package test:near;
        world near {
          export tally: interface {
            step: func(state: option<s32>) -> s32;
            finish: func(state: s32) -> s32;
          }
          export count: interface { scan: func(state: option<s32>) -> s32; }
          export plain: interface { scan: func(n: s32) -> s32; }
        }";
    let wat = r#"(module
        (func (export "tally#step") (export "count#scan") (param i32 i32) (result i32) (i32.const 0))
        (func (export "tally#finish") (export "plain#scan") (param i32) (result i32) (i32.const 0)))"#;
    let plugin = load(&module(wit, wat), TIGHT);
    let unusable = Vec::from_iter(
        plugin.unusable().iter().map(|it| format!("{}: {:.18}", it.name, it.reason)),
    );
    assert_eq!(unusable, ["tally: an aggregate needs", "count: a scan needs scan("]);
    assert_eq!(answers(&plugin, "scan", &[ints(&[1])]), ["0"]);
}

#[test]
fn an_error_of_any_type_becomes_a_reason() {
    assert_eq!(answers(&load(&assorted(), TIGHT), "picky", &[]), ["! too-big: 9"]);
}

#[test]
fn a_file_that_cannot_serve_is_refused_with_the_cause() {
    let starting =
        |body| format!("(component (core module $m {body}) (core instance (instantiate $m)))");
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let sandbox = Sandbox::new(TIGHT, None).unwrap();
    for (wasm, cause) in [
        (b"#!/bin/sh".to_vec(), "not a WebAssembly file"),
        (assorted()[..40].to_vec(), "damaged or unsupported WebAssembly"),
        (wat("(module)"), "a core module without WIT types"),
        (wat(r#"(component (import "teleport" (func)))"#), "`teleport`"),
        (wat(&starting("(func $f (loop br 0)) (start $f)")), "starting: exceeded the time limit"),
        (wat(&starting("(func $f unreachable) (start $f)")), "starting: trapped"),
        (wat(&starting("(memory 1000)")), "starting: exceeded the memory limit"),
    ] {
        let error = load_in(&sandbox, &wasm).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let sandbox = Sandbox::new(TIGHT, None).unwrap();
    let wasm = assorted();
    for at in 0..wasm.len() {
        let mut flipped = wasm.clone();
        flipped[at] ^= 1 << (at % 8);
        drop(load_in(&sandbox, &flipped));
        drop(load_in(&sandbox, &wasm[..at]));
    }
}

/// Says whether the code was there already.
fn load_with_cache(cache: &Path) -> bool {
    let sandbox = Sandbox::new(TIGHT, Some(cache)).unwrap();
    let was_there = sandbox.open(&Wasm::new(assorted())).unwrap().is_compiled();
    assert_eq!(answers(&load_in(&sandbox, &assorted()).unwrap(), "seven", &[]), ["7"]);
    was_there
}

fn cached_code(cache: &Path) -> PathBuf {
    fs::read_dir(cache.join("compiled")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn compiled_code_is_reused_and_rebuilt_when_damaged() {
    let cache = tempfile::tempdir().unwrap();
    assert!(!load_with_cache(cache.path()));
    let code = cached_code(cache.path());
    let inode = || fs::metadata(&code).unwrap().ino();
    let (first_inode, bytes) = (inode(), fs::read(&code).unwrap());
    assert!(load_with_cache(cache.path()));
    assert_eq!(inode(), first_inode);

    let flipped = (0..bytes.len()).step_by(bytes.len() / 20).map(|at| {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        flipped
    });
    for damaged in flipped.chain([vec![], bytes[..bytes.len() / 2].to_vec()]) {
        fs::write(&code, damaged).unwrap();
        assert!(logged(|| _ = load_with_cache(cache.path())).contains("is damaged"));
        assert_eq!(fs::read(&code).unwrap(), bytes);
    }
}

#[test]
fn a_cache_that_others_can_write_to_is_not_trusted() {
    let cache = tempfile::tempdir().unwrap();
    load_with_cache(cache.path());
    fs::set_permissions(cache.path().join("compiled"), fs::Permissions::from_mode(0o777)).unwrap();
    assert!(!load_with_cache(cache.path()));
}

#[test]
fn an_unusable_cache_folder_means_no_cache() {
    assert!(!load_with_cache(tempfile::NamedTempFile::new().unwrap().path()));
}

#[test]
fn plugins_are_shared_and_instances_move_between_threads() {
    fn shared<T: Send + Sync>() {}
    fn moved<T: Send>() {}
    shared::<Sandbox>();
    shared::<Plugin>();
    moved::<Instance>();
}
