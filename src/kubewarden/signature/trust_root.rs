//! The certificate authorities and transparency logs that keyless signatures are checked against.

use sigstore_verify::Verifier;
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};

pub struct TrustRoot {
    pub(super) verifier: Verifier,
    /// A private Sigstore may have no certificate transparency log, and its certificates then carry no proof from one.
    pub(super) has_certificate_log: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("it is not a Sigstore trusted_root.json: {0}")]
pub struct InvalidTrustRoot(String);

impl TrustRoot {
    /// Reads a `trusted_root.json`. Without one, this trusts Sigstore's public instance.
    pub fn new(json: Option<&str>) -> Result<Self, InvalidTrustRoot> {
        let json = json.unwrap_or(SIGSTORE_PRODUCTION_TRUSTED_ROOT);
        let root = TrustedRoot::from_json(json).map_err(|error| InvalidTrustRoot(error.to_string()))?;
        let verifier = Verifier::new(&root).map_err(|error| InvalidTrustRoot(error.to_string()))?;
        Ok(Self { verifier, has_certificate_log: !root.ctlogs.is_empty() })
    }
}
