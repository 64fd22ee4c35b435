//! The clauses of a query, with its views spelled out.

use sqlparser::ast::{
    self, Distinct, Expr, GroupByExpr, JoinConstraint, JoinOperator, OrderBy, OrderByKind, Select,
    SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, TableAlias, TableFactor,
    TableWithJoins, Value, WildcardAdditionalOptions,
};
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::METADATA;
use wasmhost_core::declaration::{Kind, Name, Watermark};
use wasmhost_functions::builtins;

use super::expression::owned_star;
use super::not_on_spark;
use super::scope::{Scope, Stage};
use super::syntax::name;
use crate::bind::binder::conjuncts;
use crate::bind::label::label;
use crate::bind::{Planned, simple};
use crate::job::{Job, Target};
use crate::plan::{Plan, Query};

/// The record of a row that has none of its own.
const NO_RECORD: &str = "named_struct('source', '', 'position', 'a row', 'record', X'')";

pub struct Translator<'a> {
    job: &'a Job,
    pub plan: &'a Plan,
    pub query: &'a Query,
    /// The tables of the enclosing WITH clauses.
    common: Vec<&'a ast::Cte>,
    /// The sources that have been read, and the texts of the views.
    pub sources: Vec<usize>,
    pub views: String,
    /// How many aliases have been spelled out, and how many names made up.
    pub aliases: usize,
    names: usize,
}

/// A query, whose last column tells each row's record.
pub struct Rows {
    pub sql: String,
    record: String,
    is_table: bool,
}

