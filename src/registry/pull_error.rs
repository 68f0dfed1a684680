//! Why a download failed. Each message follows one that names the registry or the module, which is the "it".

use indicatif::HumanBytes;
use model::text::root_cause;
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    /// No HTTP response came, or it broke off.
    #[error("{}", root_cause(.0))]
    Transport(reqwest::Error),
    /// This never holds the response's body, because a redirect may have fetched that from anywhere.
    #[error("it answered {status}{}", hint(*.status, *.has_credentials))]
    Status { status: StatusCode, has_credentials: bool },
    #[error("it is larger than the limit of {}", HumanBytes(*.limit as u64))]
    TooLarge { limit: usize },

    #[error("it names no token service")]
    NoTokenService,
    #[error("its token service does not use TLS")]
    InsecureTokenService,
    #[error("its token service gave no token")]
    NoToken,

    #[error("its answer is not a manifest")]
    InvalidManifest,
    #[error("its list of referrers cannot be read")]
    InvalidReferrers,
    #[error("a manifest holds an invalid digest")]
    InvalidDigest,
    #[error("the blob {0} is missing")]
    MissingBlob(String),
    #[error("what it sent does not have the digest {0}")]
    DigestMismatch(String),

    #[error("the image has more than {limit} signatures or referrers")]
    TooManySignatures { limit: usize },
    #[error("the image's signatures take more than {} KiB", .limit >> 10)]
    SignaturesTooLarge { limit: usize },
}

/// The error does not become the `source`, because the message already holds its root cause.
impl From<reqwest::Error> for PullError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(error)
    }
}

fn hint(status: StatusCode, has_credentials: bool) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if has_credentials => ". Check the credentials",
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            ". If it is private, give it a secret under the configuration's registries, or run `docker login`"
        }
        _ => "",
    }
}
