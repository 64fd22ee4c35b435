//! What a job must come through: a failing machine, a long life, and any input. `./dev test` runs
//! each briefly, and `./dev soak` at length.

mod campaign;
mod disk;
mod endurance;
mod fuzz;
mod large;
pub mod reader;
mod services;
pub mod workload;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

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

/// Runs seeded trials until so many `faults` have struck, among them the `usual` ones, and prints their counts.
fn trials<Fault: Debug + Ord + Send + Sync>(
    threads: u64,
    faults: u64,
    usual: &[Fault],
    trial: impl Fn(u64) -> Vec<Fault> + Sync,
) {
    if let Ok(seed) = std::env::var("WASMHOST_TRIAL") {
        return println!("{:?}", trial(seed.parse().unwrap()));
    }
    let (seeds, counts) = (AtomicU64::new(0), Mutex::new(BTreeMap::new()));
    let total = || counts.lock().unwrap().values().sum::<u64>();
    let lacks_one = || usual.iter().any(|it| !counts.lock().unwrap().contains_key(it));
    let work = || {
        while total() < faults || lacks_one() {
            assert!(total() < 2 * faults + 1000, "one of the usual faults never strikes");
            let struck = trial(seeds.fetch_add(1, Ordering::Relaxed));
            struck.into_iter().for_each(|it| *counts.lock().unwrap().entry(it).or_insert(0) += 1);
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    println!("{} faults in {seeds:?} trials: {:#?}", total(), counts.lock().unwrap());
}
