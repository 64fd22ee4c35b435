//! One call of a guest that loops over rows itself: the rows that it gets, and its reply.

use std::fmt::Display;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::error::ArrowError;

use crate::shape::Shape;
use crate::{Argument, Failure, Fault, Function};

/// A function of the guest, or one part of an aggregate.
pub(crate) struct Routine<'a> {
    pub(crate) number: u32,
    /// Without the state of `step` or `scan`.
    pub(crate) parameters: Vec<&'a Shape>,
    /// Absent for `step`, which gives only a state.
    pub(crate) result: Option<&'a Shape>,
}

impl<'a> Routine<'a> {
    /// That of a scalar function or a companion, if it takes batches.
    pub(crate) fn of(function: &'a Function) -> Option<Self> {
        Some(Self {
            number: function.entry.routine()?,
            parameters: function.parameters.iter().map(|it| &it.shape).collect(),
            result: Some(&function.result),
        })
    }
}

/// The rows of one call.
pub(crate) struct Batch<'a> {
    pub(crate) routine: &'a Routine<'a>,
    pub(crate) arguments: &'a [Argument],
    pub(crate) rows: usize,
    /// For `step` and `scan`.
    pub(crate) runs: Option<Runs<'a>>,
}

/// How a batch's rows fall into runs, each of one key.
pub(crate) struct Runs<'a> {
    pub(crate) lengths: Vec<usize>,
    /// One for each run.
    pub(crate) states: ArrayRef,
    /// An option of the state.
    pub(crate) shape: &'a Shape,
}

/// What a call gave. Whatever a failure has cost is NULL.
pub(crate) struct Reply {
    /// One for each row, if the routine has results.
    pub(crate) results: Option<ArrayRef>,
    /// One for each run, if there are runs.
    pub(crate) states: Option<ArrayRef>,
    pub(crate) failures: Vec<(usize, Failure)>,
    /// What has passed through a generated loop's memory.
    pub(crate) copied_bytes: usize,
}

/// Why a batch has no reply.
#[derive(Debug)]
pub(crate) enum Setback {
    /// The guest must be replaced.
    Fault(Fault),
    /// The guest cannot take some row's argument, and has called nothing.
    Argument(Failure),
}

impl Setback {
    pub(crate) fn malformed(rule: impl Display) -> Self {
        Self::Fault(Fault::Trap(format!("its results are malformed: {rule}")))
    }

    pub(crate) fn unless(rule_holds: bool, rule: &str) -> Result<(), Self> {
        if rule_holds { Ok(()) } else { Err(Self::malformed(rule)) }
    }

    /// What it means for a batch of one row.
    pub(crate) fn into_failure(self) -> Failure {
        match self {
            Self::Fault(fault) => fault.into(),
            Self::Argument(failure) => failure,
        }
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<ArrowError> for Setback {
    fn from(error: ArrowError) -> Self {
        Self::malformed(error)
    }
}

impl Batch<'_> {
    /// `read` gives the values that no failure has cost, and is told which those are: first of the
    /// runs' states, and then of the rows' results.
    pub(crate) fn reply(
        &self,
        failures: Vec<(usize, Failure)>,
        mut read: impl FnMut(&Shape, &BooleanBuffer) -> Result<ArrayRef, Setback>,
    ) -> Result<Reply, Setback> {
        let is_in_order = failures.is_sorted_by(|(a, _), (b, _)| a < b)
            && failures.last().is_none_or(|(row, _)| *row < self.rows);
        Setback::unless(is_in_order, "`failures` is out of order, or outside the batch")?;
        let mut good_rows = vec![true; self.rows];
        failures.iter().for_each(|(row, _)| good_rows[*row] = false);
        let mut read = |shape, good: Vec<bool>| -> Result<_, Setback> {
            let good = BooleanBuffer::from(good);
            Ok(spread(&read(shape, &good)?, &good)?)
        };

        let states = self.runs.as_ref().map(|runs| {
            let mut rest = &mut good_rows[..];
            let good_runs = runs.lengths.iter().map(|length| {
                let rows = rest.split_off_mut(..*length).unwrap_or_default();
                let is_good = !rows.contains(&false);
                rows.fill(is_good);
                is_good
            });
            read(runs.shape, good_runs.collect())
        });
        let states = states.transpose()?;
        let results = self.routine.result.map(|shape| read(shape, good_rows)).transpose()?;
        Ok(Reply { results, states, failures, copied_bytes: 0 })
    }
}

/// Puts `values` in the places that are `present`, and NULL in the others.
pub(crate) fn spread(values: &ArrayRef, present: &BooleanBuffer) -> Result<ArrayRef, ArrowError> {
    if values.len() == present.len() {
        return Ok(values.clone());
    } else if values.is_empty() {
        return Ok(new_null_array(values.data_type(), present.len()));
    }
    let mut next = 0..;
    let sources = present.iter().map(|is_present| if is_present { next.next() } else { None });
    take(values, &UInt32Array::from_iter(sources), None)
}
