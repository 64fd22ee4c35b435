//! What a job must come through: a failing machine, a long life, and any input. `./dev test` runs
//! each briefly, and `./dev soak` at length.

mod campaign;
mod disk;
mod endurance;
mod fuzz;
mod large;
pub mod workload;

use crate::harness::BINARY;

/// `./dev soak` names the optimised binary in it.
fn soak() -> Option<String> {
    std::env::var("WASMHOST_SOAK").ok()
}

fn binary() -> String {
    soak().unwrap_or(BINARY.into())
}

fn scale(short: u64, long: u64) -> u64 {
    if soak().is_some() { long } else { short }
}
