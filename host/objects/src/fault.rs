//! What a failed request means, in words that hold no secret.
//!
//! The library's message is never passed on, if it is of a request. It has the URL, which may be
//! signed, and the store's answer, which may quote a session token. Yet only that message gives the
//! status and the store's code.

use std::error::Error as _;

use object_store::Error;

/// The codes that waiting may cure, though their status does not say so.
const TRANSIENT_CODES: [&str; 7] = [
    "ConditionalRequestConflict",
    "InternalError",
    "OperationAborted",
    "PendingCopyOperation",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
];

/// Where each cloud's client asks for credentials when it has been given none.
const METADATA_PATHS: [&str; 3] = ["/latest/api/token", "/metadata/identity/", "/computeMetadata/"];

#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    /// The object is not there, or is not the version that the request named.
    Mismatch,
    Transient(String),
    Permanent(String),
}

impl Fault {
    pub fn of(error: &Error) -> Self {
        let message = error.to_string();
        let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
        let status = between("non-2xx status code: ", ":");
        let code = between("<Code>", "</Code>");
        let answer = match (status, code) {
            (Some(status), Some(code)) => format!("it answers {status} ({code})"),
            (status, code) => format!("it answers {}", status.or(code).unwrap_or_default()),
        };
        match (error, status.and_then(|it| it.get(..3)?.parse().ok()), code) {
            (_, _, Some("NoSuchBucket" | "ContainerNotFound")) => {
                Self::Permanent("there is no such bucket".into())
            }
            (_, _, Some(code)) if TRANSIENT_CODES.contains(&code) => Self::Transient(answer),
            (Error::NotFound { .. } | Error::Precondition { .. }, ..) => Self::Mismatch,
            (Error::AlreadyExists { .. }, ..) => Self::Mismatch,
            (_, Some(408 | 429 | 500 | 502..), _) => Self::Transient(answer),
            (_, Some(401 | 403), _) => {
                Self::Permanent(format!("{answer}; check the credentials, and what they may do"))
            }
            (_, Some(_), _) | (_, _, Some(_)) => Self::Permanent(answer),
            _ => Self::without_an_answer(error, &message),
        }
    }

    fn without_an_answer(error: &Error, message: &str) -> Self {
        let causes = std::iter::successors(error.source(), |cause| (*cause).source());
        let root = causes.last().map_or(message.into(), ToString::to_string);
        if METADATA_PATHS.iter().any(|path| message.contains(path)) {
            let cause = "no credentials are set, and the cloud's metadata service gives none";
            Self::Transient(format!("{cause}: {root}"))
        } else if root.contains("URL scheme is not allowed") {
            let cause = "its endpoint is plain HTTP, which needs AWS_ALLOW_HTTP=true or the like";
            Self::Permanent(cause.into())
        } else if message.contains("HTTP error: ") && !message.contains("builder error") {
            Self::Transient(root)
        } else {
            Self::Permanent(root)
        }
    }
}
