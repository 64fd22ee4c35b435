//! Joining a stream to a table.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, UInt32Array};
use wasmhost_core::packed::Packed;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Expr, Frame, Slot};
use wasmhost_sql::plan::{JoinKind, LookupJoin};

use super::context::Context;
use super::index::null_keys;
use super::lookup::{Found, Lookup};
use super::operator::Outcome;
use super::stages::by_record;
use super::stored_index::Fetched;

/// Rows of the stream, each beside a row of the table.
#[derive(Default)]
struct Pairs {
    stream: Vec<u32>,
    table: Vec<u32>,
}

pub fn apply(
    join: &LookupJoin,
    mut frame: Frame,
    live: &[Slot],
    room: usize,
    context: &mut Context,
) -> Result<Outcome> {
    let keys = frame.columns(&join.keys)?;
    let packed = Packed::new(&keys, frame.rows())?;
    let widens = join.kind.has_pairs();
    let limit = if widens || join.condition.is_some() { usize::MAX } else { 1 };
    let whole = &context.lookups[join.lookup];
    let lookup = match whole.stored.as_ref().map(|it| it.fetch(&packed, limit, room)).transpose()? {
        None => whole,
        Some(Fetched::Rows(index)) => &Lookup::from(*index),
        Some(Fetched::TooLarge(bytes)) => return Ok(Outcome::TooLarge(bytes)),
    };
    let probes = join.probe.map(|slot| Packed::new(&frame.columns(&[slot])?, frame.rows()));
    let probes = probes.transpose()?;
    let found = lookup.find_all(&packed, probes.as_ref());

    if let Some(bytes) = excess(&frame, &found, lookup, limit, room) {
        return Ok(Outcome::TooLarge(bytes));
    }
    let mut pairs = Pairs::default();
    for (row, found) in found.iter().enumerate() {
        for other in lookup.rows(found).take(limit) {
            pairs.stream.push(row as u32);
            pairs.table.push(other);
        }
    }

    let mut failures = Failures::default();
    if let Some(condition) = &join.condition {
        (pairs, failures) = meeting(join, condition, pairs, &frame, lookup, context)?;
    }
    let mut matched = vec![false; frame.rows()];
    pairs.stream.iter().for_each(|row| matched[*row as usize] = true);
    let mut unmatched = matched.iter().filter(|found| !**found).count();
    if let Some(reason) = &lookup.stale {
        // A key with a NULL in it has no match in any copy of the table.
        let nulls = null_keys(&keys);
        let could_match = |row: usize| nulls.as_ref().is_none_or(|it| it.is_valid(row));
        for row in (0..frame.rows()).filter(|row| !matched[*row] && could_match(*row)) {
            failures.push(frame.records()[row] as usize, reason);
            unmatched -= 1;
        }
    }
    if !matches!(join.kind, JoinKind::Anti | JoinKind::Mark(_)) {
        context.unmatched[join.lookup] += unmatched as u64;
    }

    frame.retain(live);
    let joined = match join.kind {
        JoinKind::Inner => combine(join, &frame, pairs.stream, &pairs.table.into(), lookup, live)?,
        JoinKind::Left | JoinKind::Full => {
            let alone = (0..frame.rows() as u32).filter(|row| !matched[*row as usize]);
            let paired = pairs.stream.into_iter().zip(pairs.table.into_iter().map(Some));
            let mut all: Vec<_> = paired.chain(alone.map(|row| (row, None))).collect();
            all.sort_by_key(|(row, _)| *row);
            let (stream, table): (_, Vec<_>) = all.into_iter().unzip();
            combine(join, &frame, stream, &table.into(), lookup, live)?
        }
        JoinKind::Mark(slot) => {
            frame.set(slot, Arc::new(BooleanArray::from(matched)));
            frame
        }
        JoinKind::Semi => frame.filter(&matched.into())?,
        JoinKind::Anti => frame.filter(&arrow::compute::not(&BooleanArray::from(matched))?)?,
    };
    Ok(Outcome::Rows(joined, failures))
}

/// The bytes of the joined rows, with at most `limit` for each of `frame`, if that is over `room`.
fn excess(
    frame: &Frame,
    found: &[Found],
    lookup: &Lookup,
    limit: usize,
    room: usize,
) -> Option<usize> {
    let sizes = frame.sizes();
    let at_most = |(found, size): (&Found, &usize)| found.max_rows() * (size + lookup.largest());
    if found.iter().zip(&sizes).map(at_most).sum::<usize>() <= room {
        return None;
    }
    let each = found.iter().zip(&sizes).flat_map(|(found, size)| {
        lookup.rows(found).take(limit).map(move |other| size + lookup.size(other))
    });
    let bytes = each.sum();
    (bytes > room).then_some(bytes)
}

/// The pairs of which `condition` holds, and the records on which it failed.
fn meeting(
    join: &LookupJoin,
    condition: &Expr,
    pairs: Pairs,
    frame: &Frame,
    lookup: &Lookup,
    context: &mut Context,
) -> Result<(Pairs, Failures)> {
    let mut read = BTreeSet::new();
    condition.reads(&mut read);
    let read = Vec::from_iter(read);
    let mut frame = frame.clone();
    frame.retain(&read);
    let table = pairs.table.clone().into();
    let candidates = combine(join, &frame, pairs.stream.clone(), &table, lookup, &read)?;

    let mut failures = Failures::default();
    let holds = condition.evaluate(&candidates, context, &mut failures)?;
    let all = pairs.stream.into_iter().zip(pairs.table).zip(holds.as_boolean());
    let (stream, table) = all.filter_map(|(pair, holds)| holds?.then_some(pair)).unzip();
    Ok((Pairs { stream, table }, by_record(&candidates, failures)))
}

/// The given rows of the stream, with those columns of the table's rows that are `wanted`.
fn combine(
    join: &LookupJoin,
    frame: &Frame,
    stream: Vec<u32>,
    table: &UInt32Array,
    lookup: &Lookup,
    wanted: &[Slot],
) -> Result<Frame> {
    let mut joined = frame.take(&stream.into())?;
    for (column, slot) in join.columns.iter().enumerate() {
        if wanted.contains(slot) {
            joined.set(*slot, lookup.take(column, table)?);
        }
    }
    Ok(joined)
}
