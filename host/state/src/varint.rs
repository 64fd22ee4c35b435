//! Whole numbers in LEB128: seven bits to a byte, the lowest first.

use wasmhost_core::{Error, Result};

#[inline]
pub fn write(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes one off the front of `bytes`.
#[inline(always)]
pub fn read(bytes: &mut &[u8]) -> Result<u64> {
    if let [only @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok((*only).into());
    }
    read_long(bytes)
}

fn read_long(bytes: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first().ok_or_else(cut_short)?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(cut_short())
}

#[cold]
pub fn cut_short() -> Error {
    Error::Damaged("stored state is cut short".into())
}
