//! Builds the guests, and shortens calls to them.

use std::io::{Read, Seek};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytesize::ByteSize;
use wasmhost_sandbox::{Answers, Argument, Limits, LoadError, Plugin, Sandbox, Settings, Wasm};
use wit_component::StringEncoding;
use wit_parser::Resolve;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub const TIGHT: Limits = Limits { memory: ByteSize::mib(16), timeout: Duration::from_millis(300) };

/// `plugins/specimen`, which is written with the SDK.
pub static SPECIMEN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let built = Command::new(format!("{ROOT}/plugins/build")).arg("--specimen").output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    std::fs::read(String::from_utf8(built.stdout).unwrap().trim_end()).unwrap()
});

/// The specimen on the fast path, and with its `columns` export renamed out of the host's sight.
pub static BOTH_PATHS: LazyLock<[Plugin; 2]> = LazyLock::new(|| {
    let mut plain = SPECIMEN.clone();
    for at in 0..plain.len() {
        if plain[at..].starts_with(b"plugin/columns@") {
            plain[at + "plugin/".len()] = b'x';
        }
    }
    let [fast, plain] = [&SPECIMEN, &plain].map(|wasm| load(wasm, Limits::DEFAULT));
    assert!(fast.functions().iter().all(|it| has_fast_path(it) == it.state.is_none()));
    assert!(plain.functions().iter().all(|function| !has_fast_path(function)));
    [fast, plain]
});

pub fn load(wasm: &[u8], limits: Limits) -> Plugin {
    load_in(&Sandbox::new(limits, None).unwrap(), wasm).unwrap()
}

pub fn load_in(sandbox: &Sandbox, wasm: &[u8]) -> Result<Plugin, LoadError> {
    sandbox.load("guest", &Wasm::new(wasm.to_vec()), Settings::default())
}

/// A core module that carries the one world of `wit`, as wit-bindgen would leave it.
pub fn module(wit: &str, wat: &str) -> Vec<u8> {
    let mut resolve = Resolve::default();
    resolve.push_dir(format!("{ROOT}/wit")).unwrap();
    let package = resolve.push_str("guest.wit", wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    let mut wasm = wat::parse_str(wat).unwrap();
    wit_component::embed_component_metadata(&mut wasm, &resolve, world, StringEncoding::UTF8)
        .unwrap();
    wasm
}

pub fn number_of(plugin: &Plugin, function: &str) -> usize {
    plugin.functions().iter().position(|candidate| candidate.name == function).unwrap()
}

/// Calls `function` on a fresh instance. With no columns, the chunk has one row.
pub fn call(plugin: &Plugin, function: &str, columns: &[ArrayRef]) -> Answers {
    let arguments: Vec<_> = columns.iter().cloned().map(Argument::Column).collect();
    let rows = columns.first().map_or(1, |column| column.len());
    plugin.instance().call(number_of(plugin, function), &arguments, rows).unwrap()
}

/// Each row's value, or `! ` and the reason for its failure.
pub fn shown(answers: &Answers) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let values = ArrayFormatter::try_new(&answers.values, &options).unwrap();
    let mut rows: Vec<_> = (0..answers.values.len()).map(|n| values.value(n).to_string()).collect();
    for (row, failure) in &answers.failures {
        assert!(answers.values.is_null(*row));
        rows[*row] = format!("! {failure}");
    }
    rows
}

pub fn answers(plugin: &Plugin, function: &str, columns: &[ArrayRef]) -> Vec<String> {
    shown(&call(plugin, function, columns))
}

pub fn strings(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

pub fn ints(values: &[i32]) -> ArrayRef {
    Arc::new(Int32Array::from(values.to_vec()))
}

pub fn longs(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

/// What `action` logs.
pub fn logged(action: impl FnOnce()) -> String {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::clone(&file)).finish();
    // With a single subscriber, `tracing` lets whichever thread logs first decide for all threads
    // whether a message is wanted.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber, action);
    let mut log = String::new();
    (&*file).rewind().unwrap();
    (&*file).read_to_string(&mut log).unwrap();
    log
}

pub fn has_fast_path(function: &wasmhost_sandbox::Function) -> bool {
    function.convention() == wasmhost_sandbox::Convention::Columns
}
