//! `CREATE FUNCTION`, as it was written.

use std::fmt;

use arrow::datatypes::DataType;
use sqlparser::ast;
use wasmhost_core::declaration::Name;
use wasmhost_core::types;

/// The name of the one plugin that holds all of a job's functions in Python.
pub const PYTHON_PLUGIN: &str = "(python functions)";

/// `CREATE FUNCTION`.
#[derive(Debug, Clone)]
pub struct FunctionDeclaration {
    /// What queries call it.
    pub name: Name,
    /// The name and the type of each.
    pub parameters: Vec<(Name, DataType)>,
    /// What follows `RETURNS`. A function in Python always has it.
    pub returns: Option<DataType>,
    /// What it computes.
    pub body: FunctionBody,
}

/// What a function of the job computes.
#[derive(Debug, Clone)]
pub enum FunctionBody {
    /// The expression after `RETURN`.
    Sql(Box<ast::Expr>),
    /// The statements between `$$` and `$$`.
    Python {
        /// Exactly as it was written: `${NAME}` is not replaced.
        code: String,
        /// The line of the job's text on which `code` begins.
        line: u64,
    },
}

/// Checkpoints hold a hash of this, so its form must not change. A body in Python is left out,
/// since an edit to it counts as a new version of a plugin does.
impl fmt::Display for FunctionDeclaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters =
            self.parameters.iter().map(|(name, of)| format!("{name} {}", types::name(of)));
        write!(f, "{}({})", self.name, Vec::from_iter(parameters).join(", "))?;
        if let Some(returns) = &self.returns {
            write!(f, " RETURNS {}", types::name(returns))?;
        }
        match &self.body {
            FunctionBody::Sql(body) => write!(f, " RETURN {body}"),
            FunctionBody::Python { .. } => Ok(()),
        }
    }
}
