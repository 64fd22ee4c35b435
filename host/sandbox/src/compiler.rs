//! Compiles a plugin in a process of its own, within limits of time and memory.
//!
//! Cranelift cannot be interrupted, and a small file can keep it busy for hours or have it take
//! gigabytes. Only a process can be ended at any moment. That one reads the plugin from its
//! standard input, and writes either the code to its standard output or a reason to its standard
//! error.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{fs, panic, thread};

use bytesize::ByteSize;
use rustix::process::getppid;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::checksum::{self, Whole};
use crate::error::shorten;
use crate::{LoadError, Wasm, sandbox};

/// It must fit in a pipe, since nobody reads it until the process has ended.
const MAX_REASON_BYTES: usize = 1024;
const WATCHDOG_INTERVAL: Duration = Duration::from_millis(10);

/// How to start a process that calls [`Compiler::serve`].
#[derive(Debug, Clone)]
pub struct Compiler {
    /// The executable.
    pub program: PathBuf,
    /// What makes it serve.
    pub arguments: Vec<OsString>,
}

impl Compiler {
    /// Compiles the plugin on standard input, and ends the process.
    ///
    /// The process should ignore SIGINT and SIGTERM. They are sent to a job's whole group, and must
    /// not count against the plugin. It ends when its parent does.
    pub fn serve() -> ! {
        panic::set_hook(Box::new(|panic| {
            refuse(LoadError::invalid(panic.payload_as_str().unwrap_or_default()))
        }));
        // Where memory runs out below our limit, the kernel is to end this process and not the job.
        let _ = fs::write("/proc/self/oom_score_adj", "1000");
        match compile_input() {
            Ok(()) => process::exit(0),
            Err(cause) => refuse(cause),
        }
    }

    pub(crate) fn compile(&self, engine: &Engine, wasm: &Wasm) -> Result<Component, LoadError> {
        let mut child = Command::new(&self.program)
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|cause| LoadError::Compiler(format!("cannot start the compiler: {cause}")))?;
        // If a pipe breaks then the process has ended, and says why.
        let _ = child.stdin.take().map(|mut input| input.write_all(wasm.bytes()));
        let (sealed, reason) = (drain(child.stdout.take()), drain(child.stderr.take()));
        let status = child.wait().map_or_else(|cause| cause.to_string(), |it| it.to_string());
        let code = checksum::verify(wasm.sha256(), sealed);
        code.and_then(|code| deserialize(engine, code)).ok_or_else(|| {
            LoadError::Compiler(match String::from_utf8_lossy(&reason).trim() {
                "" => format!("the compiler ended early ({status})"),
                reason => reason.into(),
            })
        })
    }
}

/// The code must come from this user's own processes. Wasmtime would run damaged code too.
#[allow(unsafe_code, reason = "a Python plugin takes seconds to compile")]
pub(crate) fn deserialize(engine: &Engine, Whole(code): Whole) -> Option<Component> {
    // SAFETY: These are bytes that Wasmtime serialised: only this user can write to the cache or the
    // pipe, and the checksum has shown that they are whole.
    unsafe { Component::deserialize(engine, code) }.ok()
}

fn drain(pipe: Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
    bytes
}

fn compile_input() -> wasmtime::Result<()> {
    let parent = getppid();
    let wasm = Wasm::new(drain(Some(io::stdin())));
    let limits = CompileLimits::for_size(wasm.bytes().len());
    thread::Builder::new().name("watchdog".into()).spawn(move || {
        let Err(cause) = limits.watch(|| getppid() == parent);
        refuse(cause)
    })?;
    let code = sandbox::compile_here(&sandbox::engine()?, &wasm)?.serialize()?;
    let mut output = io::stdout();
    output.write_all(&code)?;
    output.write_all(&checksum::trailer(wasm.sha256(), &code))?;
    Ok(output.flush()?)
}

fn refuse(reason: impl std::fmt::Display) -> ! {
    // Holding the lock to the end keeps out the reasons of other threads.
    let mut errors = io::stderr().lock();
    let _ = errors.write_all(shorten(&reason.to_string(), MAX_REASON_BYTES).as_bytes());
    process::exit(1)
}

#[derive(Clone, Copy)]
struct CompileLimits {
    /// Over all threads. Unlike the time on the clock, it does not grow on a busy machine.
    cpu_time: Duration,
    memory: ByteSize,
}

impl CompileLimits {
    /// Real plugins take time and memory in proportion to their size, and far less than this.
    fn for_size(bytes: usize) -> Self {
        let mib = bytes as u64 >> 20;
        Self {
            cpu_time: Duration::from_secs((20 + 15 * mib).min(600)),
            memory: ByteSize::mib((1024 + 128 * mib).min(8192)),
        }
    }

    /// Returns once this process has passed a limit, or is no longer wanted.
    fn watch(self, is_wanted: impl Fn() -> bool) -> wasmtime::Result<Infallible> {
        let Self { cpu_time, memory } = self;
        while is_wanted() {
            if Duration::try_from(clock_gettime(ClockId::ProcessCPUTime))? > cpu_time {
                let seconds = cpu_time.as_secs();
                wasmtime::bail!("compiling it exceeded the limit of {seconds} s of processor time");
            }
            if resident_memory()? > memory {
                wasmtime::bail!("compiling it exceeded the memory limit of {memory}");
            }
            thread::sleep(WATCHDOG_INTERVAL);
        }
        wasmtime::bail!("the job has ended")
    }
}

/// An rlimit would count what the allocator has only reserved.
fn resident_memory() -> wasmtime::Result<ByteSize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or_default();
    Ok(ByteSize::kib(line.trim_end_matches("kB").trim().parse()?))
}
