//! Crosses the plain part of a string, 16 bytes at a time.

use wide::u8x16;

const LANES: usize = 16;

/// The first quote, backslash or control character from `at` on, or else the end of `bytes`.
#[inline(always)]
pub fn next(bytes: &[u8], mut at: usize) -> usize {
    // Most strings are short, and need not pay for entering the loop.
    let mut stops = from(bytes, at);
    while stops == 0 {
        at += LANES;
        stops = from(bytes, at);
    }
    at + stops.trailing_zeros() as usize
}

/// A bit for each stop among the 16 bytes from `at` on.
#[inline(always)]
fn from(bytes: &[u8], at: usize) -> u32 {
    match (bytes.get(at..).and_then(<[u8]>::first_chunk), bytes.last_chunk()) {
        (Some(lanes), _) => among(*lanes),
        // Near the end, the last 16 bytes serve, less those that are behind us.
        (None, Some(last)) => (among(*last) | 1 << LANES) >> (at + LANES - bytes.len()),
        (None, None) => among_few(&bytes[at..]),
    }
}

#[inline(always)]
fn among(lanes: [u8; LANES]) -> u32 {
    let (bytes, each) = (u8x16::from_array(lanes), u8x16::splat);
    let is_control = bytes.min(each(0x1F)).simd_eq(bytes);
    (is_control | bytes.simd_eq(each(b'"')) | bytes.simd_eq(each(b'\\'))).to_bitmask()
}

#[cold]
fn among_few(bytes: &[u8]) -> u32 {
    let mut lanes = [0; LANES];
    lanes[..bytes.len()].copy_from_slice(bytes);
    among(lanes)
}
