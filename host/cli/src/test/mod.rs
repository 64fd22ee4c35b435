//! `wasmhost test`.

mod rows;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use wasmhost_engine::testing::Results;
use wasmhost_engine::{Diagnostic, Engine, IoContext, Job, Result, counted};

use self::rows::{differences, file_name, read, rejections, write};
use crate::arguments::Run;
use crate::arguments::operating::Test;
use crate::report::{Exit, print, print_plain, with_job};

const EXPECTED: &str = "expected";
/// The file in there that has the rejected records. No sink's begins so.
const REJECTED: &str = "_rejected.jsonl";

pub fn test(engine: &Engine, arguments: &Test) -> Result<Exit> {
    let Test { job: file, names, update, plugins, parameters, limits } = arguments;
    let run = Run {
        job: Some(file.clone()),
        plugins: plugins.clone(),
        parameters: parameters.clone(),
        limits: *limits,
        max_state: Run::default_max_state(),
        ..Run::default()
    };
    with_job(&run, |job| {
        let (tests, mut failed) = (find(file, names)?, 0);
        for (name, folder) in &tests {
            let problems = run_one(engine, job, folder, *update)?;
            let verdict = match problems.is_empty() {
                true if *update => "updated",
                true => "ok",
                false => "FAILED",
            };
            let lines = problems.iter().map(|line| format!("  {line}"));
            for line in [format!("test {name}: {verdict}")].into_iter().chain(lines) {
                print_plain(&line)?;
            }
            failed += usize::from(!problems.is_empty());
        }
        if failed == 0 {
            return Ok(Exit::Done);
        }
        let all = counted(tests.len(), "test");
        print(&format!(
            "{failed} of {all} failed; if the job is right, --update writes its rows as the expected ones"
        ))?;
        Ok(Exit::Failed)
    })
}

/// The folders of the tests that have these `names`, or of all. Jobs that lie side by side each have theirs in
/// a folder of their own name.
fn find(job: &Path, names: &[String]) -> Result<BTreeMap<String, PathBuf>> {
    let shared = job.with_file_name("tests");
    let own = shared.join(job.file_stem().unwrap_or_default());
    let has_files =
        fs::read_dir(&own).into_iter().flatten().flatten().any(|it| it.path().is_file());
    let is_a_test = has_files || own.join(EXPECTED).is_dir();
    let root = if own.is_dir() && !is_a_test { own } else { shared.clone() };
    let folders = fs::read_dir(&root).into_iter().flatten().flatten().map(|entry| entry.path());
    let named = folders
        .filter(|it| it.is_dir())
        .filter_map(|it| Some((it.file_name()?.to_str()?.to_owned(), it)));
    let is_of_another = |name: &str| {
        root == shared && !is_a_test && job.with_file_name(format!("{name}.sql")).exists()
    };
    let mut tests = BTreeMap::from_iter(
        named.filter(|(name, _)| !name.starts_with('.') && !is_of_another(name)),
    );
    // A shell completes a name to its folder's path.
    let names = names.iter().map(|name| name.trim_end_matches('/').rsplit('/').next());
    let names = Vec::from_iter(names.flatten());
    if let Some(name) = names.iter().find(|name| !tests.contains_key(**name)) {
        let diagnostic = Diagnostic::new(format!("{} has no test `{name}`", root.display()));
        return Err(diagnostic.suggest(name, tests.keys().map(String::as_str)).into());
    } else if tests.is_empty() {
        let diagnostic = Diagnostic::new(format!("there are no tests in {}", root.display()));
        let help = "make a folder there, with a SOURCE.csv or SOURCE.jsonl for each source, and pass --update";
        return Err(diagnostic.help(help).into());
    }
    tests.retain(|name, _| names.is_empty() || names.contains(&name.as_str()));
    Ok(tests)
}

/// Gives what is wrong, in lines.
fn run_one(engine: &Engine, job: &Job, folder: &Path, updates: bool) -> Result<Vec<String>> {
    let Results { sinks, rejected } = engine.run_on_samples(job, folder)?;
    let mut files = BTreeMap::new();
    for (sink, rows) in sinks {
        let name = file_name(&sink);
        if files.insert(name.clone(), rows).is_some() {
            let diagnostic =
                Diagnostic::new(format!("two sinks would have the file {EXPECTED}/{name}"));
            return Err(diagnostic.help(format!("rename `{sink}`")).into());
        }
    }
    let expected = folder.join(EXPECTED);
    let entries = fs::read_dir(&expected).into_iter().flatten().flatten();
    let names = entries.map(|it| it.file_name().to_string_lossy().into_owned());
    let present = Vec::from_iter(names.filter(|name| !name.starts_with('.')));
    if !rejected.is_empty() || present.iter().any(|name| name == REJECTED) {
        files.insert(REJECTED.into(), rejections(&rejected)?);
    }
    if updates {
        fs::create_dir_all(&expected).doing("create", &expected)?;
        files.iter().try_for_each(|(name, rows)| write(&expected.join(name), rows))?;
    } else if present.is_empty() {
        return Ok(vec![format!("{} has no rows to compare with", expected.display())]);
    }
    let strays = present.iter().filter(|name| !files.contains_key(*name));
    let mut problems =
        Vec::from_iter(strays.map(|name| format!("{EXPECTED}/{name} is named for no sink")));
    // A sink without a file is not what the test is about, but no rejection passes unseen.
    for (name, rows) in files.iter().filter(|(name, _)| present.contains(name) || *name == REJECTED)
    {
        let lines = differences(&read(&expected.join(name))?, rows)?;
        if !lines.is_empty() {
            problems.push(format!("{EXPECTED}/{name}:"));
            problems.extend(lines);
        }
    }
    Ok(problems)
}
