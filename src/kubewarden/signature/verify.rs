//! Looks up images' signatures, and checks them against their requirements.

use model::image::ImageRef;

use super::SignatureRequirement;
use crate::{Freshness, Host, HostError, MemberLimits, SignatureLookup};

pub struct ImageToVerify<'v> {
    pub image: &'v str,
    /// The image must meet all of them.
    pub requirements: Vec<&'v SignatureRequirement>,
}

/// Every variant but `Host` is a reason to reject the image.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// It is not known whether the image is signed.
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("it is not an image reference")]
    InvalidImage,
    #[error("the registry has no such image")]
    NoSuchImage,
    #[error("missing signatures: it has none")]
    Unsigned,
    #[error("missing signatures: it has {count}, but none by {wanted}")]
    NotSignedBy { count: usize, wanted: String },
}

/// Returns, for each image in order, its digest if it meets its requirements.
pub fn verify_images(
    images: &[ImageToVerify],
    host: &dyn Host,
    limits: &MemberLimits,
) -> Vec<Result<String, VerifyError>> {
    let names: Vec<&str> = images.iter().map(|wanted| wanted.image).collect();
    let mut results = Vec::new();
    for (wanted, cached) in images.iter().zip(host.signatures(&names, Freshness::Cached, limits)) {
        results.push(match verify(wanted, cached, host) {
            result @ (Ok(_) | Err(VerifyError::Host(_))) => result,
            Err(_) => {
                // The image may have been signed since its signatures were cached.
                let recent = host.signatures(&[wanted.image], Freshness::Recent, limits).remove(0);
                verify(wanted, recent, host)
            }
        });
    }
    results
}

fn verify(wanted: &ImageToVerify, lookup: SignatureLookup, host: &dyn Host) -> Result<String, VerifyError> {
    if ImageRef::parse(wanted.image).is_none() {
        return Err(VerifyError::InvalidImage);
    }
    let signed = lookup?.ok_or(VerifyError::NoSuchImage)?;
    for requirement in &wanted.requirements {
        requirement.check(&signed, host)?;
    }
    Ok(signed.digest.clone())
}
