//! Joining two streams within a time bound.
//!
//! A row that arrives is paired with those that the other side holds, and is then held itself,
//! until the watermark shows that no partner can still come. So each pair is made once, by its
//! later row.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, new_null_array};
use arrow::compute::and;
use arrow::datatypes::{Fields, Schema, TimestampMicrosecondType};
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Expr, Frame, Slot};

use super::buffer::{Buffer, Place};
use super::context::Context;
use super::pipeline::{Grown, rows_of};

pub struct StreamJoin {
    /// Among those of its query.
    pub number: usize,
    /// What its sides are called in FROM.
    pub title: String,
    /// A row on the left that has found no partner is written when it expires.
    pub is_outer: bool,
    /// The left, then the right.
    pub sides: [Side; 2],
    /// All that must hold of a pair besides equal keys.
    pub condition: Expr,
}

pub struct Side {
    /// What the checkpoint knows its rows by, within its query.
    pub fingerprint: String,
    pub keys: Vec<Slot>,
    pub time: Slot,
    pub columns: Vec<Slot>,
    pub fields: Fields,
    /// How long after a row of this side its partners can be, in microseconds.
    pub reach: RangeInclusive<i64>,
    /// A row expires once the watermark is this long after it.
    pub lifetime: i64,
}

impl Side {
    /// The latest time of the rows that have expired.
    pub fn expired(&self, watermark: i64) -> i64 {
        if watermark == super::clock::NO_WATERMARK {
            watermark
        } else {
            watermark.saturating_sub(self.lifetime)
        }
    }
}

/// Rows that have arrived, each beside one that is held.
#[derive(Default)]
struct Pairs {
    arrived: Vec<u32>,
    places: Vec<Place>,
    held: Packed,
}

impl StreamJoin {
    /// Empty ones, for its two sides.
    pub fn buffers(&self) -> [Buffer; 2] {
        self.sides
            .each_ref()
            .map(|side| Buffer::new(side.reach.end().saturating_sub(*side.reach.start())))
    }

    /// Takes rows of the side at `place`.
    pub fn apply(
        &self,
        place: usize,
        frame: Frame,
        live: &[Slot],
        room: usize,
        context: &mut Context,
    ) -> Result<Grown> {
        let (own, other, rows) = (&self.sides[place], &self.sides[1 - place], frame.rows());
        let times = frame.column(own.time)?.as_primitive::<TimestampMicrosecondType>().values();
        let (keys, sizes) = (frame.columns(&own.keys)?, frame.sizes());
        // A key with a NULL in it equals nothing.
        let is_whole = |row: &usize| keys.iter().all(|key| key.is_valid(*row));
        let (packed_keys, keyed) =
            (Packed::new(&keys, rows)?, Vec::from_iter((0..rows).filter(is_whole)));
        let values = Packed::new(&frame.columns(&own.columns)?, rows)?;

        let (mut pairs, mut bytes) = (Pairs::default(), 0);
        context.states()?.buffers(self, &mut |buffers| {
            for &row in &keyed {
                let [from, to] =
                    [own.reach.start(), own.reach.end()].map(|it| times[row].saturating_add(*it));
                for (at, held) in buffers[1 - place].find(packed_keys.get(row), from..=to) {
                    bytes += sizes[row] + held.len();
                    if bytes > room {
                        return;
                    }
                    pairs.arrived.push(row as u32);
                    pairs.places.push(at);
                    pairs.held.push(|out| out.extend_from_slice(held));
                }
            }
        });
        if bytes > room {
            return Ok(Grown::TooLarge(bytes));
        }

        let mut wanted = BTreeSet::from_iter(live.iter().copied());
        self.condition.reads(&mut wanted);
        let mut joined = frame.clone();
        joined.retain(&Vec::from_iter(wanted));
        let mut joined = joined.take(&pairs.arrived.clone().into())?;
        let columns = unpack(pairs.held.iter().collect(), &other.fields)?;
        other.columns.iter().zip(columns).for_each(|(slot, column)| joined.set(*slot, column));
        let mut failures = Failures::default();
        let holds = self.condition.evaluate(&joined, context, &mut failures)?;
        let holds = and(holds.as_boolean(), &failures.survivors(joined.rows()))?;
        context.orphan(&joined, failures);

        let (mut matched, awaits_match) =
            (vec![false; rows], |side: usize| self.is_outer && side == 0);
        context.states()?.buffers(self, &mut |buffers| {
            for pair in holds.iter().enumerate().filter_map(|(pair, holds)| holds?.then_some(pair))
            {
                matched[pairs.arrived[pair] as usize] = true;
                if awaits_match(1 - place) {
                    buffers[0].mark_matched(pairs.places[pair]);
                }
            }
            for row in (0..rows).filter(|row| awaits_match(place) || is_whole(row)) {
                buffers[place].add(packed_keys.get(row), times[row], values.get(row), matched[row]);
            }
        });
        joined.retain(live);
        Ok(Grown::Paired(joined.filter(&holds)?))
    }

    /// Gives a page of the expired rows that an outer join must still write, with NULLs on their
    /// right. Once there are no more, it forgets what has expired.
    pub fn expire(&self, buffers: &mut [Buffer; 2], watermark: i64) -> Result<Option<RecordBatch>> {
        let ([left, right], [lefts, rights]) = (&self.sides, buffers);
        let alone =
            self.is_outer.then(|| lefts.take_unmatched(left.expired(watermark), super::PAGE));
        let Some(alone) = alone.filter(|alone| alone.len() > 0) else {
            lefts.forget(left.expired(watermark));
            rights.forget(right.expired(watermark));
            return Ok(None);
        };
        let mut columns = unpack(alone.iter().collect(), &left.fields)?;
        columns.extend(
            right.fields.iter().map(|field| new_null_array(field.data_type(), alone.len())),
        );
        let fields: Fields = left.fields.iter().chain(&right.fields).cloned().collect();
        rows_of(&Arc::new(Schema::new(fields)), columns, alone.len()).map(Some)
    }
}
