//! `wasmhost plugin inspect`: what a plugin offers, and what it asks for.

use bytesize::ByteSize;
use wasmhost_engine::plugin::{self, Convention, Kind, Plugin, Settings, signature};
use wasmhost_engine::{Engine, Result};

use crate::arguments::plugin::Inspect;
use crate::report::print;

pub fn inspect(engine: &Engine, Inspect { file, options, grants, limits }: &Inspect) -> Result<()> {
    let wasm = engine.read_plugin(file)?;
    let settings = Settings::from_iter(options.clone());
    let plugin =
        engine.load_plugin(file, &wasm, settings, plugin::grants(grants)?, (*limits).into())?;
    let section = |title: &str, lines: Vec<String>| match lines.is_empty() {
        true => format!("{title}: none"),
        false => format!("{title}:\n  {}", lines.join("\n  ")),
    };
    let lines = [
        format!("sha256: {}", wasm.sha256()),
        format!("size: {}", ByteSize(wasm.bytes().len() as u64)),
        section("functions", functions(&plugin)),
        section("imports", plugin.imports().iter().map(|name| import(name, &plugin)).collect()),
    ];
    print(&lines.join("\n"))
}

/// A line for each function, usable or not.
pub fn functions(plugin: &Plugin) -> Vec<String> {
    let usable = plugin.functions().iter().map(|function| {
        let state = function.state.as_ref().map(|state| state.wit()).unwrap_or_default();
        let kind = match function.kind() {
            Kind::Scalar => String::new(),
            Kind::Aggregate => format!("; aggregate; state: {state}"),
            Kind::Scan if function.has_timers() => format!("; scan with timers; state: {state}"),
            Kind::Scan => format!("; scan; state: {state}"),
        };
        let old = function.state.as_ref().and_then(|state| state.migrates_from());
        let migrate = old.map(|old| format!("; migrates from: {old}")).unwrap_or_default();
        let convention = match function.convention() {
            Convention::Columns => "fast path",
            Convention::GeneratedLoop => "generated loop",
            Convention::PerRecord => "per record",
        };
        format!("{}  [{convention}{kind}{migrate}]", signature(function))
    });
    let unusable = plugin.unusable().iter();
    usable.chain(unusable.map(|it| format!("{}  [unusable: {}]", it.name, it.reason))).collect()
}

/// Toolchains import most of WASI whether it is used or not, which looks alarming without this.
fn import(name: &str, plugin: &Plugin) -> String {
    let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if is_any(&["wasi:cli/environment"]) {
        format!("{name}  [grants its settings]")
    } else if is_any(&["wasi:filesystem/"]) && plugin.carried_files() > 0 {
        format!("{name}  [grants the files that it carries, and those of a GRANT]")
    } else if is_any(&["wasi:filesystem/", "wasmhost:plugin/files"]) {
        format!("{name}  [grants only the files of a GRANT]")
    } else if is_any(&["wasi:http/", "wasmhost:plugin/http"]) {
        format!("{name}  [grants only the hosts of a GRANT]")
    } else if is_any(&["wasi:cli/stdin", "wasi:sockets/"]) {
        format!("{name}  [grants nothing]")
    } else {
        name.into()
    }
}
