//! FROM: sources, tables, views, subqueries and LATERAL VIEW.

use arrow::datatypes::Schema;
use sqlparser::ast::{Expr as Sql, LateralView, Spanned, TableAlias, TableFactor, TableWithJoins};
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::{message_metadata_field, metadata_field};
use wasmhost_core::declaration::Name;
use wasmhost_functions::expr::Expr;

use super::binder::Binder;
use super::catalog::Relation;
use super::flow::{Flow, Term};
use super::query::Planner;
use super::scope::{Column, Reach, rename};
use super::{Planned, simple};
use crate::plan::Origin;

impl<'a> Planner<'a> {
    /// `filter` is the WHERE that follows, if any.
    pub fn joins(&mut self, from: &'a TableWithJoins, filter: Option<&Sql>) -> Planned {
        let first = self.relation(&from.relation)?;
        from.joins.iter().try_fold(first, |left, join| {
            let joined = self
                .relation(&join.relation)
                .and_then(|right| self.join(left, right, &join.join_operator, filter));
            joined.map_err(|diagnostic| diagnostic.at(join.relation.span()))
        })
    }

    fn relation(&mut self, relation: &'a TableFactor) -> Planned {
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
            other => Err(Diagnostic::unsupported(format!("`{other}` in FROM")).at(other.span())),
        }
    }

    fn named(&mut self, name: &Name) -> Planned {
        let common =
            self.common.iter().rposition(|it| it.alias.name.value.to_lowercase() == name.key());
        let (query, alias, watermark) = match common.map(|place| self.common[place]) {
            Some(common) => (&*common.query, Some(&common.alias), None),
            None => match self.catalog.relation(name)? {
                Relation::Stored(origin, schema, declared) => {
                    let mut flow = self.all_of(*origin, name, schema);
                    if declared.is_changelog() && flow.is_stream() {
                        self.changes(&mut flow, name)?;
                    }
                    declared
                        .watermark
                        .iter()
                        .try_for_each(|it| self.watermark(&mut flow, name, it))?;
                    return Ok(flow);
                }
                Relation::View(query, watermark) => {
                    self.views.push(name.key());
                    (*query, None, *watermark)
                }
            },
        };
        // It sees only the WITH names that stood before it.
        let hidden = self.common.split_off(common.unwrap_or(0));
        let mut flow = self.query(query, false)?;
        self.common.extend(hidden);
        watermark.iter().try_for_each(|it| self.watermark(&mut flow, name, it))?;
        aliased(flow, name.key(), alias)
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
            let fingerprint = format!("{}.{}", name.key(), field.name().to_lowercase());
            let mut column =
                Column::new(Name::new(field.name()), Term::new(expr.clone(), fingerprint));
            if **field == metadata_field() {
                (column.reach, flow.file) = (Reach::ByName, Some(expr));
            } else if **field == message_metadata_field() {
                column.reach = Reach::ByName;
            }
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
        binder.later.add_to(flow, None);
        rename(&mut columns, view.lateral_col_alias.iter())?;
        flow.columns
            .extend(columns.into_iter().map(|column| Column { owner: owner.key(), ..column }));
        Ok(())
    }
}

/// Makes the columns those of the alias, or else of `owner`.
fn aliased(mut flow: Flow, owner: String, alias: Option<&TableAlias>) -> Planned {
    let owner = alias.map_or(owner, |alias| alias.name.value.to_lowercase());
    if let Some(alias) = alias {
        rename(&mut flow.columns, alias.columns.iter().map(|column| &column.name))?;
    }
    flow.columns.iter_mut().for_each(|column| column.owner = owner.clone());
    Ok(flow)
}
