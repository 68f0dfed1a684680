//! Cosign signatures: what they claim, and who made them. The cryptography is Sigstore's.

mod formats;
mod requirement;
mod signer;

pub use formats::{SIGNATURE_PREDICATE, Signature};
use model::image::ImageRef;
pub use requirement::{Requirement, Signers};
use sigstore_verify::Verifier;
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};

use super::{Caller, Host, Signatures};

pub struct SignedImage {
    pub digest: String,
    /// Only those that name this digest.
    pub signatures: Vec<Signature>,
}

/// The authorities and logs that keyless signatures are checked against.
pub struct TrustRoot {
    verifier: Verifier,
    has_certificate_log: bool,
}

impl TrustRoot {
    /// From a `trusted_root.json`. Without one, Sigstore's public instance.
    pub fn new(json: Option<&str>) -> Result<Self, String> {
        let invalid = |error: &dyn std::fmt::Display| format!("it is not a Sigstore trusted_root.json: {error}");
        let root =
            TrustedRoot::from_json(json.unwrap_or(SIGSTORE_PRODUCTION_TRUSTED_ROOT)).map_err(|it| invalid(&it))?;
        Ok(Self {
            verifier: Verifier::new(&root).map_err(|it| invalid(&it))?,
            has_certificate_log: !root.ctlogs.is_empty(),
        })
    }
}

#[derive(Debug)]
pub enum Unverified {
    Refused(String),
    /// Nobody could tell.
    Unknown(String),
}

/// For each image, its digest if it meets all of its requirements.
pub fn verify_images(
    demands: &[(&str, Vec<&Requirement>)],
    host: &dyn Host,
    caller: &Caller,
) -> Vec<Result<String, Unverified>> {
    let verify = |(image, requirements): &(&str, Vec<&Requirement>), found: Signatures| {
        ImageRef::parse(image).ok_or_else(|| Unverified::Refused("it is not an image reference".into()))?;
        let signed = found.map_err(Unverified::Unknown)?;
        let signed = signed.ok_or_else(|| Unverified::Refused("the registry has no such image".into()))?;
        requirements.iter().try_for_each(|requirement| requirement.check(&signed, host))?;
        Ok(signed.digest.clone())
    };
    let images: Vec<&str> = demands.iter().map(|(image, _)| *image).collect();
    let settle = |(demand, found): (&(&str, Vec<&Requirement>), Signatures)| match verify(demand, found) {
        // It may have been signed since it was looked up.
        Err(Unverified::Refused(_)) => verify(demand, host.signatures(&[demand.0], true, caller).remove(0)),
        result => result,
    };
    demands.iter().zip(host.signatures(&images, false, caller)).map(settle).collect()
}
