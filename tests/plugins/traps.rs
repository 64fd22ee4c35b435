//! A trap in a compiled language names the author's functions.

use crate::harness::{DONE, SOME_REJECTED, Scratch};

/// `source` replaces the `file` of a new project, whose function `p` traps on an empty text.
fn shows_frames(language: &str, file: &str, source: &str, frames: &[&str]) {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "p", "--lang", language]).exits(DONE);
    scratch.put(format!("p/{file}"), source);
    scratch.plugin(&["build", "p"]).exits(DONE);
    let reason = scratch.plugin(&["call", "p/p.wasm", "p", ""]).exits(SOME_REJECTED).stderr;
    let mut shown = reason.lines().filter_map(|line| line.trim().strip_prefix("in "));
    assert!(frames.iter().all(|frame| shown.any(|it| it.starts_with(frame))), "{reason}");
}

const C: &str = r#"#include <stdlib.h>
    #include "generated/plugin.h"
    __attribute__((noinline)) void check_length(size_t length) { if (!length) abort(); }
    bool exports_functions_p(plugin_string_t *text, plugin_string_t *result, plugin_string_t *error) {
      check_length(text->len);
      *result = *text;
      return true;
    }"#;

#[test]
fn in_c() {
    shows_frames("c", "plugin.c", C, &["check_length", "exports_functions_p"]);
}

#[test]
fn in_cpp() {
    shows_frames("cpp", "plugin.cpp", C, &["check_length(unsigned long)", "exports_functions_p"]);
}

#[test]
fn in_rust() {
    let source = "#[inline(never)]
        fn first_byte(text: &str) -> u8 { text.as_bytes()[0] }
        #[wasmhost_sdk::udf]
        pub fn p(text: &str) -> i32 { first_byte(text).into() }";
    shows_frames("rust", "src/lib.rs", source, &["p_plugin::first_byte"]);
}
