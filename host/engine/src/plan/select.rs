//! Prepares the clauses of a query for DataFusion, and refuses those that a stream cannot have.
//!
//! `*` and `USING` are spelled out here. Left to itself DataFusion loses how names were written,
//! and after `LEFT JOIN … USING` may pick the table's key, which is NULL where nothing matched.

use std::collections::HashSet;

use datafusion_sql::sqlparser::ast::{
    BinaryOperator, Distinct, Expr, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator,
    LateralView, ObjectName, ObjectNamePart, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, Spanned, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins, Value, WildcardAdditionalOptions,
};

use super::desugar::{Desugar, fold};
use super::label::label;
use crate::Mistake;
use crate::job::{Name, Span};

/// A column that FROM brings into a query.
#[derive(Clone)]
struct Visible {
    /// The name or alias of what it belongs to, in lower case.
    owner: String,
    /// Its name, as it was written.
    name: String,
    /// It is the second copy of a `USING` key, which a plain `*` leaves out.
    repeated: bool,
}

impl Visible {
    fn column(&self) -> Expr {
        Expr::CompoundIdentifier(
            [&self.owner, &self.name].map(|part| fold(&Ident::new(part))).into(),
        )
    }

    fn is(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }
}

fn refuse(features: &[(bool, &str)], span: Span) -> Result<(), Mistake> {
    match features.iter().find(|(present, _)| *present) {
        Some((_, feature)) => Err(Mistake::unsupported(feature).at(span)),
        None => Ok(()),
    }
}

