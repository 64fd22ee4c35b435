//! Holds the blocking writes of `wasi:io/streams` to the time limit. They would wait for ever on the
//! body of a request that the guest never sends.

use wasmtime::component::{Linker, Resource, ResourceTable};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::p2::bindings::io::streams::HostOutputStream;
use wasmtime_wasi::p2::bindings::sync::io::streams::{Host, StreamError};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, StreamResult};

use crate::guest::State;
use crate::imports::wait;

/// The version that Wasmtime defines, which serves all earlier ones.
const INTERFACE: &str = "wasi:io/streams@0.2.12";

type Output = Resource<DynOutputStream>;

pub(crate) fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    let mut streams = linker.instance(INTERFACE)?;
    streams.func_wrap(
        "[method]output-stream.blocking-write-and-flush",
        |store, (to, bytes): (Output, Vec<u8>)| {
            timed(store, async |table| table.blocking_write_and_flush(to, bytes).await)
        },
    )?;
    streams.func_wrap(
        "[method]output-stream.blocking-write-zeroes-and-flush",
        |store, (to, length): (Output, u64)| {
            timed(store, async |table| table.blocking_write_zeroes_and_flush(to, length).await)
        },
    )?;
    streams.func_wrap("[method]output-stream.blocking-flush", |store, (to,): (Output,)| {
        timed(store, async |table| table.blocking_flush(to).await)
    })?;
    streams.func_wrap(
        "[method]output-stream.blocking-splice",
        |store, (to, from, length): (Output, Resource<DynInputStream>, u64)| {
            timed(store, async |table| table.blocking_splice(to, from, length).await)
        },
    )
}

fn timed<T>(
    mut store: StoreContextMut<State>,
    write: impl AsyncFnOnce(&mut ResourceTable) -> StreamResult<T>,
) -> Result<(Result<T, StreamError>,)> {
    let State { wasi, stopwatch, .. } = store.data_mut();
    match wait(stopwatch, async { Ok(write(&mut wasi.resources).await) })? {
        Ok(written) => Ok((Ok(written),)),
        Err(error) => Ok((Err(wasi.resources.convert_stream_error(error)?),)),
    }
}
