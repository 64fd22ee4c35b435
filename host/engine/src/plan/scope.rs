//! From one of DataFusion's expressions to ours.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_expr::{Expr as Logical, ScalarUDF};

use super::call::{Call, Callee};
use super::flow::{Flow, Slots, Term};
use crate::Mistake;
use crate::expr::Expr;
use crate::operators::frame::Slot;
use crate::spark::print::literal_text;
use crate::spark::{compare, types};

type Lowered<T> = Result<T, Mistake>;

pub fn call_of(function: &ScalarUDF) -> Option<&Call> {
    function.inner().downcast_ref()
}

pub fn as_call(expr: &Logical) -> Option<(&Call, &[Logical])> {
    match expr {
        Logical::Alias(alias) => as_call(&alias.expr),
        Logical::ScalarFunction(function) => Some((call_of(&function.func)?, &function.args)),
        _ => None,
    }
}

/// The columns that an expression can refer to.
pub struct Scope<'a> {
    schema: &'a DFSchema,
    columns: &'a [Slot],
    slots: &'a Slots,
    /// The scans that have been made steps, with the slots of their results.
    scanned: &'a [(&'a Logical, Slot)],
}

impl<'a> Scope<'a> {
    pub fn of(flow: &'a Flow, schema: &'a DFSchema) -> Self {
        Self::new(schema, &flow.columns, &flow.slots)
    }

    pub fn new(schema: &'a DFSchema, columns: &'a [Slot], slots: &'a Slots) -> Self {
        Self { schema, columns, slots, scanned: &[] }
    }

    pub fn with(self, scanned: &'a [(&'a Logical, Slot)]) -> Self {
        Self { scanned, ..self }
    }

    pub fn term(&self, expr: &Logical) -> Lowered<Term> {
        match expr {
            Logical::Alias(alias) => self.term(&alias.expr),
            Logical::Column(column) => {
                Ok(self.slots.read(self.columns[self.schema.index_of_column(column)?]))
            }
            Logical::Literal(value, _) => {
                let value = value.to_array()?;
                Ok(Term { meaning: literal_meaning(&value), expr: Expr::literal(value) })
            }
            _ if let Some((Call { callee: Callee::Scan(_), span, .. }, _)) = as_call(expr) => {
                let found = self.scanned.iter().find(|(scan, _)| *scan == expr);
                found.map(|(_, slot)| self.slots.read(*slot)).ok_or_else(|| {
                    let mistake = Mistake::new("OVER can stand only in the columns of a SELECT");
                    mistake.at(*span).help("select it in a view, and use that column here")
                })
            }
            _ if let Some((call, arguments)) = as_call(expr) => {
                let (arguments, meaning) = self.arguments(call, arguments)?;
                Ok(Term { expr: call.bind(arguments)?, meaning })
            }
            _ => Err(Mistake::new("an aggregate cannot stand here")),
        }
    }

    /// The arguments of a call, and the meaning of the whole.
    pub fn arguments(&self, call: &Call, arguments: &[Logical]) -> Lowered<(Vec<Expr>, String)> {
        let terms =
            arguments.iter().map(|argument| self.term(argument).map(|t| (t.expr, t.meaning)));
        let (exprs, meanings): (_, Vec<_>) = terms.collect::<Lowered<_>>()?;
        Ok((exprs, call.meaning(&meanings)))
    }

    pub fn condition(&self, expr: &Logical) -> Lowered<Expr> {
        compare::condition(self.term(expr)?.expr)
            .map_err(|_| Mistake::new("a condition must be BOOLEAN"))
    }
}

/// Tells literals apart that print alike, such as `2` and `2L`.
fn literal_meaning(value: &ArrayRef) -> String {
    match (value.data_type(), literal_text(value, 0)) {
        (DataType::Null | DataType::Boolean | DataType::Int32, text) => text,
        (DataType::Utf8, text) => format!("'{}'", text[1..text.len() - 1].replace('\'', "''")),
        (other, text) => format!("{} {text}", types::name(other)),
    }
}
