//! Who must have signed an image, as settings and host calls both say it.

use std::collections::BTreeMap;

use admission::config::ConfigError;
use serde::Deserialize;

use super::signer::Signer;
use super::{Signature, SignedImage, Unverified};
use crate::Host;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Signers {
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

pub struct Requirement {
    /// Each with what to call it in a message.
    signers: Vec<(String, Signer)>,
    annotations: BTreeMap<String, String>,
}

impl Requirement {
    pub fn new(written: Signers) -> Result<Self, ConfigError> {
        let mut signers: Vec<(String, Signer)> = Vec::new();
        let keys = written.pub_keys.iter().map(|pem| Signer::key(pem)).enumerate().map(|it| ("pubKeys", it));
        let certificate =
            |pem: &String| Signer::certificate(pem, &written.certificate_chain, written.require_rekor_bundle);
        let certificates = written.certificates.iter().map(certificate).enumerate().map(|it| ("certificates", it));
        for (list, (index, signer)) in keys.chain(certificates) {
            let field = format!("{list}[{index}]");
            signers.push((field.clone(), signer.map_err(|problem| ConfigError::new(field, problem))?));
        }
        for Keyless { issuer, subject } in written.keyless {
            signers.push((format!("{subject} of {issuer}"), Signer::Identity { issuer, subject }));
        }
        for KeylessPrefix { issuer, url_prefix } in written.keyless_prefix {
            let prefix = format!("{}/", url_prefix.trim_end_matches('/'));
            signers.push((format!("{prefix}* of {issuer}"), Signer::IdentityUnder { issuer, prefix }));
        }
        if let Some(GitHubActions { owner, repo }) = written.github_actions {
            let repository = repo.filter(|name| !name.is_empty());
            let name = format!("GitHub Actions in {owner}/{}", repository.as_deref().unwrap_or("*"));
            signers.push((name, Signer::GitHub { owner, repository }));
        }
        if signers.is_empty() {
            return Err(ConfigError::new("", "needs pubKeys, keyless, keylessPrefix, githubActions or certificates"));
        }
        Ok(Self { signers, annotations: written.annotations })
    }

    /// Every signer needs a signature of its own with all the annotations.
    pub fn check(&self, image: &SignedImage, host: &dyn Host) -> Result<(), Unverified> {
        let is_annotated = |signature: &&Signature| {
            self.annotations.iter().all(|(key, value)| signature.annotations.get(key) == Some(value))
        };
        for (name, signer) in &self.signers {
            let mut flaw = None;
            let mut answers = image.signatures.iter().filter(is_annotated).map(|it| signer.made(it, host, &mut flaw));
            if answers.find(|answer| *answer != Ok(false)).transpose().map_err(Unverified::Unknown)?.is_some() {
                continue;
            }
            let annotated = if self.annotations.is_empty() { "" } else { " with the required annotations" };
            let flaw = flaw.map(|flaw| format!(" (one is invalid: {flaw})")).unwrap_or_default();
            return Err(Unverified::Refused(match image.signatures.len() {
                0 => "missing signatures: it has none".into(),
                count => format!("missing signatures: it has {count}, but none by {name}{annotated}{flaw}"),
            }));
        }
        Ok(())
    }
}
