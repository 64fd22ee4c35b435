//! What a guest can import: `config`, `files`, `http`, `log`, and all of WASI 0.2, of which it is granted
//! only clocks, random numbers, its settings, its [`Tree`] of files, and the hosts that its job names.

use std::pin::pin;

use wasmtime::component::{HasData, Linker, Resource, ResourceTable, WasmStr};
use wasmtime::{Engine, Result, StoreContextMut};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::io::poll as async_poll;
use wasmtime_wasi::p2::bindings::sync::io::poll;
use wasmtime_wasi::runtime::in_tokio;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::guest::State;
use crate::http::{self, Http};
use crate::limits::{MAX_HANDLES, Stopwatch};
use crate::transcript::Transcript;
use crate::tree::Tree;
use crate::{Settings, filesystem, streams};

pub(crate) const CONFIG: &str = "wasmhost:plugin/config@0.1.0";
pub(crate) const ENVIRONMENT: &str = "wasi:cli/environment@";
const FILES: &str = "wasmhost:plugin/files@0.1.0";
const LOG: &str = "wasmhost:plugin/log@0.1.0";

/// One instance's view of the system.
pub(crate) struct Wasi {
    context: WasiCtx,
    http: WasiHttpCtx,
    pub(crate) network: Http,
    pub(crate) resources: ResourceTable,
}

impl Wasi {
    /// A context starts with no files, environment, arguments, input or network.
    pub(crate) fn new(transcript: &Transcript, settings: &Settings, network: Http) -> Self {
        let mut context = WasiCtx::builder();
        context.stdout(transcript.clone()).stderr(transcript.clone()).envs(settings.reveal());
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_HANDLES);
        Self { context: context.build(), http: WasiHttpCtx::new(), network, resources }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.context, table: &mut self.wasi.resources }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Wasi { http, network, resources, .. } = &mut self.wasi;
        WasiHttpCtxView { ctx: http, hooks: network, table: resources }
    }
}

pub(crate) fn linker(engine: &Engine) -> Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker)?;
    linker.allow_shadowing(true);
    filesystem::add_to_linker(&mut linker)?;
    http::add_to_linker(&mut linker)?;
    streams::add_to_linker(&mut linker)?;
    poll::add_to_linker::<State, TimedPoll<'static>>(&mut linker, |state| TimedPoll {
        resources: &mut state.wasi.resources,
        stopwatch: &mut state.stopwatch,
    })?;
    linker.instance(CONFIG)?.func_wrap(
        "get",
        |store: StoreContextMut<State>, (name,): (WasmStr,)| {
            Ok((store.data().blueprint.settings.get(&name.to_str(&store)?).map(String::from),))
        },
    )?;
    let mut files = linker.instance(FILES)?;
    files.func_wrap("read", |store: StoreContextMut<State>, (path,): (WasmStr,)| {
        Ok((Tree(&store.data().blueprint).read(&path.to_str(&store)?),))
    })?;
    files.func_wrap("read-text", |store: StoreContextMut<State>, (path,): (WasmStr,)| {
        let path = path.to_str(&store)?;
        let text = Tree(&store.data().blueprint)
            .read(&path)
            .and_then(|bytes| String::from_utf8(bytes).map_err(|_| format!("{path} is not UTF-8")));
        Ok((text,))
    })?;
    linker.instance(LOG)?.func_wrap(
        "write",
        |store: StoreContextMut<State>, (message,): (WasmStr,)| {
            let transcript = &store.data().transcript;
            transcript.print(message.to_str(&store)?.as_bytes());
            transcript.print(b"\n");
            Ok(())
        },
    )?;
    Ok(linker)
}

/// `wasi:io/poll`, where guests sleep. Ticks cannot interrupt a host call, so it watches the time.
struct TimedPoll<'a> {
    resources: &'a mut ResourceTable,
    stopwatch: &'a mut Stopwatch,
}

impl HasData for TimedPoll<'static> {
    type Data<'a> = TimedPoll<'a>;
}

pub(crate) fn wait<T>(
    stopwatch: &mut Stopwatch,
    event: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut event = pin!(event);
    // The stopwatch stands still while a request waits for its service.
    loop {
        let remaining = stopwatch.remaining()?;
        if let Ok(outcome) = in_tokio(async { tokio::time::timeout(remaining, &mut event).await }) {
            return outcome;
        }
    }
}

impl poll::Host for TimedPoll<'_> {
    fn poll(&mut self, pollables: Vec<Resource<DynPollable>>) -> Result<Vec<u32>> {
        wait(self.stopwatch, async_poll::Host::poll(self.resources, pollables))
    }
}

impl poll::HostPollable for TimedPoll<'_> {
    fn block(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        wait(self.stopwatch, async_poll::HostPollable::block(self.resources, pollable))
    }

    fn ready(&mut self, pollable: Resource<DynPollable>) -> Result<bool> {
        poll::HostPollable::ready(self.resources, pollable)
    }

    fn drop(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        poll::HostPollable::drop(self.resources, pollable)
    }
}
