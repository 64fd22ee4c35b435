//! A checksum in every page of the database, which SQLite does not have by itself. Without it, a
//! flipped bit in a total or a position would be read as the truth.
//!
//! SQLite's own tools can read such a database, but not change it. A stamp vouches for a page's bytes,
//! not for its place or its age: the log does not tell us those.

use std::ops::Range;

/// The end of each page, which SQLite is told to leave alone.
pub const STAMP_BYTES: usize = 16;

/// Where the header has `user_version`. Its counters are those of changes and of schemas, and the last
/// with the version of the SQLite that wrote it.
const FORMAT_BYTES: Range<usize> = 60..64;
const COUNTER_BYTES: [Range<usize>; 3] = [24..28, 40..44, 92..100];

/// The stamp that is to follow the `content` of a page.
pub fn stamp_for(content: &[u8]) -> [u8; STAMP_BYTES] {
    stamp(checksum(content))
}

pub fn is_whole(page: &[u8]) -> bool {
    let (content, found) = page.split_at(page.len() - STAMP_BYTES);
    // A migration's first page is of the older format until it is written.
    found == stamp_for(content) || found == stamp(crc32fast::hash(content))
}

/// SQLite has taken the checksum for its log by the time that we see a page, so a stamp must not
/// change that. It runs over pairs of words as `a += x + b; b += y + a`, and there the last two
/// words of a stamp cancel the first.
fn stamp(sum: u32) -> [u8; STAMP_BYTES] {
    let words = [sum, 0, sum.wrapping_mul(2).wrapping_neg(), sum.wrapping_neg()];
    std::array::from_fn(|at| words[at / 4].to_ne_bytes()[at % 4])
}

/// That of a page. From format 5 on it leaves out the counters in the database's header, which SQLite's
/// `.backup` sets anew.
fn checksum(content: &[u8]) -> u32 {
    let format = content.get(FORMAT_BYTES).filter(|_| content.starts_with(b"SQLite format 3\0"));
    if format.is_none_or(|format| format < &5_u32.to_be_bytes()[..]) {
        return crc32fast::hash(content);
    }
    let mut content = content.to_vec();
    COUNTER_BYTES.into_iter().for_each(|counter| content[counter].fill(0));
    crc32fast::hash(&content)
}
