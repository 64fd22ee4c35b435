//! Joining two streams within a time bound.
//!
//! A row that arrives is paired with those that the other side holds, and is then held itself, until
//! the watermark shows that no partner can still come. So each pair is made once, by its later row.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{Fields, Schema, TimestampMicrosecondType};

use super::buffer::{Buffer, Place, Row};
use super::context::Context;
use super::frame::{Frame, Slot};
use super::lookup::each_key;
use super::pipeline::{Grown, batch};
use crate::expr::Expr;
use crate::packed::{Packed, unpack};
use crate::{Failures, Result};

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
    pub meaning: String,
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
        let (mut pairs, mut bytes, mut keyed) = (Pairs::default(), 0, vec![false; rows]);
        let values = Packed::new(&frame.columns(&own.columns)?, rows)?;
        let packed_keys = Packed::new(&keys, rows)?;

        context.states()?.buffers(self.number, &mut |buffers| {
            each_key(&keys, rows, |row, key| {
                keyed[row] = true;
                let [from, to] =
                    [own.reach.start(), own.reach.end()].map(|it| times[row].saturating_add(*it));
                for (at, held) in buffers[1 - place].find(key, from..=to) {
                    bytes += sizes[row] + held.values().len();
                    if bytes > room {
                        break;
                    }
                    pairs.arrived.push(row as u32);
                    pairs.places.push(*at);
                    pairs.held.push(|out| out.extend_from_slice(held.values()));
                }
            })
        })?;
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
        context.orphan(&joined, failures);

        let (mut matched, awaits_match) =
            (vec![false; rows], |side: usize| self.is_outer && side == 0);
        context.states()?.buffers(self.number, &mut |buffers| {
            for pair in holds
                .as_boolean()
                .iter()
                .enumerate()
                .filter_map(|(pair, holds)| holds?.then_some(pair))
            {
                matched[pairs.arrived[pair] as usize] = true;
                if awaits_match(1 - place) {
                    buffers[0].mark_matched(pairs.places[pair]);
                }
            }
            // A key with a NULL in it equals nothing.
            for row in (0..rows).filter(|row| keyed[*row] || awaits_match(place)) {
                buffers[place].add(packed_keys.get(row), times[row], values.get(row), matched[row]);
            }
            Ok(())
        })?;
        joined.retain(live);
        Ok(Grown::Paired(joined.filter(holds.as_boolean())?))
    }

    /// Takes out rows that have expired, up to a page of those that an outer join must still write.
    /// Gives those, with NULLs on their right.
    pub fn expire(&self, buffers: &mut [Buffer; 2], watermark: i64) -> Result<Option<RecordBatch>> {
        let ([left, right], [lefts, rights]) = (&self.sides, buffers);
        while rights.expire(right.expired(watermark)).is_some() {}
        let expired = std::iter::from_fn(|| lefts.expire(left.expired(watermark)));
        let alone: Vec<Row> =
            expired.filter(|row| self.is_outer && !row.is_matched).take(super::PAGE).collect();
        if alone.is_empty() {
            return Ok(None);
        }
        let mut columns = unpack(alone.iter().map(Row::values).collect(), &left.fields)?;
        columns.extend(
            right.fields.iter().map(|field| new_null_array(field.data_type(), alone.len())),
        );
        let fields: Fields = left.fields.iter().chain(&right.fields).cloned().collect();
        batch(&Arc::new(Schema::new(fields)), columns, alone.len()).map(Some)
    }
}
