//! A whole query: WITH, UNION, DISTINCT, ORDER BY and LIMIT.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::DataType;
use sha2::{Digest, Sha256};
use sqlparser::ast::{self, LimitClause, OrderBy, SetExpr, SetOperator, SetQuantifier, Spanned};
use typed_index_collections::TiVec;
use wasmhost_core::declaration::{Location, Span};
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::coercion::widen;
use wasmhost_functions::expr::{Expr, Form, Slot};

use super::aggregation::Aggregation;
use super::binder::{Binder, canonical_key, explained};
use super::catalog::Catalog;
use super::flow::{Flow, Rows, Term};
use super::time::Window;
use super::{Planned, refuse};
use crate::plan::{
    Distinct, LookupId, Operator, Origin, Slots, Sort, SortKey, TableSide, WatermarkSpec,
};

/// Planning recurses through queries within queries, and views that build on each other can spell
/// out to any size.
const DEEPEST: usize = 100;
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
    pub common: Vec<&'a ast::Cte>,
    /// The path to each call of a random function.
    pub randoms: Vec<Vec<Span>>,
    /// The job's functions that it calls: each one's name and number, and where the outermost call
    /// that leads to it stands.
    pub routines: BTreeSet<(String, usize, Location)>,
    /// How many calls of those the latest outermost call has led to.
    pub nested_calls: usize,
    /// The clause, if any, that makes sense only for a complete table.
    pub needs_table: Option<&'static str>,
    /// The sink asks for a complete table, so nothing is late and no group closes.
    pub is_complete: bool,
    pub watermarks: Vec<WatermarkSpec>,
    /// That of the SELECT whose columns are being bound.
    pub window: Option<Window>,
    /// How many joins of streams it has so far.
    pub stream_joins: usize,
    pub names_change_type: bool,
    /// The views that it has spelled out, in order.
    pub views: Vec<String>,
    /// The SELECTs and UNIONs that are being planned, the innermost last.
    bodies: Vec<&'a SetExpr>,
}

