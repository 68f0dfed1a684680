//! Removes an installation. A running replica would put its registrations back, so the order matters.

use std::time::{Duration, Instant};

use admission::config::NAMESPACE;
use cluster::{
    Address, ApiError, Cluster, DeploymentSafeguards, GroupDefinitions, GroupStatus, IgnoreStatus, ListOptions,
    MANAGED_BY_LABEL, ObjectApi, POD_SELECTOR, PolicyReports, Reason, ResourceType, StoredGroup, UnfinishedCommand,
    audit_lease, is_ours, registration, tls_secret, types,
};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, PersistentVolumeClaim};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use model::kind::{BUILT_IN_KINDS, Kind};
use serde_json::json;

use crate::hosting::{deployment, pods};
use crate::installation::{NAME_LABEL, has_our_label};
use crate::{Hosting, InstallError, Installer, Manifest, POLL_INTERVAL, installation};

/// A Pod that takes longer is on a node that cannot confirm its end. It loses its role next, so it can do no harm.
const MAX_POD_EXIT: Duration = Duration::from_secs(20);

/// The objects of an installation that exist, in the order in which they were made.
///
/// Deleting the groups' CRDs would delete the users' groups. So the CRDs count only with `purges`, or if there are no
/// groups.
pub async fn leftovers(cluster: &Cluster, purges: bool) -> Result<Vec<Manifest>, ApiError> {
    let mut addresses: Vec<Address> =
        installation(&Hosting::default()).into_iter().map(|manifest| manifest.address).collect();
    addresses.extend([tls_secret(cluster).address, audit_lease(cluster).address]);
    addresses.extend(registration::addresses());
    let objects = futures::future::try_join_all(addresses.iter().map(|address| cluster.get(address))).await?;
    let mut found = Vec::new();
    for (address, object) in addresses.into_iter().zip(objects) {
        if let Some(object) = object.filter(has_our_label) {
            found.push(Manifest { address, object });
        }
    }
    if !purges && !groups(cluster).await?.is_empty() {
        found.retain(|manifest| !(manifest.is_for_groups() && manifest.is("CustomResourceDefinition")));
    }
    Ok(found)
}

/// The policy groups, unless they belong to an installation of Kubewarden.
pub async fn groups(cluster: &Cluster) -> Result<Vec<StoredGroup>, ApiError> {
    match GroupDefinitions::read(cluster).await? {
        GroupDefinitions::Foreign => Ok(Vec::new()),
        GroupDefinitions::Ours | GroupDefinitions::Absent => StoredGroup::list(cluster).await,
    }
}

impl Installer<'_> {
    /// With `purges`, the policy groups are deleted too.
    pub async fn remove(&self, purges: bool) -> Result<(), InstallError> {
        self.progress.step("Removing the registrations");
        let annotations = json!({UnfinishedCommand::ANNOTATION: UnfinishedCommand::Delete.annotation_value()});
        let suspend = json!({"metadata": {"annotations": annotations}, "spec": {"suspended": true}});
        DeploymentSafeguards::api(self.cluster).merge_patch(&suspend).await.ignore_status(&[ApiError::NOT_FOUND])?;
        self.unregister().await?;
        self.progress.step("Stopping the webhook's Pods");
        self.stop_pods().await?;
        // A replica that had not yet seen the suspension may have registered again.
        self.unregister().await?;

        self.progress.step("Removing the rest");
        PolicyReports::discover(self.cluster).await?.remove_ours().await?;
        self.cluster.delete(&DeploymentSafeguards::address()).await?;
        if !purges {
            let status = GroupStatus::unregistered(Reason::NotInstalled, "The safeguards were deleted");
            for group in groups(self.cluster).await? {
                group.write_status(self.cluster, &status).await.ignore_status(&[ApiError::FORBIDDEN])?;
            }
        }
        let mut rest = leftovers(self.cluster, purges).await?;
        if rest.iter().any(|manifest| manifest.is("Namespace"))
            && let Some(foreign) = self.find_foreign_object().await?
        {
            self.progress.warn(&format!("keeping the namespace {NAMESPACE}, because {foreign} in it is not ours"));
            let disown = json!({"metadata": {"labels": {MANAGED_BY_LABEL: null, NAME_LABEL: null}}});
            ObjectApi::<Namespace>::cluster_scoped(self.cluster, NAMESPACE).merge_patch(&disown).await?;
            rest.retain(|manifest| !manifest.is("Namespace"));
        }
        for manifest in rest.iter().rev() {
            self.cluster.delete(&manifest.address).await?;
        }
        if self.timeout.is_some() {
            for manifest in &rest {
                self.wait_for_object(manifest, "go away", |found| found.is_none()).await?;
            }
        }
        Ok(())
    }

    async fn unregister(&self) -> Result<(), ApiError> {
        for address in registration::addresses() {
            self.cluster.delete(&address).await?;
        }
        Ok(())
    }

    /// Deletes the ReplicaSets and the Pods itself, because the garbage collector may be stuck or far behind.
    async fn stop_pods(&self) -> Result<(), ApiError> {
        let started = Instant::now();
        let ours = ListParams::default().labels(POD_SELECTOR);
        let replica_sets = types::of::<ReplicaSet>().at(NAMESPACE, "");
        self.cluster.delete(&deployment(self.cluster).address).await?;
        loop {
            let must_force = started.elapsed() > MAX_POD_EXIT;
            let grace_period = DeleteParams::default().grace_period(if must_force { 0 } else { 1 });
            self.cluster.delete_collection(&replica_sets, &DeleteParams::default(), &ours).await?;
            self.cluster.delete_collection(&pods(), &grace_period, &ours).await?;
            if must_force || self.cluster.list(&pods(), ListOptions::by_labels(POD_SELECTOR)).await?.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL * 2).await;
        }
    }

    /// Finds something that a user keeps in our namespace, and would lose with it.
    async fn find_foreign_object(&self) -> Result<Option<Address>, ApiError> {
        let judged =
            BUILT_IN_KINDS.iter().filter(|known| !known.kind.is_cluster_scoped() && known.kind != Kind::LimitRange);
        let others = [
            types::SECRET,
            types::of::<ConfigMap>(),
            types::of::<PersistentVolumeClaim>(),
            types::of::<NetworkPolicy>(),
        ];
        for resource in others.into_iter().chain(judged.map(ResourceType::from)) {
            let collection = resource.at(NAMESPACE, "");
            let objects = self.cluster.list_metadata_as(&collection, ListOptions::default(), |object| object).await?;
            if let Some(foreign) = objects.into_iter().find(|object| !is_ours(object) && !is_generated(object)) {
                return Ok(Some(resource.at("", &foreign.name.unwrap_or_default())));
            }
        }
        Ok(None)
    }
}

/// Whether the platform puts this object in every namespace, or it would be deleted with its owner anyway.
fn is_generated(metadata: &ObjectMeta) -> bool {
    let service_account_keys =
        ["kubernetes.io/service-account.name", "openshift.io/internal-registry-auth-token.service-account"];
    matches!(metadata.name.as_deref(), Some("kube-root-ca.crt" | "openshift-service-ca.crt" | "istio-ca-root-cert"))
        || metadata.annotations.iter().flatten().any(|(key, _)| service_account_keys.contains(&key.as_str()))
        || metadata.owner_references.is_some()
}
