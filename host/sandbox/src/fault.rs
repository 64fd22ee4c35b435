//! What ends an instance, and how Wasmtime's errors are told apart.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytesize::ByteSize;
use wasmtime::{GcHeapOutOfMemory, Trap, WasmBacktrace};

use crate::Limits;
use crate::error::shorten;
use crate::tree::with_advice;

/// Go says why it panics first and Python last, so this much is kept of either end.
pub(crate) const LAST_WORDS_BYTES: usize = 1536;

/// Rust and C keep a stack in their own memory, and overflow it by leaving that memory. An access
/// out of bounds is taken for that if calls are nested this deep.
pub(crate) const DEEP_FRAMES: NonZeroUsize = NonZeroUsize::new(64).unwrap();

const SHOWN_FRAMES: usize = 6;
const MAX_NAME_BYTES: usize = 120;
/// What stands before the name of each frame.
const FRAME: &str = "\n  in ";
/// How the names begin of functions that abort for a language, or that bindings generate.
const RUNTIME: [&str; 12] = [
    "__",
    "abort",
    "adapt-",
    "alloc::",
    "core::",
    "indirect-",
    "proc_exit",
    "runtime.",
    "rust_",
    "std::",
    "wasi_snapshot_preview1",
    "wit_",
];
/// What shows that Python, JavaScript or Go has printed a stack.
const STACK_SIGNS: [&str; 3] = ["Traceback (most recent call last)", "\n    at ", "\ngoroutine "];

/// What ends an instance.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The guest trapped, exited, or broke the component model's rules. If it printed anything in
    /// that call, such as a panic's message, that is here too, and may have several lines.
    #[error("trapped: {0}")]
    Trap(String),
    /// The guest's source cannot run, for the reason that the guest gave.
    #[error("{0}")]
    Source(String),
    /// The guest's calls nested too deeply.
    #[error("overflowed its stack")]
    StackOverflow,
    /// The guest, or what it returned, needed more memory than the limit.
    #[error("exceeded the memory limit of {0}")]
    Memory(ByteSize),
    /// The guest ran or slept for longer than the limit.
    #[error("exceeded the time limit of {0:?}")]
    Time(Duration),
    /// The host ended the call at a request. The plugin's caller gets [`Failure::Offline`] or a
    /// [`CallError`] instead.
    ///
    /// [`Failure::Offline`]: crate::Failure::Offline
    /// [`CallError`]: crate::CallError
    #[error("was interrupted")]
    Interrupted,
}

impl Fault {
    pub(crate) fn of(error: &wasmtime::Error, limits: Limits) -> Self {
        if let Some(fault) = error.downcast_ref::<Self>() {
            return fault.clone();
        }
        let backtrace = error.downcast_ref::<WasmBacktrace>();
        let frames = backtrace.map_or(0, |trace| trace.frames().len());
        match error.downcast_ref() {
            Some(Trap::StackOverflow) => return Self::StackOverflow,
            Some(Trap::MemoryOutOfBounds) if frames >= DEEP_FRAMES.get() => {
                return Self::StackOverflow;
            }
            _ => {}
        }
        let cause = error.root_cause().to_string();
        // Wasmtime keeps the type of the first error private.
        if cause.contains("fuel allocated for hostcalls") || error.is::<GcHeapOutOfMemory<()>>() {
            return Self::Memory(limits.memory);
        }
        let cause = shorten(cause.trim_start_matches("wasm trap: "), LAST_WORDS_BYTES);
        Self::Trap(cause + &backtrace.map(named_frames).unwrap_or_default())
    }

    /// A trap that came after the guest had printed `words`.
    pub(crate) fn trap_after(words: &str, cause: &str) -> Self {
        let lines: Vec<_> = words.lines().filter(|line| !is_boilerplate(line)).collect();
        let mut words = lines.join("\n").trim().to_owned();
        let head_end = words.floor_char_boundary(LAST_WORDS_BYTES);
        let tail_start = words.ceil_char_boundary(words.len().saturating_sub(LAST_WORDS_BYTES));
        if head_end < tail_start {
            words.replace_range(head_end..tail_start, "\n…\n");
        }
        let (cause, frames) = cause.split_at(cause.find(FRAME).unwrap_or(cause.len()));
        // An interpreter's frames say nothing beside the stack of the program that it runs.
        let has_stack = STACK_SIGNS.iter().any(|sign| words.contains(sign));
        let frames = if has_stack { "" } else { frames };
        // That instruction is how every language aborts, so it adds nothing to the words.
        let is_abort = Trap::UnreachableCodeReached.to_string().ends_with(cause);
        Self::Trap(with_advice(if is_abort && !words.is_empty() {
            words + frames
        } else {
            format!("{words}\n{cause}{frames}").trim_start().to_owned()
        }))
    }
}

/// A line for each of the innermost functions that are the author's, as far as names show.
fn named_frames(backtrace: &WasmBacktrace) -> String {
    let names = backtrace.frames().iter().filter_map(|frame| {
        let mut name = String::new();
        wasmtime_environ::demangle_function_name(&mut name, frame.func_name()?).ok()?;
        Some(without_hashes(&name))
    });
    let authors = names.filter(|name| !RUNTIME.iter().any(|prefix| name.starts_with(prefix)));
    let lines = authors.map(|name| format!("{FRAME}{}", shorten(&name, MAX_NAME_BYTES)));
    lines.take(SHOWN_FRAMES).collect()
}

/// Rust's names have them, as in `std[f839]::panicking` and `parse::h0123456789abcdef`.
fn without_hashes(name: &str) -> String {
    let is_hash = |text: &str| text.len() >= 8 && text.bytes().all(|it| it.is_ascii_hexdigit());
    let name = name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)).map_or(name, |it| it.0);
    let mut parts = name.split('[');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| match part.split_once(']') {
        Some((hash, rest)) if is_hash(hash) => all + rest,
        _ => all + "[" + part,
    })
}

/// The glue of Python and JavaScript is written in Rust, and reports an exception as its own panic.
fn is_boilerplate(line: &str) -> bool {
    line == "Python function threw an unexpected exception"
        || line.starts_with("note: run with `RUST_BACKTRACE=1`")
        || line.starts_with("thread '<unnamed>'") && line.contains("runtime/src/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_last_words_keep_both_ends() {
        let words = format!("first\n{}\nlast\n", "🍎".repeat(10_000));
        let reason = Fault::trap_after(&words, "cause").to_string();
        assert!(reason.starts_with("trapped: first\n🍎") && reason.ends_with("🍎\nlast\ncause"));
        assert!(reason.len() < 3 * LAST_WORDS_BYTES);
    }
}
