//! The `wgpolicyk8s.io` reports that the background audit has written.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Address, ApiError, Cluster, MANAGED_BY, Selection, Served, text};

const API_GROUP: &str = "wgpolicyk8s.io";
/// Of a report's content, so that it need not be read to know whether it has changed.
pub const DIGEST_ANNOTATION: &str = "kubectl-safeguards.dev/digest";

pub struct StoredReport {
    pub address: Address,
    pub digest: String,
    /// Of the object that it is about.
    pub kind: String,
}

/// The types that the cluster has.
pub struct PolicyReports {
    in_namespaces: Option<Served>,
    in_cluster: Option<Served>,
}

fn our_label() -> String {
    [MANAGED_BY.0, MANAGED_BY.1].join("=")
}

impl PolicyReports {
    pub async fn discover(cluster: &Cluster) -> Result<Self, ApiError> {
        let is_report = |served: &Served| matches!(&*served.resource.kind, "PolicyReport" | "ClusterPolicyReport");
        let served: Vec<Served> = cluster.served_in(API_GROUP).await?.into_iter().filter(is_report).collect();
        let preferred = |is_namespaced: bool| served.iter().find(|it| it.is_namespaced == is_namespaced).cloned();
        Ok(Self { in_namespaces: preferred(true), in_cluster: preferred(false) })
    }

    pub fn address(&self, namespace: &str, name: &str) -> Option<Address> {
        Some(if namespace.is_empty() { &self.in_cluster } else { &self.in_namespaces }.as_ref()?.at(namespace, name))
    }

    pub async fn ours(&self, cluster: &Cluster) -> Result<Vec<StoredReport>, ApiError> {
        let (label, mut found) = (our_label(), Vec::new());
        for served in self.in_namespaces.iter().chain(&self.in_cluster) {
            let shorten = |report: Value| {
                let metadata = &report["metadata"];
                StoredReport {
                    address: served.at(text(&metadata["namespace"]), text(&metadata["name"])),
                    digest: text(&metadata["annotations"][DIGEST_ANNOTATION]).into(),
                    kind: text(&metadata["ownerReferences"][0]["kind"]).into(),
                }
            };
            let selection = Selection { is_metadata_only: true, ..Selection::by_labels(&label) };
            found.extend(cluster.list_as(&served.at("", ""), selection, shorten).await?);
        }
        Ok(found)
    }

    pub async fn remove_ours(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let label = our_label();
        let mut left = self.ours(cluster).await?;
        while !left.is_empty() {
            let namespaces: BTreeSet<&str> = left.iter().map(|report| report.address.namespace.as_str()).collect();
            for collection in namespaces.into_iter().filter_map(|namespace| self.address(namespace, "")) {
                cluster.delete(&collection, &[("labelSelector", &label), ("limit", "500")]).await?;
            }
            // A finalizer that somebody added would keep one here for ever.
            let still = self.ours(cluster).await?;
            left = if still.len() < left.len() { still } else { Vec::new() };
        }
        Ok(())
    }
}
