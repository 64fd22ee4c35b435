//! Go, through wit-bindgen and the standard compiler.

use std::path::Path;

use heck::ToSnakeCase;
use wit_component::{StringEncoding, embed_component_metadata};

use super::Toolchain;
use super::project::{BUILT, GENERATED, Project, World};
use crate::error::{BuildError, Result};
use crate::template::template;
use crate::tool::Tool;
use crate::{Builder, Language};

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::Go,
    template: template!("go": "go.mod", "go.sum", "plugin.wit", "functions/functions.go"),
    generate,
    compile,
};

const ROOM: &str = include_str!("../../../../plugins/support/go/room.go");
const ZONES: &str = include_str!("../../../../plugins/support/go/zones.go");

/// For a module that the host calls into, which is the same wherever it is built.
pub(crate) const LIBRARY_FLAGS: [&str; 3] =
    ["-buildmode=c-shared", "-ldflags=-checklinkname=0", "-trimpath"];

pub(crate) const INSTALL: &str =
    "install Go 1.25 or later from https://go.dev/dl, or with: snap install go --classic";

fn generate(project: &Project) -> Result<()> {
    let (module, world) = (module(project)?, project.prepare_wit()?);
    let generated = format!("{module}/{GENERATED}");
    // wit-bindgen looks for the author's code among its own, in `export_local_plugin_functions`.
    // It is in `functions`.
    let top_level = ("wit-world".into(), "functions".into());
    let imports = world.exported_interfaces().into_iter().chain([top_level]).map(|(full, own)| {
        let package = format!("export_{}", full.split('@').next().unwrap_or(&full).to_snake_case());
        let authors = format!("{package} \"{module}/{}\"", own.to_snake_case());
        (format!("\"{generated}/{package}\""), authors)
    });
    let imports: Vec<_> = imports.collect();
    let options = wit_bindgen_go::Opts { pkg_name: Some(generated.clone()), ..Default::default() };
    for (file, code) in world.bindings(options.build())?.iter() {
        let code = String::from_utf8_lossy(code).lines().map(with_entry).collect();
        let code =
            imports.iter().fold(code, |code: String, (theirs, ours)| code.replace(theirs, ours));
        project.write_generated(file, code)?;
    }
    for (file, code) in [("wit_exports/room.go", ROOM), ("wit_exports/zones.go", ZONES)] {
        project.write_generated(file, code.replace("package guest", "package wit_exports"))?;
    }
    let main =
        format!("package main\n\nimport _ \"{generated}/wit_exports\"\n\nfunc main() {{}}\n");
    project.write_generated("main.go", main)
}

/// A line of the bindings, and if it opens an exported function, the call that [`ROOM`] needs
/// there.
fn with_entry(line: &str) -> String {
    let name = line.strip_prefix("func wasm_export_");
    let is_entry = name.is_some_and(|name| !name.starts_with("post_return_"));
    format!("{line}\n{}", if is_entry { "\tenter()\n" } else { "" })
}

fn compile(_: &Builder, project: &Project) -> Result<Vec<u8>> {
    for_wasm(&project.folder)
        .args(["build"])
        .args(LIBRARY_FLAGS)
        .args(["-o", BUILT, &format!("./{GENERATED}")])
        .run()?;
    with_world(project.read(BUILT)?, &project.prepare_wit()?)
}

/// The `go` command, run in `folder`.
pub(crate) fn for_wasm(folder: &Path) -> Tool {
    Tool::new(folder, "go", INSTALL).env("GOOS", "wasip1").env("GOARCH", "wasm")
}

/// Makes a core module carry the WIT that it implements.
pub(crate) fn with_world(mut module: Vec<u8>, world: &World) -> Result<Vec<u8>> {
    embed_component_metadata(&mut module, &world.resolve, world.id, StringEncoding::UTF8)
        .map_err(|cause| BuildError::new(format!("{cause:#}")))?;
    Ok(module)
}

fn module(project: &Project) -> Result<String> {
    let text = project.read("go.mod")?;
    let text = String::from_utf8_lossy(&text);
    let name =
        text.lines().find_map(|line| line.strip_prefix("module ")?.split_whitespace().next());
    name.map(String::from).ok_or_else(|| BuildError::new("go.mod has no `module` line"))
}
