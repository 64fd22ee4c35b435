//! An expression that is computed for each item of an array.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::DataType;

use super::{Expr, Node, admit};
use crate::operators::context::Context;
use crate::operators::frame::{Frame, Slot, row_sizes};
use crate::operators::pipeline::COMFORTABLE_BYTES;
use crate::spark::lists::Lists;
use crate::{Failures, Result};

pub(crate) struct Lambda {
    pub body: Expr,
    /// The columns of the row that the body reads, in order.
    pub captures: Vec<Slot>,
    item: Slot,
    /// For a fold, where the body finds what it made of the items before.
    total: Option<Slot>,
}

impl Lambda {
    /// The array of what `body` makes of each item of `list`, which it finds in the slot `item`.
    pub fn map(list: Expr, item: Slot, body: Expr) -> Expr {
        let data_type = DataType::new_list(body.data_type.clone(), true);
        Expr { node: Self::node(body, item, None), inputs: vec![list], data_type }
    }

    /// What `body` makes of the last item. It finds `start` in `total`, and then its last result.
    pub fn fold(list: Expr, start: Expr, [total, item]: [Slot; 2], body: Expr) -> Expr {
        let data_type = start.data_type.clone();
        Expr { node: Self::node(body, item, Some(total)), inputs: vec![list, start], data_type }
    }

    fn node(body: Expr, item: Slot, total: Option<Slot>) -> Node {
        let mut reads = BTreeSet::new();
        body.reads(&mut reads);
        let captures = reads.into_iter().filter(|slot| *slot != item && Some(*slot) != total);
        Node::Lambda(Arc::new(Self { captures: captures.collect(), body, item, total }))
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
        context: &mut Context,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let lists = Lists::of(&arguments[0])?;
        let mut body = |rows: &[u32], variables: &[(Slot, ArrayRef)]| {
            let (mut frame, mut failed) =
                (captured.take(&rows.to_vec().into())?, Failures::default());
            variables.iter().for_each(|(slot, column)| frame.set(*slot, column.clone()));
            let values = self.body.evaluate(&frame, context, &mut failed)?;
            failures.absorb(failed, |at| rows[at] as usize);
            Ok(values)
        };
        match self.total {
            Some(total) => self.fold_items(&lists, total, &arguments[1], &mut body),
            None => self.map_items(lists, &captured.sizes(), &mut body),
        }
    }

    /// Each item gets a copy of its row's captured columns, so items go through a few at a time.
    fn map_items(&self, lists: Lists, row_bytes: &[usize], body: Body) -> Result<ArrayRef> {
        let owners: Vec<u32> = lists.owners().map(|row| row as u32).collect();
        let most = COMFORTABLE_BYTES.div_ceil(row_bytes.iter().copied().max().unwrap_or(1));
        let (mut parts, mut bytes) = (vec![new_empty_array(&self.body.data_type)], 0);
        for (number, rows) in owners.chunks(most).enumerate() {
            let part = body(rows, &[(self.item, lists.items.slice(number * most, rows.len()))])?;
            bytes += row_sizes([&part].into_iter(), rows.len()).iter().sum::<usize>();
            admit(bytes)?;
            parts.push(part);
        }
        let items = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Lists { items, ..lists }.into_arrays()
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
        let mut ended = vec![arrow::array::new_null_array(start.data_type(), 1)];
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

/// Computes the body for these rows of the captured columns, beside the values of its variables.
type Body<'a> = &'a mut dyn FnMut(&[u32], &[(Slot, ArrayRef)]) -> Result<ArrayRef>;
