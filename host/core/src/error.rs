//! Errors, sorted by who must act.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::time::Duration;

use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Location, Span};

/// The result of anything that can stop a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a job did not start, or stopped. A bad record is never one of these.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job, its plugins or its checkpoint cannot be used as given: its author must act.
    #[error("{}", .0.iter().map(|diagnostic| diagnostic.message.as_str()).collect::<Vec<_>>().join("; "))]
    Unusable(Vec<Diagnostic>),
    /// Something in the checkpoint is not as it was written. Trying again will not help.
    #[error(
        "the checkpoint is damaged: {0}; restore a backup and rebuild its sinks, or move it away \
         and pass --start-over=replace to compute all outputs again"
    )]
    Damaged(String),
    /// The machine let the job down: its operator must act, and can then restart it.
    #[error("{0}")]
    Failed(String),
    /// As [`Failed`](Self::Failed), for an error of the system, a library or a service.
    #[error("{message}")]
    External {
        /// All that a user is told, with the cause in it.
        message: String,
        /// The error underneath.
        #[source]
        cause: Cause,
        /// Whether waiting may cure it.
        is_transient: bool,
    },
    /// Whoever was reading standard output has gone.
    #[error("standard output was closed")]
    OutputClosed,
    /// The job was asked to stop while it was waiting for something. Nobody need act.
    #[error("stopped")]
    Stopped,
    /// Some values are too large to compute together. A pipeline then takes fewer records at a
    /// time.
    #[error(
        "it makes a value of over {} MiB, or values of over {} MiB together",
        crate::memory::MAX_BYTES >> 20,
        crate::memory::MAX_RECORD_BYTES >> 20
    )]
    TooLarge,
    /// A call has used up this much time. Whoever set the limit fails the row.
    #[error("takes over {:.1} s of processor time", .0.as_secs_f64())]
    TooSlow(Duration),
    /// One of our own assumptions does not hold.
    #[error("internal error, please report it: {0}")]
    Internal(String),
}

impl Error {
    /// An error that reads "`what`: `cause`", and that waiting will not cure.
    pub fn caused(what: impl Display, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self::External { message: format!("{what}: {cause}"), cause, is_transient: false }
    }

    /// As [`caused`](Self::caused), for an error that waiting may cure.
    pub fn transient(what: impl Display, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self::External { message: format!("{what}: {cause}"), cause, is_transient: true }
    }

    /// Whether waiting may cure it, as when a service cannot be reached.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::External { is_transient: true, .. })
    }

    /// Whether the job's operator must act on it: it is `Failed` or `External`.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::External { .. })
    }

    /// Puts "`place`: " before the message of a [failure](Self::is_failure), and keeps its cause.
    pub fn within(mut self, place: impl Display) -> Self {
        if let Self::Failed(message) | Self::External { message, .. } = &mut self {
            *message = format!("{place}: {message}");
        }
        self
    }
}

/// One thing that is wrong with a job.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// Where it is in the job's text, if it is there.
    pub span: Option<Span>,
    /// What to do about it.
    pub help: Option<String>,
    /// It may only follow from another, and is not told beside one.
    is_echo: bool,
}

impl Diagnostic {
    /// A diagnostic with no place and no remedy yet.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, help: None, is_echo: false }
    }

    /// Refuses a feature by name.
    pub fn unsupported(what: impl Display) -> Self {
        Self::new(format!("{what} is not supported"))
    }

    /// Places it in the text, unless it has a place already: the first is the most exact.
    pub fn at(mut self, span: Span) -> Self {
        self.span = self.span.or((span != Span::empty()).then_some(span));
        self
    }

    /// Marks it as one that may only follow from another, if that is so.
    pub fn echo_if(self, is_echo: bool) -> Self {
        Self { is_echo, ..self }
    }

    /// Adds the remedy.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Offers the valid name that is nearest to `given`, or all of them if they are few.
    pub fn suggest<'a>(self, given: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        let valid: Vec<&str> = valid.into_iter().collect();
        match valid.iter().copied().min_by_key(|name| distance(given, name)) {
            Some(name) if is_near(given, name) => self.help(format!("did you mean `{name}`?")),
            Some(_) if valid.len() <= MAX_CHOICES => {
                self.help(format!("the choices are `{}`", valid.join("`, `")))
            }
            _ => self,
        }
    }
}

