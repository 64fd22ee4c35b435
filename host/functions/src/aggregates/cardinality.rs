//! `approx_count_distinct`: HyperLogLog++ with Spark's hash and corrections, and so its estimates.
//!
//! A blob has four big-endian bytes for each register that is set: its number, then its value.

use std::sync::LazyLock;

use serde::Deserialize;
use wasmhost_core::types;

use super::blob;
use super::picks::unless_null;
use crate::builtins::AggregateBuilder;
use crate::expr::Expr;
use crate::per_row::{Defaults, per_row};
use crate::scalars::constant_number;
use crate::scalars::hashes::xxhash64;
use crate::{Bound, because, exactly};

/// What Heule, Nunkesser and Hall measured for one number of registers.
#[derive(Deserialize)]
struct Corrections {
    /// Up to this estimate, counting the empty registers does better.
    threshold: f64,
    /// Raw estimates in order, and how much too high each is.
    estimates: Vec<f64>,
    biases: Vec<f64>,
}

/// For 2^4 registers, 2^5 and so on. `./dev spark` records them.
static CORRECTIONS: LazyLock<Vec<Corrections>> = LazyLock::new(|| {
    include_str!("corrections.jsonl")
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
});

/// A bias is the mean of those of so many nearest estimates.
const NEIGHBOURS: usize = 6;

pub fn estimate(arguments: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    let [value, error] = exactly(arguments.or(1, 0.05))?;
    let bits = constant_number(&error).map(|error| (2.0 * (1.106 / error).log2()).ceil() as u32);
    let found = bits.and_then(|bits| Some((bits, CORRECTIONS.get(bits.checked_sub(4)? as usize)?)));
    let (bits, corrections) =
        found.ok_or_else(|| because("the error must be a constant from 0.0022 to 0.39"))?;

    let name = format!("registers<{}, {bits}>", types::name(&value.data_type));
    let hash = unless_null(value.clone(), xxhash64(vec![value])?)?;
    let alone = per_row(vec![hash], move |hash: i64| {
        let (register, rest) =
            (hash as u64 >> (64 - bits), (hash as u64) << bits | 1 << (bits - 1));
        ((register as u32) << 8 | (rest.leading_zeros() + 1)).to_be_bytes().to_vec()
    })?;
    let tidy = blob(|mut blob| {
        let registers = blob.as_chunks_mut::<4>().0;
        registers.sort_unstable();
        registers
            .chunk_by(|a, b| a[..3] == b[..3])
            .filter_map(<[_]>::last)
            .flatten()
            .copied()
            .collect()
    });
    builder.values_end_at(1);
    per_row(vec![builder.keep(&name, tidy, alone)?], move |blob: Option<&[u8]>| {
        corrections.estimate(blob.unwrap_or_default().as_chunks().0, f64::from(1 << bits)).round()
            as i64
    })
}

impl Corrections {
    fn estimate(&self, set: &[[u8; 4]], registers: f64) -> f64 {
        let empty = registers - set.len() as f64;
        let alpha = match registers as u32 {
            16 => 0.673,
            32 => 0.697,
            64 => 0.709,
            _ => 0.7213 / (1.0 + 1.079 / registers),
        };
        let inverses: f64 = set.iter().map(|register| 0.5_f64.powi(register[3].into())).sum();
        let raw = alpha * registers * registers / (empty + inverses);
        let by_empty = registers * (registers / empty).ln();
        if empty > 0.0 && (by_empty <= self.threshold || raw <= 2.5 * registers) {
            by_empty
        } else if raw < 5.0 * registers {
            raw - self.bias(raw)
        } else {
            raw
        }
    }

    fn bias(&self, raw: f64) -> f64 {
        let (count, distance) =
            (self.estimates.len(), |at: usize| (raw - self.estimates[at]).abs());
        let mut low =
            (self.estimates.partition_point(|it| *it < raw) + 1).saturating_sub(NEIGHBOURS);
        while low + NEIGHBOURS < count && distance(low + NEIGHBOURS) < distance(low) {
            low += 1;
        }
        let nearest = &self.biases[low..count.min(low + NEIGHBOURS)];
        nearest.iter().sum::<f64>() / nearest.len() as f64
    }
}
