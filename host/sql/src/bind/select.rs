//! One SELECT: its columns, WHERE, GROUP BY and HAVING, and the keys of its ORDER BY.

use sqlparser::ast::{
    self, Distinct, GroupByExpr, OrderBy, OrderByKind, OrderByOptions, OrderBySort, Select,
    SelectItem, SelectItemQualifiedWildcardKind, Spanned,
};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Name;
use wasmhost_functions::syntax::dialect::WITHIN_WATERMARK;

use super::aggregation::{Aggregation, first_missing};
use super::binder::{Binder, canonical_key, conjuncts};
use super::flow::{Flow, Names, Term};
use super::label::label;
use super::names::Prefer;
use super::query::Planner;
use super::scope::{self, Column, Reach, except, rename};
use super::time::SESSION;
use super::{Planned, refuse};
use crate::plan::SortKey;

impl<'a> Planner<'a> {
    pub fn select(
        &mut self,
        select: &'a Select,
        order: Option<&OrderBy>,
    ) -> Planned<(Flow, Option<Vec<SortKey>>)> {
        let mut flow = self.rows(select)?;
        self.window(&mut flow, select)?;
        let visible = std::mem::take(&mut flow.columns);
        let mut aggregation = self.group_by(select, &visible, &mut flow)?;
        let session = visible.iter().find(|it| it.reach == Reach::ByName && it.is(SESSION));
        aggregation.session = session.map(|it| it.term.fingerprint.clone());

        let mut binder = Binder::new(self, &visible, "SELECT").reading(&flow);
        binder.may_scan = true;
        binder.aggregation = Some(aggregation);
        let columns =
            binder.items(&select.projection, &mut flow.brought)?.into_iter().map(|(it, _)| it);
        let columns: Vec<Column> = columns.collect();
        binder.planner.catalog.budget.add_select(columns.len(), visible.len())?;
        (binder.may_scan, binder.prefer) = (false, Prefer::Keys);
        let having =
            select.having.as_ref().map(|condition| binder.condition(condition)).transpose()?;
        let keys = order.map(|order| binder.sort_keys(order, &columns)).transpose()?;

        binder.prefer = Prefer::Aliases;
        let on =
            if let Some(Distinct::On(keys)) = &select.distinct { keys.as_slice() } else { &[] };
        let is_mark = |key: &&ast::Expr| match key {
            ast::Expr::Identifier(name) => name.value == WITHIN_WATERMARK,
            _ => false,
        };
        let distinct = on
            .iter()
            .filter(|key| !is_mark(key))
            .map(|key| binder.term(key).map(|it| binder.define(it)));
        let distinct = distinct.collect::<Planned<Vec<_>>>()?;

        let Binder { aggregation, later, touched, .. } = binder;
        self.window = None;
        let aggregation = aggregation.filter(Aggregation::is_needed);
        if !later.scans.is_empty() && (aggregation.is_some() || !flow.is_stream()) {
            return Err(Diagnostic::unsupported("OVER on a table, or with or after an aggregate"));
        }
        if let Some(aggregation) = aggregation {
            let computed = later.columns.iter().map(|(slot, expr)| (Some(*slot), expr));
            let available =
                aggregation.filled().into_iter().chain(later.explosion.as_ref().map(|it| it.1));
            let missing = first_missing(
                computed.chain(having.iter().map(|it| (None, it))),
                available.collect(),
            );
            if let Some((_, name)) = touched.iter().find(|(slot, _)| Some(*slot) == missing) {
                let message = format!("`{name}` must be in GROUP BY, or within an aggregate");
                return Err(Diagnostic::new(message).at(name.span));
            }
            flow = aggregation.finish(flow, self)?;
        } else if session.is_some() {
            return Err(Diagnostic::new(format!("`{SESSION}` must be a key of GROUP BY")));
        } else if having.is_some() {
            return Err(Diagnostic::new("HAVING needs GROUP BY or an aggregate"));
        }
        later.add_to(&mut flow, having.zip(select.having.as_ref()));
        flow.columns = columns;
        if !on.is_empty() {
            self.first_of_each(&mut flow, distinct, on.iter().any(|key| is_mark(&key)))?;
        }
        Ok((flow, keys))
    }

