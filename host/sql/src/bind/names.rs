//! What a name within an expression refers to, and the fields and items that follow it.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, AccessExpr, Ident, ObjectName, Subscript};
use wasmhost_core::connector::{METADATA, message_fields};
use wasmhost_core::declaration::{Name, Span};
use wasmhost_core::output::CHANGE_TYPE;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::expr::{Expr, Form, Node};
use wasmhost_functions::syntax::MAX_EXPRESSION_DEPTH;

use super::Planned;
use super::binder::{Binder, applied, operator, too_deep};
use super::flow::{Term, part_of_fingerprint};
use super::scope::{self, Column, Reach};

/// What a name means if both a column and an alias have it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Prefer {
    #[default]
    Columns,
    /// The column only if it is a key of GROUP BY.
    Keys,
    Aliases,
}

impl Binder<'_, '_> {
    /// A column, a lambda's parameter or an alias, and perhaps fields of it.
    pub fn column(&mut self, path: &[Ident]) -> Planned<Term> {
        let variable = self.variables.iter().rfind(|it| it.is(&path[0].value));
        let alias = self.aliases.iter().find(|it| it.is(&path[0].value));
        let is_preferred = |it: &&Column| {
            self.prefer == Prefer::Aliases
                && (path.len() == 1 || it.term.expr.data_type.is_nested())
        };
        let column = match (variable.or(alias.filter(is_preferred)), alias) {
            (Some(_), _) => None,
            (None, Some(_)) if self.prefer == Prefer::Keys => {
                let is_key = |it: &Column| {
                    self.aggregation
                        .as_ref()
                        .is_some_and(|all| all.key(&it.term.fingerprint).is_some())
                };
                scope::find(self.columns, path).ok().flatten().filter(|(it, _)| is_key(it))
            }
            _ => scope::find(self.columns, path)?,
        };
        let span = path[0].span.union(&path[path.len() - 1].span);
        let (term, fields) = match (column, variable.or(alias)) {
            (Some((column, fields)), _) => (self.read(column, span), fields),
            (None, Some(other)) => {
                self.totals_used +=
                    usize::from(self.total_aliases.contains(&other.term.fingerprint));
                (other.term.clone(), &path[1..])
            }
            (None, None) if let Some((column, fields)) = scope::find(&self.outer, path)? => {
                self.reads_outer = true;
                (column.term.clone(), &path[path.len() - fields.len()..])
            }
            (None, None) => return Ok(self.unknown(self.no_such_column(path).at(span))),
        };
        fields.iter().try_fold(self.keyed(term), |whole, name| self.field(whole, &name.value))
    }

    fn no_such_column(&self, path: &[Ident]) -> Diagnostic {
        let mut diagnostic = scope::unknown(self.columns, path);
        if !self.call_path.is_empty() {
            diagnostic.message += ": the body of a function sees only its parameters";
            return diagnostic;
        }
        let (name, catalog) = (path[path.len() - 1].value.to_lowercase(), self.planner.catalog);
        let has_messages = self.planner.read.iter().any(|(it, _)| catalog.parses_messages(*it));
        if has_messages && message_fields().find(&name).is_some() {
            return diagnostic
                .help(format!("with `format`, a message's own is `{METADATA}.{name}`"));
        }
        diagnostic
    }

    pub fn touch(&mut self, column: &Expr, name: Name) {
        if let Node::Column(slot) = column.node {
            self.touched.push((slot, name));
        }
    }

    pub fn read(&mut self, column: &Column, span: Span) -> Term {
        if column.reach == Reach::ByName && column.is(CHANGE_TYPE) {
            self.planner.findings.as_events.insert(column.name.span);
        }
        self.touch(&column.term.expr, Name { span, ..column.name.clone() });
        self.keyed(column.term.clone())
    }

    fn field(&self, whole: Term, name: &str) -> Planned<Term> {
        self.planner.catalog.budget.add_expression(&whole.expr)?;
        // A map's keys differ by letter case, and a struct's fields do not.
        let is_map = types::map_parts(&whole.expr.data_type).is_some();
        let name = if is_map { name.into() } else { name.to_lowercase() };
        let part = match &whole.expr.data_type {
            DataType::Struct(fields) => part_of_fingerprint(&name, fields),
            _ => name.clone(),
        };
        let expr = applied(Form::Field(name.clone()), &name, vec![whole.expr], |mut one| {
            wasmhost_functions::field(one.remove(0), &name)
        })?;
        Ok(self.keyed(Term::new(expr, format!("{}.{part}", whole.fingerprint))))
    }

    /// `root.a[0].b`, where `root.a` may be a column of a table as well as a field of a column.
    pub fn access(&mut self, root: &ast::Expr, mut steps: &[AccessExpr]) -> Planned<Term> {
        let mut whole = match root {
            ast::Expr::Identifier(first) => {
                let mut path = vec![first.clone()];
                while let [AccessExpr::Dot(ast::Expr::Identifier(next)), rest @ ..] = steps {
                    path.push(next.clone());
                    steps = rest;
                }
                self.column(&path)?
            }
            _ => self.term(root)?,
        };
        if steps.len() > MAX_EXPRESSION_DEPTH {
            return Err(too_deep());
        }
        for step in steps {
            whole = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => self.field(whole, &name.value)?,
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let item = operator("[]", vec![whole, self.term(index)?])?;
                    self.keyed(item)
                }
                other => return Err(Diagnostic::unsupported(format!("`{other}`"))),
            };
        }
        Ok(whole)
    }

    /// What `*` stands for, or `owner.*`, where that may be a struct too.
    pub fn star(&mut self, owner: Option<&ObjectName>) -> Planned<Vec<Column>> {
        let path: Vec<Ident> =
            owner.iter().flat_map(|it| &it.0).filter_map(|part| part.as_ident().cloned()).collect();
        let is_meant = |column: &&Column| match path.as_slice() {
            [] => column.reach == Reach::Any,
            [owner] => column.reach != Reach::ByName && column.owner == owner.value.to_lowercase(),
            _ => false,
        };
        let columns: Vec<&Column> = self.columns.iter().filter(is_meant).collect();
        if path.is_empty() || !columns.is_empty() {
            let budget = &self.planner.catalog.budget;
            columns.iter().try_for_each(|it| budget.add_expression(&it.term.expr))?;
            return Ok(columns
                .into_iter()
                .map(|it| Column::new(it.name.clone(), self.read(it, Span::empty())))
                .collect());
        }
        let whole = self.column(&path)?;
        self.fields(whole)
    }

    /// The fields of a struct, as columns.
    pub fn fields(&self, whole: Term) -> Planned<Vec<Column>> {
        let DataType::Struct(fields) = &whole.expr.data_type else {
            return Err(Diagnostic::new(format!(
                "`.*` cannot take {}",
                types::name(&whole.expr.data_type)
            )));
        };
        fields
            .iter()
            .map(|it| Ok(Column::new(Name::new(it.name()), self.field(whole.clone(), it.name())?)))
            .collect()
    }
}
