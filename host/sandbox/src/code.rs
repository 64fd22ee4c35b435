//! Compiled code as bytes, for the cache and for the compiler's pipe.
//!
//! Wasmtime would run the machine code of damaged bytes, so the code is followed by its CRC-32.

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::Wasm;

pub(crate) fn seal(wasm: &Wasm, component: &Component) -> wasmtime::Result<Vec<u8>> {
    let mut code = component.serialize()?;
    code.extend(checksum(wasm, &code));
    Ok(code)
}

/// `None` if the bytes are damaged or cut short. They must come from this user's own processes.
#[allow(unsafe_code, reason = "a Python plugin takes seconds to compile")]
pub(crate) fn unseal(engine: &Engine, wasm: &Wasm, sealed: &[u8]) -> Option<Component> {
    let (code, _) =
        sealed.split_last_chunk().filter(|(code, sum)| checksum(wasm, code) == **sum)?;
    // SAFETY: These are the bytes that `seal` had from Wasmtime: only this user can write to the
    // cache or the pipe, and the checksum shows that they are whole.
    unsafe { Component::deserialize(engine, code) }.ok()
}

/// It covers the plugin's hash too, so that one plugin's code does not pass for another's.
fn checksum(wasm: &Wasm, code: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(wasm.sha256().as_bytes());
    crc.update(code);
    crc.finalize().to_le_bytes()
}