    /// The rows that FROM and WHERE leave.
    fn rows(&mut self, select: &'a Select) -> Planned {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) =
            &select.group_by;
        refuse(&[
            (select.into.is_some(), "SELECT INTO"),
            (select.top.is_some(), "TOP"),
            (select.qualify.is_some(), "QUALIFY"),
            (!select.named_window.is_empty(), "WINDOW"),
            (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!select.cluster_by.is_empty(), "CLUSTER BY"),
            (!select.sort_by.is_empty(), "SORT BY"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (!modifiers.is_empty(), "GROUP BY with ROLLUP, CUBE or GROUPING SETS"),
        ])?;
        let [from] = select.from.as_slice() else {
            let diagnostic = Diagnostic::new("FROM must name one source, or one chain of joins");
            return Err(diagnostic.help("join a table with `JOIN … ON` or `JOIN … USING`"));
        };
        let mut flow = self.joins(from, select.selection.as_ref())?;
        select.lateral_views.iter().try_for_each(|view| self.lateral_view(&mut flow, view))?;
        for condition in select.selection.iter().flat_map(conjuncts) {
            if let ast::Expr::InSubquery { expr, subquery, negated: false } = condition {
                flow = self
                    .among(flow, expr, subquery)
                    .map_err(|diagnostic| diagnostic.at(expr.span()))?;
                continue;
            }
            let bound =
                Binder::new(self, &flow.columns, "WHERE").reading(&flow).condition(condition)?;
            flow.filter(bound, condition);
        }
        Ok(flow)
    }

    fn group_by(
        &mut self,
        select: &Select,
        visible: &[Column],
        flow: &mut Flow,
    ) -> Planned<Aggregation> {
        let mut aggregation = Aggregation::new(flow);
        let all = vec![ast::Expr::Identifier("all".into())];
        let written = match &select.group_by {
            GroupByExpr::Expressions(none, _) if none.is_empty() => return Ok(aggregation),
            GroupByExpr::Expressions(keys, _) => Some(keys),
            // As in Spark, a column of that name comes first.
            GroupByExpr::All(_) if visible.iter().any(|column| column.is("all")) => Some(&all),
            GroupByExpr::All(_) => None,
        };
        // A key may be one of the columns, so those are bound here as they would be without keys.
        let trial = Aggregation::new(flow);
        let mut binder = Binder::new(self, visible, "GROUP BY").reading(flow);
        binder.aggregation = Some(trial);
        let columns = binder.items(&select.projection, &mut Names::default())?;
        let plain = |(column, is_plain): &(Column, bool)| is_plain.then(|| column.term.clone());
        binder.aggregation = None;
        binder.aliases.retain(|alias| {
            columns
                .iter()
                .any(|it| plain(it).is_some_and(|it| it.fingerprint == alias.term.fingerprint))
        });

        let key = |key: &ast::Expr| match place(key, columns.len())? {
            Some(place) => plain(&columns[place]).ok_or_else(|| {
                Diagnostic::new("an aggregate or a generator cannot be a key").at(key.span())
            }),
            None => binder.term(key),
        };
        let keys: Vec<Term> = match written {
            Some(keys) => keys.iter().map(key).collect::<Planned<_>>()?,
            None => columns.iter().filter_map(plain).collect(),
        };
        binder.later.columns.into_iter().for_each(|(slot, expr)| flow.compute(slot, expr));
        keys.into_iter().try_for_each(|key| aggregation.add_key(key).map(drop))?;
        Ok(aggregation)
    }
}

/// The place among so many columns that a bare number stands for.
fn place(key: &ast::Expr, columns: usize) -> Planned<Option<usize>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) = key
    else {
        return Ok(None);
    };
    let place = digits.parse::<usize>().ok().filter(|number| (1..=columns).contains(number));
    place
        .map(|number| Some(number - 1))
        .ok_or_else(|| Diagnostic::new(format!("there is no column number {digits}")).at(*span))
}

impl Binder<'_, '_> {
    /// The columns of a SELECT, each with whether it is free of aggregates and generators.
    fn items(&mut self, items: &[SelectItem], brought: &mut Names) -> Planned<Vec<(Column, bool)>> {
        let mut all = Vec::new();
        for item in items {
            let (expr, names) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases.as_slice()),
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    let owner = match item {
                        SelectItem::QualifiedWildcard(
                            SelectItemQualifiedWildcardKind::ObjectName(path),
                            _,
                        ) => Some(path),
                        SelectItem::Wildcard(_) => None,
                        _ => {
                            return Err(
                                Diagnostic::unsupported(format!("`{item}`")).at(item.span())
                            );
                        }
                    };
                    let columns =
                        except(self.star(owner).map_err(|it| it.at(item.span()))?, options)?;
                    all.extend(
                        columns
                            .into_iter()
                            .map(|it| (Column::new(it.name, self.define(it.term)), true)),
                    );
                    continue;
                }
            };
            let totals = self.totals_used;
            let (mut columns, is_generated) = match self.generator(expr, false, brought)? {
                Some(columns) => (columns, true),
                None => {
                    let (name, term) =
                        (Name { text: label(expr), span: expr.span() }, self.term(expr)?);
                    (vec![Column::new(name, self.define(term))], false)
                }
            };
            rename(&mut columns, names.iter())?;
            let is_plain = !is_generated && self.totals_used == totals;
            if !is_generated {
                self.total_aliases.extend((!is_plain).then(|| columns[0].term.fingerprint.clone()));
                self.aliases.push(columns[0].clone());
            }
            all.extend(columns.into_iter().map(|column| (column, is_plain)));
        }
        Ok(all)
    }

    /// The keys of an ORDER BY that follows these `columns`.
    pub fn sort_keys(&mut self, order: &OrderBy, columns: &[Column]) -> Planned<Vec<SortKey>> {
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
        let key = |(term, options): (Term, &OrderByOptions)| {
            let expr = canonical_key("ORDER BY", term.expr)?;
            let (slot, descending) = (
                self.later.slot_of(expr, &self.planner.slots),
                options.sort == Some(OrderBySort::Desc),
            );
            Ok(SortKey {
                slot,
                descending,
                nulls_first: options.nulls_first.unwrap_or(!descending),
            })
        };
        keys.into_iter().map(key).collect()
    }
}
