//! Reads a cluster's objects for a member.

use std::sync::Arc;

use cluster::{Cluster, ListOptions};
use kubewarden::{Listing, Query};
use serde_json::Value;

/// A listing is held whole, several times over, for each request that asks for it.
const MAX_MEBIBYTES: usize = 8;

pub async fn list(cluster: Cluster, query: Query) -> Result<Arc<Listing>, String> {
    let served = cluster.discover_kind(&query.api_version, &query.kind).await.map_err(|error| error.to_string())?;
    let served = served.ok_or_else(|| format!("the cluster serves no {} {}", query.api_version, query.kind))?;
    let by_name = (!query.name.is_empty()).then(|| format!("metadata.name={}", query.name));
    let selection = ListOptions {
        fields: by_name.as_ref().unwrap_or(&query.fields),
        max_mebibytes: Some(MAX_MEBIBYTES),
        ..ListOptions::by_labels(&query.labels)
    };
    let as_modules_read = |mut object: Value| {
        (object["apiVersion"], object["kind"]) = (query.api_version.as_str().into(), query.kind.as_str().into());
        object["metadata"].as_object_mut().and_then(|metadata| metadata.shift_remove("managedFields"));
        object
    };
    let items = cluster.list_as(&served.at(&query.namespace, ""), selection, as_modules_read).await;
    Ok(Listing { plural: served.resource.plural.to_string(), items: items.map_err(|error| error.to_string())? }.into())
}
