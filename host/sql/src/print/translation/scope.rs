//! The FROM clause of one SELECT, with the lateral views that its expressions add to it.

use sqlparser::ast::Expr;

/// Stands for a `*` among a function's arguments, until it is known what that must leave out.
/// No literal has it, since they are escaped.
pub const STAR: &str = "\0";

/// Which rows an expression is computed for, and so what can be done when it fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Those of a stream. One that fails is rejected.
    Rows,
    /// The same, for a key of GROUP BY.
    Keys,
    /// Those of a stream, in the ON of a join. Only what a plugin refuses is rejected.
    On,
    /// Groups, or the items of an array in a lambda. No lateral view can reach them.
    Beyond,
    /// Those of a table, which a failure spoils, or none, since nothing uses the expression.
    AsItIs,
}

/// An expression that has been moved into a lateral view.
struct Moved {
    sql: String,
    guard: Option<String>,
    column: String,
    is_key: bool,
}

#[derive(Default)]
pub struct Scope<'a> {
    pub from: String,
    /// The column that tells a row's record, unless there are only tables.
    pub record: Option<String>,
    /// The columns that `*` must leave out, each with the name of what it belongs to.
    pub hidden: Vec<(String, String)>,
    /// The selected columns so far, by their names in lower case.
    pub aliases: Vec<(String, &'a Expr)>,
    moved: Vec<Moved>,
}

impl Scope<'_> {
    /// The column that has `sql` already, for all rows that pass `guard`.
    pub fn find(&self, sql: &str, guard: Option<&str>, stage: Stage) -> Option<String> {
        let mut reached = self.moved.iter().filter(|it| match stage {
            Stage::Beyond | Stage::Keys => it.is_key,
            _ => true,
        });
        let same =
            |it: &&Moved| it.sql == sql && it.guard.as_deref().is_none_or(|it| Some(it) == guard);
        reached.find(same).map(|it| it.column.clone())
    }

    /// Adds a `column` for `sql`. `array` holds its value, or is empty if the row is to go.
    pub fn add(
        &mut self,
        column: &str,
        array: &str,
        sql: String,
        guard: Option<&str>,
        stage: Stage,
    ) {
        let array = self.with_stars(array);
        self.from += &match stage {
            // A lateral view could stand only after all joins.
            Stage::On => format!(" JOIN LATERAL explode({array}) AS {column}({column})"),
            _ => format!(" LATERAL VIEW explode({array}) {column} AS {column}"),
        };
        self.hidden.push((column.into(), column.into()));
        let (guard, is_key) = (guard.map(String::from), stage == Stage::Keys);
        self.moved.push(Moved { sql, guard, column: column.into(), is_key });
    }

    /// `*`, or that of an `owner`, without our own columns and without those of `except`.
    pub fn star(&self, owner: Option<&str>, mut except: Vec<String>) -> String {
        let hidden = self.hidden.iter().filter(|(its, _)| owner.is_none_or(|owner| owner == its));
        except.extend(hidden.map(|(_, column)| column.clone()));
        if except.is_empty() { "*".into() } else { format!("* EXCEPT ({})", except.join(", ")) }
    }

    pub fn with_stars(&self, sql: &str) -> String {
        sql.replace(STAR, &self.star(None, Vec::new()))
    }
}
