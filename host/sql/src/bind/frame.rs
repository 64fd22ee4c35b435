//! The frame of a window function: ROWS or RANGE.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int32Type};
use sqlparser::ast::{Spanned, WindowFrame, WindowFrameBound, WindowFrameUnits};
use wasmhost_core::Diagnostic;
use wasmhost_functions::cast::convert;
use wasmhost_functions::coercion::integer;
use wasmhost_functions::compare::canonical;

use super::binder::{Binder, explained, operator};
use super::flow::Term;
use super::order::Order;
use super::{Planned, refuse};
use crate::plan::FrameBound;

pub struct Frame {
    pub bounds: [FrameBound; 2],
    pub fingerprint: String,
    /// Whether it may take in any number of later rows.
    pub has_no_end: bool,
}

impl Frame {
    /// All rows before the row.
    pub fn before() -> Self {
        let bounds = [FrameBound::Unbounded, FrameBound::Rows(-1)];
        Self { bounds, fingerprint: "before it".into(), has_no_end: false }
    }

    /// All rows after it.
    pub fn after() -> Self {
        let bounds = [FrameBound::Rows(1), FrameBound::Unbounded];
        Self { bounds, fingerprint: "after it".into(), has_no_end: true }
    }
}

impl Binder<'_, '_> {
    /// Without one, it ends with the row's peers.
    pub fn frame(&mut self, written: Option<&WindowFrame>, order: &Order) -> Planned<Frame> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let WindowFrame { units, start_bound: start, end_bound } =
            written.cloned().unwrap_or_default();
        let end = end_bound.unwrap_or(CurrentRow);
        refuse(&[(units == WindowFrameUnits::Groups, "a frame of GROUPS")])?;
        if start == Following(None) || end == Preceding(None) {
            return Err(Diagnostic::new("a frame must begin before it ends"));
        }
        let is_range = units == WindowFrameUnits::Range;
        let mut bound = |written: &WindowFrameBound| -> Planned<(FrameBound, String)> {
            let (offset, sign) = match written {
                CurrentRow if is_range && order.keys.is_empty() => (&None, 0),
                CurrentRow if is_range => return Ok((FrameBound::Peers, "peers".into())),
                CurrentRow => return Ok((FrameBound::Rows(0), "0".into())),
                Preceding(offset) => (offset, -1),
                Following(offset) => (offset, 1),
            };
            let Some(offset) = offset else { return Ok((FrameBound::Unbounded, "any".into())) };
            let (span, offset) = (offset.span(), self.term(offset)?);
            match is_range {
                true => self.value_bound(order, offset, sign),
                false => whole_number(&offset)
                    .map(|it| (FrameBound::Rows(sign * it), (sign * it).to_string())),
            }
            .map_err(|diagnostic| diagnostic.at(span))
        };
        let ((first, from), (last, to)) = (bound(&start)?, bound(&end)?);
        let has_no_end = last == FrameBound::Unbounded || is_range && matches!(end, Following(_));
        Ok(Frame { bounds: [first, last], fingerprint: format!("from {from} to {to}"), has_no_end })
    }

    /// The value of the order that is `offset` before a row's, or after it if `sign` is positive.
    fn value_bound(
        &mut self,
        order: &Order,
        offset: Term,
        sign: i64,
    ) -> Planned<(FrameBound, String)> {
        let ([key], [term]) = (order.keys.as_slice(), order.terms.as_slice()) else {
            return Err(Diagnostic::new("RANGE with an offset needs one key in ORDER BY"));
        };
        let is_sound = operator(">=", vec![offset.clone(), operator("-", vec![offset.clone()])?])?;
        if is_sound.expr.as_constant().is_none_or(|it| it.as_boolean().true_count() == 0) {
            return Err(Diagnostic::new("the offset of a frame must be a constant of at least 0"));
        }
        let symbol = if (sign > 0) == key.descending { "-" } else { "+" };
        let Term { expr, fingerprint } = operator(symbol, vec![term.clone(), offset])?;
        let of = &term.expr.data_type;
        let expr = explained("RANGE", vec![expr], |mut it| canonical(convert(it.remove(0), of)?))?;
        let bound = Term { expr, fingerprint: fingerprint.clone() };
        Ok((FrameBound::Value(self.later.column_of(bound, &self.planner.slots)), fingerprint))
    }
}

/// A key of a window's order, in a type that has room for the ends of a RANGE around it.
pub fn widened(Term { expr, fingerprint }: Term) -> Planned<Term> {
    let wide = match expr.data_type {
        DataType::Int8 | DataType::Int16 | DataType::Int32 => DataType::Int64,
        DataType::Decimal128(digits, scale) => DataType::Decimal128((digits + 10).min(38), scale),
        _ => return Ok(Term { expr, fingerprint }),
    };
    Ok(Term {
        expr: explained("ORDER BY", vec![expr], |mut it| convert(it.remove(0), &wide))?,
        fingerprint,
    })
}

/// A number of rows.
pub fn whole_number(term: &Term) -> Planned<i64> {
    let number = integer(term.expr.clone(), &DataType::Int32).ok();
    let number =
        number.and_then(|it| it.as_constant()?.as_primitive_opt::<Int32Type>()?.iter().next()?);
    number.map(i64::from).ok_or_else(|| Diagnostic::new("a number of rows must be a constant INT"))
}
