//! A whole query: WITH, the SELECTs of its body, and what follows those.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use sha2::{Digest, Sha256};
use sqlparser::ast::{self, LimitClause, OrderBy, SetExpr, SetOperator, SetQuantifier, Spanned};
use typed_index_collections::TiVec;
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::{Location, Span};
use wasmhost_functions::expr::Slot;

use super::binder::Binder;
use super::catalog::Catalog;
use super::flow::Flow;
use super::order::Order;
use super::subquery::Correlation;
use super::time::Window;
use super::union::union;
use super::{Planned, refuse};
use crate::plan::{LookupId, Origin, Slots, TableSide, WatermarkSpec};

/// Planning recurses through queries within queries, and views that build on each other can spell
/// out to any size.
const MAX_QUERY_DEPTH: usize = 100;
const MAX_SLOTS: Slot = 50_000;

/// What the parts of one statement's query share.
pub struct Planner<'a> {
    pub catalog: &'a Catalog<'a>,
    /// The table's side of each of the job's joins.
    pub lookups: &'a mut TiVec<LookupId, TableSide>,
    pub slots: Slots,
    /// The slots of each source and table that has been read.
    pub read: Vec<(Origin, Vec<Slot>)>,
    /// The tables of the enclosing WITH clauses.
    pub common: Vec<Rc<ast::Cte>>,
    /// The path to each call of a random function.
    pub randoms: Vec<Vec<Span>>,
    /// The job's functions that it calls: each one's name and number, and where the outermost call
    /// that leads to it stands.
    pub routines: BTreeSet<(String, usize, Location)>,
    /// How many calls of those the latest outermost call has led to.
    pub nested_calls: usize,
    pub findings: Findings,
    pub watermarks: Vec<WatermarkSpec>,
    /// That of the SELECT whose columns are being bound.
    pub window: Option<Window>,
    /// How many joins of streams it has so far.
    pub stream_joins: usize,
    /// How many subqueries within expressions it has so far.
    pub subqueries: usize,
    /// Present if the next SELECT is such a subquery, and once that has been planned.
    pub correlation: Option<Correlation>,
    /// The views that it has spelled out, in order.
    pub views: Vec<String>,
    /// A hash of each SELECT and UNION that is being planned, the innermost last.
    bodies: Vec<String>,
    /// Its sink only prints, and if so, the rows that the LIMIT of its stream leaves.
    pub is_printed: bool,
    pub printed: Option<Range<usize>>,
}

/// What a later clause tells about an earlier one. A query is planned anew whenever these grow.
#[derive(Clone, Default, PartialEq)]
pub struct Findings {
    /// The sink takes a complete table, so nothing is late and no group closes.
    pub is_complete: bool,
    /// The places in FROM of the sources whose changes are wanted as plain rows.
    pub as_events: BTreeSet<Span>,
    /// The places of the SELECTs whose rows can change because an aggregate has a subquery in it.
    pub corrected: BTreeSet<Span>,
}

