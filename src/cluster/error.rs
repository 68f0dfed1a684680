//! What goes wrong with a request, in words that name the cure.

use std::fmt;

#[derive(Debug)]
pub enum ApiError {
    Unreachable {
        server: String,
        cause: String,
    },
    /// `token` is where a listing that has expired can go on from.
    Refused {
        action: String,
        code: u16,
        message: String,
        token: String,
    },
}

impl ApiError {
    pub const FORBIDDEN: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const CONFLICT: u16 = 409;
    pub const GONE: u16 = 410;
    pub const TOO_LARGE: u16 = 413;

    pub fn is(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreachable { server, cause } => write!(
                formatter,
                "cannot reach the cluster at {server}: {cause}. Check that it is running, or choose another with \
                 --context"
            ),
            Self::Refused { action, code: 401, .. } => {
                write!(formatter, "cannot {action}: the cluster rejected your credentials (Unauthorized). Log in again")
            }
            Self::Refused { action, message, .. } => write!(formatter, "cannot {action}: {message}"),
        }
    }
}

impl std::error::Error for ApiError {}

pub trait Tolerate<T> {
    /// `None` where the API server answered with one of these status codes.
    fn tolerate(self, codes: &[u16]) -> Result<Option<T>, ApiError>;
}

impl<T> Tolerate<T> for Result<T, ApiError> {
    fn tolerate(self, codes: &[u16]) -> Result<Option<T>, ApiError> {
        match self {
            Err(error) if codes.iter().any(|code| error.is(*code)) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Reads and writes again, for as long as somebody else gets in between.
pub async fn past_conflicts<T>(mut attempt: impl AsyncFnMut() -> Result<T, ApiError>) -> Result<T, ApiError> {
    loop {
        if let Some(outcome) = attempt().await.tolerate(&[ApiError::CONFLICT])? {
            return Ok(outcome);
        }
    }
}
