//! Keeps the webhook's two registrations in step with the configuration. The server and the CLI both use it.

mod entries;

use serde_json::{Value, json};

use self::entries::Entries;
use super::{Address, ApiError, Cluster, MANAGED_BY, Settings, TLS_SECRET, Tolerate, items, text, types};
use crate::config;

/// Fixed, so that the server's role can name it.
pub const NAME: &str = "kubectl-safeguards";

/// Keys of the expressions that AKS's admissions enforcer adds to every namespace selector.
const ADDED_BY_AKS: [&str; 2] = ["control-plane", "kubernetes.azure.com/managedby"];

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// Trusts the CAs in the Secret. It creates a registration only once requests can reach it.
    Server { is_reachable: bool },
    /// Must be able to reopen a cluster with no Pod's help, but never to close one: it creates nothing, and leaves a
    /// change from failing open to failing closed to a server that is alive.
    Cli,
}

/// Returns whether anything was written.
pub async fn reconcile(cluster: &Cluster, writer: Writer) -> Result<bool, ApiError> {
    let mut has_written = false;
    for phase in Phase::BOTH {
        has_written |= loop {
            if let Some(has_written) = reconcile_one(cluster, writer, phase).await.tolerate(&[ApiError::CONFLICT])? {
                break has_written;
            }
        };
    }
    Ok(has_written)
}

/// Reads the registration before its sources, and writes against that version, so that a slow writer cannot undo a
/// quicker one's newer work.
async fn reconcile_one(cluster: &Cluster, writer: Writer, phase: Phase) -> Result<bool, ApiError> {
    let address = phase.address();
    let current = cluster.get(&address).await?;
    let settings = Settings::read(cluster).await?.filter(|settings| !settings.is_suspended());
    let Some((settings, policy)) = settings.and_then(|it| it.policy_in_force().map(|policy| (it, policy))) else {
        return if current.is_some() { cluster.delete(&address, "").await.map(|()| true) } else { Ok(false) };
    };
    let ca_bundle = match (writer, &current) {
        (Writer::Cli | Writer::Server { is_reachable: false }, None) => return Ok(false),
        (Writer::Cli, Some(current)) if policy.spec.fails_closed() && !fails_closed(current) => return Ok(false),
        (Writer::Cli, Some(current)) => ca_bundle(current).to_owned(),
        (Writer::Server { .. }, _) => match cluster.get(&types::SECRET.at(config::NAMESPACE, TLS_SECRET)).await? {
            Some(secret) => text(&secret["data"]["ca.crt"]).to_owned(),
            None => return Ok(false),
        },
    };
    let webhooks = Entries { policy: &policy, settings: &settings, ca_bundle: &ca_bundle, phase }.all();
    let mut desired = current.clone().unwrap_or_else(|| {
        json!({"apiVersion": address.resource.api_version, "kind": address.resource.kind, "metadata": {"name": NAME}})
    });
    let owner =
        json!({"apiVersion": config::API_VERSION, "kind": config::KIND, "name": config::NAME, "uid": settings.uid()});
    desired["metadata"]["ownerReferences"] = json!([owner]);
    desired["metadata"]["labels"][MANAGED_BY.0] = MANAGED_BY.1.into();
    desired["metadata"]["annotations"]["admissions.enforcer/disabled"] = "true".into();
    desired["webhooks"] = webhooks.into();
    match current.map(without_aks_additions) {
        Some(current) if current == desired => Ok(false),
        Some(_) => cluster.replace(&address, &desired).await.map(|_| true),
        None => cluster.apply(&address, &desired, false).await.map(|_| true),
    }
}

/// Putting these back would start a fight that neither side wins.
fn without_aks_additions(mut registration: Value) -> Value {
    for webhook in registration["webhooks"].as_array_mut().into_iter().flatten() {
        let Some(selector) = webhook["namespaceSelector"].as_object_mut() else { continue };
        let mut expressions = selector.get("matchExpressions").map(items).unwrap_or_default().to_vec();
        expressions.retain(|expression| !ADDED_BY_AKS.contains(&text(&expression["key"])));
        if expressions.is_empty() {
            selector.remove("matchExpressions");
        } else {
            selector.insert("matchExpressions".into(), expressions.into());
        }
    }
    registration
}

pub fn fails_closed(registration: &Value) -> bool {
    items(&registration["webhooks"]).iter().any(|webhook| webhook["failurePolicy"] == "Fail")
}

/// PEM, in base64.
pub fn ca_bundle(registration: &Value) -> &str {
    text(&registration["webhooks"][0]["clientConfig"]["caBundle"])
}