impl<'a> Planner<'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        lookups: &'a mut TiVec<LookupId, TableSide>,
        findings: Findings,
    ) -> Self {
        Self {
            catalog,
            lookups,
            slots: Slots::default(),
            read: Vec::new(),
            common: Vec::new(),
            randoms: Vec::new(),
            routines: BTreeSet::new(),
            nested_calls: 0,
            findings,
            watermarks: Vec::new(),
            window: None,
            stream_joins: 0,
            subqueries: 0,
            correlation: None,
            views: Vec::new(),
            bodies: Vec::new(),
            is_printed: false,
            printed: None,
        }
    }

    /// What tells the state of the innermost SELECT from that of a like one in another branch.
    pub fn branch(&self) -> String {
        self.bodies.last().cloned().unwrap_or_default()
    }

    /// With `as_table`, its own DISTINCT makes groups, which can be written as a complete table.
    pub fn query(&mut self, query: &ast::Query, as_table: bool) -> Planned {
        refuse(&[
            (query.fetch.is_some(), "FETCH"),
            (query.with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
            (!query.locks.is_empty() || query.for_clause.is_some(), "FOR"),
        ])?;
        let (outer, order) = (self.common.len(), query.order_by.as_ref());
        self.common.extend(
            query.with.iter().flat_map(|with| with.cte_tables.iter().cloned().map(Rc::new)),
        );
        let (mut flow, keys) = self.body(&query.body, order, as_table || order.is_some())?;
        self.common.truncate(outer);

        let keys = match (keys, order) {
            (None, Some(order)) => {
                let columns = flow.columns.clone();
                let mut binder = Binder::new(self, &columns, "ORDER BY");
                let keys = binder.sort_keys(order, &columns)?;
                let later = binder.later;
                later.add_to(&mut flow, self)?;
                keys
            }
            (keys, _) => keys.unwrap_or_default(),
        };
        let (offset, limit) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => (
                offset.as_ref().map(|offset| count(&offset.value)).transpose()?,
                limit.as_ref().map(count).transpose()?,
            ),
            Some(other) => return Err(Diagnostic::unsupported(format!("`{other}`"))),
        };
        let is_a_look =
            self.is_printed && self.bodies.is_empty() && order.is_none() && flow.is_endless();
        if let Some(limit) = limit.filter(|_| is_a_look) {
            self.printed = Some(offset.unwrap_or(0)..offset.unwrap_or(0) + limit);
        } else if order.is_some() || offset.or(limit).is_some() {
            let span = order.map_or(Span::empty(), Spanned::span);
            let sorted = self.sort(&mut flow, keys, offset.unwrap_or(0), limit);
            sorted.map_err(|diagnostic| diagnostic.at(span))?;
        }
        Ok(flow)
    }

    /// A SELECT gives the keys of `order` too, since they may be of columns that it leaves out.
    fn body(
        &mut self,
        body: &SetExpr,
        order: Option<&OrderBy>,
        as_table: bool,
    ) -> Planned<(Flow, Option<Order>)> {
        self.bodies.push(format!("{:.8x}", Sha256::digest(body.to_string())));
        if self.bodies.len() > MAX_QUERY_DEPTH || self.slots.next() > MAX_SLOTS {
            let size = format!("{MAX_QUERY_DEPTH} levels or {MAX_SLOTS} columns");
            return Err(Diagnostic::new(format!(
                "with its views spelled out, the query has over {size}"
            )));
        }
        let mut planned = match body {
            SetExpr::Select(select) => {
                let is_distinct = select.distinct == Some(ast::Distinct::Distinct);
                let selected = self.select(select, order.filter(|_| !is_distinct));
                let (flow, keys) =
                    selected.map_err(|diagnostic| diagnostic.at(select.select_token.0.span))?;
                let is_correlated = self.correlation.as_ref().is_some_and(Correlation::is_used);
                refuse(&[(is_distinct && is_correlated, "DISTINCT in a correlated subquery")])?;
                (if is_distinct { self.distinct(flow, as_table)? } else { flow }, keys)
            }
            SetExpr::Query(inner) => (self.query(inner, as_table)?, None),
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } => {
                let both =
                    union([self.body(left, None, false)?.0, self.body(right, None, false)?.0]);
                let both = both.map_err(|diagnostic| diagnostic.at(right.span()))?;
                match set_quantifier {
                    SetQuantifier::All => (both, None),
                    SetQuantifier::None | SetQuantifier::Distinct => {
                        (self.distinct(both, as_table)?, None)
                    }
                    other => return Err(Diagnostic::unsupported(format!("UNION {other}"))),
                }
            }
            SetExpr::Values(values) => (self.values(values)?, None),
            SetExpr::SetOperation { op, .. } => return Err(Diagnostic::unsupported(op)),
            _ => return Err(Diagnostic::unsupported("a query that is not a SELECT")),
        };
        planned.0.text_hash = self.bodies.pop().unwrap_or_default();
        Ok(planned)
    }
}

/// What follows LIMIT or OFFSET.
fn count(written: &ast::Expr) -> Planned<usize> {
    let number = written.to_string().parse::<u32>().map(|number| number as usize);
    number
        .map_err(|_| Diagnostic::new("a number of rows must be a whole number").at(written.span()))
}
