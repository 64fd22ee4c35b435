//! An expression that is computed for each item of an array.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array, new_null_array};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::DataType;
use wasmhost_core::lists::Lists;
use wasmhost_core::memory::{COMFORTABLE_BYTES, admit, size_in_bytes};
use wasmhost_core::{Error, Failures, Result, types};

use super::evaluate::Scope;
use super::merge_sort::{Pair, merge_sort};
use super::{Environment, Expr, Node, TimeLimit};
use crate::expr::{Frame, Slot};

/// Each item gets a copy of its row's captured columns. A row whose copies would take more than
/// this goes alone instead, with those columns as constants.
const MAX_COPIED_BYTES: usize = 64 << 10;
/// The body takes so many items at a time, since each may fail with a reason.
const MAX_ITEMS: usize = 1 << 18;

/// A bound lambda, such as `x -> x + 1`, which maps, folds or sorts an array.
pub struct Lambda {
    /// What is computed for each item.
    pub body: Expr,
    /// The columns of the row that the body reads, in order.
    pub captures: Vec<Slot>,
    /// The body gives equal results for equal values.
    pub is_pure: bool,
    item: Slot,
    walk: Walk,
}

/// How the body is taken through the items.
#[derive(Clone, Copy)]
enum Walk {
    Map,
    /// The body finds what it made of the items before in this slot.
    Fold(Slot),
    /// The body finds an earlier item in this slot.
    Sort(Slot),
}

impl Lambda {
    /// The array of what `body` makes of each item of `list`, which it finds in the slot `item`.
    pub fn map(list: Expr, item: Slot, body: Expr) -> Expr {
        let data_type = DataType::new_list(body.data_type.clone(), true);
        Expr::new(Self::node(body, item, Walk::Map), vec![list], data_type)
    }

    /// What `body` makes of the last item. It finds `start` in `total`, and then its last result.
    pub fn fold(list: Expr, start: Expr, [total, item]: [Slot; 2], body: Expr) -> Expr {
        let data_type = start.data_type.clone();
        Expr::new(Self::node(body, item, Walk::Fold(total)), vec![list, start], data_type)
    }

    /// `list` in order. `body` says whether the item in `later` must come before that in `earlier`.
    pub fn sort(list: Expr, [later, earlier]: [Slot; 2], body: Expr) -> Expr {
        let data_type = list.data_type.clone();
        Expr::new(Self::node(body, later, Walk::Sort(earlier)), vec![list], data_type)
    }

    fn node(body: Expr, item: Slot, walk: Walk) -> Node {
        let mut captures = BTreeSet::new();
        body.reads(&mut captures);
        captures.remove(&item);
        if let Walk::Fold(other) | Walk::Sort(other) = walk {
            captures.remove(&other);
        }
        let is_pure = !body.is_volatile() && body.callees().is_empty();
        Node::Lambda(Arc::new(Self {
            captures: Vec::from_iter(captures),
            is_pure,
            body,
            item,
            walk,
        }))
    }

    pub(super) fn captured(&self, frame: &Frame) -> Frame {
        let mut captured = frame.clone();
        captured.retain(&self.captures);
        captured
    }

    pub(super) fn apply(
        &self,
        arguments: &[ArrayRef],
        captured: &Frame,
        scope: &Scope,
        environment: &mut dyn Environment,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let mut waiting = self.groups(&arguments[0], captured);
        waiting.reverse();
        let (mut parts, mut scope) = (Vec::new(), scope.clone());
        let held_before = scope.held_bytes;
        while let Some(rows) = waiting.pop() {
            let own = Vec::from_iter(arguments.iter().map(|it| it.slice(rows.start, rows.len())));
            let (lists, captured) = (Lists::of(&own[0])?, captured.slice(rows.start, rows.len())?);
            let bytes = size_in_bytes(&lists.items) + captured.size_in_bytes();
            let (limit, mut failed) =
                (TimeLimit::start(bytes, lists.items.len()), Failures::default());
            let part = match self.apply_to(
                lists,
                own.get(1),
                captured,
                &scope,
                environment,
                &mut failed,
            ) {
                Err(Error::TooSlow(_)) if limit.is_outermost() && rows.len() > 1 => {
                    waiting.extend(rows.rev().map(|row| row..row + 1));
                    continue;
                }
                Err(cause @ Error::TooSlow(_)) if limit.is_outermost() => {
                    failed = Failures::default();
                    failed.push(0, format!("the lambda {cause}"));
                    let of = match self.walk {
                        Walk::Map => types::array(&self.body.data_type),
                        Walk::Fold(_) => self.body.data_type.clone(),
                        Walk::Sort(_) => own[0].data_type().clone(),
                    };
                    new_null_array(&of, 1)
                }
                part => part?,
            };
            failures.absorb(failed, |row| rows.start + row);
            scope.held_bytes += size_in_bytes(&part);
            admit(scope.held_bytes - held_before)?;
            parts.push(part);
        }
        joined(&parts)
    }

    /// The rows that go through the body together.
    fn groups(&self, lists: &ArrayRef, captured: &Frame) -> Vec<Range<usize>> {
        let (mut groups, mut room) = (Vec::<Range<usize>>::new(), 0);
        let counts = lists.as_list::<i32>().offsets().lengths();
        for (row, (count, size)) in counts.zip(captured.sizes()).enumerate() {
            let bytes = count * size;
            let is_alone = bytes > MAX_COPIED_BYTES && !self.captures.is_empty();
            match groups.last_mut() {
                Some(group) if bytes < room && !is_alone => group.end += 1,
                _ => {
                    groups.push(row..row + 1);
                    room = COMFORTABLE_BYTES;
                }
            }
            room = if is_alone { 0 } else { room.saturating_sub(bytes) };
        }
        groups
    }

