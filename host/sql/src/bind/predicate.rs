//! IS, BETWEEN, IN and LIKE.

use sqlparser::ast::{self, Value};
use wasmhost_core::Diagnostic;

use super::Planned;
use super::binder::{Binder, operator};
use super::call::plain_arguments;
use super::flow::Term;

impl Binder<'_, '_> {
    /// The tests that can be written with NOT inside them.
    pub fn test(&mut self, whole: &ast::Expr) -> Planned<Term> {
        use ast::Expr as Sql;
        let [yes, no] = [true, false].map(|truth| Sql::value(Value::Boolean(truth)));
        let (name, operands, negated): (_, Vec<&Sql>, _) = match whole {
            Sql::IsNull(value) | Sql::IsUnknown(value) => ("IS NULL", vec![value], false),
            Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => ("IS NULL", vec![value], true),
            Sql::IsTrue(value) => ("<=>", vec![value, &yes], false),
            Sql::IsNotTrue(value) => ("<=>", vec![value, &yes], true),
            Sql::IsFalse(value) => ("<=>", vec![value, &no], false),
            Sql::IsNotFalse(value) => ("<=>", vec![value, &no], true),
            Sql::IsNotDistinctFrom(a, b) => ("<=>", vec![a, b], false),
            Sql::IsDistinctFrom(a, b) => ("<=>", vec![a, b], true),
            Sql::Between { expr, low, high, negated } => {
                ("BETWEEN", vec![expr, low, high], *negated)
            }
            Sql::InList { expr, list, negated } => {
                ("IN", [&**expr].into_iter().chain(list).collect(), *negated)
            }
            Sql::RLike { expr, pattern, negated, .. } => ("RLIKE", vec![expr, pattern], *negated),
            Sql::Like { expr, pattern, negated, any, escape_char }
            | Sql::ILike { expr, pattern, negated, any, escape_char } => {
                let name = if matches!(whole, Sql::Like { .. }) { "LIKE" } else { "ILIKE" };
                let (joiner, patterns) = patterns(pattern, *any);
                let like = |pattern| {
                    let operands = [&**expr, pattern].into_iter().chain(escape_char.as_deref());
                    negate_if(*negated, self.operator(name, operands)?)
                };
                let mut tests = patterns.into_iter().map(like).collect::<Planned<Vec<_>>>()?;
                return if tests.len() == 1 {
                    Ok(tests.remove(0))
                } else {
                    operator(joiner, tests)
                };
            }
            other => return Err(Diagnostic::unsupported(format!("`{other}`"))),
        };
        negate_if(negated, self.operator(name, operands)?)
    }
}

pub fn negate_if(negated: bool, test: Term) -> Planned<Term> {
    if negated { operator("NOT", vec![test]) } else { Ok(test) }
}

/// The patterns of `LIKE ANY (…)` or `LIKE ALL (…)`, and what joins their tests.
fn patterns(written: &ast::Expr, any: bool) -> (&'static str, Vec<&ast::Expr>) {
    match written {
        ast::Expr::Tuple(all) if any => ("OR", all.iter().collect()),
        ast::Expr::Function(all) if all.name.to_string().eq_ignore_ascii_case("all") => {
            ("AND", plain_arguments(all).collect())
        }
        _ => ("AND", vec![written]),
    }
}
