//! Whether one party made one signature.

use std::time::Duration;

use rustls::pki_types::{CertificateDer, UnixTime};
use sigstore_verify::crypto::{CertificateInfo, VerificationKey, WEBPKI_VERIFICATION_ALGS, parse_certificate_info};
use sigstore_verify::types::{DerCertificate, DerPublicKey};
use sigstore_verify::{VerificationPolicy, VerificationResult};

use super::{Signature, TrustRoot};
use crate::Host;

const GITHUB_ISSUER: &str = "https://token.actions.githubusercontent.com";
/// The object identifier 1.3.6.1.5.5.7.3.3.
const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];

pub enum Signer {
    Key(VerificationKey),
    /// The key of a certificate that must have been valid when the signature was logged.
    LoggedCertificate(DerCertificate),
    Identity {
        issuer: String,
        subject: String,
    },
    /// `prefix` ends with a slash, so that `…/team` does not match `…/team-of-strangers`.
    IdentityUnder {
        issuer: String,
        prefix: String,
    },
    GitHub {
        owner: String,
        repository: Option<String>,
    },
}

impl Signer {
    pub fn key(pem: &str) -> Result<Self, String> {
        let invalid = |error: &dyn std::fmt::Display| format!("is not a public key in PEM: {error}");
        // A key that was pasted into YAML often comes indented.
        let unindented: Vec<&str> = pem.trim().lines().map(str::trim).collect();
        let key = DerPublicKey::from_pem(&unindented.join("\n")).map_err(|error| invalid(&error))?;
        VerificationKey::from_spki(&key).map(Self::Key).map_err(|error| invalid(&error))
    }

    pub fn certificate(pem: &str, chain: &[String], needs_log: bool) -> Result<Self, String> {
        let invalid = |error: &dyn std::fmt::Display| format!("is not a certificate in PEM: {error}");
        let certificate = DerCertificate::from_pem(pem).map_err(|error| invalid(&error))?;
        let info = parse_certificate_info(&certificate).map_err(|error| invalid(&error))?;
        if !chain.is_empty() {
            check_chain(&certificate, &info, chain)
                .map_err(|error| format!("is not issued for code signing by certificateChain: {error}"))?;
        }
        let key = VerificationKey::from_spki(&info.public_key).map_err(|error| invalid(&error))?;
        Ok(if needs_log { Self::LoggedCertificate(certificate) } else { Self::Key(key) })
    }

    /// `flaw` is set for a certified signature that does not hold up, whoever made it.
    pub fn made(&self, signature: &Signature, host: &dyn Host, flaw: &mut Option<String>) -> Result<bool, String> {
        if let Self::Key(key) = self {
            return Ok(key.verify(&signature.message, &signature.signature).is_ok());
        }
        let Some((bundle, artifact)) = signature.certified() else { return Ok(false) };
        let TrustRoot { verifier, has_certificate_log } = host.trust()?;
        let policy = match self {
            Self::LoggedCertificate(ours) if bundle.signing_certificate() != Some(ours) => return Ok(false),
            Self::LoggedCertificate(_) => VerificationPolicy::any_identity().skip_certificate_chain(),
            _ if *has_certificate_log => VerificationPolicy::any_identity(),
            _ => VerificationPolicy::any_identity().skip_sct(),
        };
        let verified = verifier.verify(artifact, &bundle, &policy).map_err(|error| *flaw = Some(error.to_string()));
        Ok(verified.is_ok_and(|verified| self.is_named_in(&verified)))
    }

    fn is_named_in(&self, verified: &VerificationResult) -> bool {
        let (issued_by, name) =
            (verified.issuer().unwrap_or_default(), verified.identity().map_or("", |it| it.as_str()));
        match self {
            Self::Key(_) | Self::LoggedCertificate(_) => true,
            Self::Identity { issuer, subject } => issued_by == issuer && name == subject,
            Self::IdentityUnder { issuer, prefix } => issued_by == issuer && name.starts_with(prefix),
            Self::GitHub { owner, repository } => {
                // The subject names the workflow, which anyone's repository can call.
                let Some(claims) = verified.certificate().map(|it| &it.ci_claims) else { return false };
                let source =
                    claims.source_repository_uri.as_deref().and_then(|it| it.strip_prefix("https://github.com/"));
                let source = source.or(claims.deprecated_github.workflow_repository.as_deref());
                issued_by == GITHUB_ISSUER
                    && source.and_then(|source| source.split_once('/')).is_some_and(|(its_owner, its_name)| {
                        its_owner == owner && repository.as_ref().is_none_or(|wanted| wanted == its_name)
                    })
            }
        }
    }
}

/// As of the day that it was issued: signatures outlive their certificates.
fn check_chain(certificate: &DerCertificate, info: &CertificateInfo, chain: &[String]) -> anyhow::Result<()> {
    let chain: Vec<CertificateDer> =
        pem::parse_many(chain.join("\n"))?.into_iter().map(|block| block.into_contents().into()).collect();
    let anchors = chain.iter().map(webpki::anchor_from_trusted_cert).collect::<Result<Vec<_>, _>>()?;
    let issued = UnixTime::since_unix_epoch(Duration::from_secs(info.not_before.as_second().try_into()?));
    let (der, usage) = (CertificateDer::from(certificate.as_bytes()), webpki::KeyUsage::required(CODE_SIGNING));
    webpki::EndEntityCert::try_from(&der)?.verify_for_usage(
        WEBPKI_VERIFICATION_ALGS,
        &anchors,
        &[],
        issued,
        usage,
        None,
        None,
    )?;
    Ok(())
}
