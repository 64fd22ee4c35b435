//! `WITHIN GROUP (ORDER BY …)`, which an aggregate is given as its first argument.
//!
//! That argument is a STRUCT of the keys, with each one's direction as the name of its field. So
//! whatever runs aggregates passes it on like any other argument.

use arrow::datatypes::DataType;

use crate::compare::canonical;
use crate::expr::{Direction, Expr};
use crate::scalars::maps::{field_at, structure};
use crate::{Bound, because};

/// The argument that stands for these keys.
pub fn within_group(keys: Vec<Expr>, directions: &[Direction]) -> Bound {
    canonical(structure(directions.iter().map(|it| it.sql()).zip(keys))?)
}

/// The keys of a call's WITHIN GROUP.
pub(super) struct Order {
    /// As one STRUCT.
    pub keys: Expr,
    pub directions: Vec<Direction>,
}

impl Order {
    /// Takes it off the front of `arguments`, if it is there.
    pub fn take(arguments: &mut Vec<Expr>) -> Option<Self> {
        let DataType::Struct(fields) = &arguments.first()?.data_type else { return None };
        let directions =
            fields.iter().map(|it| Direction::named(it.name())).collect::<Option<_>>()?;
        Some(Self { keys: arguments.remove(0), directions })
    }

    /// Its one key, and whether that descends.
    pub fn only_key(self, function: &str) -> Bound<(Expr, bool)> {
        match self.directions[..] {
            [direction] => Ok((field_at(self.keys, 0)?, direction.descending)),
            _ => Err(because(format!("`{function}` takes one key in WITHIN GROUP"))),
        }
    }
}
