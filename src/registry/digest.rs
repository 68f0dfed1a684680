//! Content digests, written as OCI writes them: `sha256:` and the hash in hexadecimal.

use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::PullError;

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Checks that a registry sent the content that was asked for.
pub(crate) fn check_digest(bytes: &[u8], expected: &str) -> Result<(), PullError> {
    let actual = match expected.split(':').next() {
        Some("sha384") => format!("sha384:{}", hex::encode(Sha384::digest(bytes))),
        Some("sha512") => format!("sha512:{}", hex::encode(Sha512::digest(bytes))),
        _ => sha256(bytes),
    };
    if actual == expected { Ok(()) } else { Err(PullError::DigestMismatch(expected.into())) }
}
