//! The ways in which a request to the API server fails, and how callers handle the expected ones.

use std::error::Error;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error(
        "cannot reach the cluster at {server}: {cause}. Check that it is running, or choose another with --context"
    )]
    Unreachable { server: String, cause: String },
    #[error("cannot {action}: {}", explain(*.code, .message))]
    Refused {
        action: String,
        /// The HTTP status code.
        code: u16,
        message: String,
        /// For a list whose token has expired, a newer token that continues it.
        continue_token: Option<String>,
    },
    #[error("safeguards are not installed in {context}. Run `kubectl safeguards create --level Warn` to install them")]
    NotInstalled { context: String },
}

fn explain(code: u16, message: &str) -> &str {
    match code {
        ApiError::UNAUTHORIZED => "the cluster rejected your credentials (Unauthorized). Log in again",
        _ => message,
    }
}

impl ApiError {
    pub const BAD_REQUEST: u16 = 400;
    pub const UNAUTHORIZED: u16 = 401;
    pub const FORBIDDEN: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const CONFLICT: u16 = 409;
    pub const GONE: u16 = 410;
    pub const TOO_LARGE: u16 = 413;
    pub const INVALID: u16 = 422;

    pub(crate) fn refused(action: &str, code: u16, message: String) -> Self {
        Self::Refused { action: action.into(), code, message, continue_token: None }
    }

    /// Whether it has one of the status codes with which webhooks and admission policies refuse an object.
    pub fn is_from_admission(&self) -> bool {
        self.is(Self::BAD_REQUEST) || self.is(Self::FORBIDDEN) || self.is(Self::INVALID)
    }

    /// Whether the API server answered with this status code.
    pub fn is(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

/// Like controller-runtime's `IgnoreNotFound`, for any status code.
pub trait IgnoreStatus<T> {
    /// Returns `None` if the API server answered with one of these status codes.
    fn ignore_status(self, codes: &[u16]) -> Result<Option<T>, ApiError>;
}

impl<T> IgnoreStatus<T> for Result<T, ApiError> {
    fn ignore_status(self, codes: &[u16]) -> Result<Option<T>, ApiError> {
        match self {
            Err(error) if codes.iter().any(|code| error.is(*code)) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Repeats `read_and_write` until it ends in anything but a conflict, or has met too many.
pub async fn retry_on_conflict<T>(mut read_and_write: impl AsyncFnMut() -> Result<T, ApiError>) -> Result<T, ApiError> {
    const MAX_RETRIES: u64 = 30;
    for retries in 0..MAX_RETRIES {
        if let Some(outcome) = read_and_write().await.ignore_status(&[ApiError::CONFLICT])? {
            return Ok(outcome);
        }
        tokio::time::sleep(Duration::from_millis(10 * retries)).await;
    }
    read_and_write().await
}

/// An error's message followed by those of its sources, as the command line prints them.
pub fn with_causes(error: &dyn Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", with_causes(cause)),
        None => error.to_string(),
    }
}