/// A longer list, as that of all functions, helps nobody. The options of a CSV source are fewer.
const MAX_CHOICES: usize = 48;

fn distance(a: &str, b: &str) -> usize {
    // It takes time and memory by the product of the lengths.
    let [a, b] = [a, b].map(|name| name[..name.floor_char_boundary(200)].to_lowercase());
    strsim::damerau_levenshtein(&a, &b)
}

/// Whether `given` could be a slip for `name`.
pub fn is_near(given: &str, name: &str) -> bool {
    distance(given, name) <= given.len().div_ceil(3)
}

/// Gathers diagnostics, so that one attempt reports all of them.
#[derive(Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Nobody reads more, and a file of data that is given as a job has millions.
    pub const MAX: usize = 100;

    /// Notes one more, unless it is known: a view's are found wherever it is used.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        let alike = self.0.iter().filter(|it| it.is_echo == diagnostic.is_echo);
        if alike.count() < Self::MAX && !self.0.contains(&diagnostic) {
            self.0.push(diagnostic);
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives the value, or notes the diagnostics of an unusable job. Other errors are passed on.
    pub fn absorb<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(Error::Unusable(all)) => {
                all.into_iter().for_each(|diagnostic| self.push(diagnostic))
            }
            other => return other.map(Some),
        }
        Ok(None)
    }

    /// Gives the value, or notes why there is none.
    pub fn check<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.push(diagnostic)).ok()
    }

    /// Fails if any were noted. They are told in the order of the job's text.
    pub fn finish(mut self) -> Result<()> {
        if self.0.iter().any(|diagnostic| !diagnostic.is_echo) {
            self.0.retain(|diagnostic| !diagnostic.is_echo);
        }
        self.0.sort_by_key(|diagnostic| diagnostic.span.map(|span| span.start));
        if self.0.is_empty() { Ok(()) } else { Err(Error::Unusable(self.0)) }
    }
}

/// Says what was being done, and to which path, when the system refused.
pub trait IoContext<T> {
    /// `action` completes "cannot …", as in `doing("create", path)`.
    fn doing(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            Error::caused(format_args!("cannot {action} {}", path.display()), cause)
        })
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Unusable(vec![diagnostic])
    }
}

#[cfg(feature = "sqlite")]
impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        use rusqlite::ffi::{SQLITE_CORRUPT, SQLITE_IOERR_DATA, SQLITE_NOTADB};
        match cause.sqlite_extended_error_code() {
            Some(SQLITE_IOERR_DATA) => Self::Damaged("a page is not as it was written".into()),
            Some(SQLITE_CORRUPT | SQLITE_NOTADB) => Self::Damaged(cause.to_string()),
            _ => Self::caused("cannot use the checkpoint", cause),
        }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        match cause {
            arrow::error::ArrowError::OffsetOverflowError(_) => Self::TooLarge,
            _ => Self::Internal(cause.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::Internal(cause.to_string())
    }
}

impl From<ParserError> for Diagnostic {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            return Diagnostic::new("the query is nested too deeply");
        };
        let text = text.replace("Expected:", "expected").replace("found: EOF", "found the end");
        let text = text.replace("found:", "found");
        // sqlparser gives the place only as words within its message.
        let placed = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            let at = Location::new(line.parse().ok()?, column.parse().ok()?);
            Some(Diagnostic::new(message).at(at.span_to(at)))
        });
        placed.unwrap_or_else(|| Diagnostic::new(text))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn an_error_of_the_system_keeps_its_cause_under_any_prefix() {
        let refused = io::Result::<()>::Err(io::ErrorKind::StorageFull.into());
        let error = refused.doing("write", Path::new("a")).unwrap_err().within("checkpoint c");
        assert_eq!(error.to_string(), "checkpoint c: cannot write a: no storage space");
        let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::StorageFull));
        assert!(!error.is_transient());
    }
}
