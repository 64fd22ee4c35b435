//! A SELECT without FROM reads a source of its own, which gives one record and ends.

use sqlparser::ast::{Ident, ObjectName, Query, SetExpr, TableFactor, TableWithJoins};
use wasmhost_core::declaration::{Declaration, Kind, Name, ONE_ROW};

use super::{Job, Target};

impl Job {
    /// Has each such SELECT that makes a query's rows read that source, and declares it.
    pub(super) fn add_one_row(&mut self) {
        let queries =
            self.statements.iter_mut().filter(|it| !matches!(it.target, Target::View(..)));
        if queries.fold(false, |is_read, statement| in_query(&mut statement.query) | is_read) {
            let name = Name::new(ONE_ROW);
            self.declarations.push(Declaration::new(Kind::Source, name.clone(), name));
        }
    }
}

fn in_query(query: &mut Query) -> bool {
    in_body(&mut query.body)
}

/// One that is joined stays a table.
fn in_body(body: &mut SetExpr) -> bool {
    match body {
        SetExpr::Query(query) => in_query(query),
        SetExpr::SetOperation { left, right, .. } => in_body(left) | in_body(right),
        SetExpr::Select(select) => match &mut select.from[..] {
            [] => {
                select.from.push(TableWithJoins { relation: one_row(), joins: Vec::new() });
                true
            }
            [TableWithJoins { relation: TableFactor::Derived { subquery, .. }, joins }] => {
                joins.is_empty() && in_query(subquery)
            }
            _ => false,
        },
        _ => false,
    }
}

fn one_row() -> TableFactor {
    TableFactor::Table {
        name: ObjectName::from(vec![Ident::with_quote('`', ONE_ROW)]),
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}
