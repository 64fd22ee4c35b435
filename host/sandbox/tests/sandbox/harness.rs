//! Builds the guests, and shortens calls to them.

use std::io::{Read, Seek};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytesize::ByteSize;
use wasmhost_sandbox::{
    Answers, Argument, Convention, Limits, LoadError, Plugin, Sandbox, Settings, Wasm,
};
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

/// The specimen on the fast path, in a generated loop, and record by record. For the last two, its
/// `columns` export is renamed: out of the host's sight, and to a version that only keeps loops away.
pub static ALL_PATHS: LazyLock<[Plugin; 3]> = LazyLock::new(|| {
    const NAME: &[u8] = b"plugin/columns@0.1.0";
    let paths = [
        (NAME, Convention::Columns),
        (b"plugin/xolumns@0.1.0", Convention::GeneratedLoop),
        (b"plugin/columns@0.9.0", Convention::PerRecord),
    ];
    paths.map(|(name, convention)| {
        let mut wasm = SPECIMEN.clone();
        for at in memchr::memmem::find_iter(&SPECIMEN, NAME) {
            wasm[at..][..NAME.len()].copy_from_slice(name);
        }
        let plugin = load(&wasm, Limits::DEFAULT);
        for function in plugin.functions() {
            let expected =
                function.state.as_ref().map_or(convention, |_| Convention::GeneratedLoop);
            assert_eq!(function.convention(), expected, "{}", function.name);
        }
        plugin
    })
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
    let subscriber =
        tracing_subscriber::fmt().with_ansi(false).with_writer(Arc::clone(&file)).finish();
    // With a single subscriber, `tracing` lets whichever thread logs first decide for all threads
    // whether a message is wanted.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber, action);
    let mut log = String::new();
    (&*file).rewind().unwrap();
    (&*file).read_to_string(&mut log).unwrap();
    log
}
