//! One registration in the cluster.

use admission::config;
use serde_json::{Value, json};

use crate::{Address, ApiError, Cluster, MANAGED_BY, Settings, items, text};

/// Keys of the expressions that AKS's admissions enforcer adds to every namespace selector.
const ADDED_BY_AKS: [&str; 2] = ["control-plane", "kubernetes.azure.com/managedby"];

/// It is read before its sources and written against that version, so a slow writer cannot undo a quicker one's work.
pub struct Registration {
    address: Address,
    current: Option<Value>,
}

impl Registration {
    pub async fn read(cluster: &Cluster, address: Address) -> Result<Self, ApiError> {
        Ok(Self { current: cluster.get(&address).await?, address })
    }

    pub fn current(&self) -> Option<&Value> {
        self.current.as_ref()
    }

    /// Returns whether anything was written.
    pub async fn write(&self, cluster: &Cluster, settings: &Settings, webhooks: Vec<Value>) -> Result<bool, ApiError> {
        if webhooks.is_empty() {
            return self.remove(cluster).await;
        }
        let desired = self.with(settings, webhooks);
        match &self.current {
            Some(current) if without_aks_additions(current) == without_aks_additions(&desired) => Ok(false),
            Some(_) => cluster.replace(&self.address, &desired).await.map(|_| true),
            None => cluster.apply(&self.address, &desired, false).await.map(|_| true),
        }
    }

    /// Asks the API server whether it would take these entries.
    pub async fn try_out(&self, cluster: &Cluster, settings: &Settings, webhooks: Vec<Value>) -> Result<(), ApiError> {
        let desired = self.with(settings, webhooks);
        match self.current {
            Some(_) => cluster.try_replace(&self.address, &desired).await,
            None => cluster.apply(&self.address, &desired, true).await.map(drop),
        }
    }

    pub async fn remove(&self, cluster: &Cluster) -> Result<bool, ApiError> {
        let Some(current) = &self.current else { return Ok(false) };
        cluster.delete_as_read(&self.address, current).await.map(|()| true)
    }

    fn with(&self, settings: &Settings, webhooks: Vec<Value>) -> Value {
        let Address { resource, name, .. } = &self.address;
        let mut desired = self.current.clone().unwrap_or_else(
            || json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}}),
        );
        let owner = json!({"apiVersion": config::API_VERSION, "kind": config::KIND, "name": config::NAME, "uid": settings.uid()});
        desired["metadata"]["ownerReferences"] = json!([owner]);
        desired["metadata"]["labels"][MANAGED_BY.0] = MANAGED_BY.1.into();
        desired["metadata"]["annotations"]["admissions.enforcer/disabled"] = "true".into();
        desired["webhooks"] = webhooks.into();
        desired
    }
}

/// Taking these out again would start a fight that neither side wins.
fn without_aks_additions(registration: &Value) -> Value {
    let mut registration = registration.clone();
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
