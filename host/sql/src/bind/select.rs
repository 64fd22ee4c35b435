//! One SELECT: its columns, WHERE, HAVING and QUALIFY, and the keys of its ORDER BY.

use sqlparser::ast::{
    self, Distinct, OrderBy, Select, SelectItem, SelectItemQualifiedWildcardKind, Spanned,
};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Name;
use wasmhost_functions::expr::Slot;
use wasmhost_functions::syntax::dialect::WITHIN_WATERMARK;

use super::aggregation::Aggregation;
use super::binder::{Binder, conjuncts};
use super::flow::{Flow, Names};
use super::group_by::tell_apart;
use super::label::label;
use super::later::Later;
use super::names::Prefer;
use super::order::Order;
use super::query::Planner;
use super::scope::{Column, Reach, except, rename};
use super::subquery::Correlation;
use super::time::SESSION;
use super::{Planned, refuse};

impl Planner<'_> {
    pub fn select(
        &mut self,
        select: &Select,
        order: Option<&OrderBy>,
    ) -> Planned<(Flow, Option<Order>)> {
        let mut correlation = self.correlation.take();
        let enclosing_window = self.window.take();
        let mut flow = self.rows(select, correlation.as_mut())?;
        tell_apart(&mut flow, select)?;
        self.window(&mut flow, select)?;
        flow.describe_columns();
        let visible = std::mem::take(&mut flow.columns);
        let mut aggregation = self.group_by(select, &visible, &mut flow)?;
        let session = visible.iter().find(|it| it.reach == Reach::ByName && it.is(SESSION));
        aggregation.session = session.map(|it| it.term.fingerprint.clone());

        let mut binder = Binder::new(self, &visible, "SELECT").reading(&flow);
        (binder.may_scan, binder.may_join) = (true, true);
        binder.windows = Some(select.named_window.clone());
        binder.aggregation = Some(aggregation);
        let items = binder.items(&select.projection, &mut flow.brought)?;
        let mut columns = Vec::from_iter(items.into_iter().map(|(column, _)| column));
        binder.planner.catalog.budget.add_select(columns.len(), visible.len())?;
        binder.may_scan = false;
        binder.group_filters(select)?;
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
        let Binder { aggregation, mut later, touched, .. } = binder;
        let window = std::mem::replace(&mut self.window, enclosing_window);

        let mut aggregation = aggregation.filter(Aggregation::is_needed);
        if let Some(aggregation) = &mut aggregation {
            check_grouping(aggregation, &later, &touched)?;
            aggregation.panes = window.and_then(|window| window.panes);
            aggregation.set_apart(&mut columns);
        } else if session.is_some() {
            return Err(Diagnostic::new(format!("`{SESSION}` must be a key of GROUP BY")));
        } else if later.having.is_some() {
            return Err(Diagnostic::new("HAVING needs GROUP BY or an aggregate"));
        }
        if let Some(correlation) = correlation.as_mut().filter(|it| it.is_used()) {
            refuse(&[(!on.is_empty(), "DISTINCT ON in a correlated subquery")])?;
            correlation.divide(aggregation.as_mut(), &mut later)?;
        }
        if let Some(aggregation) = aggregation {
            aggregation.finish(&mut flow, self)?;
        }
        later.add_to(&mut flow, self)?;
        flow.columns = columns;
        if !on.is_empty() {
            self.first_of_each(&mut flow, distinct, on.iter().any(|key| is_mark(&key)))?;
        }
        self.correlation = correlation;
        Ok((flow, keys))
    }

    /// The rows that FROM and WHERE leave.
    fn rows(&mut self, select: &Select, mut correlation: Option<&mut Correlation>) -> Planned {
        refuse(&[
            (select.into.is_some(), "SELECT INTO"),
            (select.top.is_some(), "TOP"),
            (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!select.cluster_by.is_empty(), "CLUSTER BY"),
            (!select.sort_by.is_empty(), "SORT BY"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
        ])?;
        let mut flow = self.from(&select.from, select.selection.as_ref())?;
        select.lateral_views.iter().try_for_each(|view| self.lateral_view(&mut flow, view))?;
        correlation.iter_mut().try_for_each(|correlation| correlation.enter(&mut flow))?;
        for condition in select.selection.iter().flat_map(conjuncts) {
            self.filter(&mut flow, condition, correlation.as_deref_mut())?;
        }
        Ok(flow)
    }

    /// One of the conditions of WHERE.
    fn filter(
        &mut self,
        flow: &mut Flow,
        condition: &ast::Expr,
        correlation: Option<&mut Correlation>,
    ) -> Planned<()> {
        let mut binder = Binder::new(self, &flow.columns, "WHERE").reading(flow);
        binder.may_join = true;
        binder.outer = correlation.as_ref().map_or(Vec::new(), |it| it.outer.clone());
        let test = match binder.membership(condition)? {
            true => None,
            false => Some(binder.condition(condition)?),
        };
        if let Some(correlation) = correlation.filter(|_| binder.reads_outer) {
            let has_subquery = !binder.later.joins.is_empty();
            refuse(&[(has_subquery, "a subquery within a correlated condition")])?;
            return correlation.lift(condition, &mut binder);
        }
        let later = binder.later;
        later.add_to(flow, self)?;
        test.into_iter().for_each(|test| flow.filter(test, condition));
        Ok(())
    }
}

/// Refuses a column that is named outside the keys and the aggregates.
fn check_grouping(
    aggregation: &Aggregation,
    later: &Later,
    touched: &[(Slot, Name)],
) -> Planned<()> {
    let Some(missing) = later.first_missing(aggregation.filled()) else { return Ok(()) };
    let rule = "must be in GROUP BY, or within an aggregate";
    Err(match touched.iter().find(|(slot, _)| *slot == missing) {
        Some((_, name)) => Diagnostic::new(format!("`{name}` {rule}")).at(name.span),
        None => Diagnostic::new(format!("each column that a subquery names {rule}")),
    })
}

impl Binder<'_, '_> {
    /// HAVING and QUALIFY.
    fn group_filters(&mut self, select: &Select) -> Planned<()> {
        self.prefer = Prefer::Keys;
        let windows = self.windows.take();
        let bound = |binder: &mut Self, written: &Option<ast::Expr>| {
            written.clone().map(|it| binder.condition(&it).map(|test| (test, it))).transpose()
        };
        self.later.having = bound(self, &select.having)?;
        (self.windows, self.prefer) = (windows, Prefer::Columns);
        self.later.qualify = bound(self, &select.qualify)?;
        if self.later.qualify.is_some() && self.later.windows.is_empty() {
            return Err(Diagnostic::new("QUALIFY needs a window function").help("use WHERE"));
        }
        Ok(())
    }

    /// The columns of a SELECT, each with whether it can be a key of GROUP BY.
    pub fn items(
        &mut self,
        items: &[SelectItem],
        brought: &mut Names,
    ) -> Planned<Vec<(Column, bool)>> {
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
}
