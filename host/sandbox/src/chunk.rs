//! What goes into a call and what comes out: the part that is the same on both paths.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, filter, nullif};
use arrow::error::ArrowError;

use crate::batch::spread;
use crate::shape::Shape;
use crate::{CallError, Failure, Function, Parameter, screen};

/// The values of one parameter, already of its [`data_type`](Parameter::data_type).
#[derive(Clone, Debug)]
pub enum Argument {
    /// One value for each row.
    Column(ArrayRef),
    /// An array of one value, which stands for every row.
    Constant(ArrayRef),
}

/// The results of a chunk.
#[derive(Debug)]
pub struct Answers {
    /// One for each row, and NULL where the row failed.
    pub values: ArrayRef,
    /// The rows that failed, in ascending order.
    pub failures: Vec<(usize, Failure)>,
}

impl Answers {
    /// Moves each answer to the next row that was `called`. The other rows are NULL.
    pub(crate) fn spread(self, called: &BooleanBuffer) -> Result<Self, ArrowError> {
        let values = spread(&self.values, called)?;
        let rows = Vec::from_iter(called.set_indices());
        let failures = self.failures.into_iter().map(|(index, why)| (rows[index], why)).collect();
        Ok(Self { values, failures })
    }
}

impl Argument {
    /// Its values.
    pub fn array(&self) -> &ArrayRef {
        let (Self::Column(array) | Self::Constant(array)) = self;
        array
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_))
    }

    fn is_variant_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Column(ours), Self::Column(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => self.is_constant() && other.is_constant(),
        }
    }

    /// The value for `row` alone.
    pub fn row(&self, row: usize) -> Self {
        Self::Column(self.array().slice(self.index(row), 1))
    }

    /// The values for `count` rows from `start` on.
    pub fn slice(&self, start: usize, count: usize) -> Self {
        match self {
            Self::Column(array) => Self::Column(array.slice(start, count)),
            constant => constant.clone(),
        }
    }

    /// Where in the array the value for `row` is.
    pub(crate) fn index(&self, row: usize) -> usize {
        if self.is_constant() { 0 } else { row }
    }

    /// The rows of a chunk of `rows` that the value at `index` serves.
    fn rows_served(&self, index: usize, rows: usize) -> Range<usize> {
        if self.is_constant() { 0..rows } else { index..index + 1 }
    }
}

/// Rows that the guest can take, for calls that differ only in their constants.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    /// A constant has one value for each variant.
    pub(crate) arguments: &'a [Argument],
    pub(crate) rows: usize,
    pub(crate) variants: usize,
}

impl Chunk<'_> {
    pub(crate) fn variant(&self, variant: usize) -> Vec<Argument> {
        let pick = |argument: &Argument| match argument {
            Argument::Constant(values) => Argument::Constant(values.slice(variant, 1)),
            column => column.clone(),
        };
        self.arguments.iter().map(pick).collect()
    }
}

/// Answers each of `calls`. Neighbours that can be variants of one chunk go to `call` together.
pub(crate) fn answer(
    function: &Function,
    calls: &[&[Argument]],
    rows: usize,
    mut call: impl FnMut(Chunk) -> Result<Vec<Answers>, CallError>,
) -> Result<Vec<Answers>, CallError> {
    calls.iter().try_for_each(|arguments| check_signature(function, arguments, rows))?;
    let triaged = calls.iter().map(|it| (*it, Triage::new(&function.parameters, it, rows)));
    let (triaged, mut all) = (Vec::from_iter(triaged), Vec::new());
    for variants in triaged.chunk_by(|(a, of_a), (b, of_b)| {
        of_a.callable == of_b.callable && a.iter().zip(*b).all(|(a, b)| a.is_variant_of(b))
    }) {
        let callable = BooleanArray::from(variants[0].1.callable.clone());
        let joined = variants[0].0.iter().enumerate().map(|(place, argument)| match argument {
            Argument::Column(array) => filter(array, &callable).map(Argument::Column),
            Argument::Constant(_) => {
                let values = variants.iter().map(|(it, _)| it[place].array().as_ref());
                concat(&values.collect::<Vec<_>>()).map(Argument::Constant)
            }
        });
        let arguments = &joined.collect::<Result<Vec<_>, _>>()?;
        let chunk = Chunk { arguments, rows: callable.true_count(), variants: variants.len() };
        for (answers, (_, triage)) in call(chunk)?.into_iter().zip(variants) {
            all.push(triage.widen(screen_results(&function.result, answers)?)?);
        }
    }
    Ok(all)
}