impl<'a> Planner<'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        lookups: &'a mut TiVec<LookupId, TableSide>,
        is_complete: bool,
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
            needs_table: None,
            is_complete,
            watermarks: Vec::new(),
            window: None,
            stream_joins: 0,
            names_change_type: false,
            views: Vec::new(),
            bodies: Vec::new(),
        }
    }

    /// What tells the state of the innermost SELECT from that of a like one in another branch.
    pub fn branch(&self) -> String {
        let text = self.bodies.last().map(ToString::to_string).unwrap_or_default();
        format!("{:.8x}", Sha256::digest(text))
    }

    /// With `as_table`, its own DISTINCT makes groups, which can be written as a complete table.
    pub fn query(&mut self, query: &'a ast::Query, as_table: bool) -> Planned {
        refuse(&[
            (query.fetch.is_some(), "FETCH"),
            (query.with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
            (!query.locks.is_empty() || query.for_clause.is_some(), "FOR"),
        ])?;
        let (outer, order) = (self.common.len(), query.order_by.as_ref());
        self.common.extend(query.with.iter().flat_map(|with| &with.cte_tables));
        let (mut flow, keys) = self.body(&query.body, order, as_table || order.is_some())?;
        self.common.truncate(outer);

        let keys = match (keys, order) {
            (None, Some(order)) => {
                let columns = flow.columns.clone();
                let mut binder = Binder::new(self, &columns, "ORDER BY");
                let keys = binder.sort_keys(order, &columns)?;
                binder.later.add_to(&mut flow, None);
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
        if order.is_some() || offset.or(limit).is_some() {
            let sort = Sort { keys, offset: offset.unwrap_or(0), limit, distinct: false };
            let (clause, span) =
                order.map_or(("LIMIT", Span::empty()), |it| ("ORDER BY", it.span()));
            self.sort(&mut flow, sort, clause).map_err(|diagnostic| diagnostic.at(span))?;
        }
        Ok(flow)
    }

    /// A SELECT gives the keys of `order` too, since they may be of columns that it leaves out.
    fn body(
        &mut self,
        body: &'a SetExpr,
        order: Option<&OrderBy>,
        as_table: bool,
    ) -> Planned<(Flow, Option<Vec<SortKey>>)> {
        self.bodies.push(body);
        if self.bodies.len() > DEEPEST || self.slots.next() > MAX_SLOTS {
            let size = format!("{DEEPEST} levels or {MAX_SLOTS} columns");
            return Err(Diagnostic::new(format!(
                "with its views spelled out, the query has over {size}"
            )));
        }
        let planned = match body {
            SetExpr::Select(select) => {
                let is_distinct = select.distinct == Some(ast::Distinct::Distinct);
                let selected = self.select(select, order.filter(|_| !is_distinct));
                let (flow, keys) =
                    selected.map_err(|diagnostic| diagnostic.at(select.select_token.0.span))?;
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
            SetExpr::SetOperation { op, .. } => return Err(Diagnostic::unsupported(op)),
            _ => return Err(Diagnostic::unsupported("a query that is not a SELECT")),
        };
        self.bodies.pop();
        Ok(planned)
    }

    fn distinct(&mut self, mut flow: Flow, as_table: bool) -> Planned {
        if flow.is_stream() && as_table {
            let (mut aggregation, mut columns) =
                (Aggregation::new(&flow), std::mem::take(&mut flow.columns));
            for column in &mut columns {
                column.term = aggregation.add_key(column.term.clone())?;
            }
            flow = aggregation.finish(flow, self)?;
            flow.columns = columns;
        } else {
            let keys = flow.columns.iter().map(|column| column.term.clone()).collect();
            self.first_of_each(&mut flow, keys, false)?;
        }
        Ok(flow)
    }

    /// Lets only the first row with each of the values of `terms` pass.
    pub fn first_of_each(
        &mut self,
        flow: &mut Flow,
        terms: Vec<Term>,
        within_watermark: bool,
    ) -> Planned<()> {
        let exprs = terms.iter().map(|term| canonical_key("DISTINCT", term.expr.clone()));
        let exprs = exprs.collect::<Planned<Vec<_>>>()?;
        let field =
            |(term, expr): (&Term, &Expr)| Term { expr: expr.clone(), ..term.clone() }.field();
        let key_fields = terms.iter().zip(&exprs).map(field).collect();
        let keys: Vec<Slot> = exprs.into_iter().map(|expr| flow.slot_of(expr)).collect();
        if !flow.is_stream() {
            let keys =
                keys.into_iter().map(|slot| SortKey { slot, descending: false, nulls_first: true });
            return self.sort(
                flow,
                Sort { keys: keys.collect(), distinct: true, ..Sort::default() },
                "DISTINCT after an aggregate",
            );
        }
        // A key that is the time itself cannot come again once that is late.
        let among_keys = terms.iter().find_map(|it| {
            flow.timed.get(&it.fingerprint).filter(|_| it.expr.data_type.is_temporal())
        });
        let timed = match (among_keys, within_watermark) {
            (Some(timed), _) => Some((timed.clone(), 0)),
            (None, false) => None,
            (None, true) => {
                let timed = flow.timed.values().next().ok_or_else(|| {
                    Diagnostic::new("WITHIN WATERMARK needs a source or view with a WATERMARK")
                })?;
                Some((timed.clone(), timed.delay))
            }
        };
        let expiry = timed.map(|(timed, window)| {
            self.require_punctual(flow, &timed);
            (flow.slot_of(timed.time), window.saturating_add(timed.lag).saturating_add(1))
        });
        let distinct = Distinct { keys, expiry, key_fields, branch: self.branch() };
        flow.pass_through(Operator::Distinct(distinct), None);
        Ok(())
    }

    fn sort(&mut self, flow: &mut Flow, sort: Sort, clause: &'static str) -> Planned<()> {
        match flow.rows {
            Rows::Table => {}
            Rows::Groups(_) => self.needs_table = Some(clause),
            Rows::Stream => {
                let diagnostic = Diagnostic::new(format!(
                    "{clause} needs an aggregate, since a stream has no end"
                ));
                return Err(diagnostic.help("add GROUP BY, and write a complete table"));
            }
        }
        flow.pass_through(Operator::Sort(sort), None);
        Ok(())
    }
}

/// What follows LIMIT or OFFSET.
fn count(written: &ast::Expr) -> Planned<usize> {
    let number = written.to_string().parse::<u32>().map(|number| number as usize);
    number
        .map_err(|_| Diagnostic::new("a number of rows must be a whole number").at(written.span()))
}

/// The rows of both, under the names of the first.
fn union(mut sides: [Flow; 2]) -> Planned {
    let [a, b] = sides.each_ref().map(|side| side.columns.len());
    if a != b {
        return Err(Diagnostic::new(format!(
            "one side of UNION has {a} columns, and the other {b}"
        )));
    }
    if discriminant(&sides[0].rows) != discriminant(&sides[1].rows) {
        return Err(Diagnostic::new(
            "the sides of UNION must both be streams, both aggregates or both tables",
        ));
    }
    let shared = |sides: &mut [Flow; 2], pair: [Expr; 2]| -> Planned<Expr> {
        let given = pair.each_ref().map(|it| it.logical.clone());
        let (pair, common) = explained("UNION", pair.into(), widen)?;
        let pair = pair.into_iter().zip(given).map(|(it, given)| it.meaning(Form::Widen, [given]));
        let (slot, column) = sides[0].slots.reserve(&common);
        sides.iter_mut().zip(pair).for_each(|(side, expr)| side.compute(slot, expr));
        Ok(column)
    };
    let mut timed = BTreeMap::new();
    for place in 0..a {
        let [a, b] = sides.each_ref().map(|side| side.columns[place].term.clone());
        let fingerprint = format!("({} UNION {})", a.fingerprint, b.fingerprint);
        let both = sides[0]
            .timed
            .get(&a.fingerprint)
            .cloned()
            .zip(sides[1].timed.get(&b.fingerprint).cloned());
        let term = Term::new(shared(&mut sides, [a.expr, b.expr])?, fingerprint);
        let both = both.filter(|_| term.expr.data_type == types::timestamp());
        timed.extend(both.map(|(a, b)| (term.fingerprint.clone(), a.either(b, term.expr.clone()))));
        sides[0].columns[place].term = term;
    }
    sides[0].timed = timed;
    // Beside database changes, each row of a plain stream is one that is added.
    let (null, added) =
        (Expr::null(&DataType::Null), Expr::constant(Arc::new(Int64Array::from(vec![1]))));
    let hidden: [fn(&mut Flow) -> &mut Option<Expr>; 3] =
        [|it| &mut it.file, |it| &mut it.group_key, |it| &mut it.weight];
    for (column, absent) in hidden.into_iter().zip([&null, &null, &added]) {
        let pair = sides.each_mut().map(|side| column(side).take());
        if pair.iter().any(Option::is_some) {
            let pair = pair.map(|expr| expr.unwrap_or(absent.clone()));
            *column(&mut sides[0]) = Some(shared(&mut sides, pair)?);
        }
    }
    let [mut first, second] = sides;
    first.rows = first.rows.max(second.rows);
    first.unite(second);
    Ok(first)
}
