//! Reads, writes and removes one registration.

use std::borrow::Cow;

use kube::api::{ApiResource, ObjectMeta, TypeMeta};
use kube::core::DynamicResourceScope;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::safeguards_webhooks::{NAMESPACES_PREFIX, NODES_PREFIX};
use super::webhook::path_of;
use super::{Token, Webhook};
use crate::{Address, ApiError, Cluster, DeploymentSafeguards, Lossless, MANAGED_BY_LABEL, MANAGER, ObjectApi};

const NODES_REFUSED: &str = "kubectl-safeguards.dev/nodes-refused";

/// The keys of the expressions that AKS's admissions enforcer adds to every namespace selector.
const ADDED_BY_AKS: [&str; 2] = ["control-plane", "kubernetes.azure.com/managedby"];

/// A registration as it was when it was read, or the fact that there was none.
///
/// Read it before anything that its webhooks are derived from. An update or a removal then fails with a conflict if
/// somebody else has written in between, so a slow replica cannot undo the work of one with a newer configuration.
pub struct Registration<'c> {
    api: ObjectApi<'c, Lossless<WebhookConfiguration>>,
    current: Option<Lossless<WebhookConfiguration>>,
}

impl<'c> Registration<'c> {
    pub async fn read(cluster: &'c Cluster, address: Address) -> Result<Self, ApiError> {
        let api = ObjectApi::at(cluster, address);
        Ok(Self { current: api.get().await?, api })
    }

    pub fn exists(&self) -> bool {
        self.current.is_some()
    }

    pub fn webhooks(&self) -> &[Webhook] {
        self.current.as_ref().map_or(&[], |current| &current.webhooks)
    }

    pub fn fails_closed(&self) -> bool {
        // The guard on AKS's label always does, and stands in nobody else's way.
        let mut others = self.webhooks().iter().filter(|webhook| !webhook.name.starts_with(NAMESPACES_PREFIX));
        others.any(|webhook| webhook.failure_policy.as_deref() == Some("Fail"))
    }

    /// The CAs that the API server trusts, in PEM. All of our webhooks have the same ones.
    pub fn ca_bundle(&self) -> &[u8] {
        let bundle = self.webhooks().first().and_then(|webhook| webhook.client_config.ca_bundle.as_ref());
        bundle.map_or(&[], |bundle| &bundle.0)
    }

    pub fn tokens(&self) -> impl Iterator<Item = Token<'_>> {
        self.webhooks().iter().map(|webhook| Token::split_from(path_of(webhook)).0)
    }

    /// Makes `webhooks` the registration's webhooks. Returns whether that took a write.
    pub async fn write(&self, owner: &DeploymentSafeguards, webhooks: Vec<Webhook>) -> Result<bool, ApiError> {
        if webhooks.is_empty() {
            return self.remove().await;
        }
        self.write_if_changed(self.desired(owner, webhooks)).await
    }

    /// As `write`. If the cluster refuses a webhook for Nodes, as GKE Autopilot does, it goes on without, and records why.
    pub async fn write_with_nodes_if_allowed(
        &self,
        owner: &DeploymentSafeguards,
        mut webhooks: Vec<Webhook>,
    ) -> Result<bool, ApiError> {
        let is_for_nodes = |webhook: &Webhook| webhook.name.starts_with(NODES_PREFIX);
        let refusal = match self.write(owner, webhooks.clone()).await {
            Err(refusal) if refusal.is_from_admission() && webhooks.iter().any(is_for_nodes) => refusal,
            outcome => return outcome,
        };
        webhooks.retain(|webhook| !is_for_nodes(webhook));
        let mut desired = self.desired(owner, webhooks);
        // The first refusal stays, since one that is worded anew each time would cause an endless series of writes.
        let reason = self.refusal_for_nodes().map_or_else(|| refusal.to_string(), String::from);
        desired.annotations_mut().insert(NODES_REFUSED.into(), reason);
        self.write_if_changed(desired).await
    }

    /// Why it has no webhook for Nodes, although a rule needs one.
    pub fn refusal_for_nodes(&self) -> Option<&str> {
        self.current.as_ref()?.annotations().get(NODES_REFUSED).map(String::as_str)
    }

    async fn write_if_changed(&self, desired: Lossless<WebhookConfiguration>) -> Result<bool, ApiError> {
        if let Some(current) = &self.current
            && without_aks_additions(current) == without_aks_additions(&desired)
        {
            return Ok(false);
        }
        self.send(&desired, false).await?;
        Ok(true)
    }

    /// Asks the API server whether it would accept these webhooks.
    pub async fn dry_run(&self, owner: &DeploymentSafeguards, webhooks: Vec<Webhook>) -> Result<(), ApiError> {
        self.send(&self.desired(owner, webhooks), true).await
    }

    /// Returns whether there was a registration to remove.
    pub async fn remove(&self) -> Result<bool, ApiError> {
        let Some(current) = &self.current else { return Ok(false) };
        self.api.delete_if_unchanged(current).await?;
        Ok(true)
    }

    async fn send(&self, desired: &Lossless<WebhookConfiguration>, dry_run: bool) -> Result<(), ApiError> {
        if self.exists() {
            self.api.replace(desired, dry_run).await?;
        } else {
            // RBAC can limit an apply to our names, and cannot limit a POST.
            self.api.apply(desired, dry_run).await?;
        }
        Ok(())
    }

    /// Starts from the current object, so that other people's labels and annotations stay.
    fn desired(&self, owner: &DeploymentSafeguards, webhooks: Vec<Webhook>) -> Lossless<WebhookConfiguration> {
        let mut desired = self.current.clone().unwrap_or_else(|| WebhookConfiguration::new(&self.api.address).into());
        desired.metadata.owner_references = owner.owner_ref(&()).map(|owner| vec![owner]);
        desired.labels_mut().insert(MANAGED_BY_LABEL.into(), MANAGER.into());
        desired.annotations_mut().insert("admissions.enforcer/disabled".into(), "true".into());
        desired.annotations_mut().remove(NODES_REFUSED);
        desired.webhooks = webhooks;
        desired
    }
}

/// AKS puts its expressions back whenever they are removed, so treating them as drift would be an endless loop.
fn without_aks_additions(configuration: &WebhookConfiguration) -> WebhookConfiguration {
    let mut configuration = configuration.clone();
    for selector in configuration.webhooks.iter_mut().filter_map(|webhook| webhook.namespace_selector.as_mut()) {
        let expressions = selector.match_expressions.get_or_insert_default();
        expressions.retain(|expression| !ADDED_BY_AKS.contains(&expression.key.as_str()));
    }
    configuration
}

/// A MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct WebhookConfiguration {
    #[serde(flatten)]
    types: TypeMeta,
    metadata: ObjectMeta,
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

impl WebhookConfiguration {
    fn new(Address { resource, name, .. }: &Address) -> Self {
        Self {
            types: TypeMeta { api_version: resource.api_version.to_string(), kind: resource.kind.to_string() },
            metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
            webhooks: Vec::new(),
        }
    }
}

impl Resource for WebhookConfiguration {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
