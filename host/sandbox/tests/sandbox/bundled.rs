//! The plugins that ship inside the host.

use arrow::array::AsArray;
use wasmhost_sandbox::{Argument, Limits, Plugin, Wasm};

use crate::harness::{answers, call, load, shown, strings};

fn shipped(file_name: &str) -> Plugin {
    load(Wasm::bundled(file_name).unwrap().bytes(), Limits::DEFAULT)
}

#[test]
fn strlen_counts_characters() {
    let lengths = answers(&shipped("strlen.wasm"), "strlen", &[strings(&["hello", "hé🍎", ""])]);
    assert_eq!(lengths, ["5", "3", "0"]);
}

#[test]
fn jsonparse_offers_json_fields_first() {
    let plugin = shipped("jsonparse.wasm");
    let offered: Vec<_> = plugin
        .functions()
        .iter()
        .map(|f| (&*f.name, f.convention() == wasmhost_sandbox::Convention::Columns))
        .collect();
    assert_eq!(offered, [("json_fields", true), ("jsonparse", true)]);
    assert_eq!(
        answers(&plugin, "json_fields", &[strings(&[r#"{"NAME":"Apple","NUM":null}"#])]),
        ["[{name: NAME, value: Apple}, {name: NUM, value: NULL}]"]
    );
}

#[test]
fn a_malformed_document_fails_only_its_own_row() {
    let arguments = [
        Argument::Column(strings(&[r#"{"a":"x"}"#, r#"{"a":"y", "b":2"#, "{}"])),
        Argument::Constant(strings(&["a"])),
    ];
    assert_eq!(
        shown(&shipped("jsonparse.wasm").instance().call(1, &arguments, 3).unwrap()),
        ["x", "! malformed JSON: expected `,` or `}` at byte 16", "NULL"]
    );
}

#[test]
fn the_largest_and_the_deepest_documents_fit_the_default_limits() {
    let large = format!(r#"{{"a":"{}"}}"#, "x".repeat(16 << 20));
    let deep = r#"{"a":"#.repeat(1000) + "1" + &"}".repeat(1000);
    let columns = [strings(&[&large, &deep]), strings(&["a", "a"])];
    let answers = call(&shipped("jsonparse.wasm"), "jsonparse", &columns);
    assert_eq!(answers.failures, []);
    assert_eq!(answers.values.as_string::<i32>().value(0).len(), 16 << 20);
}
