//! The token in a registered path, by which the webhook tells the API server from any other caller.
//!
//! A managed API server sends no client certificate, and its address is often that of a proxy. But only it, and
//! whoever may read the registrations, knows the path.

use std::collections::{BTreeSet, HashMap};

use admission::config::NAMESPACE;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use sha2::{Digest, Sha256};

use super::{Phase, Registration};
use crate::{ApiError, Cluster, ListOptions, POD_SELECTOR, tls_secret, types};

const PREFIX: &str = "/token/";
const TOKEN_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct Token<'p> {
    /// It is empty in a path that has no token.
    pub value: &'p str,
    /// What the token opens: one policy group, the check of groups, or with an empty scope, the safeguards.
    ///
    /// The API server shows a path to the sender when a call fails closed, and a tenant can make its own group fail.
    pub scope: &'p str,
}

impl<'p> Token<'p> {
    /// Returns the path's token, and the rest of the path.
    pub fn split_from(path: &'p str) -> (Self, &'p str) {
        let (value, rest) = match path.strip_prefix(PREFIX) {
            Some(after_prefix) => after_prefix.split_at(after_prefix.find('/').unwrap_or(after_prefix.len())),
            None => ("", path),
        };
        let scope = match rest.rsplit_once('/') {
            Some((group, _generation)) if group.starts_with("/groups/") => group,
            Some((_, "check-group")) => rest,
            _ => "",
        };
        (Self { value, scope }, rest)
    }
}

/// The seed is the TLS Secret's UID. So every replica derives the same tokens, and deleting the Secret replaces them.
pub fn derive_token(seed: &str, scope: &str) -> String {
    hex::encode(&Sha256::digest(format!("{scope} {seed}"))[..TOKEN_BYTES])
}

/// What lets the API server and the webhook trust each other.
pub struct Credentials {
    /// The CAs of the webhook's certificate, in PEM.
    pub(super) ca_bundle: ByteString,
    tokens: Tokens,
}

enum Tokens {
    FromSeed(String),
    ByScope(HashMap<String, String>),
}

impl Credentials {
    /// Returns `None` if there is no TLS Secret.
    pub async fn read(cluster: &Cluster) -> Result<Option<Self>, ApiError> {
        let Some(secret) = tls_secret(cluster).get().await? else { return Ok(None) };
        let ca_bundle = secret.data.as_ref().and_then(|data| data.get("ca.crt")).cloned().unwrap_or_default();
        // A replica of 0.1.0 would not find a path with a token, so none is added in the middle of an upgrade.
        let registration = Registration::read(cluster, Phase::Validate.address()).await?;
        let has_no_tokens = registration.exists() && registration.tokens().all(|token| token.value.is_empty());
        let tokens = if has_no_tokens && is_rolling_out(cluster).await? {
            Tokens::ByScope(HashMap::new())
        } else {
            Tokens::FromSeed(secret.metadata.uid.clone().unwrap_or_default())
        };
        Ok(Some(Self { ca_bundle, tokens }))
    }

    /// Those that a registration has already, for a writer that may not read the Secret.
    pub(super) fn of(registration: &Registration) -> Self {
        let tokens = registration.tokens().map(|token| (token.scope.into(), token.value.into())).collect();
        Self { ca_bundle: ByteString(registration.ca_bundle().to_vec()), tokens: Tokens::ByScope(tokens) }
    }

    pub(super) fn add_token(&self, path: &str) -> String {
        let scope = Token::split_from(path).0.scope;
        let token = match &self.tokens {
            Tokens::FromSeed(seed) => derive_token(seed, scope),
            Tokens::ByScope(tokens) => tokens.get(scope).cloned().unwrap_or_default(),
        };
        if token.is_empty() { path.into() } else { format!("{PREFIX}{token}{path}") }
    }
}

/// Whether the webhook's Pods come from more than one template.
async fn is_rolling_out(cluster: &Cluster) -> Result<bool, ApiError> {
    let unfinished =
        ListOptions { fields: "status.phase!=Failed,status.phase!=Succeeded", ..ListOptions::by_labels(POD_SELECTOR) };
    let template = |pod: ObjectMeta| {
        // A Pod on a dead Node stays after its grace period, and answers nothing.
        let is_overdue = pod.deletion_timestamp.is_some_and(|time| time.0 < Timestamp::now());
        if is_overdue { None } else { pod.labels?.remove("pod-template-hash") }
    };
    let templates = cluster.list_metadata_as(&types::of::<Pod>().at(NAMESPACE, ""), unfinished, template).await?;
    Ok(BTreeSet::from_iter(templates.into_iter().flatten()).len() > 1)
}
