//! Keeps the webhook's registrations in step with the configuration. The server and the CLI both use it.

mod entries;
pub mod groups;
mod stored;

use admission::config;
use admission::config::Configuration;
use serde_json::Value;

use self::entries::Entries;
pub use self::stored::Registration;
use super::{Address, ApiError, Cluster, Settings, TLS_SECRET, items, past_conflicts, text, types};

/// Fixed, so that the server's role can name it.
pub const NAME: &str = "kubectl-safeguards";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    pub const BOTH: [Self; 2] = [Self::Mutate, Self::Validate];

    pub fn name(self) -> &'static str {
        ["mutate", "validate"][self as usize]
    }

    pub fn address(self) -> Address {
        if self == Self::Mutate { types::MUTATING } else { types::VALIDATING }.at("", NAME)
    }
}

/// Every registration that the server can make.
pub fn addresses() -> [Address; 3] {
    [groups::address(), Phase::Mutate.address(), Phase::Validate.address()]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// Trusts the CAs in the Secret. It creates a registration only once requests can reach it.
    Server { is_reachable: bool },
    /// Must be able to reopen a cluster with no Pod's help, but never to close one: it creates nothing, and leaves a
    /// change from failing open to failing closed to a server that is alive.
    Cli,
}

/// Returns whether anything was written. Of the groups' registration, it only sees to the removal.
pub async fn reconcile(cluster: &Cluster, writer: Writer) -> Result<bool, ApiError> {
    let mut has_written = past_conflicts(async || {
        let of_groups = Registration::read(cluster, groups::address()).await?;
        Ok(in_force(cluster).await?.is_none() && of_groups.remove(cluster).await?)
    })
    .await?;
    for phase in Phase::BOTH {
        has_written |= past_conflicts(async || reconcile_one(cluster, writer, phase).await).await?;
    }
    Ok(has_written)
}

/// `None` where nothing should be registered.
async fn in_force(cluster: &Cluster) -> Result<Option<(Settings, Configuration)>, ApiError> {
    let settings = Settings::read(cluster).await?.filter(|settings| !settings.is_suspended());
    Ok(settings.and_then(|settings| settings.configuration_in_force().map(|config| (settings, config))))
}

async fn reconcile_one(cluster: &Cluster, writer: Writer, phase: Phase) -> Result<bool, ApiError> {
    let registration = Registration::read(cluster, phase.address()).await?;
    let Some((settings, config)) = in_force(cluster).await? else { return registration.remove(cluster).await };
    let ca_bundle = match (writer, registration.current()) {
        (Writer::Cli | Writer::Server { is_reachable: false }, None) => None,
        (Writer::Cli, Some(current)) if config.spec.fails_closed() && !fails_closed(current) => None,
        (Writer::Cli, Some(current)) => Some(ca_bundle(current).to_owned()),
        (Writer::Server { .. }, _) => trusted_authorities(cluster).await?,
    };
    let Some(ca_bundle) = ca_bundle else { return Ok(false) };
    let webhooks = Entries { config: &config, settings: &settings, ca_bundle: &ca_bundle, phase }.all();
    registration.write(cluster, &settings, webhooks).await
}

/// The Secret's, as a `caBundle`.
pub async fn trusted_authorities(cluster: &Cluster) -> Result<Option<String>, ApiError> {
    let secret = cluster.get(&types::SECRET.at(config::NAMESPACE, TLS_SECRET)).await?;
    Ok(secret.map(|secret| text(&secret["data"]["ca.crt"]).into()))
}

pub fn fails_closed(registration: &Value) -> bool {
    items(&registration["webhooks"]).iter().any(|webhook| webhook["failurePolicy"] == "Fail")
}

/// PEM, in base64.
pub fn ca_bundle(registration: &Value) -> &str {
    text(&registration["webhooks"][0]["clientConfig"]["caBundle"])
}
