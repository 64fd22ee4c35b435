//! `WITHIN WATERMARK`.

use fastrand::Rng;

use super::job;
use crate::harness::DONE;

const FIRSTS: &str = "SELECT DISTINCT ON (k) WITHIN WATERMARK id FROM a";

#[test]
fn rows_are_copies_only_within_the_delay_however_batches_are_cut() {
    for seed in 0..6 {
        let mut random = Rng::with_seed(seed);
        let mut kept = Vec::<(i64, i64, i64)>::new();
        let mut lines = Vec::new();
        for id in 0..120 {
            let (key, time) = (random.i64(0..3), 100 + id * 2 - random.i64(0..=10));
            if !kept.iter().any(|(_, other, at)| *other == key && (time - at).abs() <= 10) {
                kept.push((id, key, time));
            }
            lines.push(format!("{id},{key},{time}\n"));
        }
        let scratch = job(FIRSTS);
        for (number, cut) in lines.chunks([120, 31, 7][seed as usize % 3]).enumerate() {
            scratch.put(format!("a/{number}.csv"), cut.concat());
            scratch.once().exits(DONE);
        }
        let expected = Vec::from_iter(kept.iter().map(|(id, ..)| *id));
        assert_eq!(scratch.column("out", "id"), expected, "seed {seed}");
    }
}

#[test]
fn a_time_far_in_the_future_suppresses_only_its_own_copies() {
    let scratch = job(FIRSTS);
    for (id, time) in [32_000_000_000_i64, 100, 32_000_000_010, 110].iter().enumerate() {
        scratch.put(format!("a/{id}.csv"), format!("{id},7,{time}\n"));
        scratch.once().exits(DONE);
    }
    assert_eq!(scratch.column("out", "id"), [0, 1]);
}
