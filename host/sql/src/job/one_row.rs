//! A query that reads no source, such as `SELECT 1`, gets one of its own, which gives one record and ends.

use sqlparser::ast::{Ident, Query, Select, SetExpr, TableFactor, TableWithJoins};
use sqlparser::parser::Parser;
use wasmhost_core::declaration::{Declaration, Kind, Name, ONE_ROW};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_functions::syntax::dialect::Spark;

use super::{Job, Target};

impl Job {
    /// Has each such query read that source, and declares it.
    pub(super) fn add_one_row(&mut self) -> Result<(), Diagnostic> {
        let text = format!("SELECT * FROM `{ONE_ROW}`, (SELECT 1)");
        let (joining, mut is_read) =
            (*Parser::new(&Spark).try_with_sql(&text)?.parse_query()?, false);
        let Some(one_row) = joining.body.as_select().and_then(|it| it.from.first()) else {
            return Ok(());
        };
        for statement in
            self.statements.iter_mut().filter(|it| !matches!(it.target, Target::View(..)))
        {
            if supply(&mut statement.query.body, one_row) {
                is_read = true;
            } else if is_constant(&statement.query, &[]) {
                // It is a table, as VALUES is, and so can be joined.
                let table = std::mem::replace(&mut statement.query, joining.clone());
                if let SetExpr::Select(select) = &mut *statement.query.body
                    && let Some(TableFactor::Derived { subquery, .. }) =
                        select.from.last_mut().map(|it| &mut it.relation)
                {
                    (**subquery, is_read) = (table, true);
                }
            }
        }
        let name = Name::new(ONE_ROW);
        self.declarations
            .extend(is_read.then(|| Declaration::new(Kind::Source, name.clone(), name)));
        Ok(())
    }
}

/// Gives `one_row` to each SELECT without FROM that makes the rows of `body`. One that is joined stays a table.
fn supply(body: &mut SetExpr, one_row: &TableWithJoins) -> bool {
    match body {
        SetExpr::Query(query) => supply(&mut query.body, one_row),
        SetExpr::SetOperation { left, right, .. } => supply(left, one_row) | supply(right, one_row),
        SetExpr::Select(select) => match &mut select.from[..] {
            [] => {
                select.from.push(one_row.clone());
                true
            }
            [TableWithJoins { relation: TableFactor::Derived { subquery, .. }, joins }] => {
                joins.is_empty() && supply(&mut subquery.body, one_row)
            }
            _ => false,
        },
        _ => false,
    }
}

/// Whether its rows come only from VALUES, SELECTs without FROM, and the `constant` tables of an outer WITH.
fn is_constant(query: &Query, constant: &[&Ident]) -> bool {
    let mut constant = constant.to_vec();
    for table in query.with.iter().flat_map(|with| &with.cte_tables) {
        if !is_constant(&table.query, &constant) {
            return false;
        }
        constant.push(&table.alias.name);
    }
    has_constant_rows(&query.body, &constant)
}

fn has_constant_rows(body: &SetExpr, constant: &[&Ident]) -> bool {
    match body {
        SetExpr::Values(_) => true,
        SetExpr::Query(query) => is_constant(query, constant),
        SetExpr::SetOperation { left, right, .. } => {
            [left, right].iter().all(|it| has_constant_rows(it, constant))
        }
        SetExpr::Select(select) => relations(select).all(|relation| match relation {
            TableFactor::Derived { subquery, .. } => is_constant(subquery, constant),
            TableFactor::Table { name, .. } => {
                let name = name.0.first().and_then(|part| part.as_ident());
                name.is_some_and(|name| {
                    constant.iter().any(|it| it.value.eq_ignore_ascii_case(&name.value))
                })
            }
            _ => false,
        }),
        _ => false,
    }
}

fn relations(select: &Select) -> impl Iterator<Item = &TableFactor> {
    let joined = select.from.iter().flat_map(|it| &it.joins).map(|join| &join.relation);
    select.from.iter().map(|it| &it.relation).chain(joined)
}
