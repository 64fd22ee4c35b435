//! A job as its author wrote it: plugins, functions, sources, tables, sinks and queries.

mod dialect;
mod function;
mod keywords;
mod lines;
mod options;
mod parse;
pub mod secrets;
mod tokens;

use std::collections::HashSet;
use std::fmt;

use arrow::datatypes::SchemaRef;
pub(crate) use dialect::WITHIN_WATERMARK;
pub use function::{FunctionBody, FunctionDeclaration, PYTHON_PLUGIN};
use lines::Lines;
pub use options::{OptionReader, Setting, count, flag, format, one_of};
pub(crate) use parse::data_type;
use sqlparser::ast;
pub use sqlparser::tokenizer::{Location, Span};

use crate::{Diagnostics, Result};

/// The statements of a job file.
#[derive(Debug, Default)]
pub struct Job {
    /// What `CREATE PLUGIN` names.
    pub plugins: Vec<PluginDeclaration>,
    /// What `CREATE FUNCTION` declares, in order.
    pub functions: Vec<FunctionDeclaration>,
    /// Sources, tables and sinks.
    pub declarations: Vec<Declaration>,
    /// Views, inserts and bare selects, in order.
    pub statements: Vec<Statement>,
    /// Its text asks which files records came from.
    names_files: bool,
    /// The words of the statements that could not be parsed, in lower case.
    unparsed: HashSet<String>,
}

impl Job {
    /// Parses a job. `environment` gives the value of `${NAME}` in an option. A statement that
    /// cannot be parsed is noted in `diagnostics`, and left out.
    pub fn parse(
        text: &str,
        environment: &dyn Fn(&str) -> Option<String>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        parse::job(text, environment, diagnostics)
    }

    /// Whether a statement that was left out has this word, and so may have declared it.
    pub(crate) fn has_lost(&self, word: &str) -> bool {
        self.unparsed.contains(word)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.unparsed.is_empty()
    }

    /// Adds declarations ahead of those that it has.
    pub fn declare_first(&mut self, mut declarations: Vec<Declaration>) {
        for declaration in &mut declarations {
            declaration.wants_metadata = self.names_files && declaration.kind == Kind::Source;
        }
        self.declarations.splice(..0, declarations);
    }

    /// The sinks that some INSERT names.
    pub fn written(&self) -> impl Iterator<Item = &Declaration> {
        self.declared(Kind::Sink).filter(|sink| {
            let mut targets = self.statements.iter().map(|statement| &statement.target);
            targets
                .any(|target| matches!(target, Target::Sink(name) if name.key() == sink.name.key()))
        })
    }

    /// The declarations of one kind, in order.
    pub fn declared(&self, kind: Kind) -> impl Iterator<Item = &Declaration> {
        self.declarations.iter().filter(move |declaration| declaration.kind == kind)
    }
}

/// A name as it was written, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    /// Its spelling.
    pub text: String,
    /// Its place in the job's text.
    pub span: Span,
}

impl Name {
    /// A name that comes from elsewhere than the job's text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), span: Span::empty() }
    }

    /// The form in which names are compared, since letter case does not count.
    pub fn key(&self) -> String {
        self.text.to_lowercase()
    }
}

impl From<ast::Ident> for Name {
    fn from(ident: ast::Ident) -> Self {
        Self { text: ident.value, span: ident.span }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `CREATE PLUGIN`.
#[derive(Debug, Clone)]
pub struct PluginDeclaration {
    /// The path of its file.
    pub file: Name,
    /// The hash of the only version that may run, if it is pinned.
    pub sha256: Option<Name>,
    /// Its settings.
    pub options: Vec<Setting>,
}

/// What a declaration declares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A stream of records.
    Source,
    /// Rows that joins look up.
    Table,
    /// Where rows go.
    Sink,
}

/// `CREATE SOURCE`, `CREATE TABLE` or `CREATE SINK`.
#[derive(Debug, Clone)]
pub struct Declaration {
    /// Which of the three it is.
    pub kind: Kind,
    /// What queries call it.
    pub name: Name,
    /// Its columns, if it lists any.
    pub columns: Option<SchemaRef>,
    /// The word after `USING`.
    pub connector: Name,
    /// Its options, but for `outputMode`.
    pub options: Vec<Setting>,
    /// A sink's `outputMode`, if it gives one.
    pub mode: Option<OutputMode>,
    /// It is a source, and the job asks which files its records came from.
    pub wants_metadata: bool,
    /// The columns of a table's `PRIMARY KEY`, if it has one.
    pub primary_key: Vec<Name>,
    pub(crate) watermark: Option<Watermark>,
}

impl Declaration {
    /// One with no columns and no options.
    pub fn new(kind: Kind, name: Name, connector: Name) -> Self {
        Self {
            kind,
            name,
            columns: None,
            connector,
            options: Vec::new(),
            mode: None,
            wants_metadata: false,
            primary_key: Vec::new(),
            watermark: None,
        }
    }

    /// Whether its records are changes to a table of a database. A source of those has the columns
    /// of [`changes_schema`](crate::connector::changes_schema).
    pub fn is_changelog(&self) -> bool {
        self.options.iter().any(|it| it.key.key() == "format" && it.value.key() == "debezium-json")
    }
}

/// `WATERMARK FOR column AS column - delay`.
#[derive(Debug, Clone)]
pub(crate) struct Watermark {
    pub column: Name,
    pub delay: Option<ast::Expr>,
}

/// Reads as in "source \`orders\`".
impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Source => "source",
            Kind::Table => "table",
            Kind::Sink => "sink",
        };
        write!(f, "{kind} `{}`", self.name)
    }
}

/// Which rows of a query's result a batch writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputMode {
    /// Each row once, as it is made.
    Append,
    /// The groups that the batch touched.
    Update,
    /// All groups.
    Complete,
}

impl OutputMode {
    const OPTION: &str = "outputMode";
    const NAMES: &[(&str, Self)] =
        &[("append", Self::Append), ("update", Self::Update), ("complete", Self::Complete)];
}

impl fmt::Display for OutputMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A query, and what is to become of its rows.
#[derive(Debug)]
pub struct Statement {
    pub(crate) target: Target,
    pub(crate) query: ast::Query,
    /// The words that begin it, for mistakes that have no better place.
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) enum Target {
    View(Name, Option<Box<Watermark>>),
    Sink(Name),
    StandardOutput,
}

impl Statement {
    /// Sends the rows of a bare `SELECT` to the sink called `sink`. Others stay as they are.
    pub fn redirect(&mut self, sink: &Name) {
        if matches!(self.target, Target::StandardOutput) {
            self.target = Target::Sink(sink.clone());
        }
    }
}
