//! A job as its author wrote it: plugins, functions, sources, tables, sinks and queries.

mod function;
mod lines;
mod one_row;
mod parameters;
mod parse;
pub mod secrets;

use std::collections::HashSet;

use sqlparser::ast;
use wasmhost_core::declaration::{Declaration, Kind, Name, Setting, Span, Watermark};

pub use self::function::{FunctionBody, FunctionDeclaration, PYTHON_PLUGIN};
pub use self::parse::distinct;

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
    /// The name and the value of each of its parameters.
    parameters: Vec<(String, String)>,
    /// Its text asks which files records came from.
    names_files: bool,
    /// The words of the statements that could not be parsed, in lower case.
    unparsed: HashSet<String>,
}

impl Job {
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

/// `CREATE PLUGIN`.
#[derive(Debug, Clone)]
pub struct PluginDeclaration {
    /// The path of its file.
    pub file: Name,
    /// The hash of the only version that may run, if it is pinned.
    pub sha256: Option<Name>,
    /// Its settings.
    pub options: Vec<Setting>,
    /// What it may reach outside the sandbox.
    pub grants: Vec<Setting>,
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
