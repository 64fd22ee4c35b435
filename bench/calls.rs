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
use wasmtime::component::{Component, Func, Linker, ResourceTable};
use wasmtime::{Config, Engine, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CALLS: usize = 1_000_000;
/// What a worker reads at a time.
const CHUNK_BYTES: usize = 256 << 10;
const RECORD_BYTES: [usize; 2] = [70, 1024];

type Function<'a> = &'a mut dyn FnMut(&ArrayRef) -> Result<ArrayRef>;

fn main() -> Result<()> {
    println!(
        "| Language | Record | ns | Native Rust, ns | Bare call, ns | MiB after 10% | After all |"
    );
    println!("|---|---|---|---|---|---|---|");
    let sandbox = Sandbox::new(Limits::DEFAULT, None)?;
    for file in std::env::args().skip(1).filter(|argument| argument.ends_with(".wasm")) {
        let name = Path::new(&file).file_stem().unwrap_or_default().to_string_lossy();
        let wasm = Wasm::new(std::fs::read(&file)?);
        let plugin = sandbox.load(&name, &wasm, Settings::default())?;
        let (mut guest, mut bare) =
            (Guest { instance: plugin.instance(), plugin }, Bare::start(&wasm)?);
        guest.calls()?;
        for bytes in RECORD_BYTES {
            let chunk = chunk(bytes);
            let [ours, native, bare] = time(
                &chunk,
                [&mut |it| guest.call("count_chars", it), &mut count_chars, &mut |it| {
                    bare.call(it)
                }],
            )?;
            let [early, late] = guest.endure(&chunk)?;
            println!(
                "| {name} | {bytes} B | {ours:.0} | {native:.0} | {bare:.0} | {early} | {late} |"
            );
        }
        assert_eq!(guest.calls()?, 2, "the instance was replaced");
    }
    Ok(())
}

/// Distinct records of `bytes` each, with one character that is not ASCII.
fn chunk(bytes: usize) -> ArrayRef {
    let records = (0..CHUNK_BYTES / bytes).map(|row| format!("é{row:x>0$}", bytes - 2));
    Arc::new(StringArray::from_iter_values(records))
}

fn count_chars(chunk: &ArrayRef) -> Result<ArrayRef> {
    let texts = black_box(chunk).as_string::<i32>().iter().flatten();
    Ok(Arc::new(Int64Array::from_iter_values(texts.map(|text| text.chars().count() as i64))))
}

/// They take turns at `chunk`. Gives each one's median, in nanoseconds for each record.
fn time<const N: usize>(chunk: &ArrayRef, mut functions: [Function; N]) -> Result<[f64; N]> {
    let (expected, mut times) = (count_chars(chunk)?, [const { Vec::new() }; N]);
    for _ in 0..CALLS.div_ceil(chunk.len()) {
        for (function, times) in functions.iter_mut().zip(&mut times) {
            let began = Instant::now();
            let counts = function(chunk)?;
            times.push(began.elapsed());
            assert_eq!(&counts, &expected);
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_nanos() as f64 / chunk.len() as f64
    }))
}

struct Guest {
    plugin: Plugin,
    instance: Instance,
}

impl Guest {
    fn number_of(&self, function: &str) -> Result<usize> {
        let number = self.plugin.functions().iter().position(|it| it.name == function);
        Ok(number.ok_or("not a specimen")?)
    }

    fn call(&mut self, function: &str, chunk: &ArrayRef) -> Result<ArrayRef> {
        let arguments = [Argument::Column(Arc::clone(chunk))];
        let answers = self.instance.call(self.number_of(function)?, &arguments, chunk.len())?;
        Ok(answers.values)
    }

    /// Counts up, and starts again if the instance is replaced.
    fn calls(&mut self) -> Result<i64> {
        let answers = self.instance.call(self.number_of("calls")?, &[], 1)?;
        Ok(answers.values.as_primitive::<Int64Type>().value(0))
    }

    /// Passes strings in and out. Gives this process's memory after a tenth and after all.
    fn endure(&mut self, chunk: &ArrayRef) -> Result<[u64; 2]> {
        let mut resident_after = |calls: usize| {
            for _ in 0..calls.div_ceil(chunk.len()) {
                assert_eq!(&self.call("same_text", chunk)?, chunk);
            }
            resident_mib()
        };
        Ok([resident_after(CALLS / 10)?, resident_after(CALLS - CALLS / 10)?])
    }
}

/// The plain export, called as directly as Wasmtime allows: typed, with no limits, and no NULLs or
/// errors. The code is compiled as ours is, with the checks that let it be interrupted.
struct Bare {
    store: Store<Wasi>,
    function: Func,
}

struct Wasi(WasiCtx, ResourceTable);

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

impl Bare {
    fn start(wasm: &Wasm) -> Result<Self> {
        let engine = Engine::new(Config::new().epoch_interruption(true))?;
        let (component, mut linker) =
            (Component::new(&engine, wasm.component()?)?, Linker::new(&engine));
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        linker
            .instance("wasmhost:plugin/log@0.1.0")?
            .func_wrap("write", |_, _: (String,)| Ok(()))?;
        linker
            .instance("wasmhost:plugin/config@0.1.0")?
            .func_wrap("get", |_, _: (String,)| Ok((None::<String>,)))?;
        let mut store = Store::new(&engine, Wasi(WasiCtx::builder().build(), ResourceTable::new()));
        store.set_epoch_deadline(1);
        let instance = linker.instantiate(&mut store, &component)?;
        let export = ["functions", "local:plugin/functions"].into_iter().find_map(|interface| {
            let interface = component.get_export_index(None, interface)?;
            component.get_export_index(Some(&interface), "count-chars")
        });
        let function = export.and_then(|export| instance.get_func(&mut store, export));
        Ok(Self { store, function: function.ok_or("not a specimen")? })
    }

    fn call(&mut self, chunk: &ArrayRef) -> Result<ArrayRef> {
        let function = self.function.typed::<(&str,), (u32,)>(&self.store)?;
        let texts = chunk.as_string::<i32>().iter().flatten();
        let counts = texts.map(|text| Ok(function.call(&mut self.store, (text,))?.0.into()));
        Ok(Arc::new(Int64Array::from(counts.collect::<Result<Vec<i64>>>()?)))
    }
}

fn resident_mib() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kib.ok_or("no VmRSS")?.parse::<u64>()? / 1024)
}
