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

/// The types that the cluster has: for namespaces, for the cluster, both or neither.
pub struct PolicyReports(Vec<Served>);

impl PolicyReports {
    pub async fn discover(cluster: &Cluster) -> Result<Self, ApiError> {
        let is_report = |served: &Served| matches!(&*served.resource.kind, "PolicyReport" | "ClusterPolicyReport");
        let mut types: Vec<Served> = cluster.served_in(API_GROUP).await?.into_iter().filter(is_report).collect();
        let mut scopes: BTreeSet<bool> = BTreeSet::new();
        types.retain(|served| scopes.insert(served.is_namespaced));
        Ok(Self(types))
    }

    pub fn address(&self, namespace: &str, name: &str) -> Option<Address> {
        Some(self.0.iter().find(|served| served.is_namespaced != namespace.is_empty())?.at(namespace, name))
    }

    pub async fn ours(&self, cluster: &Cluster) -> Result<Vec<StoredReport>, ApiError> {
        let (labels, mut found) = (format!("{}={}", MANAGED_BY.0, MANAGED_BY.1), Vec::new());
        for served in &self.0 {
            let selection = Selection { labels: &labels, is_metadata_only: true, ..Selection::default() };
            let collection = served.at("", "");
            let listed = cluster.for_each_page(&collection, selection, |items, _| {
                found.extend(items.iter().filter_map(|item| serde_json::from_str::<Value>(item.get()).ok()).map(
                    |item| {
                        let metadata = &item["metadata"];
                        let digest = text(&metadata["annotations"][DIGEST_ANNOTATION]).to_owned();
                        let address = served.at(text(&metadata["namespace"]), text(&metadata["name"]));
                        StoredReport { address, digest, kind: text(&metadata["ownerReferences"][0]["kind"]).into() }
                    },
                ));
            });
            listed.await?;
        }
        Ok(found)
    }

    pub async fn remove_ours(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let query = format!("labelSelector={}%3D{}&limit=500", MANAGED_BY.0, MANAGED_BY.1);
        let mut left = self.ours(cluster).await?;
        while !left.is_empty() {
            let namespaces: BTreeSet<&str> = left.iter().map(|report| report.address.namespace.as_str()).collect();
            for collection in namespaces.into_iter().filter_map(|namespace| self.address(namespace, "")) {
                cluster.delete(&collection, &query).await?;
            }
            // A finalizer that somebody added would keep one here for ever.
            let still = self.ours(cluster).await?;
            left = if still.len() < left.len() { still } else { Vec::new() };
        }
        Ok(())
    }
}
