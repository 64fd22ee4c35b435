//! How much planning a job may take.
//!
//! Aliases, views and `*` let a short text stand for a vast plan, in more ways than can be limited
//! one by one. So all work is counted, in steps that each cost the plan about 16 bytes.

use std::cell::Cell;

use arrow::datatypes::DataType;
use wasmhost_core::memory::size_in_bytes;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::expr::Expr;

use super::Planned;

const MAX_STEPS: usize = 40_000_000;
const BYTES_PER_STEP: usize = 16;
/// What one expression takes, apart from its inputs, type and value.
const STEPS_PER_EXPRESSION: usize = 40;

/// Whatever handles a value goes through its type, field by field and level by level.
const MAX_FIELDS: usize = 10_000;
const MAX_TYPE_DEPTH: usize = 100;

/// The steps that a job has taken so far.
#[derive(Default)]
pub struct Budget(Cell<usize>);

impl Budget {
    /// Counts an expression that has been bound, and refuses one whose type is too large.
    pub fn add_expression(&self, expr: &Expr) -> Planned<()> {
        let mut size = TypeSize::default();
        size.add(&expr.data_type, 0)?;
        let bytes = size.name_bytes + expr.as_constant().map_or(0, |value| size_in_bytes(value));
        self.spend(STEPS_PER_EXPRESSION + expr.size() + size.fields + bytes / BYTES_PER_STEP)
    }

    /// Counts a SELECT that makes so many columns of so many. Each one's step lists the others.
    pub fn add_select(&self, made: usize, read: usize) -> Planned<()> {
        self.spend(made * (made + read) / 4)
    }

    /// Runs `plan`, whose result is not kept, and counts it only if it spends all that is left.
    pub fn lend<T>(&self, plan: impl FnOnce() -> T) -> T {
        let before = self.0.get();
        let outcome = plan();
        if !self.is_spent() {
            self.0.set(before);
        }
        outcome
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() > MAX_STEPS
    }

    fn spend(&self, steps: usize) -> Planned<()> {
        self.0.set(self.0.get() + steps);
        if self.is_spent() {
            let diagnostic =
                Diagnostic::new("with its views and aliases spelled out, the job is too large");
            return Err(diagnostic.help("use fewer columns, or divide it into several jobs"));
        }
        Ok(())
    }
}

#[derive(Default)]
struct TypeSize {
    fields: usize,
    name_bytes: usize,
}

impl TypeSize {
    /// Types share their parts, so it must stop counting as soon as they are too many.
    fn add(&mut self, of: &DataType, depth: usize) -> Planned<()> {
        if self.fields > MAX_FIELDS || depth > MAX_TYPE_DEPTH {
            return Err(Diagnostic::new(format!(
                "a type may have at most {MAX_FIELDS} fields in all, and {MAX_TYPE_DEPTH} levels"
            )));
        }
        match (of, types::map_parts(of)) {
            (DataType::Struct(fields), _) => fields.iter().try_for_each(|field| {
                self.fields += 1;
                self.name_bytes += field.name().len();
                self.add(field.data_type(), depth + 1)
            }),
            (DataType::List(item), _) => self.add(item.data_type(), depth + 1),
            (_, Some((key, value))) => {
                self.fields += 2;
                self.add(key, depth + 1).and_then(|()| self.add(value, depth + 1))
            }
            _ => Ok(()),
        }
    }
}
