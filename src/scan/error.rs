//! What ends a scan of a cluster. A part that cannot be read does not: it becomes an error in the report.

use cluster::ApiError;

#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there is no {0}")]
    NotFound(String),
    #[error("no rule judges the type {word:?}. Choose from {}; for a file, use -f", known.join(", "))]
    UnknownType { word: String, known: Vec<String> },
    #[error("TYPE/NAME needs one type and one namespace: use -n, not -A")]
    AmbiguousName,
}
