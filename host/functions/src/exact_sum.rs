//! Sums of doubles without rounding, from which a value can be taken back and leave no trace.
//!
//! A state is a list of terms. Each is a place, and a signed count of `2^(32 * place - 1074)`. The
//! last three places count infinities and NaNs instead.

use std::collections::BTreeMap;

use crate::Bound;
use crate::expr::Expr;
use crate::per_row::per_row;

const TERM_BYTES: usize = 17;
const INFINITY: u8 = 253;
const NEGATIVE_INFINITY: u8 = 254;
const NAN: u8 = 255;

/// The same sum, with one term for each place.
pub(crate) fn compacted(state: &[u8]) -> Vec<u8> {
    write(collect(state))
}

/// The state of a DOUBLE alone.
pub fn of(value: Expr) -> Bound {
    per_row(vec![value], |x: f64| write([term(x)]))
}

/// The DOUBLE that is nearest to a state.
pub fn value(state: Expr) -> Bound {
    per_row(vec![state], |state: &[u8]| rounded(collect(state)))
}

/// The state that cancels this one.
pub(crate) fn negated(state: &[u8]) -> Vec<u8> {
    write(terms(state).map(|(place, count)| (place, count.wrapping_neg())))
}

fn term(x: f64) -> (u8, i128) {
    let (exponent, fraction) = ((x.to_bits() >> 52) & 0x7ff, x.to_bits() & ((1 << 52) - 1));
    let (shift, digits) = match exponent {
        _ if x.is_nan() => return (NAN, 1),
        0x7ff => return (if x > 0.0 { INFINITY } else { NEGATIVE_INFINITY }, 1),
        0 => (0, fraction),
        _ => (exponent - 1, fraction | 1 << 52),
    };
    let count = i128::from(digits) << (shift % 32);
    ((shift / 32) as u8, if x < 0.0 { -count } else { count })
}

fn terms(state: &[u8]) -> impl Iterator<Item = (u8, i128)> {
    let all = state.as_chunks::<TERM_BYTES>().0.iter();
    all.map(|&[place, count @ ..]| (place, i128::from_le_bytes(count)))
}

/// A state is never empty, since that stands for none.
fn write(terms: impl IntoIterator<Item = (u8, i128)>) -> Vec<u8> {
    let mut state = Vec::with_capacity(TERM_BYTES);
    for (place, count) in terms.into_iter().filter(|(_, count)| *count != 0) {
        state.push(place);
        state.extend(count.to_le_bytes());
    }
    state.resize(state.len().max(TERM_BYTES), 0);
    state
}

fn collect(state: &[u8]) -> BTreeMap<u8, i128> {
    let mut counts = BTreeMap::<u8, i128>::new();
    for (place, count) in terms(state) {
        let sum = counts.entry(place).or_default();
        *sum = sum.wrapping_add(count);
    }
    counts.retain(|_, count| *count != 0);
    counts
}

fn rounded(counts: BTreeMap<u8, i128>) -> f64 {
    match [INFINITY, NEGATIVE_INFINITY, NAN].map(|place| counts.contains_key(&place)) {
        [false, false, false] => {}
        [true, false, false] => return f64::INFINITY,
        [false, true, false] => return f64::NEG_INFINITY,
        _ => return f64::NAN,
    }
    let Some((&first, _)) = counts.first_key_value() else { return 0.0 };
    let (sign, digits) = match digits(&counts, 1) {
        Some(digits) => (1.0, digits),
        None => (-1.0, digits(&counts, -1).unwrap_or_default()),
    };
    let length = digits.iter().rposition(|digit| *digit != 0).map_or(0, |last| last + 1);
    let (low, high) = digits[..length].split_at(length.saturating_sub(4));
    let top = high.iter().rfold(0_u128, |top, digit| top << 32 | u128::from(*digit));
    // What is left out only ever breaks a tie.
    let top = top | u128::from(low.iter().any(|digit| *digit != 0));
    let exponent = 32 * (i32::from(first) + low.len() as i32) - 1074;
    sign * top as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
}

/// `sign` times the sum in base 2^32, from its first place up, unless that is negative.
fn digits(counts: &BTreeMap<u8, i128>, sign: i128) -> Option<Vec<u32>> {
    let (first, last) = (*counts.keys().next()?, *counts.keys().last()?);
    let (mut digits, mut carry) = (Vec::new(), 0_i128);
    for place in first..=last.saturating_add(4) {
        carry = carry.wrapping_add(counts.get(&place).unwrap_or(&0).wrapping_mul(sign));
        digits.push(carry as u32);
        carry >>= 32;
    }
    (carry == 0).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(added: &[f64], removed: &[f64]) -> f64 {
        let state = |x: &f64| write([term(*x)]);
        let removed = removed.iter().map(|x| negated(&state(x)));
        rounded(collect(&Vec::from_iter(added.iter().map(state).chain(removed)).concat()))
    }

    #[test]
    fn a_value_that_is_taken_back_leaves_no_trace() {
        let wild = [1e18, f64::MAX, f64::MAX, f64::NAN, f64::NEG_INFINITY, 5e-324, -0.1];
        for x in [5.25, -5.25, 0.1, 0.0, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY] {
            assert_eq!(sum(&[&[x][..], &wild].concat(), &wild), x);
        }
    }

    #[test]
    fn two_values_round_as_the_processor_does() {
        let values = [0.1, -0.2, 1.0, 1e16, -3.0, 2_f64.powi(-53), 1e300, 1e-300, f64::MAX];
        for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (*a, *b))) {
            assert_eq!(sum(&[a, b], &[]), a + b, "{a} + {b}");
        }
    }
}