impl<'a> Translator<'a> {
    pub fn new(job: &'a Job, plan: &'a Plan, query: &'a Query) -> Self {
        let (common, sources, views) = (Vec::new(), Vec::new(), String::new());
        Self { job, plan, query, common, sources, views, aliases: 0, names: 0 }
    }

    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("wasmhost_{}", self.names)
    }

    pub fn query(&mut self, query: &'a ast::Query) -> Planned<Rows> {
        let outer = self.common.len();
        self.common.extend(query.with.iter().flat_map(|with| &with.cte_tables));
        let mut rows = self.body(&query.body, query.order_by.as_ref())?;
        self.common.truncate(outer);
        rows.sql.extend(query.limit_clause.iter().map(ToString::to_string));
        Ok(rows)
    }

    fn body(&mut self, body: &'a SetExpr, order: Option<&OrderBy>) -> Planned<Rows> {
        let mut rows = match body {
            SetExpr::Select(select) => return self.select(select, order),
            SetExpr::Query(inner) => {
                let inner = self.query(inner)?;
                Rows { sql: format!("({})", inner.sql), ..inner }
            }
            SetExpr::SetOperation { left, set_quantifier, right, .. } => {
                let (left, right) = (self.body(left, None)?, self.body(right, None)?);
                if !left.is_table && *set_quantifier != SetQuantifier::All {
                    return Err(not_on_spark("UNION without ALL on a stream"));
                }
                Rows { sql: format!("{} UNION {set_quantifier} {}", left.sql, right.sql), ..left }
            }
            other => return Err(not_on_spark(format!("`{other}`"))),
        };
        rows.sql += &self.order(order, &mut Scope::default(), Stage::Beyond)?;
        Ok(rows)
    }

    fn select(&mut self, select: &'a Select, order: Option<&OrderBy>) -> Planned<Rows> {
        let mut scope = Scope::default();
        select.from.iter().try_for_each(|from| self.joins(from, &mut scope))?;
        let is_table = scope.record.is_none();
        let stage = if is_table { Stage::AsItIs } else { Stage::Rows };
        for view in &select.lateral_views {
            let generator = self.expression(&view.lateral_view, &mut scope, stage)?;
            let view = ast::LateralView {
                lateral_view: super::syntax::verbatim(scope.with_stars(&generator)),
                ..view.clone()
            };
            scope.from += &view.to_string();
        }
        let mut clauses = self.filter(select.selection.as_ref(), &mut scope, stage)?;

        let items = select.projection.iter().filter_map(plain_item);
        let items = items.filter(|(expr, _)| !self.is_generator(expr));
        scope.aliases = items.map(|(expr, name)| (name.to_lowercase(), expr)).collect();
        let mut record = scope.record.clone().unwrap_or(NO_RECORD.into());
        let fingerprints = self.query.notes.keys.get(&select.select_token.0.span);
        let stage = if fingerprints.is_some() { Stage::Beyond } else { stage };
        if let Some(fingerprints) = fingerprints {
            let keys;
            (keys, record) = self.group_by(select, fingerprints, &mut scope)?;
            clauses += &keys;
        }

        let mut columns = Vec::new();
        for item in &select.projection {
            columns.push(self.item(item, &mut scope, stage)?);
        }
        // Here Spark finds the aliases by itself.
        scope.aliases.clear();
        if let Some(condition) = &select.having {
            clauses += &format!(" HAVING {}", self.expression(condition, &mut scope, stage)?);
        }
        clauses += &self.order(order, &mut scope, stage)?;
        if let Some(Distinct::On(_)) = select.distinct {
            return Err(not_on_spark("DISTINCT ON"));
        }
        // Only now is it known what a star must leave out.
        let columns = columns.into_iter().zip(&select.projection);
        let columns = columns.map(|(sql, item)| sql.unwrap_or_else(|| star(item, &scope)));
        let (distinct, record) = match select.distinct {
            Some(Distinct::Distinct) => ("DISTINCT ", NO_RECORD),
            _ => ("", record.as_str()),
        };
        let own = self.fresh_name();
        let (columns, from) = (Vec::from_iter(columns).join(", "), &scope.from);
        let sql = format!("SELECT {distinct}{columns}, {record} AS {own} FROM {from}{clauses}");
        Ok(Rows { sql: scope.with_stars(&sql), record: own, is_table })
    }

    fn is_generator(&self, expr: &Expr) -> bool {
        matches!(self.builtin(expr), Some(builtins::Kind::Generator(_)))
    }

    /// `None` for a star.
    fn item(
        &mut self,
        item: &SelectItem,
        scope: &mut Scope<'a>,
        stage: Stage,
    ) -> Planned<Option<String>> {
        let (expr, names) = match item {
            SelectItem::UnnamedExpr(expr) if self.is_generator(expr) => (expr, String::new()),
            SelectItem::ExprWithAliases { expr, aliases } => {
                (expr, format!(" AS ({})", listed(aliases)))
            }
            _ if let Some((expr, own)) = plain_item(item) => (expr, format!(" AS {}", name(&own))),
            _ => return Ok(None),
        };
        // Spark leaves it out then, and so it rejects nothing.
        let is_unused =
            stage == Stage::Rows && self.query.notes.is_unused(ast::Spanned::span(expr));
        Ok(Some(
            self.expression(expr, scope, if is_unused { Stage::AsItIs } else { stage })? + &names,
        ))
    }

    fn filter(
        &mut self,
        condition: Option<&'a Expr>,
        scope: &mut Scope<'a>,
        stage: Stage,
    ) -> Planned<String> {
        let (mut all, mut plain) = (Vec::new(), None);
        for part in condition.into_iter().flat_map(conjuncts) {
            if let Expr::InSubquery { expr, subquery, .. } = part {
                let (value, Rows { sql, record, .. }) =
                    (self.expression(expr, scope, stage)?, self.query(subquery)?);
                all.push(format!("({value}) IN (SELECT * EXCEPT ({record}) FROM ({sql}))"));
            } else {
                let right = Expr::Nested(part.clone().into());
                plain = Some(match plain {
                    Some(left) => Expr::BinaryOp {
                        left: Box::new(left),
                        op: ast::BinaryOperator::And,
                        right: right.into(),
                    },
                    None => right,
                });
            }
        }
        all.extend(plain.map(|plain| self.expression(&plain, scope, stage)).transpose()?);
        Ok(if all.is_empty() { String::new() } else { format!(" WHERE {}", all.join(" AND ")) })
    }

    /// The clause, and what stands for a group's record: its keys as Kafka is given them.
    fn group_by(
        &mut self,
        select: &Select,
        fingerprints: &[String],
        scope: &mut Scope<'a>,
    ) -> Planned<(String, String)> {
        let selected = Vec::from_iter(select.projection.iter().map(plain_item));
        let is_total =
            |kind| matches!(kind, builtins::Kind::Aggregate(_) | builtins::Kind::Generator(_));
        let keys = match &select.group_by {
            GroupByExpr::Expressions(keys, _) => keys.clone(),
            GroupByExpr::All(_) if self.query.notes.groups_by_column_all => {
                return Err(not_on_spark("GROUP BY a column named `all` without backticks"));
            }
            GroupByExpr::All(_) => (1..)
                .zip(&selected)
                .filter(|(_, it)| {
                    it.as_ref().is_none_or(|(it, _)| !self.calls(it, scope, is_total))
                })
                .map(|(place, _): (usize, _)| Expr::value(Value::Number(place.to_string(), false)))
                .collect(),
        };
        let (mut written, mut texts) = (Vec::new(), Vec::new());
        for (key, fingerprint) in keys.iter().zip(fingerprints) {
            let place = key.to_string().parse::<usize>().ok();
            let meant = match place.map(|place| selected.iter().take(place).cloned().collect()) {
                Some::<Option<Vec<_>>>(Some(items)) => items.last().map_or(key, |(expr, _)| expr),
                Some(None) => return Err(not_on_spark("GROUP BY the place of a column after `*`")),
                None => key,
            };
            let sql = self.expression(meant, scope, Stage::Keys)?;
            // Spelled out, a constant would pass for a place.
            let is_short = place.is_some() || matches!(key, Expr::Identifier(_));
            written.push(if is_short { key.to_string() } else { sql.clone() });
            let is_window = matches!(self.builtin(meant), Some(builtins::Kind::Window(_)));
            let text = format!("CAST({} AS STRING)", if is_window { label(meant) } else { sql });
            texts.push((fingerprint, text));
        }
        texts.sort();
        texts.dedup_by_key(|(fingerprint, _)| *fingerprint);
        let text = match Vec::from_iter(texts.into_iter().map(|(_, text)| text)).as_slice() {
            [] => "'[]'".into(),
            [only] => format!(r"coalesce({only}, '\u0000')"),
            several => format!("to_json(array({}))", several.join(", ")),
        };
        let source = super::syntax::string(&self.plan.sources[self.query.first_source()].text);
        let record = format!(
            "named_struct('source', {source}, 'position', 'a group', 'record', binary({text}))"
        );
        let clause = written.into_iter().reduce(|all, key| format!("{all}, {key}"));
        Ok((clause.map_or(String::new(), |keys| format!(" GROUP BY {keys}")), record))
    }

    fn order(
        &mut self,
        order: Option<&OrderBy>,
        scope: &mut Scope<'a>,
        stage: Stage,
    ) -> Planned<String> {
        let Some(mut order) = order.cloned() else { return Ok(String::new()) };
        if let OrderByKind::Expressions(keys) = &mut order.kind {
            for key in keys {
                key.expr = super::syntax::verbatim(self.expression(&key.expr, scope, stage)?);
            }
        }
        Ok(format!(" {order}"))
    }

    fn joins(&mut self, from: &'a TableWithJoins, scope: &mut Scope<'a>) -> Planned<()> {
        let (sql, record) = self.relation(&from.relation, &mut scope.hidden)?;
        (scope.from, scope.record) = (sql, record);
        for join in &from.joins {
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) => ("INNER", on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ("LEFT", on),
                JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => ("LEFT SEMI", on),
                JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => ("LEFT ANTI", on),
                _ => return Err(not_on_spark("this join")),
            };
            let constraint = match constraint {
                JoinConstraint::On(on) => format!("ON {}", self.expression(on, scope, Stage::On)?),
                JoinConstraint::Using(keys) => format!("USING ({})", listed(keys)),
                _ => return Err(not_on_spark("this join")),
            };
            let mut hidden = Vec::new();
            let (sql, record) = self.relation(&join.relation, &mut hidden)?;
            if matches!(kind, "INNER" | "LEFT") {
                scope.hidden.append(&mut hidden);
            }
            scope.from += &format!(" {kind} JOIN {sql} {constraint}");
            scope.record = scope.record.take().or(record);
        }
        Ok(())
    }

    /// One item of FROM, and the column of its records unless it is a table. Notes its `hidden`
    /// columns.
    fn relation(
        &mut self,
        relation: &'a TableFactor,
        hidden: &mut Vec<(String, String)>,
    ) -> Planned<(String, Option<String>)> {
        let (rows, watermark, owner, alias) = match relation {
            TableFactor::Table { name, alias, .. } => {
                let name = simple(name)?;
                let (rows, watermark) = self.named(&name)?;
                (rows, self.watermark(&name, watermark), name.text, alias)
            }
            TableFactor::Derived { subquery, alias, .. } => {
                (self.query(subquery)?, String::new(), self.fresh_name(), alias)
            }
            _ => return Err(not_on_spark("a join in brackets").at(ast::Spanned::span(relation))),
        };
        let Rows { sql, record, is_table } = renamed(rows, alias.as_ref());
        let owner = alias.as_ref().map_or(owner, |alias| alias.name.value.clone());
        hidden.push((owner.to_lowercase(), record.clone()));
        if let TableFactor::Table { name, .. } = relation
            && self.has_metadata(&simple(name)?)
        {
            hidden.push((owner.to_lowercase(), METADATA.into()));
        }
        // Spark moves no filter past one that may vary, so records that are dropped still move the
        // watermark.
        let sql = match watermark.as_str() {
            "" => sql,
            _ => format!("SELECT * FROM ({sql}){watermark} WHERE spark_partition_id() >= 0"),
        };
        Ok((format!("({sql}) AS {}", name(&owner)), (!is_table).then_some(record)))
    }

    fn has_metadata(&self, name: &Name) -> bool {
        let mut sources = self.job.declared(Kind::Source);
        sources.any(|it| {
            it.name.key() == name.key() && it.wants_metadata && !it.abilities.has_messages
        })
    }

    fn named(&mut self, wanted: &Name) -> Planned<(Rows, Option<&'a Watermark>)> {
        let is_it = |name: &str| name.to_lowercase() == wanted.key();
        let common = self.common.iter().rposition(|it| is_it(&it.alias.name.value));
        let view = self.job.statements.iter().find_map(|it| match &it.target {
            Target::View(name, watermark) if is_it(&name.text) => {
                Some((&it.query, watermark.as_deref()))
            }
            _ => None,
        });
        let (query, watermark, alias) = match (common.map(|at| self.common[at]), view) {
            (Some(common), _) => (&*common.query, None, Some(&common.alias)),
            (None, Some((query, watermark))) => {
                self.views += &format!("; {query}");
                self.views.extend(watermark.map(|it| it.column.key()));
                (query, watermark, None)
            }
            (None, None) => return self.stored(wanted),
        };
        // It sees only the WITH names that stood before it.
        let later = self.common.split_off(common.unwrap_or(0));
        let rows = self.query(query)?;
        self.common.extend(later);
        Ok((renamed(rows, alias), watermark))
    }

    fn stored(&mut self, wanted: &Name) -> Planned<(Rows, Option<&'a Watermark>)> {
        for (kind, word) in [(Kind::Source, "source"), (Kind::Table, "table")] {
            let mut all = self.job.declared(kind).enumerate();
            let Some((at, found)) = all.find(|(_, it)| it.name.key() == wanted.key()) else {
                continue;
            };
            let (record, is_table) = (self.fresh_name(), kind == Kind::Table);
            if !is_table && !self.sources.contains(&at) {
                self.sources.push(at);
            }
            let sql = format!(
                "SELECT * EXCEPT (wasmhost_record), wasmhost_record AS {record} FROM wasmhost_{word}_{at}"
            );
            return Ok((Rows { sql, record, is_table }, found.watermark.as_ref()));
        }
        Err(Diagnostic::new(format!("there is no source, table or view `{wanted}`")))
    }

    /// The clause for the watermark of `owner`, if the query forgets anything by it.
    fn watermark(&self, owner: &Name, watermark: Option<&Watermark>) -> String {
        let Some(Watermark { column, .. }) = watermark else { return String::new() };
        let wanted = format!("{}.{}", owner.key(), column.key());
        let used = self.query.watermarks.iter().find(|used| used.name == wanted);
        used.map_or(String::new(), |used| {
            format!(
                " WATERMARK {} DELAY OF INTERVAL {} MICROSECONDS",
                name(&column.text),
                used.delay
            )
        })
    }
}

