//! Sorts packed rows as numbers, each of which is twelve bytes of a row and then its place.
//!
//! Those are the first bytes that the rows do not all share. Rows that are equal in them are sorted
//! again by later ones.

use super::{Packed, common_prefix, head};
use crate::pool::Pool;

/// So few rows are sooner compared whole.
const FEW: usize = 8;
/// After so many rounds the rest are too, which bounds the time for rows that differ little by little.
const MAX_ROUNDS: usize = 4;

impl Packed {
    /// The numbers of its rows, in the order of their bytes. Equal rows keep their order.
    pub fn sorted(&self, pool: &Pool) -> Vec<u32> {
        let mut items = Vec::from_iter(0..self.len() as u128);
        self.sort(&mut items, MAX_ROUNDS, pool);
        items.iter().map(|item| *item as u32).collect()
    }

    /// How many rows come before `row`, if they are in order.
    pub fn count_before(&self, row: &[u8]) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle) < row { low = middle + 1 } else { high = middle }
        }
        low
    }

    fn sort(&self, items: &mut [u128], rounds: usize, pool: &Pool) {
        let row = |item: &u128| self.get(*item as u32 as usize);
        if items.len() <= FEW || rounds == 0 {
            return items.sort_unstable_by_key(|item| (row(item), *item as u32));
        }
        let first = row(&items[0]);
        let shared =
            items.iter().fold(first.len(), |it, other| common_prefix(&first[..it], row(other)));
        for item in &mut *items {
            let place = *item as u32;
            *item = self.head_after(shared, place as usize) >> 32 << 32 | u128::from(place);
        }
        pool.sort_by(items, u128::cmp);
        for equal in items.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|it| it.len() > 1) {
            if !equal.iter().is_sorted_by_key(row) {
                self.sort(equal, rounds - 1, pool);
            }
        }
    }

    /// The [`head`] of what follows the first `skipped` bytes of a row. To read past the row and mask
    /// that is quicker than to copy a short one.
    #[inline]
    fn head_after(&self, skipped: usize, row: usize) -> u128 {
        let (start, end) = (self.start(row) + skipped, self.ends[row]);
        let beyond = u128::MAX.checked_shr(8 * (end - start).min(16) as u32).unwrap_or(0);
        head(&self.bytes[start..]) & !beyond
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
        fn rows_come_in_the_order_of_a_stable_sort(
            rows in prop::collection::vec("(x{13}[ab]?){0,6}[\0a]{0,3}", 0..300),
        ) {
            let mut packed = Packed::default();
            rows.iter().for_each(|row| packed.push(|out| out.extend(row.bytes())));
            let mut expected = Vec::from_iter(0..rows.len() as u32);
            expected.sort_by_key(|at| &rows[*at as usize]);
            prop_assert_eq!(packed.sorted(&Pool::inline()), expected);
        }
    }
}