pub(crate) fn check_signature(
    function: &Function,
    arguments: &[Argument],
    rows: usize,
) -> Result<(), CallError> {
    let Function { name, parameters, .. } = function;
    if arguments.len() != parameters.len() {
        let (wanted, given) = (parameters.len(), arguments.len());
        return Err(CallError::Mismatch(format!("{name} takes {wanted} arguments, not {given}")));
    }
    for (parameter, argument) in parameters.iter().zip(arguments) {
        let wanted = (if argument.is_constant() { 1 } else { rows }, &parameter.data_type);
        let given = (argument.array().len(), argument.array().data_type());
        if given != wanted {
            return Err(CallError::Mismatch(format!(
                "`{}` of {name} takes {} values of {}, not {} of {}",
                parameter.name, wanted.0, wanted.1, given.0, given.1
            )));
        }
    }
    Ok(())
}

/// Sorts rows into those to call for, those that fail, and the rest, which are NULL.
pub(crate) struct Triage {
    pub(crate) callable: BooleanBuffer,
    pub(crate) failures: BTreeMap<usize, Failure>,
}

impl Triage {
    pub(crate) fn new(parameters: &[Parameter], arguments: &[Argument], rows: usize) -> Self {
        let mut callable = BooleanBuffer::new_set(rows);
        for (parameter, argument) in parameters.iter().zip(arguments) {
            match argument.array().nulls() {
                Some(nulls) if nulls.null_count() > 0 && !parameter.shape.is_optional() => {
                    callable = match argument {
                        Argument::Column(_) => &callable & nulls.inner(),
                        Argument::Constant(_) => BooleanBuffer::new_unset(rows),
                    };
                }
                _ => {}
            }
        }

        let mut failures = BTreeMap::new();
        for (parameter, argument) in parameters.iter().zip(arguments) {
            screen::present_rows(&parameter.shape, argument.array(), &mut |index, misfit| {
                for row in argument.rows_served(index, rows).filter(|&row| callable.value(row)) {
                    failures.entry(row).or_insert_with(|| Failure::Argument {
                        parameter: parameter.name.clone(),
                        problem: misfit.to_string(),
                    });
                }
            });
        }
        if !failures.is_empty() {
            callable = &callable & &!&mask(&failures, rows);
        }
        Self { callable, failures }
    }

    /// Puts the answers for the rows that were called back in their places.
    fn widen(&self, answers: Answers) -> Result<Answers, ArrowError> {
        if answers.values.len() == self.callable.len() {
            return Ok(answers);
        }
        let answers = answers.spread(&self.callable)?;
        let mut failures = self.failures.clone();
        failures.extend(answers.failures);
        Ok(Answers { values: answers.values, failures: failures.into_iter().collect() })
    }
}

/// Fails the rows whose result does not fit, and makes every failed row NULL.
pub(crate) fn screen_results(shape: &Shape, answers: Answers) -> Result<Answers, ArrowError> {
    let Answers { mut values, failures } = answers;
    let mut failures = BTreeMap::from_iter(failures);
    screen::rows(shape, &values, &mut |row, misfit| {
        failures.entry(row).or_insert_with(|| Failure::Result(misfit.in_result()));
    });
    if !failures.is_empty() {
        values = nullif(&values, &mask(&failures, values.len()).into())?;
    }
    Ok(Answers { values, failures: failures.into_iter().collect() })
}

fn mask(failures: &BTreeMap<usize, Failure>, rows: usize) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(rows);
    mask.append_n(rows, false);
    failures.keys().for_each(|&row| mask.set_bit(row, true));
    mask.finish()
}
