//! Removes an installation. The server heals its registrations, so the order matters.

use std::time::{Duration, Instant};

use admission::config::NAMESPACE;
use cluster::{
    ApiError, Cluster, GroupDefinitions, GroupStatus, MANAGED_BY, OPERATION, Operation, PolicyReports, Reason,
    ResourceType, Selection, Settings, StoredGroup, TLS_SECRET, Tolerate, audit_lease, is_ours, registration, text,
    types,
};
use model::kind::{BUILT_IN, Kind};
use serde_json::{Value, json};

use super::preflight::pods;
use super::rollout::POD_LABELS;
use super::{Hosting, Installer, Manifest, POLL, installation};

/// After this, a Pod is on a node that cannot confirm its end. Its role goes next, so it can do no more.
const MAX_POD_EXIT: Duration = Duration::from_secs(20);

/// What exists of an installation, whole or not, in the order that it was made. Groups are the users' own, so their
/// CRDs count only while there are none, or with `purges`.
pub async fn leftovers(cluster: &Cluster, purges: bool) -> anyhow::Result<Vec<Manifest>> {
    let mut addresses: Vec<_> =
        installation(&Hosting::default())?.into_iter().map(|manifest| manifest.address).collect();
    addresses.extend([types::SECRET.at(NAMESPACE, TLS_SECRET), audit_lease()]);
    addresses.extend(registration::addresses());
    let objects = futures::future::try_join_all(addresses.iter().map(|address| cluster.get(address))).await?;
    let found =
        addresses.into_iter().zip(objects).filter_map(|(address, object)| Some(Manifest { address, object: object? }));
    let keeps_groups = !purges && !groups(cluster).await?.is_empty();
    let is_kept =
        |manifest: &Manifest| keeps_groups && manifest.is_for_groups() && manifest.is("CustomResourceDefinition");
    Ok(found.filter(|manifest| is_ours(&manifest.object) && !is_kept(manifest)).collect())
}

/// The groups that are stored under our CRDs.
pub async fn groups(cluster: &Cluster) -> Result<Vec<StoredGroup>, ApiError> {
    match GroupDefinitions::read(cluster).await? {
        GroupDefinitions::Foreign => Ok(Vec::new()),
        _ => StoredGroup::list(cluster).await,
    }
}

impl Installer<'_> {
    pub async fn remove(&self, purges: bool) -> anyhow::Result<()> {
        self.progress.step("Removing the registrations");
        let suspend =
            json!({"metadata": {"annotations": {OPERATION: Operation::Deleting}}, "spec": {"suspended": true}});
        self.cluster.patch(&Settings::address(), &suspend).await.tolerate(&[ApiError::NOT_FOUND])?;
        self.unregister().await?;
        self.progress.step("Stopping the webhook's Pods");
        self.stop_pods().await?;
        self.unregister().await?;

        self.progress.step("Removing the rest");
        PolicyReports::discover(self.cluster).await?.remove_ours(self.cluster).await?;
        self.cluster.delete(&Settings::address(), &[]).await?;
        let status = GroupStatus::unregistered(Reason::NotInstalled, "The safeguards were deleted");
        for group in groups(self.cluster).await?.iter().filter(|_| !purges) {
            group.report(self.cluster, &status).await.tolerate(&[ApiError::FORBIDDEN])?;
        }
        let mut rest = leftovers(self.cluster, purges).await?;
        if let Some(foreign) =
            self.foreign_object().await?.filter(|_| rest.iter().any(|manifest| manifest.is("Namespace")))
        {
            self.progress.warn(&format!("keeping the namespace {NAMESPACE}, because {foreign} in it is not ours"));
            let disown = json!({"metadata": {"labels": {MANAGED_BY.0: null, "app.kubernetes.io/name": null}}});
            self.cluster.patch(&ResourceType::of(Kind::Namespace).at("", NAMESPACE), &disown).await?;
            rest.retain(|manifest| !manifest.is("Namespace"));
        }
        for manifest in rest.iter().rev() {
            self.cluster.delete(&manifest.address, &[]).await?;
        }
        for manifest in rest.iter().filter(|_| self.timeout.is_some()) {
            self.await_object(manifest, "go away", |stored| stored.is_none()).await?;
        }
        Ok(())
    }

    async fn unregister(&self) -> Result<(), ApiError> {
        for address in registration::addresses() {
            self.cluster.delete(&address, &[]).await?;
        }
        Ok(())
    }

    /// Deletes each level itself, since a garbage collector that is stuck or behind would leave the Pods running.
    async fn stop_pods(&self) -> Result<(), ApiError> {
        let (started, selector) = (Instant::now(), ("labelSelector", POD_LABELS));
        self.cluster.delete(&Hosting::deployment(), &[]).await?;
        loop {
            let has_waited_enough = started.elapsed() > MAX_POD_EXIT;
            self.cluster.delete(&ResourceType::of(Kind::ReplicaSet).at(NAMESPACE, ""), &[selector]).await?;
            self.cluster
                .delete(&pods(), &[selector, ("gracePeriodSeconds", if has_waited_enough { "0" } else { "1" })])
                .await?;
            if has_waited_enough || self.cluster.list(&pods(), Selection::by_labels(POD_LABELS)).await?.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(POLL * 2).await;
        }
    }

    /// Something that a user keeps in our namespace, and would lose with it.
    async fn foreign_object(&self) -> Result<Option<String>, ApiError> {
        let judged = BUILT_IN.iter().filter(|known| !known.kind.is_cluster_scoped() && known.kind != Kind::LimitRange);
        let others = [
            types::SECRET,
            types::CONFIG_MAP,
            types::named("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            types::named("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
        ];
        for resource in others.into_iter().chain(judged.map(ResourceType::from)) {
            let objects = self.cluster.list(&resource.at(NAMESPACE, ""), Selection::default()).await?;
            if let Some(object) = objects.iter().find(|object| !is_ours(object) && !is_generated(object)) {
                return Ok(Some(resource.at("", text(&object["metadata"]["name"])).to_string()));
            }
        }
        Ok(None)
    }
}

/// What the platform puts in every namespace, and what goes with an owner anyway.
fn is_generated(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let account_keys =
        ["kubernetes.io/service-account.name", "openshift.io/internal-registry-auth-token.service-account"];
    matches!(text(&metadata["name"]), "kube-root-ca.crt" | "openshift-service-ca.crt" | "istio-ca-root-cert")
        || account_keys.iter().any(|key| metadata["annotations"][key].is_string())
        || metadata["ownerReferences"].is_array()
}
