//! A source of database changes: as the rows that the database has now, or as a row for each change.

use arrow::datatypes::DataType;
use wasmhost_core::declaration::{Declaration, Name, Span};
use wasmhost_core::output::CHANGE_TYPE;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::expr::{Expr, Form};
use wasmhost_functions::field;

use super::Planned;
use super::binder::applied;
use super::flow::{Flow, Term};
use super::query::Planner;
use super::scope::{Column, Reach};
use super::weights::signed_rows;
use crate::plan::{Change, Changelog, Operation, Operator};

impl Planner<'_> {
    /// Turns the columns of a source that is read at `span` into the declared ones. Its rows are its
    /// changes if they are wanted `as_events`.
    pub fn changes(
        &mut self,
        flow: &mut Flow,
        source: &Declaration,
        span: Span,
        as_events: bool,
    ) -> Planned<()> {
        let is_image = |it: &mut Column| it.reach == Reach::Any;
        let inputs = Vec::from_iter(flow.columns.extract_if(.., is_image).map(|it| it.term.expr));
        let DataType::Struct(fields) = inputs[0].data_type.clone() else { return Ok(()) };
        let place = |key: &Name| fields.iter().position(|it| it.name().to_lowercase() == key.key());
        let mut changelog = Changelog {
            inputs: inputs.iter().map(|it| flow.slot_of(it.clone())).collect(),
            key: source.primary_key.iter().filter_map(place).collect(),
            fields: fields.clone(),
            row: None,
            source: source.name.key(),
            branch: self.branch(),
        };
        let is_keyed = !changelog.key.is_empty();
        let (row, kind) = if as_events || !is_keyed && self.catalog.has_only_totals {
            if is_keyed {
                flow.pass_through(Operator::Changelog(changelog), None, Change::Append);
            }
            let change = self.each_image(flow, inputs[..2].to_vec())?;
            flow.weight = Some(part(&change, "weight")?).filter(|_| !as_events);
            (part(&change, "row")?, part(&change, "type")?)
        } else {
            let (slot, row) = self.slots.reserve(&inputs[0].data_type);
            changelog.row = Some(slot);
            flow.pass_through(Operator::Changelog(changelog), None, Change::Upsert);
            // The rows of a database come from no one file.
            (flow.file, flow.columns) = (None, Vec::new());
            let key =
                source.primary_key.iter().map(|it| format!("{}.{}", source.name.key(), it.key()));
            flow.keys.extend(is_keyed.then(|| key.collect()));
            (row, Expr::null(&DataType::Utf8))
        };
        let declared =
            fields.iter().map(|it| (it.name().as_str(), part(&row, it.name()), Reach::Any));
        for (place, (name, expr, reach)) in
            declared.chain([(CHANGE_TYPE, Ok(kind), Reach::ByName)]).enumerate()
        {
            let expr = flow.column_of(expr?);
            let term = Term::new(expr, format!("{}.{}", source.name.key(), name.to_lowercase()));
            let name = Name { span, ..Name::new(name) };
            flow.columns.insert(place, Column { reach, ..Column::new(name, term) });
        }
        Ok(())
    }

    /// Makes a row of the old and of the new image of each change, where that is not NULL.
    fn each_image(&mut self, flow: &mut Flow, pair: Vec<Expr>) -> Planned<Expr> {
        let rows = applied(Form::Implicit("changes"), "changes", pair, signed_rows)?;
        let (item, change) =
            self.slots.reserve(&types::item(&rows.data_type).unwrap_or(DataType::Null));
        let array = flow.slot_of(rows);
        flow.add(Operation::Explode { array, item, outer: false, noun: "old and new row" });
        Ok(change)
    }
}

fn part(whole: &Expr, name: &str) -> Planned<Expr> {
    applied(Form::Field(name.into()), name, vec![whole.clone()], |mut one| {
        field(one.remove(0), name)
    })
}

/// Refuses `what` between weighted rows and their aggregate.
pub fn uncorrectable(what: &str) -> Diagnostic {
    Diagnostic::new(format!("{what} cannot be corrected without the rows of the database"))
}