impl Desugar<'_> {
    /// Rewrites `query`, and gives the names of its columns as they were written.
    pub fn query(&mut self, query: &mut Query) -> Result<Vec<String>, Mistake> {
        refuse(
            &[(query.order_by.is_some(), "ORDER BY")],
            query.order_by.as_ref().map_or(Span::empty(), Spanned::span),
        )?;
        refuse(
            &[
                (query.limit_clause.is_some() || query.fetch.is_some(), "LIMIT"),
                (query.with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
                (!query.locks.is_empty() || query.for_clause.is_some(), "FOR"),
            ],
            Span::empty(),
        )?;
        let outer = self.common_tables.len();
        for common in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let names = self.query(&mut common.query)?;
            let names = rename(names, &mut common.alias)?;
            self.common_tables.push((common.alias.name.value.clone(), names));
        }
        let names = match query.body.as_mut() {
            SetExpr::Select(select) => {
                self.select(select).map_err(|mistake| mistake.at(select.select_token.0.span))
            }
            SetExpr::Query(inner) => self.query(inner),
            SetExpr::SetOperation { op, .. } => Err(Mistake::unsupported(op)),
            _ => Err(Mistake::unsupported("a query that is not a SELECT")),
        };
        self.common_tables.truncate(outer);
        names
    }

    fn select(&mut self, select: &mut Select) -> Result<Vec<String>, Mistake> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) =
            &select.group_by;
        refuse(
            &[
                (
                    select.distinct.as_ref().is_some_and(|kind| *kind != Distinct::All),
                    "SELECT DISTINCT",
                ),
                (select.into.is_some(), "SELECT INTO"),
                (select.qualify.is_some(), "QUALIFY"),
                (!select.named_window.is_empty(), "WINDOW"),
                (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
                (select.prewhere.is_some(), "PREWHERE"),
                (!select.connect_by.is_empty(), "CONNECT BY"),
                (!modifiers.is_empty(), "GROUP BY with ROLLUP, CUBE or GROUPING SETS"),
            ],
            Span::empty(),
        )?;
        let [from] = select.from.as_mut_slice() else {
            let mistake = Mistake::new("FROM must name one source, or one chain of joins");
            return Err(mistake.help("join a table with `JOIN … ON` or `JOIN … USING`"));
        };
        let mut visible = self.joins(from)?;
        self.shared_keys = shared_keys(&visible);
        for view in std::mem::take(&mut select.lateral_views) {
            visible.push(self.lateral_view(from, view)?);
        }

        let mut columns = Vec::new();
        for item in std::mem::take(&mut select.projection) {
            columns.extend(self.item(item, &visible)?);
        }
        let mut seen = HashSet::new();
        if let Some((_, name)) =
            columns.iter().find(|(_, name)| !seen.insert(name.value.to_lowercase()))
        {
            let mistake = Mistake::new(format!("two columns are called `{}`", name.value));
            return Err(mistake.at(name.span).help("rename one with AS, or join with USING"));
        }

        if let Some(condition) = &mut select.selection {
            *condition = self.condition(condition)?;
        }
        let mut keys = Vec::new();
        if let GroupByExpr::Expressions(exprs, _) = &mut select.group_by {
            for key in exprs {
                // A bare number is the place of a column, and DataFusion must see it as one.
                if !matches!(key, Expr::Value(value) if matches!(value.value, Value::Number(..))) {
                    *key = self.expr(key)?;
                }
                keys.push(key.clone());
            }
        }
        if let Some(condition) = &mut select.having {
            // In HAVING an alias hides a column of its name, unless that column is a key.
            let aliases =
                columns.iter().map(|(expr, name)| (Expr::Identifier(fold(name)), expr.clone()));
            self.aliases = aliases.filter(|(name, _)| !keys.contains(name)).collect();
            *condition = self.condition(condition)?;
            self.aliases.clear();
        }

        let names = columns.iter().map(|(_, name)| name.value.clone()).collect();
        let items = columns
            .into_iter()
            .map(|(expr, name)| SelectItem::ExprWithAlias { expr, alias: fold(&name) });
        select.projection = items.collect();
        Ok(names)
    }

    /// The columns that one item of SELECT stands for, each with its name.
    fn item(
        &mut self,
        item: SelectItem,
        visible: &[Visible],
    ) -> Result<Vec<(Expr, Ident)>, Mistake> {
        match item {
            SelectItem::ExprWithAlias { expr, alias } => Ok(vec![(self.expr(&expr)?, alias)]),
            SelectItem::UnnamedExpr(expr) => {
                Ok(vec![(self.expr(&expr)?, Ident::with_span(expr.span(), label(&expr)))])
            }
            SelectItem::Wildcard(options) => {
                star(visible.iter().filter(|column| !column.repeated).collect(), &options)
            }
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(owner),
                options,
            ) => {
                let owner = simple(&owner)?;
                match visible
                    .iter()
                    .filter(|column| column.owner == owner.key())
                    .collect::<Vec<_>>()
                {
                    none if none.is_empty() => Err(Mistake::new(format!(
                        "`{owner}.*` needs a source, table or view of that name in FROM"
                    ))
                    .at(owner.span)),
                    columns => star(columns, &options),
                }
            }
            other => Err(Mistake::unsupported(format!("`{other}`")).at(other.span())),
        }
    }

    fn joins(&mut self, from: &mut TableWithJoins) -> Result<Vec<Visible>, Mistake> {
        let mut left = self.relation(&mut from.relation)?;
        for Join { relation, join_operator: operator, .. } in &mut from.joins {
            let span = relation.span();
            let mut right = self.relation(relation)?;
            if let Some(clash) = right.iter().find(|r| left.iter().any(|l| l.owner == r.owner)) {
                let mistake = Mistake::new(format!("`{}` is in FROM twice", clash.owner));
                return Err(mistake.at(span).help("give one an alias"));
            }
            match operator {
                JoinOperator::Semi(on) => *operator = JoinOperator::LeftSemi(on.clone()),
                JoinOperator::Anti(on) => *operator = JoinOperator::LeftAnti(on.clone()),
                _ => {}
            }
            let (constraint, widens) = match operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) => (on, true),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (on, true),
                JoinOperator::LeftSemi(on) | JoinOperator::LeftAnti(on) => (on, false),
                _ => {
                    let mistake = Mistake::unsupported("a right, full or cross join").at(span);
                    return Err(mistake.help("a join is INNER, LEFT, LEFT SEMI or LEFT ANTI"));
                }
            };
            let condition = match constraint {
                JoinConstraint::On(condition) => condition.clone(),
                JoinConstraint::Using(keys) => equate(keys, &mut left, &mut right)?,
                _ => return Err(Mistake::new("a join needs ON or USING").at(span)),
            };
            self.shared_keys = shared_keys(&[left.as_slice(), &right].concat());
            *constraint = JoinConstraint::On(self.condition(&condition)?);
            left.extend(right.into_iter().filter(|_| widens));
        }
        Ok(left)
    }

    fn relation(&mut self, relation: &mut TableFactor) -> Result<Vec<Visible>, Mistake> {
        let (own_name, names, alias) = match relation {
            TableFactor::Table { name: path, alias, args: None, sample: None, .. } => {
                let name = simple(path)?;
                *path = vec![fold(&Ident::with_span(name.span, &name.text))].into();
                let names = match self.common_tables.iter().rfind(|(key, _)| *key == name.key()) {
                    Some((_, names)) => names.clone(),
                    None => {
                        let fields = self.catalog.relation(&name)?.schema.fields();
                        fields.iter().map(|field| field.name().clone()).collect()
                    }
                };
                (name.key(), names, alias)
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None, .. } => {
                let names = self.query(subquery)?;
                // DataFusion can tell its columns from others only if it has a name.
                self.subqueries += 1;
                let name = format!("(subquery {})", self.subqueries);
                alias.get_or_insert(named(Ident::new(&name), Vec::new()));
                (name, names, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joins(table_with_joins);
            }
            other => {
                return Err(Mistake::unsupported(format!("`{other}` in FROM")).at(other.span()));
            }
        };
        let (names, owner) = match alias {
            Some(alias) => (rename(names, alias)?, alias.name.value.clone()),
            None => (names, own_name),
        };
        Ok(names
            .into_iter()
            .map(|name| Visible { owner: owner.clone(), name, repeated: false })
            .collect())
    }

    /// Turns `from LATERAL VIEW generator` into `(from CROSS APPLY generator)`, for the catalog to
    /// plan, and gives the column that it adds.
    fn lateral_view(
        &mut self,
        from: &mut TableWithJoins,
        view: LateralView,
    ) -> Result<Visible, Mistake> {
        let owner = simple(&view.lateral_view_name)?;
        let name = match view.lateral_col_alias.as_slice() {
            [] => Ident::new("col"),
            [name] => name.clone(),
            _ => return Err(Mistake::new("LATERAL VIEW explode gives one column").at(owner.span)),
        };
        let expr = self.generator(&view.lateral_view, view.outer)?;
        let column = TableAliasColumnDef { name: fold(&name), data_type: None };
        let alias = Some(named(fold(&Ident::new(&owner.text)), vec![column]));
        let relation = TableFactor::TableFunction { expr, alias };
        let apply = Join { relation, global: false, join_operator: JoinOperator::CrossApply };
        let nest =
            |inner| TableFactor::NestedJoin { table_with_joins: Box::new(inner), alias: None };
        let applied = TableWithJoins { relation: nest(from.clone()), joins: vec![apply] };
        *from = TableWithJoins { relation: nest(applied), joins: Vec::new() };
        Ok(Visible { owner: owner.key(), name: name.value, repeated: false })
    }
}

