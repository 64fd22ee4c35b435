//! The commands in the README and the manual work, and print what they are said to.
//!
//! In a `console` block, a line after `$ ` is a command and the lines below it are its output.
//! A block whose first line has a path after its language is written to that path.
//! A command that ends in `&` goes on until `kill %1`. Meanwhile each other one is repeated until
//! it prints what is shown, as by a reader who was too quick.
//! The blocks of one page run in order, in one folder that starts with a copy of `examples/`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use regex::Regex;

use crate::harness::{DONE, Running, Scratch, files, finish, repository};

const PATIENCE: Duration = Duration::from_secs(60);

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
    for file in
        files(&examples, |name| !["output", ".wasmhost", "generated", "price.wasm"].contains(&name))
    {
        scratch.put(
            Path::new("examples").join(file.strip_prefix(&examples).unwrap()),
            fs::read(&file).unwrap(),
        );
    }
    scratch.copy_sources("plugins/examples/access-log", "plugins/examples/access-log");
    scratch
}

/// A command as a user would type it, with its errors among its output.
pub fn shell(scratch: &Scratch, command: &str) -> Command {
    // The binary under test is the one that Cargo would build and start.
    let script = format!("exec 2>&1; {}", command.replace("cargo run --", "wasmhost"));
    let mut shell = scratch.with_toolchains("sh");
    shell.args(["-c", &script]);
    shell
}

/// Without the times, sizes and hashes, which change from one build to the next.
fn steady(output: &str) -> String {
    let varying = Regex::new(r"\d+\.\d (n?s|.iB)\b|[0-9a-f]{64}").unwrap();
    varying.replace_all(output.trim_end(), "…").into_owned()
}

/// Runs the commands of a page, each after the shell's commands `before`, and counts them.
pub fn follow(page: &Path, before: &str) -> usize {
    let mut count = 0;
    let (scratch, mut background) = (with_examples(), None);
    for block in fs::read_to_string(page).unwrap().split("```").skip(1).step_by(2) {
        let (heading, text) = block.split_once('\n').unwrap();
        if let Some((_, path)) = heading.split_once(' ') {
            fs::write(scratch.path(path), text).unwrap();
        }
        for (command, expected) in transcript(&format!("```{block}```")) {
            let printed =
                || steady(&finish(&mut shell(&scratch, &format!("{before}{command}")), b"").stdout);
            if let Some(command) = command.strip_suffix(" &") {
                background = Some(Running(
                    shell(&scratch, &format!("{before}exec {command}")).spawn().unwrap(),
                ));
            } else if command == "kill %1" {
                assert_eq!(background.take().unwrap().stop(), Some(DONE));
            } else {
                let (deadline, mut last) = (Instant::now() + PATIENCE, printed());
                while last != steady(&expected) && background.is_some() && Instant::now() < deadline
                {
                    last = printed();
                }
                assert_eq!(last, steady(&expected), "{}: {command}", page.display());
            }
            count += 1;
        }
    }
    count
}

#[test]
fn documented_commands_print_what_the_pages_show() {
    // These need a server or Spark, and have tests of their own.
    let is_plain = |name: &str| {
        name.ends_with(".md")
            && !["delta.md", "object-stores.md", "spark.md"].contains(&name)
            && !name.ends_with("-guide.md")
    };
    let pages = [repository("README.md")].into_iter().chain(files(&repository("docs"), is_plain));
    assert!(pages.map(|page| follow(&page, "")).sum::<usize>() > 5);
}
