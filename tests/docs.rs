//! The commands in the README and the manual work, and print what they are said to.
//!
//! In a `console` block, a line after `$ ` is a command and the lines below it are its output.
//! The blocks of one page run in order, in one folder that starts with a copy of `examples/`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{BINARY, DONE, Scratch, files, finish, repository};

/// Each command of a page, with its output.
pub fn transcript(page: &str) -> Vec<(&str, String)> {
    let blocks = page.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let mut commands: Vec<(&str, String)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, String::new())),
            None => commands.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    commands
}

/// A folder with the examples, and nothing that a run in this checkout has left among them.
pub fn with_examples() -> Scratch {
    let (scratch, examples) = (Scratch::new(), repository("examples"));
    for file in files(&examples, |name| name != "output" && name != ".wasmhost") {
        scratch.put(
            Path::new("examples").join(file.strip_prefix(&examples).unwrap()),
            fs::read(&file).unwrap(),
        );
    }
    scratch
}

/// A command as a user would type it, with its errors among its output.
pub fn shell(scratch: &Scratch, command: &str) -> Command {
    let path = format!(
        "{}:{}",
        Path::new(BINARY).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    // The binary under test is the one that Cargo would build and start.
    let script = format!("exec 2>&1; {}", command.replace("cargo run --", "wasmhost"));
    let mut shell = scratch.command("sh");
    shell.env("PATH", path).args(["-c", &script]);
    shell
}

#[test]
fn documented_commands_print_what_the_pages_show() {
    // The Kafka guide needs a broker and two terminals, and has a test of its own.
    let pages = files(&repository("docs"), |name| name != "kafka-guide.md");
    let mut count = 0;
    for page in [repository("README.md")].into_iter().chain(pages) {
        let scratch = with_examples();
        for (command, expected) in transcript(&fs::read_to_string(&page).unwrap()) {
            let printed = finish(&mut shell(&scratch, command), b"").stdout;
            assert_eq!(printed.trim_end(), expected.trim_end(), "{}: {command}", page.display());
            count += 1;
        }
    }
    assert!(count > 5);
}

/// The first block of a page that is in this language.
fn block<'a>(page: &'a str, language: &str) -> &'a str {
    page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_guides_own_plugin_builds_and_runs() {
    let page = fs::read_to_string(repository("docs/plugins.md")).unwrap();
    let scratch = Scratch::new();
    scratch.put("mail/Cargo.toml", block(&page, "toml"));
    scratch.put("mail/src/lib.rs", block(&page, "rust"));
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mail-target");
    fs::create_dir_all(&built).unwrap();
    std::os::unix::fs::symlink(built, scratch.path("mail/target")).unwrap();
    std::os::unix::fs::symlink(repository(""), scratch.path("wasmhost")).unwrap();

    let rust =
        finish(Command::new(repository("plugins/build")).arg("--path"), b"").exits(DONE).stdout;
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), rust.trim_end());
    let mut shell = scratch.command("sh");
    shell.current_dir(scratch.path("mail")).env("PATH", path).env_remove("CARGO_TARGET_DIR");
    let rows = finish(shell.args(["-ec", block(&page, "sh")]), b"").exits(DONE).stdout;
    assert_eq!(rows, block(&page, "json"));
}
