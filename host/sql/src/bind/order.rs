//! ORDER BY and LIMIT.

use sqlparser::ast::{self, OrderBy, OrderByKind, OrderByOptions, OrderBySort};
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::expr::Direction;

use super::Planned;
use super::binder::{Binder, canonical_key};
use super::flow::{Flow, Term};
use super::names::Prefer;
use super::query::Planner;
use super::scope::{self, Column};
use crate::plan::{Change, Operator, Partitions, Sort, SortKey, TopN};

/// The keys of an ORDER BY.
#[derive(Clone, Default)]
pub struct Order {
    pub keys: Vec<SortKey>,
    /// One for each of those.
    pub terms: Vec<Term>,
}

impl Order {
    pub fn fingerprint(&self) -> String {
        let each = self.keys.iter().zip(&self.terms).map(|(key, term)| {
            let of = types::name(&term.expr.data_type);
            format!("{} as {of} {}", term.fingerprint, key.direction_sql())
        });
        Vec::from_iter(each).join(", ")
    }
}

impl Flow {
    /// Whether its rows are those of records, and so go on coming.
    pub fn is_endless(&self) -> bool {
        !self.is_table && !self.changes() && self.level == 0
    }
}

impl Planner<'_> {
    pub fn sort(
        &mut self,
        flow: &mut Flow,
        order: Order,
        offset: usize,
        limit: Option<usize>,
    ) -> Planned<()> {
        if flow.is_endless() && (order.keys.is_empty() || limit.is_none()) {
            let clause = if order.keys.is_empty() { "LIMIT" } else { "ORDER BY" };
            let problem = format!("{clause} needs an aggregate, since a stream has no end");
            let help = "add GROUP BY, or keep the top rows with both ORDER BY and LIMIT";
            return Err(Diagnostic::new(problem).help(help));
        }
        let (order_text, branch) = (order.fingerprint(), self.branch());
        let as_sort = Some(Sort { keys: order.keys.clone(), offset, limit, distinct: false });
        let rows = Partitions { order: order.keys, order_text, branch, ..Partitions::default() };
        flow.keys.extend((limit == Some(1)).then(Vec::new));
        let limit = limit.map(|limit| offset + limit);
        let top = TopN { rows, offset, limit, as_sort, ..TopN::default() };
        flow.pass_through(Operator::TopN(top), None, Change::Upsert);
        Ok(())
    }
}

impl Binder<'_, '_> {
    /// The keys of an ORDER BY that follows these `columns`.
    pub fn sort_keys(&mut self, order: &OrderBy, columns: &[Column]) -> Planned<Order> {
        self.prefer = Prefer::Aliases;
        let mut keys: Vec<(Term, &OrderByOptions)> = Vec::new();
        match &order.kind {
            OrderByKind::All(options) => {
                let named = columns.iter().find(|column| column.is("all"));
                let sorted = named.map_or(columns, std::slice::from_ref);
                keys.extend(sorted.iter().map(|it| (it.term.clone(), options)))
            }
            OrderByKind::Expressions(written) => {
                for key in written {
                    let selected = match &key.expr {
                        ast::Expr::Identifier(name) => {
                            scope::find(columns, std::slice::from_ref(name))?.map(|it| it.0)
                        }
                        other => place(other, columns.len())?.map(|place| &columns[place]),
                    };
                    let term =
                        selected.map_or_else(|| self.term(&key.expr), |it| Ok(it.term.clone()))?;
                    keys.push((term, &key.options));
                }
            }
        }
        self.order(keys)
    }

    pub fn order(&mut self, written: Vec<(Term, &OrderByOptions)>) -> Planned<Order> {
        let mut order = Order::default();
        for (term, options) in written {
            let key = Term { expr: canonical_key("ORDER BY", term.expr.clone())?, ..term.clone() };
            let slot = self.later.column_of(key, &self.planner.slots);
            let Direction { descending, nulls_first } = direction(options);
            order.keys.push(SortKey { slot, descending, nulls_first });
            order.terms.push(term);
        }
        Ok(order)
    }
}

/// As in Spark, NULL is the least value unless the key says `NULLS FIRST` or `NULLS LAST`.
pub fn direction(options: &OrderByOptions) -> Direction {
    let descending = options.sort == Some(OrderBySort::Desc);
    Direction { descending, nulls_first: options.nulls_first.unwrap_or(!descending) }
}

/// The place among so many columns that a bare number stands for.
pub fn place(key: &ast::Expr, columns: usize) -> Planned<Option<usize>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) = key
    else {
        return Ok(None);
    };
    let place = digits.parse::<usize>().ok().filter(|number| (1..=columns).contains(number));
    place
        .map(|number| Some(number - 1))
        .ok_or_else(|| Diagnostic::new(format!("there is no column number {digits}")).at(*span))
}
