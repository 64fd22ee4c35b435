//! The disk under a job: `faulty.c`, and what a power cut or a damaged sector leaves of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use fastrand::Rng;
use walkdir::WalkDir;

use crate::harness::{DONE, Scratch, files, finish, repository};

/// The folders that a job writes to.
const WRITTEN: [&str; 2] = ["ckpt", "out"];
const SECTOR: usize = 512;

static FAULTY: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faulty.so");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&built);
    finish(compile.arg(repository("tests/faults/faulty.c")), b"").exits(DONE);
    built
});

/// Each file's inode, by its path.
type Names = BTreeMap<PathBuf, u64>;

pub struct Disk {
    pub job: Scratch,
    shadow: Scratch,
    /// The folders of earlier runs, which a journal commits along with any later sync.
    old_folders: BTreeSet<PathBuf>,
}

impl Disk {
    pub fn new(job: Scratch) -> Self {
        Self { job, shadow: Scratch::new(), old_folders: BTreeSet::new() }
    }

    /// Has `command` meet a fault of this kind at the `at`th call that it applies to.
    pub fn arm(&mut self, command: &mut Command, kind: &str, at: usize) {
        self.old_folders = self.entries().filter(|path| path.is_dir()).collect();
        ["calls", "struck"].into_iter().for_each(|name| self.shadow.put(name, ""));
        command.env("LD_PRELOAD", &*FAULTY).env("SHADOW", self.shadow.path(""));
        command.env("FAULT", format!("{kind} {at}"));
    }

    /// A letter for each call of the last run, as `faulty.c` names them.
    pub fn calls(&self) -> String {
        self.shadow.read("calls")
    }

    pub fn has_struck(&self) -> bool {
        !self.shadow.read("struck").is_empty()
    }

    /// Drops all that was not synced, or with some luck, only some of it.
    pub fn lose_power(&mut self, random: &mut Rng) {
        let luck = [0.0, 0.5, 0.9][random.usize(..3)];
        let mut is_lucky = || random.f64() < luck;
        let mut folders = BTreeSet::from([self.job.path("")]);
        for folder in self.entries().filter(|path| path.is_dir()) {
            let parent = folder.parent().unwrap();
            let is_named = self.synced_names(parent).contains_key(&folder);
            if folders.contains(parent)
                && (is_named || self.old_folders.contains(&folder) || is_lucky())
            {
                folders.insert(folder);
            }
        }
        let names = self.surviving_names(&folders, &mut is_lucky);
        let contents = names.into_iter().map(|(path, of)| (path, self.content(of, &mut is_lucky)));
        let contents: Vec<_> = contents.collect();

        WRITTEN.into_iter().for_each(|folder| _ = fs::remove_dir_all(self.job.path(folder)));
        folders.iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        contents.iter().for_each(|(path, content)| fs::write(path, content).unwrap());
        self.sync_all();
    }

    /// A rename happens whole or not at all, whatever else has happened.
    fn surviving_names(
        &self,
        folders: &BTreeSet<PathBuf>,
        is_lucky: &mut impl FnMut() -> bool,
    ) -> Names {
        let written = folders.iter().filter(|folder| **folder != self.job.path(""));
        let mut names: Names = written.flat_map(|folder| self.synced_names(folder)).collect();
        names.retain(|path, _| !path.is_dir());
        let now = self.entries().filter(|path| path.is_file()).map(|path| (inode(&path), path));
        let now: BTreeSet<_> = now.collect();
        let has_a_name = |of: &u64| now.iter().any(|(other, _)| other == of);
        names.retain(|path, of| has_a_name(of) || path.exists() || !is_lucky());
        for (of, path) in now.iter().cloned() {
            if folders.contains(path.parent().unwrap()) && is_lucky() {
                _ = fs::hard_link(&path, self.shadow.path(format!("{of}.held")));
                // A name that it still has is a hard link.
                names.retain(|old, other| *other != of || now.contains(&(of, old.clone())));
                names.insert(path, of);
            }
        }
        names
    }

