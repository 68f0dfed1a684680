//! Finds and removes the `wgpolicyk8s.io` reports that the background audit has written.

use std::collections::BTreeSet;

use kube::api::{DeleteParams, ListParams, ObjectMeta};

use crate::{Address, ApiError, Cluster, ListOptions, MANAGED_BY_LABEL, MANAGER, ResourceType};

const API_GROUP: &str = "wgpolicyk8s.io";
/// Holds a digest of the report's content, so that the metadata alone shows whether a report is up to date.
pub const DIGEST_ANNOTATION: &str = "kubectl-safeguards.dev/digest";

pub struct StoredReport {
    pub address: Address,
    pub digest: String,
    /// The kind of the object that the report is about.
    pub subject_kind: String,
}

/// The two types of report, in the version that the cluster prefers. Somebody else installs their CRDs, or nobody.
pub struct PolicyReports<'c> {
    cluster: &'c Cluster,
    namespaced: Option<ResourceType>,
    cluster_scoped: Option<ResourceType>,
}

impl<'c> PolicyReports<'c> {
    pub async fn discover(cluster: &'c Cluster) -> Result<Self, ApiError> {
        let types = cluster.discover_group(API_GROUP).await?;
        let find = |kind: &str| types.iter().map(|found| &found.resource).find(|found| found.kind == kind).cloned();
        Ok(Self { cluster, namespaced: find("PolicyReport"), cluster_scoped: find("ClusterPolicyReport") })
    }

    /// Returns `None` if the cluster lacks the type of report that `namespace` calls for.
    pub fn address(&self, namespace: &str, name: &str) -> Option<Address> {
        let resource = if namespace.is_empty() { &self.cluster_scoped } else { &self.namespaced };
        Some(resource.as_ref()?.at(namespace, name))
    }

    pub async fn list_ours(&self) -> Result<Vec<StoredReport>, ApiError> {
        let selector = our_selector();
        let options = ListOptions::by_labels(&selector);
        let mut reports = Vec::new();
        for resource in self.namespaced.iter().chain(&self.cluster_scoped) {
            let convert = |metadata| stored_report(resource, metadata);
            reports.extend(self.cluster.list_metadata_as(&resource.at("", ""), options, convert).await?);
        }
        Ok(reports)
    }

    pub async fn remove_ours(&self) -> Result<(), ApiError> {
        // The limit keeps each request within its timeout.
        let batch = ListParams::default().labels(&our_selector()).limit(500);
        let mut reports = self.list_ours().await?;
        while !reports.is_empty() {
            let namespaces: BTreeSet<&str> = reports.iter().map(|report| report.address.namespace.as_str()).collect();
            for collection in namespaces.into_iter().filter_map(|namespace| self.address(namespace, "")) {
                self.cluster.delete_collection(&collection, &DeleteParams::default(), &batch).await?;
            }
            let remaining = self.list_ours().await?;
            if remaining.len() >= reports.len() {
                // Somebody has put finalizers on these, so waiting for them might never end.
                break;
            }
            reports = remaining;
        }
        Ok(())
    }
}

fn our_selector() -> String {
    format!("{MANAGED_BY_LABEL}={MANAGER}")
}

fn stored_report(resource: &ResourceType, metadata: ObjectMeta) -> StoredReport {
    let owner = metadata.owner_references.unwrap_or_default().into_iter().next();
    StoredReport {
        address: resource.at(&metadata.namespace.unwrap_or_default(), &metadata.name.unwrap_or_default()),
        digest: metadata.annotations.unwrap_or_default().remove(DIGEST_ANNOTATION).unwrap_or_default(),
        subject_kind: owner.map(|owner| owner.kind).unwrap_or_default(),
    }
}
