//! A signer, which is a key, a certificate or an OIDC identity, and the check that it made a signature.

use std::fmt::Display;
use std::time::Duration;

use rustls::pki_types::{CertificateDer, UnixTime};
use sigstore_verify::crypto::{CertificateInfo, VerificationKey, WEBPKI_VERIFICATION_ALGS, parse_certificate_info};
use sigstore_verify::types::{DerCertificate, DerPublicKey};
use sigstore_verify::{VerificationPolicy, VerificationResult};

use super::{Signature, TrustRoot};
use crate::{Host, HostError};

const GITHUB_ISSUER: &str = "https://token.actions.githubusercontent.com";
/// The extended key usage for code signing, 1.3.6.1.5.5.7.3.3.
const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];

pub(super) enum Signer {
    Key(VerificationKey),
    /// The key of a certificate that must have been valid when the signature was logged.
    LoggedCertificate(DerCertificate),
    Identity {
        issuer: String,
        subject: String,
    },
    /// `prefix` ends with a slash, so that `…/team` does not match `…/team-of-strangers`.
    IdentityPrefix {
        issuer: String,
        prefix: String,
    },
    GitHub {
        owner: String,
        repository: Option<String>,
    },
}

pub(super) enum SignatureMatch {
    ThisSigner,
    OtherSigner,
    /// The signature has a certificate and does not verify, whoever made it.
    Invalid(String),
}

/// Each message follows the name of a field, such as `pubKeys[0]`.
#[derive(Debug, thiserror::Error)]
pub(super) enum SignerError {
    #[error("is not a public key in PEM: {0}")]
    InvalidKey(String),
    #[error("is not a certificate in PEM: {0}")]
    InvalidCertificate(String),
    #[error("is not issued for code signing by certificateChain: {0}")]
    NotIssuedByChain(#[from] ChainError),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ChainError {
    #[error(transparent)]
    Pem(#[from] pem::PemError),
    #[error(transparent)]
    Verification(#[from] webpki::Error),
    #[error(transparent)]
    IssuedBefore1970(#[from] std::num::TryFromIntError),
}

impl Signer {
    pub(super) fn key(pem: &str) -> Result<Self, SignerError> {
        let invalid = |error: &dyn Display| SignerError::InvalidKey(error.to_string());
        // A key that was pasted into YAML often comes indented.
        let unindented: Vec<&str> = pem.trim().lines().map(str::trim).collect();
        let key = DerPublicKey::from_pem(&unindented.join("\n")).map_err(|error| invalid(&error))?;
        VerificationKey::from_spki(&key).map(Self::Key).map_err(|error| invalid(&error))
    }

    pub(super) fn certificate(pem: &str, chain: &[String], requires_rekor_bundle: bool) -> Result<Self, SignerError> {
        let invalid = |error: &dyn Display| SignerError::InvalidCertificate(error.to_string());
        let certificate = DerCertificate::from_pem(pem).map_err(|error| invalid(&error))?;
        let info = parse_certificate_info(&certificate).map_err(|error| invalid(&error))?;
        if !chain.is_empty() {
            check_chain(&certificate, &info, chain)?;
        }
        let key = VerificationKey::from_spki(&info.public_key).map_err(|error| invalid(&error))?;
        Ok(if requires_rekor_bundle { Self::LoggedCertificate(certificate) } else { Self::Key(key) })
    }

    pub(super) fn check(&self, signature: &Signature, host: &dyn Host) -> Result<SignatureMatch, HostError> {
        if let Self::Key(key) = self {
            return Ok(match key.verify(&signature.message, &signature.signature) {
                Ok(_) => SignatureMatch::ThisSigner,
                Err(_) => SignatureMatch::OtherSigner,
            });
        }
        let Some((bundle, artifact)) = signature.bundle_with_certificate() else {
            return Ok(SignatureMatch::OtherSigner);
        };
        let TrustRoot { verifier, has_certificate_log } = host.trust_root()?;
        // Sigstore checks the signature for any identity, and `is_named_in` then checks the identity.
        let mut policy = VerificationPolicy::any_identity();
        if let Self::LoggedCertificate(certificate) = self {
            if bundle.signing_certificate() != Some(certificate) {
                return Ok(SignatureMatch::OtherSigner);
            }
            // The settings name this very certificate, so it need not come from Sigstore's authority.
            policy = policy.skip_certificate_chain();
        } else if !has_certificate_log {
            policy = policy.skip_sct();
        }
        Ok(match verifier.verify(artifact, &bundle, &policy) {
            Ok(verified) if self.is_named_in(&verified) => SignatureMatch::ThisSigner,
            Ok(_) => SignatureMatch::OtherSigner,
            Err(error) => SignatureMatch::Invalid(error.to_string()),
        })
    }

    fn is_named_in(&self, verified: &VerificationResult) -> bool {
        let issued_by = verified.issuer().unwrap_or_default();
        let identity = verified.identity().map_or("", |identity| identity.as_str());
        match self {
            Self::Key(_) | Self::LoggedCertificate(_) => true,
            Self::Identity { issuer, subject } => issued_by == issuer && identity == subject,
            Self::IdentityPrefix { issuer, prefix } => issued_by == issuer && identity.starts_with(prefix),
            Self::GitHub { owner, repository } => {
                let Some((actual_owner, actual_repository)) = github_repository(verified) else { return false };
                issued_by == GITHUB_ISSUER
                    && actual_owner == owner
                    && repository.as_ref().is_none_or(|wanted| wanted == actual_repository)
            }
        }
    }
}

/// The owner and the name of the repository that ran the workflow. The certificate's subject does not tell: it names
/// the workflow, which anyone's repository can call.
fn github_repository(verified: &VerificationResult) -> Option<(&str, &str)> {
    let claims = &verified.certificate()?.ci_claims;
    let from_uri = claims.source_repository_uri.as_deref().and_then(|uri| uri.strip_prefix("https://github.com/"));
    from_uri.or(claims.deprecated_github.workflow_repository.as_deref())?.split_once('/')
}

/// Checks the chain as of the time that the certificate was issued, because signatures outlive their certificates.
fn check_chain(certificate: &DerCertificate, info: &CertificateInfo, chain: &[String]) -> Result<(), ChainError> {
    let chain: Vec<CertificateDer> =
        pem::parse_many(chain.join("\n"))?.into_iter().map(|block| block.into_contents().into()).collect();
    let anchors = chain.iter().map(webpki::anchor_from_trusted_cert).collect::<Result<Vec<_>, _>>()?;
    let issued = UnixTime::since_unix_epoch(Duration::from_secs(info.not_before.as_second().try_into()?));
    let der = CertificateDer::from(certificate.as_bytes());
    let usage = webpki::KeyUsage::required(CODE_SIGNING);
    let end_entity = webpki::EndEntityCert::try_from(&der)?;
    end_entity.verify_for_usage(WEBPKI_VERIFICATION_ALGS, &anchors, &[], issued, usage, None, None)?;
    Ok(())
}
