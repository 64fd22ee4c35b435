//! Finds a few bytes that come every few bytes, as separators and line ends do.
//!
//! `memchr` starts afresh for each, which costs more than the search. This keeps what it has seen
//! of the 64 bytes ahead.

use wide::u8x16;

const BLOCK: usize = 64;
const LANES: usize = 16;

pub struct Delimiters<'a, const N: usize> {
    pub bytes: &'a [u8],
    wanted: [u8; N],
    /// Where the block begins that `bits` tells of.
    start: usize,
    bits: u64,
}

impl<'a, const N: usize> Delimiters<'a, N> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], wanted: [u8; N]) -> Self {
        let mut delimiters = Self { bytes, wanted, start: 0, bits: 0 };
        delimiters.look_at(0);
        delimiters
    }

    /// The first wanted byte from `at` on, which must not lie before that of an earlier call.
    #[inline(always)]
    pub fn next_from(&mut self, mut at: usize) -> Option<usize> {
        while at < self.bytes.len() {
            if at >= self.start + BLOCK {
                self.look_at(at);
            }
            match self.bits >> (at - self.start) {
                0 => at = self.start + BLOCK,
                ahead => return Some(at + ahead.trailing_zeros() as usize),
            }
        }
        None
    }

    /// Shows `visit` where each wanted byte is.
    #[inline(always)]
    pub fn each(mut self, mut visit: impl FnMut(usize)) {
        loop {
            while self.bits != 0 {
                visit(self.start + self.bits.trailing_zeros() as usize);
                self.bits &= self.bits - 1;
            }
            if self.start + BLOCK >= self.bytes.len() {
                return;
            }
            self.look_at(self.start + BLOCK);
        }
    }

    /// Goes on from `start`, which may lie before the place of an earlier call.
    #[inline(always)]
    pub fn look_at(&mut self, start: usize) {
        let rest = &self.bytes[start..];
        let bits = match (rest.first_chunk::<BLOCK>(), rest.as_chunks(), self.bytes.last_chunk()) {
            (Some(block), ..) => self.before(block.as_chunks().0, 0),
            // The last 16 bytes serve for the odd ones, less those that come before them.
            (_, (whole, odd), Some(last)) => {
                self.before(whole, self.of(last) >> (LANES - odd.len()))
            }
            _ => (rest.iter().rev())
                .fold(0, |bits, it| bits << 1 | u64::from(self.wanted.contains(it))),
        };
        (self.start, self.bits) = (start, bits);
    }

    /// The bits of `lanes`, and then those of what follows them.
    #[inline(always)]
    fn before(&self, lanes: &[[u8; LANES]], following: u64) -> u64 {
        lanes.iter().rev().fold(following, |bits, lanes| bits << LANES | self.of(lanes))
    }

    #[inline(always)]
    fn of(&self, lanes: &[u8; LANES]) -> u64 {
        let equal = self.wanted.map(|byte| u8x16::from_array(*lanes).simd_eq(u8x16::splat(byte)));
        equal.into_iter().fold(u8x16::splat(0), |any, one| any | one).to_bitmask().into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_finds_what_memchr_finds(text in "([,;\0]|a{1,90}){0,12}", stride in 1..80_usize) {
            let (bytes, mut at) = (text.as_bytes(), 0);
            let mut delimiters = Delimiters::new(bytes, [b',', 0]);
            let mut all = Vec::new();
            Delimiters::new(bytes, [b',', 0]).each(|at| all.push(at));
            prop_assert_eq!(all, Vec::from_iter(memchr::memchr2_iter(b',', 0, bytes)));
            while at <= bytes.len() {
                let expected = memchr::memchr2(b',', 0, &bytes[at..]).map(|found| at + found);
                prop_assert_eq!(delimiters.next_from(at), expected);
                at = expected.unwrap_or(bytes.len()) + stride;
            }
        }
    }
}
