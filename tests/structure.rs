//! The crates of `host/` import one way only, and their files make no wide circles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

/// Each crate may depend only on those before it.
const CRATES: &[&str] = &[
    "core",
    "objects",
    "functions",
    "sandbox",
    "state",
    "sql",
    "runtime",
    "formats",
    "schemas",
    "connectors",
    "engine",
    "toolchains",
    "cli",
    "spark",
];

#[test]
fn a_crate_depends_only_on_crates_before_it() {
    let dependency = Regex::new(r"(?m)^wasmhost-(\w+)").unwrap();
    let position = |name: &str| {
        CRATES.iter().position(|it| *it == name).unwrap_or_else(|| panic!("{name} is not listed"))
    };
    for (name, folder) in crates() {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        for used in dependency.captures_iter(&manifest) {
            assert!(position(&used[1]) < position(&name), "{name} depends on {}", &used[1]);
        }
    }
}

#[test]
fn no_circle_of_imports_is_wider_than_a_folder() {
    let mut wide = BTreeSet::new();
    for (name, folder) in crates() {
        let imports = Crate::read(&folder.join("src")).imports();
        for (file, imported) in &imports {
            for other in imported.iter().filter(|other| other.parent() != file.parent()) {
                if reaches(&imports, other, file) {
                    wide.insert(format!("{name}: {} imports {}", file.display(), other.display()));
                }
            }
        }
    }
    let wide = Vec::from_iter(wide).join("\n");
    assert!(wide.is_empty(), "these imports leave their folder, and lead back:\n{wide}");
}

/// The name and the folder of each crate.
fn crates() -> impl Iterator<Item = (String, PathBuf)> {
    let host = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let entries = fs::read_dir(host).unwrap().map(Result::unwrap);
    let named = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    named.filter(|(_, folder)| folder.join("Cargo.toml").exists())
}

/// For each file, the files that define what it uses.
type Imports = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

fn reaches(imports: &Imports, from: &Path, to: &Path) -> bool {
    let mut seen = BTreeSet::new();
    let mut pending = vec![from];
    while let Some(file) = pending.pop() {
        if seen.insert(file) {
            pending.extend(imports[file].iter().map(PathBuf::as_path));
        }
    }
    seen.contains(to)
}

/// The modules of a crate, by paths such as `crate::expr::frame`.
struct Crate(BTreeMap<String, Module>);

struct Module {
    file: PathBuf,
    /// The names that `use` brings in, each with its path.
    bindings: Vec<(String, String)>,
    /// The paths and names in its code. A re-export is not among them unless the code uses it too.
    mentions: BTreeSet<String>,
}

impl Crate {
    fn read(sources: &Path) -> Self {
        let mut modules = BTreeMap::new();
        for entry in WalkDir::new(sources).into_iter().map(Result::unwrap) {
            let file = entry.path().strip_prefix(sources).unwrap();
            let Some(stem) = file.to_str().unwrap().strip_suffix(".rs") else { continue };
            let mut path = vec!["crate"];
            path.extend(stem.split('/').filter(|part| !["lib", "main", "mod"].contains(part)));
            if !path.contains(&"tests") {
                let text = fs::read_to_string(entry.path()).unwrap();
                modules.insert(path.join("::"), Module::parse(file, &text));
            }
        }
        Self(modules)
    }

    fn imports(&self) -> Imports {
        let of_module = |(name, module): (&String, &Module)| {
            let files = module.mentions.iter().flat_map(|path| self.resolve(name, path));
            (module.file.clone(), files.collect())
        };
        self.0.iter().map(of_module).collect()
    }

    /// The files that define `path`, as `module` sees it. Whatever is not found among the module's
    /// children and imports is taken to be its own.
    fn resolve(&self, module: &str, path: &str) -> Vec<PathBuf> {
        let (first, rest) = path.split_once("::").unwrap_or((path, ""));
        let next = match first {
            "crate" => "crate".to_owned(),
            "self" => module.to_owned(),
            "super" => module.rsplit_once("::").map_or(module, |(parent, _)| parent).to_owned(),
            _ => format!("{module}::{first}"),
        };
        let is_module = self.0.contains_key(&next);
        if is_module && !rest.is_empty() {
            return self.resolve(&next, rest);
        }
        // `use itoa::itoa` would lead to itself.
        let leads_on = |target: &str| is_module || target.split("::").next() != Some(first);
        let Module { file, bindings, .. } = &self.0[module];
        let mut files = Vec::new();
        let mut is_own = !is_module;
        for (_, target) in bindings.iter().filter(|(name, to)| name == first && leads_on(to)) {
            is_own = false;
            files.extend(self.resolve(module, &path.replacen(first, target, 1)));
        }
        if is_own { vec![file.clone()] } else { files }
    }
}

impl Module {
    fn parse(file: &Path, text: &str) -> Self {
        static NOT_CODE: LazyLock<Regex> = LazyLock::new(|| {
            let tests = r"#\[cfg\(test\)\]\n(pub\S* )?mod \w+ \{.*?\n\}";
            let literals = r##"\br#".*?"#|\br"[^"]*"|"(\\.|[^"\\])*"|'(\\.|[^'\\])'"##;
            Regex::new(&format!(r"(?s){tests}|{literals}|//[^\n]*|\bmod \w+;")).unwrap()
        });
        static USE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(pub\S* )?\buse ([^;]+);").unwrap());
        static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\.?\w+(::\w+)*").unwrap());

        let code = NOT_CODE.replace_all(text, " ");
        let mut bindings = Vec::new();
        let mut mentions = BTreeSet::new();
        for statement in USE.captures_iter(&code) {
            for leaf in leaves(&statement[2]) {
                let last = leaf.rsplit("::").next().unwrap();
                let (path, name) = leaf.split_once(" as ").unwrap_or((&leaf, last));
                bindings.push((name.to_owned(), path.to_owned()));
                if statement.get(1).is_none() {
                    mentions.insert(path.to_owned());
                }
            }
        }
        let code = USE.replace_all(&code, " ");
        mentions.extend(PATH.find_iter(&code).map(|path| path.as_str().to_owned()));
        Self { file: file.to_owned(), bindings, mentions }
    }
}

/// The paths of a `use` tree: `a::{self, b::{c, d}}` has `a`, `a::b::c` and `a::b::d`.
fn leaves(tree: &str) -> Vec<String> {
    let mut prefixes = vec![String::new()];
    let mut leaves = Vec::new();
    for part in tree.split_inclusive(['{', ',', '}']) {
        let name = part.trim_end_matches(['{', ',', '}']).trim();
        let path = format!("{}{name}", prefixes.last().unwrap());
        if part.ends_with('{') {
            prefixes.push(path);
        } else if !name.is_empty() {
            leaves.push(path.replace("::self", ""));
        }
        if part.ends_with('}') {
            prefixes.pop();
        }
    }
    leaves
}
