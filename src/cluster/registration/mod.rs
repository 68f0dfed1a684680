//! Keeps the webhook's registrations in step with the configuration. The server and the CLI both call this.
//!
//! A registration is a MutatingWebhookConfiguration or a ValidatingWebhookConfiguration. The safeguards have one of
//! each, and the policy groups have a validating one.

pub mod groups;
mod safeguards_webhooks;
mod stored;
mod token;
mod webhook;

use admission::config::Configuration;

use self::safeguards_webhooks::SafeguardsWebhooks;
pub use self::stored::Registration;
pub use self::token::{Credentials, Token, derive_token};
pub use self::webhook::Webhook;
use crate::{Address, ApiError, Cluster, DeploymentSafeguards, retry_on_conflict, types};

/// The name is fixed, so that the server's ClusterRole can be limited to it.
const NAME: &str = "kubectl-safeguards";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    pub const BOTH: [Self; 2] = [Self::Mutate, Self::Validate];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    /// The address of the safeguards' registration for this phase.
    pub fn address(self) -> Address {
        match self {
            Self::Mutate => types::MUTATING.at("", NAME),
            Self::Validate => types::VALIDATING.at("", NAME),
        }
    }
}

/// Every registration that the server can make.
pub fn addresses() -> [Address; 3] {
    [groups::address(), Phase::Mutate.address(), Phase::Validate.address()]
}

/// Who is reconciling, which decides what may be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// A replica registers the CAs and the token of the TLS Secret. It creates a registration only once requests can reach it.
    Server { is_reachable: bool },
    /// The CLI must be able to reopen a cluster whose webhook is dead, and must never lock one. So it creates no
    /// registration, and leaves a change from failing open to failing closed to a replica that is alive.
    Cli,
}

/// Writes the safeguards' registrations, and removes the groups' one if the safeguards are off. Returns whether it
/// changed anything.
pub async fn reconcile(cluster: &Cluster, writer: Writer) -> Result<bool, ApiError> {
    let mut has_written = retry_on_conflict(async || remove_groups_if_off(cluster).await).await?;
    for phase in Phase::BOTH {
        has_written |= retry_on_conflict(async || reconcile_phase(cluster, writer, phase).await).await?;
    }
    Ok(has_written)
}

async fn remove_groups_if_off(cluster: &Cluster) -> Result<bool, ApiError> {
    let registration = Registration::read(cluster, groups::address()).await?;
    match read_configuration(cluster).await? {
        Some(_) => Ok(false),
        None => registration.remove().await,
    }
}

async fn reconcile_phase(cluster: &Cluster, writer: Writer, phase: Phase) -> Result<bool, ApiError> {
    let registration = Registration::read(cluster, phase.address()).await?;
    let has_written = write_phase(cluster, &registration, writer, phase).await?;
    if has_written && !registration.exists() {
        // A creation has no resourceVersion to check, so the configuration may have changed since it was read.
        // Looking again at once does not depend on a watch event, or on this replica living to receive it.
        write_phase(cluster, &Registration::read(cluster, phase.address()).await?, writer, phase).await?;
    }
    Ok(has_written)
}

async fn write_phase(
    cluster: &Cluster,
    registration: &Registration<'_>,
    writer: Writer,
    phase: Phase,
) -> Result<bool, ApiError> {
    let Some((safeguards, config)) = read_configuration(cluster).await? else { return registration.remove().await };
    let may_write = match writer {
        Writer::Server { is_reachable } => is_reachable || registration.exists(),
        Writer::Cli => registration.exists() && (registration.fails_closed() || !config.spec.fails_closed()),
    };
    if !may_write {
        return Ok(false);
    }
    let credentials = match writer {
        Writer::Server { .. } => Credentials::read(cluster).await?,
        Writer::Cli => Some(Credentials::of(registration)),
    };
    let Some(credentials) = credentials else { return Ok(false) };
    let webhooks = SafeguardsWebhooks { config: &config, safeguards: &safeguards, credentials: &credentials, phase };
    registration.write_with_nodes_if_allowed(&safeguards, webhooks.all()).await
}

/// Returns `None` if nothing should be registered.
async fn read_configuration(cluster: &Cluster) -> Result<Option<(DeploymentSafeguards, Configuration)>, ApiError> {
    match DeploymentSafeguards::read(cluster).await? {
        Some(safeguards) if !safeguards.is_suspended() => {
            Ok(safeguards.configuration_in_force().map(|config| (safeguards, config)))
        }
        _ => Ok(None),
    }
}
