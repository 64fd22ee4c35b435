//! What goes into a call and what comes out: the part that is the same on both paths.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, nullif, take};
use arrow::error::ArrowError;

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

impl Argument {
    /// Its values.
    pub fn array(&self) -> &ArrayRef {
        let (Self::Column(array) | Self::Constant(array)) = self;
        array
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_))
    }

    /// The value for `row` alone.
    pub fn row(&self, row: usize) -> Self {
        Self::Column(self.array().slice(self.index(row), 1))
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

/// Answers a chunk, giving `call` only the rows that the guest can take, and their number.
pub(crate) fn answer(
    function: &Function,
    arguments: &[Argument],
    rows: usize,
    call: impl FnOnce(&[Argument], usize) -> Result<Answers, CallError>,
) -> Result<Answers, CallError> {
    check_signature(function, arguments, rows)?;
    let triage = Triage::new(&function.parameters, arguments, rows);
    if triage.callable.count_set_bits() == rows {
        return Ok(screen_results(function, call(arguments, rows)?)?);
    }
    let called: Vec<usize> = triage.callable.set_indices().collect();
    let answers = call(&triage.narrow(arguments)?, called.len())?;
    Ok(triage.widen(screen_results(function, answers)?, &called)?)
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

    fn narrow(&self, arguments: &[Argument]) -> Result<Vec<Argument>, ArrowError> {
        let callable = BooleanArray::from(self.callable.clone());
        let narrow = |argument: &Argument| match argument {
            Argument::Column(array) => filter(array, &callable).map(Argument::Column),
            Argument::Constant(array) => Ok(Argument::Constant(Arc::clone(array))),
        };
        arguments.iter().map(narrow).collect()
    }

    /// Puts the answers for the rows in `called` back in their places.
    fn widen(mut self, answers: Answers, called: &[usize]) -> Result<Answers, ArrowError> {
        let mut next = 0..;
        let sources = self.callable.iter().map(|called| if called { next.next() } else { None });
        let values = take(&answers.values, &UInt64Array::from_iter(sources), None)?;
        self.failures.extend(answers.failures.into_iter().map(|(index, why)| (called[index], why)));
        Ok(Answers { values, failures: self.failures.into_iter().collect() })
    }
}

/// Fails the rows whose result does not fit, and makes every failed row NULL.
fn screen_results(function: &Function, answers: Answers) -> Result<Answers, ArrowError> {
    let Answers { mut values, failures } = answers;
    let mut failures = BTreeMap::from_iter(failures);
    screen::rows(&function.result, &values, &mut |row, misfit| {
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