    /// Each sector that has changed since the last sync is either as it was, or as it is.
    fn content(&self, inode: u64, is_lucky: &mut impl FnMut() -> bool) -> Vec<u8> {
        let [mut content, now] = [format!("{inode}"), format!("{inode}.held")]
            .map(|name| fs::read(self.shadow.path(name)).unwrap_or_default());
        if is_lucky() {
            return now;
        } else if is_lucky() {
            content.resize(now.len(), 0);
        }
        for (old, new) in content.chunks_mut(SECTOR).zip(now.chunks(SECTOR)) {
            if old.len() == new.len() && is_lucky() {
                old.copy_from_slice(new);
            }
        }
        content
    }

    /// Harms one of the files that the checkpoint depends on, if there is any, and says how.
    pub fn damage(&self, random: &mut Rng) -> Option<String> {
        let is_staged = |file: &PathBuf| file.parent().is_some_and(|it| it.ends_with("staged"));
        let mut all = files(&self.job.path("ckpt"), |name| name != "rejected");
        all.extend(files(&self.job.path("out"), |_| true).into_iter().filter(is_staged));
        let weight = |file: &PathBuf| match file.extension().and_then(|it| it.to_str()) {
            Some("db" | "db-wal") => 6,
            _ => 1,
        };
        let all: Vec<_> = all.iter().flat_map(|file| vec![file; weight(file)]).collect();
        let file = *random.choice(&all)?;
        let mut bytes = Some(fs::read(file).unwrap()).filter(|bytes| !bytes.is_empty())?;
        // Most of a page is empty, so a byte that holds something is preferred.
        let at = (0..20).map(|_| random.usize(..bytes.len())).max_by_key(|at| bytes[*at] != 0)?;
        let sector = at / SECTOR * SECTOR..bytes.len().min((at / SECTOR + 1) * SECTOR);
        // A staged file that is gone cannot be told from one that was published, and taken by a reader.
        let harms = ["delete", "flip", "flip", "flip", "zero", "garble", "cut"];
        let harm = *random.choice(&harms[usize::from(is_staged(file))..])?;
        match harm {
            "flip" => bytes[at] ^= 1 << random.u8(..8),
            "zero" => bytes[sector].fill(0),
            "garble" => random.fill(&mut bytes[sector]),
            _ => bytes.truncate(at),
        }
        // It may be a hard link to a published file.
        fs::remove_file(file).unwrap();
        if harm != "delete" {
            fs::write(file, bytes).unwrap();
        }
        Some(format!("{harm} at {at} of {}", file.file_name()?.display()))
    }

    /// Takes all that is there now to be on the disk.
    fn sync_all(&mut self) {
        self.shadow = Scratch::new();
        for path in self.entries().chain([self.job.path("")]) {
            let copy = self.shadow.path(inode(&path).to_string());
            if path.is_dir() {
                let entries = fs::read_dir(path).unwrap().flatten();
                let line = |it: fs::DirEntry| {
                    format!("{} {}\n", inode(&it.path()), it.file_name().display())
                };
                fs::write(copy, entries.map(line).collect::<String>()).unwrap();
            } else {
                fs::copy(&path, &copy).unwrap();
                fs::hard_link(&path, copy.with_extension("held")).unwrap();
            }
        }
    }

    fn synced_names(&self, folder: &Path) -> Names {
        let list = fs::read_to_string(self.shadow.path(inode(folder).to_string()));
        let list = list.unwrap_or_default();
        let entries = list.lines().filter_map(|line| line.split_once(' '));
        entries.map(|(of, name)| (folder.join(name), of.parse().unwrap())).collect()
    }

    /// The files and folders that the job has written, each folder before what is in it.
    fn entries(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let walk = |folder| WalkDir::new(self.job.path(folder)).sort_by_file_name();
        WRITTEN.map(walk).into_iter().flatten().flatten().map(|entry| entry.into_path())
    }
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}