    /// For one group. Only a fold has a `start`.
    fn apply_to(
        &self,
        lists: Lists,
        start: Option<&ArrayRef>,
        mut captured: Frame,
        scope: &Scope,
        environment: &mut dyn Environment,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let mut scope = scope.clone();
        if captured.rows() == 1 {
            let alone = std::mem::replace(&mut captured, Frame::of([], vec![0]));
            scope.constants.extend(alone.into_columns());
        }
        let mut has_failed = vec![false; captured.rows()];
        let mut body = |rows: &[u32], variables: &[(Slot, ArrayRef)]| {
            let (mut frame, mut failed) =
                (captured.take(&rows.to_vec().into())?, Failures::default());
            variables.iter().for_each(|(slot, column)| frame.set(*slot, column.clone()));
            TimeLimit::check()?;
            let values = self.body.evaluate_in(&scope, &frame, environment, &mut failed)?;
            TimeLimit::check()?;
            for (at, reason) in failed.into_sorted() {
                if !std::mem::replace(&mut has_failed[rows[at] as usize], true) {
                    failures.push(rows[at] as usize, reason);
                }
            }
            Ok(values)
        };
        match (self.walk, start) {
            (Walk::Fold(total), Some(start)) => self.fold_items(&lists, total, start, &mut body),
            (Walk::Sort(earlier), _) => self.sort_items(&lists, earlier, &mut body),
            _ => self.map_items(lists, &mut body),
        }
    }

    fn sort_items(&self, lists: &Lists, earlier: Slot, body: Body) -> Result<ArrayRef> {
        let sorted = merge_sort(lists, |pairs| {
            let mut answers = Vec::with_capacity(pairs.len());
            for pairs in pairs.chunks(MAX_ITEMS) {
                let items = |place: fn(&Pair) -> u32| {
                    take(
                        &lists.items,
                        &UInt32Array::from_iter_values(pairs.iter().map(place)),
                        None,
                    )
                };
                let rows = Vec::from_iter(pairs.iter().map(|pair| pair.row));
                let variables =
                    [(self.item, items(|it| it.later)?), (earlier, items(|it| it.earlier)?)];
                answers.extend(
                    body(&rows, &variables)?.as_boolean().iter().map(|it| it == Some(true)),
                );
            }
            Ok(answers)
        });
        sorted?.into_arrays()
    }

    /// Items go through fewer at a time if the body makes too much of them on the way.
    fn map_items(&self, lists: Lists, body: Body) -> Result<ArrayRef> {
        let owners: Vec<u32> = lists.owners().map(|row| row as u32).collect();
        let (mut parts, mut bytes) = (vec![new_empty_array(&self.body.data_type)], 0);
        let (mut done, mut most) = (0, MAX_ITEMS);
        while done < owners.len() {
            let count = most.min(owners.len() - done);
            match body(&owners[done..done + count], &[(self.item, lists.items.slice(done, count))])
            {
                Err(Error::TooLarge) if count > 1 => most = count.div_ceil(16),
                part => {
                    let part = part?;
                    bytes += size_in_bytes(&part);
                    admit(bytes)?;
                    parts.push(part);
                    done += count;
                }
            }
        }
        Lists { items: joined(&parts)?, ..lists }.into_arrays()
    }

    /// Takes the first items of all rows together, then the second items, and so on.
    fn fold_items(
        &self,
        lists: &Lists,
        total: Slot,
        start: &ArrayRef,
        body: Body,
    ) -> Result<ArrayRef> {
        let mut open: Vec<_> =
            (0..).zip(lists.rows()).filter_map(|(row, of)| Some((row, of?))).collect();
        let mut totals =
            take(start, &open.iter().map(|(row, _)| *row).collect::<UInt32Array>(), None)?;
        // The result of each row is a row of one of `ended`, the first of which is a NULL.
        let mut ended = vec![new_null_array(start.data_type(), 1)];
        let mut picks = vec![(0, 0); start.len()];
        while !open.is_empty() {
            let (done, going): (Vec<u32>, Vec<u32>) =
                (0..open.len() as u32).partition(|at| open[*at as usize].1.is_empty());
            if !done.is_empty() {
                for (rank, at) in done.iter().enumerate() {
                    picks[open[*at as usize].0 as usize] = (ended.len(), rank);
                }
                ended.push(take(&totals, &UInt32Array::from(done), None)?);
                totals = take(&totals, &UInt32Array::from(going), None)?;
                open.retain(|(_, items)| !items.is_empty());
            }
            let next =
                open.iter_mut().filter_map(|(row, items)| Some((*row, items.next()? as u32)));
            let (rows, items): (Vec<u32>, Vec<u32>) = next.unzip();
            let items = take(&lists.items, &UInt32Array::from(items), None)?;
            totals = body(&rows, &[(total, totals), (self.item, items)])?;
        }
        Ok(interleave(&ended.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?)
    }
}

fn joined(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// Computes the body for these rows of the captured columns, beside the values of its variables.
type Body<'a> = &'a mut dyn FnMut(&[u32], &[(Slot, ArrayRef)]) -> Result<ArrayRef>;