/// The condition that `USING` stands for. As in Spark, its keys then come first and stand once.
fn equate(
    keys: &[ObjectName],
    left: &mut Vec<Visible>,
    right: &mut [Visible],
) -> Result<Expr, Mistake> {
    let binary =
        |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
    let mut equalities = Vec::new();
    for key in keys.iter().rev() {
        let name = simple(key)?;
        let find = |side: &[Visible]| {
            let mut places =
                (0..side.len()).filter(|at| !side[*at].repeated && side[*at].is(&name.text));
            places.next().filter(|_| places.next().is_none()).ok_or_else(|| {
                let mistake =
                    Mistake::new(format!("each side of the join needs one column `{name}`"));
                mistake
                    .at(name.span)
                    .suggest(&name.text, side.iter().map(|column| column.name.as_str()))
            })
        };
        let (shared, copy) = (left.remove(find(left)?), &mut right[find(right)?]);
        equalities.push(binary(shared.column(), BinaryOperator::Eq, copy.column()));
        left.insert(0, shared);
        copy.repeated = true;
    }
    let all = equalities.into_iter().reduce(|a, b| binary(a, BinaryOperator::And, b));
    all.ok_or_else(|| Mistake::new("USING needs a column"))
}

/// The bare names that mean one column only because `USING` has hidden the other.
fn shared_keys(visible: &[Visible]) -> Vec<(Expr, Expr)> {
    let keys = visible.iter().filter(|copy| copy.repeated).filter_map(|copy| {
        let mut shown = visible.iter().filter(|column| !column.repeated && column.is(&copy.name));
        let shared = shown.next().filter(|_| shown.next().is_none())?;
        Some((Expr::Identifier(fold(&Ident::new(&copy.name))), shared.column()))
    });
    keys.collect()
}

fn star(
    mut columns: Vec<&Visible>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<(Expr, Ident)>, Mistake> {
    let except = options.opt_except.iter();
    for name in except
        .flat_map(|names| [&names.first_element].into_iter().chain(&names.additional_elements))
    {
        if columns.extract_if(.., |column| column.is(&name.value)).count() == 0 {
            return Err(Mistake::new(format!("there is no column `{}`", name.value)).at(name.span));
        }
    }
    let name = |column: &Visible| Ident::with_span(options.wildcard_token.0.span, &column.name);
    Ok(columns.into_iter().map(|column| (column.column(), name(column))).collect())
}

/// Folds an alias, and gives the names that it leaves the columns with.
fn rename(names: Vec<String>, alias: &mut TableAlias) -> Result<Vec<String>, Mistake> {
    let given: Vec<String> = alias.columns.iter().map(|column| column.name.value.clone()).collect();
    if !given.is_empty() && given.len() != names.len() {
        let message =
            format!("`{}` has {} columns, not {}", alias.name.value, names.len(), given.len());
        return Err(Mistake::new(message).at(alias.name.span));
    }
    alias.name = fold(&alias.name);
    alias.columns.iter_mut().for_each(|column| column.name = fold(&column.name));
    Ok(if given.is_empty() { names } else { given })
}

fn named(name: Ident, columns: Vec<TableAliasColumnDef>) -> TableAlias {
    TableAlias { explicit: true, name, columns, at: None }
}

/// A name of one part.
pub fn simple(path: &ObjectName) -> Result<Name, Mistake> {
    match path.0.as_slice() {
        [ObjectNamePart::Identifier(name)] => Ok(name.clone().into()),
        _ => Err(Mistake::unsupported(format!("the dotted name `{path}`")).at(path.span())),
    }
}
