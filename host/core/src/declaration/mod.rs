//! What a job says of one source, table or sink: its name, columns and options.

mod abilities;
mod options;
pub mod secrets;
mod unread;

use std::fmt;

use arrow::datatypes::SchemaRef;
use sqlparser::ast;
pub use sqlparser::tokenizer::{Location, Span};

pub use self::abilities::Abilities;
pub use self::options::{OptionReader, Setting, count, flag, one_of, substitute};
pub use self::unread::UnreadFields;

/// The connector of the source that reads standard input.
pub const STANDARD_INPUT: &str = "stdin";

/// The source that a SELECT without FROM reads, and its connector.
pub const ONE_ROW: &str = "(one row)";

/// The option that names a column for the fields that no other takes.
pub const RESCUED_COLUMN: &str = "rescuedDataColumn";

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
    /// What its connector and its format can do. All is false until the registry has resolved it.
    pub abilities: Abilities,
    /// Its options, but for `outputMode`.
    pub options: Vec<Setting>,
    /// A sink's `outputMode`, if it gives one.
    pub mode: Option<OutputMode>,
    /// It is a source, and the job asks which files its records came from.
    pub wants_metadata: bool,
    /// The columns of its `PRIMARY KEY`, if it has one.
    pub primary_key: Vec<Name>,
    /// A source's `WATERMARK`, if it has one.
    pub watermark: Option<Watermark>,
    /// Where a source's format notes the fields that it finds and no column takes.
    pub unread: UnreadFields,
}

impl Declaration {
    /// One with no columns and no options.
    pub fn new(kind: Kind, name: Name, connector: Name) -> Self {
        Self {
            kind,
            name,
            columns: None,
            connector,
            abilities: Abilities::default(),
            options: Vec::new(),
            mode: None,
            wants_metadata: false,
            primary_key: Vec::new(),
            watermark: None,
            unread: UnreadFields::default(),
        }
    }

    /// Whether its records are changes to a table of a database. A source of those has the columns
    /// of [`changelog_schema`](crate::connector::changelog_schema).
    pub fn is_changelog(&self) -> bool {
        self.abilities.is_changelog
    }

    /// The option of this name, in any letter case.
    pub fn option(&self, name: &str) -> Option<&Setting> {
        self.options.iter().find(|setting| setting.key.text.eq_ignore_ascii_case(name))
    }
}

/// `WATERMARK FOR column AS column - delay`.
#[derive(Debug, Clone)]
pub struct Watermark {
    /// The column that has the event time.
    pub column: Name,
    /// How far the watermark stays behind the newest event time.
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
    /// The name of the option.
    pub const OPTION: &str = "outputMode";
    /// The option's values.
    pub const NAMES: &[(&str, Self)] =
        &[("append", Self::Append), ("update", Self::Update), ("complete", Self::Complete)];
}

impl fmt::Display for OutputMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
