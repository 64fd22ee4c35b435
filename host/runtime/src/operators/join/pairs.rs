//! Has the rows that one side of a join has gained, or those that it has lost, meet the other's.

use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, Field};
use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, are_equal};
use wasmhost_sql::plan::JoinKind;
use wasmhost_state::entries::{Counted, split_serial};
use wasmhost_state::{Change, Entries};

use super::Join;
use crate::dataflow::PAGE;
use crate::dataflow::context::{Context, JOINED_ROW};
use crate::dataflow::operator::{Emit, Ids};
use crate::operators::buffer::{self, Entry};
use crate::operators::outlet::{MAX_PAGE_BYTES, Outlet, emit_rows, frame};
use crate::operators::paired::{holding, side_by_side};

pub struct Meeting<'a> {
    join: &'a Join<'a>,
    side: usize,
    /// By key.
    changes: &'a [Entry<'a>],
    is_added: bool,
    /// How many partners each of those has.
    partners: Vec<u64>,
    /// Some rows of the other side, each with the changes that have its key.
    stored: Entries,
    ranges: Vec<Range<usize>>,
}

impl<'a> Meeting<'a> {
    pub fn new(join: &'a Join<'a>, side: usize, changes: &'a [Entry<'a>]) -> Self {
        let (is_added, partners) = (changes[0].is_added, vec![0; changes.len()]);
        Self {
            join,
            side,
            changes,
            is_added,
            partners,
            stored: Entries::default(),
            ranges: Vec::new(),
        }
    }

    pub fn run(mut self, context: &mut Context, emit: Emit) -> Result<()> {
        let (join, changes) = (self.join, self.changes);
        let own = &join.stores[self.side];
        if join.spec.kind.counts_partners(self.side) {
            self.meet_all(context, emit)?;
            return self.store_counted(context, emit);
        }
        // What is stored of them does not depend on their pairs.
        let store = || buffer::write(own, changes.iter().map(|it| it.change()));
        let (stored, met) =
            join.pool.beside(changes.len() > PAGE, store, || self.meet_all(context, emit));
        stored.and(met)
    }

    fn meet_all(&mut self, context: &mut Context, emit: Emit) -> Result<()> {
        let other = &self.join.stores[1 - self.side];
        let (mut cursor, mut start) = (other.cursor(), 0);
        for run in
            self.changes.chunk_by(|a, b| are_equal(split_serial(a.key).0, split_serial(b.key).0))
        {
            let (wanted, range) = (split_serial(run[0].key).0, start..start + run.len());
            start = range.end;
            cursor.scan_prefix(wanted, |key, value| {
                self.stored.push(key, value);
                self.ranges.push(range.clone());
                if self.ranges.len() == PAGE || self.stored.values.size() > MAX_PAGE_BYTES {
                    self.meet_stored(context, emit)?;
                }
                Ok(true)
            })?;
        }
        self.meet_stored(context, emit)?;
        other.flush()
    }

    /// Stores the changes with the counts of their partners, and gives those that go on alone.
    fn store_counted(&self, context: &mut Context, emit: Emit) -> Result<()> {
        let (mut values, mut outlet) = (Packed::default(), self.outlet(self.side));
        for (change, &count) in self.changes.iter().zip(&self.partners) {
            let rest = Counted::read(change.value)?.rest;
            values.push(|out| Counted { count, rest }.write(out));
            self.push_alone(
                self.side,
                change.key,
                self.is_added.then_some((rest, count)),
                &mut outlet,
            );
            outlet.flush_if_full(context, emit)?;
        }
        outlet.flush(context, emit)?;
        let changes = self.changes.iter().zip(values.iter());
        buffer::write(
            &self.join.stores[self.side],
            changes.map(|(it, value)| Entry { value, ..*it }.change()),
        )
    }

    /// Deals with the rows of the other side that it has gathered.
    fn meet_stored(&mut self, context: &mut Context, emit: Emit) -> Result<()> {
        let (stored, ranges) = (std::mem::take(&mut self.stored), std::mem::take(&mut self.ranges));
        let rows = stored.values.iter().map(Counted::read).collect::<Result<Vec<_>>>()?;
        let (mut hits, mut pairs, mut bytes) = (vec![0; rows.len()], Vec::new(), 0);
        for (row, range) in ranges.into_iter().enumerate() {
            for change in range {
                pairs.push([change, row]);
                bytes += self.changes[change].value.len() + rows[row].rest.len();
                if pairs.len() == PAGE || bytes > MAX_PAGE_BYTES {
                    self.give(std::mem::take(&mut pairs), &stored, &mut hits, context, emit)?;
                    bytes = 0;
                }
            }
        }
        self.give(pairs, &stored, &mut hits, context, emit)?;
        let (other, store) = (1 - self.side, &self.join.stores[1 - self.side]);
        if !self.join.spec.kind.counts_partners(other) {
            return Ok(());
        }
        let (mut outlet, mut value) = (self.outlet(other), Vec::new());
        for ((key, row), hits) in stored.keys.iter().zip(rows).zip(hits).filter(|it| it.1 > 0) {
            let count =
                if self.is_added { row.count + hits } else { row.count.saturating_sub(hits) };
            value.clear();
            Counted { count, ..row }.write(&mut value);
            store.put([Change::set(key, &value)]);
            if (count == 0) != (row.count == 0) {
                self.push_alone(other, key, Some((row.rest, count)), &mut outlet);
            }
        }
        outlet.flush(context, emit)?;
        store.flush_if_full()
    }

    /// Gives or takes back those `pairs`, of a change and a `stored` row, of which the condition holds.
    fn give(
        &mut self,
        mut pairs: Vec<[usize; 2]>,
        stored: &Entries,
        hits: &mut [u64],
        context: &mut Context,
        emit: Emit,
    ) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let spec = self.join.spec;
        let value = |which: usize, at: usize| {
            if which == 0 { self.changes[at].value } else { stored.values.get(at) }
        };
        let [own, other] = [0, 1].map(|which: usize| {
            // A row that is in many pairs is unpacked once.
            let all = || pairs.iter().map(|pair| pair[which]);
            let first = all().min().unwrap_or(0);
            let mut numbers = vec![None; all().max().unwrap_or(0) + 1 - first];
            let mut packed = Vec::new();
            for at in all() {
                if numbers[at - first].is_none() {
                    numbers[at - first] = Some(packed.len() as u32);
                    packed.push(Counted::read(value(which, at))?.rest);
                }
            }
            let places = all().filter_map(|at| numbers[at - first]);
            frame(&spec.columns[self.side ^ which], packed)?
                .take(&UInt32Array::from_iter_values(places))
        });
        let mut rows = side_by_side(own?, other?);
        if let Some(holds) = holding(spec, &rows, self.is_added, context)? {
            pairs = holds.values().set_indices().map(|at| pairs[at]).collect();
            rows = rows.filter(&holds)?;
        }
        let mut ids = Packed::default();
        for [change, row] in pairs {
            self.partners[change] += 1;
            hits[row] += 1;
            if self.join.has_ids && spec.kind.has_pairs() {
                let keys = [self.changes[change].key, stored.keys.get(row)];
                ids.push_parts(&[keys[self.side], split_serial(keys[1 - self.side]).1]);
            }
        }
        match (spec.kind.has_pairs(), self.is_added) {
            (false, _) => Ok(()),
            (true, true) => {
                emit_rows(rows, JOINED_ROW, &Ids { of_rows: ids, ..Ids::default() }, context, emit)
            }
            (true, false) => emit_rows(
                rows.slice(0, 0)?,
                JOINED_ROW,
                &Ids { gone: ids, ..Ids::default() },
                context,
                emit,
            ),
        }
    }

    /// For the rows of `side` on their own.
    fn outlet(&self, side: usize) -> Outlet {
        let spec = self.join.spec;
        let mark =
            spec.kind.mark().map(|slot| (slot, Field::new("", DataType::Boolean, true).into()));
        let others = spec.columns[1 - side].iter().filter(|_| spec.kind.has_pairs());
        Outlet::new(
            spec.columns[side].iter().chain(mark).chain(others).collect(),
            JOINED_ROW,
            self.join.has_ids,
        )
    }

    /// Gives or takes back a row on its own. `row` has its columns and the count of its partners,
    /// unless it is gone.
    fn push_alone(&self, side: usize, key: &[u8], row: Option<(&[u8], u64)>, outlet: &mut Outlet) {
        match (row, self.join.spec.kind) {
            (Some((columns, count)), JoinKind::Mark(_)) => {
                outlet.push(&[key], &[columns, &[1, u8::from(count > 0)]]);
            }
            (Some((columns, count)), kind) if kind.gives_alone(side, count > 0) => {
                outlet.push(&[key], &[columns])
            }
            // A row that has just come has not been given.
            (Some(_), _) if side == self.side => {}
            _ => outlet.remove(&[key]),
        }
    }
}