/// An item of SELECT that has one name, with that.
fn plain_item(item: &SelectItem) -> Option<(&Expr, String)> {
    match item {
        SelectItem::UnnamedExpr(expr) => Some((expr, label(expr))),
        SelectItem::ExprWithAlias { expr, alias } => Some((expr, alias.value.clone())),
        _ => None,
    }
}

fn star(item: &SelectItem, scope: &Scope) -> String {
    let except = |options: &WildcardAdditionalOptions| {
        let lists = options.opt_except.iter();
        let names =
            lists.flat_map(|it| [&it.first_element].into_iter().chain(&it.additional_elements));
        names.map(|it| name(&it.value)).collect()
    };
    match item {
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(owner),
            options,
        ) => owned_star(owner, scope, except(options)),
        SelectItem::Wildcard(options) => scope.star(None, except(options)),
        other => other.to_string(),
    }
}

/// With the names of columns that `alias` lists, if it does.
fn renamed(rows: Rows, alias: Option<&TableAlias>) -> Rows {
    let Some(alias) = alias.filter(|alias| !alias.columns.is_empty()) else { return rows };
    let names = listed(alias.columns.iter().map(|column| &column.name));
    Rows {
        sql: format!("SELECT * FROM ({}) AS renamed({names}, {})", rows.sql, rows.record),
        ..rows
    }
}

fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
