//! The rows that a job's joins of streams hold from batch to batch, and the limit on them.

use std::collections::HashMap;

use wasmhost_core::{Error, Result};
use wasmhost_state::{ChangedStates, Checkpoint, store_name};

use crate::operators::buffer::Buffer;
use crate::operators::stream_join::StreamJoin;
use crate::plan::Plan;

/// The rows of both sides of stream joins, by the place of the query and the number of the join.
pub type Buffers = HashMap<(usize, usize), [Buffer; 2]>;

/// Those of a join of the query at this place.
pub fn of<'a>(buffers: &'a mut Buffers, query: usize, join: &StreamJoin) -> &'a mut [Buffer; 2] {
    buffers.entry((query, join.number)).or_insert_with(|| join.buffers())
}

/// About how much memory they take.
pub fn bytes(buffers: &Buffers) -> usize {
    buffers.values().flatten().map(Buffer::bytes).sum()
}

/// The rows that the checkpoint has for each stream join, and that have not expired.
pub fn restore(
    plan: &Plan,
    checkpoint: &Checkpoint,
    watermarks: &[i64],
    most: usize,
) -> Result<Buffers> {
    let mut buffers = Buffers::new();
    for (index, query) in plan.queries.iter().enumerate() {
        for (join, side) in query.joins.iter().flat_map(|join| [(join, 0), (join, 1)]) {
            let (store, expired) = (
                store_name(query.state_name(), &join.sides[side].fingerprint),
                join.sides[side].expired(watermarks[index]),
            );
            checkpoint.each_state(&store, |block| {
                of(&mut buffers, index, join)[side].restore(block, expired)?;
                check_size(plan, &buffers, most)
            })?;
        }
    }
    Ok(buffers)
}

/// Adds what this batch has done to the joins' rows to their logs.
pub fn log(
    plan: &Plan,
    buffers: &mut Buffers,
    watermarks: &[i64],
    batch: i64,
    changed: &mut ChangedStates,
) {
    for (&(index, number), both) in buffers {
        let query = &plan.queries[index];
        for (side, buffer) in query.joins[number].sides.iter().zip(both) {
            let (store, mut blocks) = (store_name(query.state_name(), &side.fingerprint), 0_i64..);
            buffer.log(side.expired(watermarks[index]), |block, latest| {
                let key = [batch, blocks.next().unwrap_or_default()].map(i64::to_be_bytes).concat();
                changed.set(
                    &store,
                    [(&*key, block, Some(latest.saturating_add(side.lifetime)))].into_iter(),
                );
            });
        }
    }
}

/// Stops the job if its joins hold over `most` bytes, and names the one that holds most.
pub fn check_size(plan: &Plan, buffers: &Buffers, most: usize) -> Result<()> {
    let size = |both: &[Buffer; 2]| both[0].bytes() + both[1].bytes();
    let largest =
        buffers.iter().filter(|_| bytes(buffers) > most).max_by_key(|(_, both)| size(both));
    let Some((&(index, number), both)) = largest else { return Ok(()) };
    let (query, [left, right]) = (&plan.queries[index], both.each_ref().map(|it| it.bytes() >> 10));
    let holder = format!(
        "the join of {} for sink `{}` holds {left} KiB on its left and {right} KiB on its right",
        query.joins[number].title, query.sink,
    );
    Err(over_limit(
        most,
        &holder,
        "see that both sources keep up, shorten the delays, or select fewer columns",
    ))
}

pub fn over_limit(most: usize, holder: &str, remedy: &str) -> Error {
    Error::Failed(format!(
        "state is over the limit of {} KiB: {holder}. Nothing is lost. Run again with a higher \
         --max-state; to hold less, {remedy}",
        most >> 10
    ))
}
