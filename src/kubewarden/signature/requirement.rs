//! Who must have signed an image.

use std::collections::BTreeMap;

use admission::config::ConfigError;
use serde::Deserialize;

use super::signer::{SignatureMatch, Signer};
use super::{Signature, SignedImage, VerifyError};
use crate::Host;

/// A requirement as it is written: in camelCase in a member's settings, and in snake_case in a module's host call.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RequirementSpec {
    #[serde(alias = "pub_keys")]
    pub_keys: Vec<String>,
    keyless: Vec<Keyless>,
    #[serde(alias = "keyless_prefix")]
    keyless_prefix: Vec<KeylessPrefix>,
    github_actions: Option<GitHubActions>,
    certificates: Vec<String>,
    #[serde(alias = "certificate_chain")]
    certificate_chain: Vec<String>,
    #[serde(alias = "require_rekor_bundle")]
    require_rekor_bundle: bool,
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Keyless {
    issuer: String,
    subject: String,
}

#[derive(Deserialize)]
struct KeylessPrefix {
    issuer: String,
    #[serde(alias = "urlPrefix")]
    url_prefix: String,
}

#[derive(Deserialize)]
struct GitHubActions {
    owner: String,
    repo: Option<String>,
}

pub struct SignatureRequirement {
    signers: Vec<NamedSigner>,
    annotations: BTreeMap<String, String>,
}

struct NamedSigner {
    /// What messages call the signer.
    name: String,
    signer: Signer,
}

impl SignatureRequirement {
    pub fn new(spec: RequirementSpec) -> Result<Self, ConfigError> {
        let mut signers = Vec::new();
        for (index, pem) in spec.pub_keys.iter().enumerate() {
            let name = format!("pubKeys[{index}]");
            let signer = Signer::key(pem).map_err(|error| ConfigError::new(&name, error))?;
            signers.push(NamedSigner { name, signer });
        }
        for (index, pem) in spec.certificates.iter().enumerate() {
            let name = format!("certificates[{index}]");
            let signer = Signer::certificate(pem, &spec.certificate_chain, spec.require_rekor_bundle)
                .map_err(|error| ConfigError::new(&name, error))?;
            signers.push(NamedSigner { name, signer });
        }
        for Keyless { issuer, subject } in spec.keyless {
            let name = format!("{subject} of {issuer}");
            signers.push(NamedSigner { name, signer: Signer::Identity { issuer, subject } });
        }
        for KeylessPrefix { issuer, url_prefix } in spec.keyless_prefix {
            let prefix = format!("{}/", url_prefix.trim_end_matches('/'));
            let name = format!("{prefix}* of {issuer}");
            signers.push(NamedSigner { name, signer: Signer::IdentityPrefix { issuer, prefix } });
        }
        if let Some(GitHubActions { owner, repo }) = spec.github_actions {
            let repository = repo.filter(|name| !name.is_empty());
            let name = format!("GitHub Actions in {owner}/{}", repository.as_deref().unwrap_or("*"));
            signers.push(NamedSigner { name, signer: Signer::GitHub { owner, repository } });
        }
        if signers.is_empty() {
            return Err(ConfigError::new("", "needs pubKeys, keyless, keylessPrefix, githubActions or certificates"));
        }
        Ok(Self { signers, annotations: spec.annotations })
    }

    /// Every signer must have made a signature that carries all the annotations.
    pub(super) fn check(&self, image: &SignedImage, host: &dyn Host) -> Result<(), VerifyError> {
        if image.signatures.is_empty() {
            return Err(VerifyError::Unsigned);
        }
        self.signers.iter().try_for_each(|signer| self.check_signer(signer, &image.signatures, host))
    }

    fn check_signer(&self, wanted: &NamedSigner, signatures: &[Signature], host: &dyn Host) -> Result<(), VerifyError> {
        let mut last_invalid = None;
        for signature in signatures.iter().filter(|signature| self.has_annotations(signature)) {
            match wanted.signer.check(signature, host)? {
                SignatureMatch::ThisSigner => return Ok(()),
                SignatureMatch::OtherSigner => {}
                SignatureMatch::Invalid(reason) => last_invalid = Some(reason),
            }
        }
        let mut wanted = wanted.name.clone();
        if !self.annotations.is_empty() {
            wanted += " with the required annotations";
        }
        if let Some(reason) = last_invalid {
            wanted += &format!(" (one is invalid: {reason})");
        }
        Err(VerifyError::NotSignedBy { count: signatures.len(), wanted })
    }

    fn has_annotations(&self, signature: &Signature) -> bool {
        self.annotations.iter().all(|(key, value)| signature.annotations.get(key) == Some(value))
    }
}
