//! JavaScript, through jco on QuickJS, which is smaller and quicker to call than its default
//! engine.

use heck::ToLowerCamelCase;
use include_dir::{Dir, include_dir};
use serde_json::{Value, json};
use wit_bindgen_core::wit_parser::{Function, Resolve, Type, TypeDefKind, WorldId, WorldItem};

use super::project::{BUILT, Project, WIT_FOLDER, World};
use super::{Toolchain, with_top_level_hint};
use crate::error::Result;
use crate::template::template;
use crate::tool::Tool;
use crate::{Builder, Language};

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::Javascript,
    template: template!("javascript": "plugin.js", "plugin.wit"),
    generate,
    compile,
};

pub(crate) static SUPPORT: Dir =
    include_dir!("$CARGO_MANIFEST_DIR/../../plugins/support/javascript");

/// The author's world, and what the prelude imports.
const WORLD: &str = "with-prelude";

/// The flags that choose the engine.
pub(crate) const QUICKJS: [&str; 3] = ["--backend", "qjs", "--backend-qjs-disable-async"];

pub(crate) const INSTALL: &str = "with Node.js 20.19 or later, install it with: npm install --global @bytecodealliance/jco@1.42.0";

fn generate(project: &Project) -> Result<()> {
    let World { resolve, id } = project.prepare_wit()?;
    let authors = &resolve.worlds[id].name;
    let world = format!("world {WORLD} {{ include %{authors}; import wasi:random/random@0.2.0; }}");
    project.write(format!("{WIT_FOLDER}/{WORLD}.wit"), world)?;
    project.unpack(&SUPPORT, "")?;
    project.write_generated("main.js", main(&resolve, id))
}

fn compile(_: &Builder, project: &Project) -> Result<Vec<u8>> {
    // Bundling brings in CommonJS and Node's globals, but spoils the line numbers of a stack trace.
    let bundling = ["--bundle", "--bundle-config", "generated/bundle.config.mjs"];
    let has_packages = project.path("package.json").exists();
    Tool::new(&project.folder, "jco", INSTALL)
        .args(["componentize", "generated/main.js", "--cwd", ".", "--wit", WIT_FOLDER])
        .args(["--world-name", WORLD, "--out", BUILT])
        .args(QUICKJS)
        .args(if has_packages { &bundling[..] } else { &[] })
        .run()
        .map_err(with_top_level_hint)?;
    project.read(BUILT)
}

/// The entry module, which exports the author's functions through `checked.js`.
fn main(resolve: &Resolve, world: WorldId) -> String {
    let checked = |owner: &str, function: &Function| {
        let name = function.name.to_lower_camel_case();
        let types =
            [function.result].into_iter().chain(function.params.iter().map(|it| Some(it.ty)));
        let shapes: Value =
            types.map(|ty| ty.map_or(Value::Null, |ty| integers(resolve, ty))).collect();
        let path = format!("{owner}.{name}").replacen("plugin.", "", 1);
        (format!("checked({owner}, \"{name}\", {shapes}, \"{path}\")"), name)
    };
    let exports =
        resolve.worlds[world].exports.iter().enumerate().filter_map(|(at, (key, item))| {
            let (value, name) = match item {
                WorldItem::Function(function) => checked("plugin", function),
                WorldItem::Interface { id, .. } => {
                    let interface = &resolve.interfaces[*id];
                    let name = interface
                        .name
                        .clone()
                        .unwrap_or(resolve.name_world_key(key))
                        .to_lower_camel_case();
                    let members = interface
                        .functions
                        .values()
                        .map(|it| checked(&format!("plugin.{name}"), it));
                    let members: String =
                        members.map(|(value, name)| format!("  {name}: {value},\n")).collect();
                    (format!("{{\n{members}}}"), name)
                }
                WorldItem::Type { .. } => return None,
            };
            Some(format!("const export{at} = {value};\nexport {{ export{at} as {name} }};\n"))
        });
    format!(
        "import \"./prelude.js\";\nimport * as plugin from \"../plugin.js\";\n\
         import {{ checked }} from \"./checked.js\";\nimport {{ endBuild }} from \"./console.js\";\n\
         {}endBuild();\n",
        exports.collect::<String>()
    )
}

/// Where a type has integers, as a `Shape` of `checked.js`.
fn integers(resolve: &Resolve, ty: Type) -> Value {
    let fields = |fields: Vec<(String, Type)>| {
        let shapes = fields.into_iter().map(|(name, ty)| (name, integers(resolve, ty)));
        let shapes: serde_json::Map<_, _> = shapes.collect();
        if shapes.values().all(Value::is_null) { Value::Null } else { json!({"fields": shapes}) }
    };
    let id = match ty {
        Type::Id(id) => id,
        Type::Bool | Type::F32 | Type::F64 | Type::Char | Type::String | Type::ErrorContext => {
            return Value::Null;
        }
        integer => return format!("{integer:?}").to_lowercase().into(),
    };
    match &resolve.types[id].kind {
        TypeDefKind::Type(inner) | TypeDefKind::Option(inner) => integers(resolve, *inner),
        TypeDefKind::Result(result) => result.ok.map_or(Value::Null, |ok| integers(resolve, ok)),
        TypeDefKind::List(item) => match integers(resolve, *item) {
            Value::Null => Value::Null,
            items => json!({"items": items}),
        },
        TypeDefKind::Record(record) => {
            fields(record.fields.iter().map(|it| (it.name.to_lower_camel_case(), it.ty)).collect())
        }
        TypeDefKind::Tuple(tuple) => {
            fields(tuple.types.iter().enumerate().map(|(at, ty)| (at.to_string(), *ty)).collect())
        }
        _ => Value::Null,
    }
}
