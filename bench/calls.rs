//! What a call costs in each language, and whether a million of them leave memory flat.
//!
//! The arguments are builds of `plugins/specimen`. `./dev bench plugins` makes them.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::Int64Type;
use wasmhost_sandbox::{Argument, Instance, Limits, Plugin, Sandbox, Settings, Wasm};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CALLS: usize = 1_000_000;
const RUNS: usize = 3;
/// What a worker reads at a time.
const CHUNK_BYTES: usize = 256 << 10;
const RECORD_BYTES: [usize; 2] = [70, 1024];

fn main() -> Result<()> {
    println!(
        "| Language | 70 B, ns | 1 KiB, ns | Rejected | Restarts | MiB after 10% | MiB after all |"
    );
    println!("|---|---|---|---|---|---|---|");
    let [short, long] = RECORD_BYTES.map(|bytes| time(bytes, |chunk| Ok(count_chars(chunk))));
    println!("| native | {:.0} | {:.0} | | | | |", short?, long?);

    let cache = dirs::cache_dir().map(|folder| folder.join("wasmhost"));
    let sandbox = Sandbox::new(Limits::DEFAULT, cache.as_deref())?;
    for file in std::env::args().skip(1).filter(|argument| argument.ends_with(".wasm")) {
        let name = Path::new(&file).file_stem().unwrap_or_default().to_string_lossy();
        let plugin = sandbox.load(&name, &Wasm::new(std::fs::read(&file)?), Settings::default())?;
        let mut guest = Guest { instance: plugin.instance(), plugin, rejected: 0 };
        guest.calls()?;
        let [short, long] =
            RECORD_BYTES.map(|bytes| time(bytes, |chunk| guest.call("count_chars", chunk)));
        let [early, late] = guest.endure()?;
        let restarts = if guest.calls()? == 2 { "none" } else { "some" };
        println!(
            "| {name} | {:.0} | {:.0} | {} | {restarts} | {early} | {late} |",
            short?, long?, guest.rejected
        );
    }
    Ok(())
}

/// Distinct records of `bytes` each, with one character that is not ASCII.
fn chunk(bytes: usize) -> ArrayRef {
    let records = (0..CHUNK_BYTES / bytes).map(|row| format!("é{row:x>0$}", bytes - 2));
    Arc::new(StringArray::from_iter_values(records))
}

fn count_chars(chunk: &ArrayRef) -> ArrayRef {
    let texts = black_box(chunk).as_string::<i32>().iter().flatten();
    Arc::new(Int64Array::from_iter_values(texts.map(|text| text.chars().count() as i64)))
}

/// The median of the runs, in nanoseconds for each record.
fn time(bytes: usize, mut function: impl FnMut(&ArrayRef) -> Result<ArrayRef>) -> Result<f64> {
    let chunk = chunk(bytes);
    assert_eq!(&function(&chunk)?, &count_chars(&chunk));
    let chunks = CALLS.div_ceil(chunk.len());
    let mut runs = [0.0; RUNS];
    for run in &mut runs {
        let began = Instant::now();
        for _ in 0..chunks {
            black_box(function(&chunk)?);
        }
        *run = began.elapsed().as_nanos() as f64 / (chunks * chunk.len()) as f64;
    }
    runs.sort_by(f64::total_cmp);
    Ok(runs[RUNS / 2])
}

struct Guest {
    plugin: Plugin,
    instance: Instance,
    rejected: usize,
}

impl Guest {
    fn number_of(&self, function: &str) -> Result<usize> {
        let number = self.plugin.functions().iter().position(|it| it.name == function);
        Ok(number.ok_or("not a specimen")?)
    }

    fn call(&mut self, function: &str, chunk: &ArrayRef) -> Result<ArrayRef> {
        let arguments = [Argument::Column(Arc::clone(chunk))];
        let answers = self.instance.call(self.number_of(function)?, &arguments, chunk.len())?;
        self.rejected += answers.failures.len();
        Ok(answers.values)
    }

    /// Counts up, and starts again if the instance is replaced.
    fn calls(&mut self) -> Result<i64> {
        let answers = self.instance.call(self.number_of("calls")?, &[], 1)?;
        Ok(answers.values.as_primitive::<Int64Type>().value(0))
    }

    /// Passes long strings in and out. Gives this process's memory after a tenth and after all.
    fn endure(&mut self) -> Result<[u64; 2]> {
        let chunk = chunk(1024);
        let mut resident_after = |calls: usize| {
            for _ in 0..calls.div_ceil(chunk.len()) {
                assert_eq!(&self.call("same_text", &chunk)?, &chunk);
            }
            resident_mib()
        };
        Ok([resident_after(CALLS / 10)?, resident_after(CALLS - CALLS / 10)?])
    }
}

fn resident_mib() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kib.ok_or("no VmRSS")?.parse::<u64>()? / 1024)
}
