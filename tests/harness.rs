//! Runs the binary in a scratch folder, and reads what it leaves there.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;
use wasmhost_core::failure_point::VARIABLE;
use wasmhost_state::{Snapshot, StateKind};

pub const BINARY: &str = env!("CARGO_BIN_EXE_wasmhost");
pub const DONE: i32 = 0;
pub const FAILED: i32 = 1;
pub const UNUSABLE: i32 = 2;
pub const SOME_REJECTED: i32 = 3;

/// A path within the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub struct Scratch(TempDir);

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// The failure points that each batch passes on its way into files.
pub const POINTS_OF_FILES: [&str; 6] =
    ["written", "staged", "committed", "renamed", "published", "recorded"];

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}", self.stderr);
        self
    }

    /// Asserts that the process died, as at a failure point.
    #[track_caller]
    pub fn crashes(self) {
        assert_eq!(self.status.code(), None, "no crash: {}", self.stderr);
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "`{words}` is not in:\n{}", self.stderr);
        self
    }

    pub fn rows(&self) -> Vec<Value> {
        lines(&self.stdout)
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// One with `job.sql` and an empty folder `in`.
    pub fn with_job(sql: &str) -> Self {
        let scratch = Self::new();
        fs::create_dir(scratch.path("in")).unwrap();
        scratch.put("job.sql", sql);
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Places a file in one step. It is dated long ago, so that no run waits for it to settle, and
    /// later than the one before, so that files are read in the order that they were put.
    pub fn put(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let (path, draft) = (self.path(name), self.path(".draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        backdate(&File::open(&draft).unwrap());
        fs::rename(draft, path).unwrap();
    }

    pub fn append(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        file.write_all(content.as_ref()).unwrap();
        backdate(&file);
    }

    /// Copies the files of `folder` in, under the name `to`.
    pub fn copy(&self, folder: &Path, to: &str) {
        for file in files(folder, |_| true) {
            self.put(
                Path::new(to).join(file.strip_prefix(folder).unwrap()),
                fs::read(&file).unwrap(),
            );
        }
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, folder: &str) {
        fs::remove_dir_all(self.path(folder)).unwrap();
    }

    /// Any program, to be run here with a cache of compiled plugins that all tests share, and with
    /// object stores that lead nowhere.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.envs(object_stores("127.0.0.1:1"));
        command
    }

    /// `wasmhost run` with these arguments.
    pub fn wasmhost(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command.arg("run").args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        finish(&mut self.wasmhost(arguments), input.as_ref())
    }

    /// Runs `job.sql` on what is there, with the checkpoint `ckpt`.
    pub fn once(&self) -> Outcome {
        self.once_with(&[])
    }

    pub fn once_with(&self, more: &[&str]) -> Outcome {
        finish(self.job(more).arg("--once"), b"")
    }

    /// As [`once`](Self::once), but the job must be killed at this failure point.
    #[track_caller]
    pub fn crash_at(&self, point: &str) {
        finish(self.job(&["--once"]).env(VARIABLE, point), b"").crashes();
    }

    pub fn job(&self, more: &[&str]) -> Command {
        self.wasmhost(&[&["job.sql", "--checkpoint", "ckpt"], more].concat())
    }

    /// Starts `job.sql`, and leaves it running with its output going to `log`.
    pub fn start(&self, more: &[&str]) -> Running {
        self.start_command(self.job(more))
    }

    pub fn start_command(&self, mut command: Command) -> Running {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        Running(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The files that a plain reader sees in a folder, in the order of their names.
    pub fn visible(&self, folder: &str) -> Vec<PathBuf> {
        files(&self.path(folder), |name| !name.starts_with(['.', '_']))
    }

    /// The rows of the visible files of JSON in a folder.
    pub fn rows(&self, folder: &str) -> Vec<Value> {
        self.visible(folder).iter().flat_map(|file| lines(&self.read(file))).collect()
    }

    /// One field of each of [`rows`](Self::rows).
    pub fn column(&self, folder: &str, name: &str) -> Vec<Value> {
        self.rows(folder).iter().map(|row| row[name].clone()).collect()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl FnMut() -> bool) {
        self.wait_up_to(Duration::from_secs(60), what, holds);
    }

    #[track_caller]
    pub fn wait_up_to(&self, longest: Duration, what: &str, mut holds: impl FnMut() -> bool) {
        let began = Instant::now();
        while !holds() {
            let log = || fs::read_to_string(self.path("log")).unwrap_or_default();
            assert!(began.elapsed() < longest, "still waiting for {what}\n{}", log());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn wait_for_rows(&self, count: usize) {
        self.wait_until(&format!("{count} rows"), || self.rows("out").len() >= count);
    }

    /// `wasmhost retry` on `job.sql` and the checkpoint `ckpt`.
    pub fn retrying(&self, more: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command.args(["retry", "job.sql", "--checkpoint", "ckpt"]).args(more);
        command
    }

    pub fn retry(&self, more: &[&str]) -> Outcome {
        finish(&mut self.retrying(more), b"")
    }

    /// `wasmhost rebuild` of the sink `o`, likewise.
    pub fn rebuilding(&self, more: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command.args(["rebuild", "job.sql", "--checkpoint", "ckpt", "--sink", "o"]).args(more);
        command
    }

    pub fn rebuild(&self, more: &[&str]) -> Outcome {
        finish(&mut self.rebuilding(more), b"")
    }

    /// Any command of the binary.
    pub fn call(&self, arguments: &[&str]) -> Outcome {
        finish(self.command(BINARY).args(arguments), b"")
    }

    pub fn status(&self) -> Value {
        let shown = finish(self.command(BINARY).args(["status", "ckpt", "--json"]), b"");
        serde_json::from_str(&shown.exits(DONE).stdout).unwrap()
    }

    /// The values in those of the checkpoint's stores that are of a `wanted` kind.
    pub fn stored(&self, wanted: impl Fn(StateKind) -> bool) -> Vec<Vec<u8>> {
        let (snapshot, mut values) = (Snapshot::open(&self.path("ckpt")).unwrap(), Vec::new());
        for query in snapshot.layout().unwrap().queries.values() {
            let stores = query.stores.iter().zip(snapshot.stores(query));
            for (_, store) in stores.filter(|(layout, _)| wanted(layout.descriptor.kind)) {
                let keep = |_: &[u8], value: &[u8]| {
                    values.push(value.to_vec());
                    Ok(true)
                };
                store.cursor().scan(&[], keep).unwrap();
            }
        }
        values
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        self.wait_until(words, || self.read("log").contains(words));
    }
}

/// Jobs in the background must not have panicked either.
impl Drop for Scratch {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_no_panic(&fs::read_to_string(self.path("log")).unwrap_or_default());
        }
    }
}

/// A job that is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    /// Asks it to stop, and gives its exit code.
    pub fn stop(mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The variables that have every cloud's client use this loopback address, with dummy keys. Without
/// keys it would ask the cloud's metadata address.
pub fn object_stores(address: &str) -> [(&'static str, String); 13] {
    let url = format!("http://{address}");
    [
        ("AWS_ENDPOINT_URL", url.as_str()),
        ("AWS_ENDPOINT_URL_S3", &url),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "dummykey"),
        ("AWS_SECRET_ACCESS_KEY", "dummysecret"),
        ("AZURE_STORAGE_ENDPOINT", &format!("{url}/dummy")),
        ("AZURE_ALLOW_HTTP", "true"),
        ("AZURE_STORAGE_ACCOUNT_NAME", "dummy"),
        ("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXlzZWNyZXQ="),
        ("GOOGLE_BASE_URL", &url),
        ("GOOGLE_BEARER_TOKEN", "dummy"),
        ("GOOGLE_SKIP_SIGNATURE", "true"),
    ]
    .map(|(name, value)| (name, value.into()))
}

/// Runs a command to its end, with `input` in a pipe.
pub fn finish(command: &mut Command, input: &[u8]) -> Outcome {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_no_panic(&stderr);
    Outcome { status: output.status, stdout, stderr }
}

fn assert_no_panic(log: &str) {
    assert!(!log.contains("panicked") && !log.contains("internal error"), "{log}");
}

pub fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Rows in an order that does not depend on the one that they came in.
pub fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_key(Value::to_string);
    rows
}

/// The files under `folder`, leaving out those under a name that is not `wanted`.
pub fn files(folder: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries =
        WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    let entries =
        entries.filter_entry(|entry| wanted(&entry.file_name().to_string_lossy())).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

fn backdate(file: &File) {
    static SECONDS: AtomicU64 = AtomicU64::new(1_000_000_000);
    let date =
        SystemTime::UNIX_EPOCH + Duration::from_secs(SECONDS.fetch_add(1, Ordering::Relaxed));
    file.set_modified(date).unwrap();
}
