//! A source of database changes, as rows that count once or minus once.

use arrow::datatypes::DataType;
use wasmhost_core::declaration::Name;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::expr::{Expr, Form};
use wasmhost_functions::field;

use super::Planned;
use super::binder::applied;
use super::flow::{Flow, Term};
use super::query::Planner;
use super::scope::{Column, Reach};
use crate::bind::weights::signed_rows;
use crate::plan::Operation;

/// The hidden column that says what kind of change a row is. A query that names it takes changes as
/// plain rows.
pub const CHANGE_TYPE: &str = "_change_type";

impl Planner<'_> {
    /// Turns the columns `before` and `after` of a source into a row for each that is not NULL.
    pub fn changes(&mut self, flow: &mut Flow, source: &Name) -> Planned<()> {
        let pair = flow.columns.drain(..2).map(|column| column.term.expr).collect();
        let rows = applied(Form::Implicit("changes"), "changes", pair, signed_rows)?;
        let (item, change) =
            self.slots.reserve(&types::item(&rows.data_type).unwrap_or(DataType::Null));
        let array = flow.slot_of(rows);
        flow.add(Operation::Explode { array, item, outer: false, noun: "old and new row" });

        let part = |whole: &Expr, name: &str| {
            let form = Form::Field(name.into());
            applied(form, name, vec![whole.clone()], |mut one| field(one.remove(0), name))
        };
        let row = part(&change, "row")?;
        let DataType::Struct(fields) = &row.data_type else { return Ok(()) };
        let declared =
            fields.iter().map(|it| (it.name().as_str(), part(&row, it.name()), Reach::Any));
        for (place, (name, expr, reach)) in
            declared.chain([(CHANGE_TYPE, part(&change, "type"), Reach::ByName)]).enumerate()
        {
            let expr = expr?;
            let expr = Expr::column(flow.slot_of(expr.clone()), expr.data_type);
            let term = Term::new(expr, format!("{}.{}", source.key(), name.to_lowercase()));
            flow.columns.insert(place, Column { reach, ..Column::new(Name::new(name), term) });
        }
        flow.weight = Some(part(&change, "weight")?);
        Ok(())
    }

    /// The sign of each row, unless the query takes changes as plain rows.
    pub fn weight(&self, flow: &Flow) -> Option<Expr> {
        flow.weight.clone().filter(|_| !self.names_change_type)
    }
}

/// Refuses `what` between database changes and their aggregate.
pub fn uncorrectable(what: &str) -> Diagnostic {
    let problem = "cannot be corrected when a row of the database is updated or deleted";
    Diagnostic::new(format!("{what} {problem}")).help(format!(
        "only sum, count and avg can, so join after them; or name the column `{CHANGE_TYPE}` to \
         take each change as a plain row"
    ))
}
