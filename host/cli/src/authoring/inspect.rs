//! `wasmhost plugin inspect`: what a plugin offers, and what it asks for.

use std::path::Path;

use bytesize::ByteSize;
use wasmhost_engine::Result;
use wasmhost_engine::plugins::signature;
use wasmhost_sandbox::{Kind, Plugin, Settings};

use super::arguments::Inspect;
use crate::loader::{self, Loader};
use crate::report::print;

pub fn inspect(Inspect { file, limits }: &Inspect) -> Result<()> {
    let wasm = loader::read(file, Path::new(""))?;
    let plugin = Loader::new(limits).load(file, &wasm, Settings::default())?;
    let section = |title: &str, lines: Vec<String>| match lines.is_empty() {
        true => format!("{title}: none"),
        false => format!("{title}:\n  {}", lines.join("\n  ")),
    };
    let lines = [
        format!("sha256: {}", wasm.sha256()),
        format!("size: {}", ByteSize(wasm.bytes().len() as u64)),
        section("functions", functions(&plugin)),
        section("imports", plugin.imports().iter().map(|name| import(name)).collect()),
    ];
    print(&lines.join("\n"))
}

/// A line for each function, usable or not.
pub fn functions(plugin: &Plugin) -> Vec<String> {
    let usable = plugin.functions().iter().map(|function| {
        let state = function.state.as_ref().map(|state| state.wit()).unwrap_or_default();
        let path = match function.kind() {
            Kind::Scalar if function.has_fast_path() => "fast path".into(),
            Kind::Scalar => "per record".into(),
            Kind::Aggregate => format!("aggregate; state: {state}"),
            Kind::Scan => format!("scan; state: {state}"),
        };
        format!("{}  [{path}]", signature(function))
    });
    let unusable = plugin.unusable().iter();
    usable.chain(unusable.map(|it| format!("{}  [unusable: {}]", it.name, it.reason))).collect()
}

/// Toolchains import most of WASI whether it is used or not, which looks alarming without this.
fn import(name: &str) -> String {
    let withheld = ["wasi:filesystem/", "wasi:sockets/", "wasi:cli/environment", "wasi:cli/stdin"];
    let is_withheld = withheld.iter().any(|prefix| name.starts_with(prefix));
    format!("{name}{}", if is_withheld { "  [grants nothing]" } else { "" })
}
