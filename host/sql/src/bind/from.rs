//! FROM: sources, tables, views, subqueries, VALUES and LATERAL VIEW.

use arrow::compute::concat;
use arrow::datatypes::{Fields, Schema};
use sqlparser::ast::{
    Expr as Sql, JoinConstraint, JoinOperator, LateralView, Spanned, TableAlias, TableFactor,
    TableWithJoins, Values,
};
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::{message_metadata_field, metadata_field};
use wasmhost_core::declaration::{Declaration, Name};
use wasmhost_functions::coercion::widen;
use wasmhost_functions::expr::Expr;

use super::binder::{Binder, explained};
use super::call::split;
use super::catalog::Relation;
use super::flow::{Flow, Term, part_of_fingerprint, pick};
use super::join::keeps_right;
use super::query::Planner;
use super::scope::{Column, Reach, rename};
use super::temporal_join::as_of;
use super::{Planned, simple};
use crate::plan::Origin;

impl Planner<'_> {
    /// `filter` is the WHERE that follows, if any.
    pub fn from(&mut self, items: &[TableWithJoins], filter: Option<&Sql>) -> Planned {
        let Some((first, others)) = items.split_first() else {
            return Ok(Flow::new(Origin::Unit, Vec::new(), &Fields::empty(), &self.slots));
        };
        let first = self.joins(first, filter)?;
        others.iter().try_fold(first, |left, item| {
            let right = self.joins(item, filter)?;
            let joined = self.join(left, right, &JoinOperator::Join(JoinConstraint::None), filter);
            joined.map_err(|diagnostic| diagnostic.at(item.span()))
        })
    }

    fn joins(&mut self, from: &TableWithJoins, filter: Option<&Sql>) -> Planned {
        let mut flow = self.relation(&from.relation)?;
        for (at, join) in from.joins.iter().enumerate() {
            // What WHERE would drop may still keep a row of a later outer join from being alone.
            let is_final = !from.joins[at + 1..].iter().any(|it| keeps_right(&it.join_operator));
            let filter = if is_final { filter } else { None };
            let joined = match as_of(&join.relation) {
                Some(time) => self.temporal_join(flow, join, time),
                None => self
                    .relation(&join.relation)
                    .and_then(|right| self.join(flow, right, &join.join_operator, filter)),
            };
            flow = joined.map_err(|diagnostic| diagnostic.at(join.relation.span()))?;
        }
        Ok(flow)
    }

    fn relation(&mut self, relation: &TableFactor) -> Planned {
        match relation {
            TableFactor::Table { name, alias, args: None, sample: None, .. } => {
                let name = simple(name)?;
                aliased(self.named(&name)?, name.key(), alias.as_ref())
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None, .. } => {
                aliased(self.query(subquery, false)?, String::new(), alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.joins(table_with_joins, None)
            }
            other if as_of(other).is_some() => {
                Err(Diagnostic::new("FOR SYSTEM_TIME must follow JOIN").at(other.span()))
            }
            other => Err(Diagnostic::unsupported(format!("`{other}` in FROM")).at(other.span())),
        }
    }

    fn named(&mut self, name: &Name) -> Planned {
        let place =
            self.common.iter().rposition(|it| it.alias.name.value.to_lowercase() == name.key());
        let common = place.map(|place| self.common[place].clone());
        let (query, alias, watermark) = match &common {
            Some(common) => (&*common.query, Some(&common.alias), None),
            None => match self.catalog.relation(name)? {
                Relation::Stored(origin, schema, declared) => {
                    let as_events = self.findings.as_events.contains(&name.span);
                    return self.stored(*origin, schema, declared, name, as_events);
                }
                Relation::View(query, watermark) => {
                    self.views.push(name.key());
                    (*query, None, *watermark)
                }
            },
        };
        // It sees only the WITH names that stood before it.
        let hidden = self.common.split_off(place.unwrap_or(0));
        let mut flow = self.query(query, false)?;
        self.common.extend(hidden);
        watermark.iter().try_for_each(|it| self.watermark(&mut flow, name, it))?;
        aliased(flow, name.key(), alias)
    }

    /// A source or a table, as it is `declared`.
    pub fn stored(
        &mut self,
        origin: Origin,
        schema: &Schema,
        declared: &Declaration,
        name: &Name,
        as_events: bool,
    ) -> Planned {
        let mut flow = self.all_of(origin, name, schema);
        if declared.is_changelog() && !flow.is_table {
            self.changes(&mut flow, declared, name.span, as_events)?;
        }
        let is_for_versions = flow.changes() && !declared.primary_key.is_empty();
        if let Some(watermark) = declared.watermark.as_ref().filter(|_| !is_for_versions) {
            self.watermark(&mut flow, name, watermark)?;
        }
        Ok(flow)
    }

    /// A table that is written out in the query.
    pub fn values(&mut self, values: &Values) -> Planned {
        let width = values.rows.first().map_or(0, |row| row.len());
        if width == 0 || values.rows.iter().any(|row| row.len() != width) {
            return Err(Diagnostic::new("the rows of VALUES must have equally many values"));
        }
        let mut flow = Flow::new(Origin::Unit, Vec::new(), &Fields::empty(), &self.slots);
        let number = flow.repeat(values.rows.len(), "row of VALUES");
        for place in 0..width {
            let mut binder = Binder::new(self, &[], "VALUES");
            let cells = values.rows.iter().map(|row| binder.term(&row[place]));
            let (cells, texts) = split(cells.collect::<Planned<Vec<_>>>()?);
            let (cells, _) = explained("VALUES", cells, widen)?;
            let cells = cells.iter().map(|cell| Some(&**cell.as_constant()?));
            let column = cells.collect::<Option<Vec<_>>>().and_then(|all| concat(&all).ok());
            let column = column.ok_or_else(|| Diagnostic::new("VALUES takes only constants"))?;
            let expr = flow.column_of(pick(column, number.clone()));
            let name = format!("col{}", place + 1);
            let term = Term::new(expr, format!("{name} of VALUES({})", texts.join(", ")));
            flow.columns.push(Column::new(Name::new(name), term));
        }
        Ok(flow)
    }

    /// All rows of a source or a table. However often it is read, its columns have the same slots.
    fn all_of(&mut self, origin: Origin, name: &Name, schema: &Schema) -> Flow {
        let known =
            self.read.iter().find(|(read, _)| *read == origin).map(|(_, slots)| slots.clone());
        let input =
            known.unwrap_or_else(|| schema.fields().iter().map(|_| self.slots.next()).collect());
        self.read.push((origin, input.clone()));
        let mut flow = Flow::new(origin, input.clone(), schema.fields(), &self.slots);
        for (slot, field) in input.into_iter().zip(schema.fields()) {
            let expr = Expr::column(slot, field.data_type().clone());
            let fingerprint =
                format!("{}.{}", name.key(), part_of_fingerprint(field.name(), schema.fields()));
            let mut column =
                Column::new(Name::new(field.name()), Term::new(expr.clone(), fingerprint));
            if **field == metadata_field() {
                (column.reach, flow.file) = (Reach::ByName, Some(expr));
            } else if **field == message_metadata_field() {
                column.reach = Reach::ByName;
            }
            column.term.describe(&self.slots);
            flow.columns.push(column);
        }
        flow
    }

    pub fn lateral_view(&mut self, flow: &mut Flow, view: &LateralView) -> Planned<()> {
        let (owner, visible) = (simple(&view.lateral_view_name)?, flow.columns.clone());
        let mut binder = Binder::new(self, &visible, "LATERAL VIEW").reading(flow);
        let generated = binder.generator(&view.lateral_view, view.outer, &mut flow.brought)?;
        if generated.is_none() {
            // Its name may be misspelt.
            binder.term(&view.lateral_view)?;
        }
        let mut columns = generated.ok_or_else(|| {
            Diagnostic::new("LATERAL VIEW takes a generator, such as `explode(…)`")
                .at(view.lateral_view.span())
        })?;
        let later = binder.later;
        later.add_to(flow, self)?;
        rename(&mut columns, view.lateral_col_alias.iter())?;
        flow.columns
            .extend(columns.into_iter().map(|column| Column { owner: owner.key(), ..column }));
        Ok(())
    }
}

/// Makes the columns those of the alias, or else of `owner`.
pub fn aliased(mut flow: Flow, owner: String, alias: Option<&TableAlias>) -> Planned {
    let owner = alias.map_or(owner, |alias| alias.name.value.to_lowercase());
    if let Some(alias) = alias {
        rename(&mut flow.columns, alias.columns.iter().map(|column| &column.name))?;
    }
    flow.columns.iter_mut().for_each(|column| column.owner = owner.clone());
    Ok(flow)
}
