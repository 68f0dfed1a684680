//! Reads a cluster's objects for a member.

use std::sync::Arc;

use serde_json::Value;

use crate::cluster::{Cluster, Selection};
use crate::groups::{Listing, Query};

/// A listing is held whole, several times over, for each request that asks for it.
const MAX_BYTES: usize = 8 << 20;

pub async fn list(cluster: Cluster, query: Query) -> Result<Arc<Listing>, String> {
    let served = cluster.served_kind(&query.api_version, &query.kind).await.map_err(|error| error.to_string())?;
    let served = served.ok_or_else(|| format!("the cluster serves no {} {}", query.api_version, query.kind))?;
    let by_name = (!query.name.is_empty()).then(|| format!("metadata.name={}", query.name));
    let selection =
        Selection { labels: &query.labels, fields: by_name.as_ref().unwrap_or(&query.fields), ..Selection::default() };
    let collection = served.at(&query.namespace, "");
    let (mut listing, mut bytes) = (Listing { plural: served.resource.plural.to_string(), items: Vec::new() }, 0);
    let listed = cluster.for_each_page(&collection, selection, |items, _| {
        for item in items {
            bytes += item.get().len();
            let Some(Ok(mut object)) = (bytes <= MAX_BYTES).then(|| serde_json::from_str::<Value>(item.get())) else {
                break;
            };
            (object["apiVersion"], object["kind"]) = (query.api_version.as_str().into(), query.kind.as_str().into());
            object["metadata"].as_object_mut().and_then(|metadata| metadata.shift_remove("managedFields"));
            listing.items.push(object);
        }
    });
    listed.await.map_err(|error| error.to_string())?;
    if bytes > MAX_BYTES {
        return Err(format!("the {collection} that it asked for take more than {} MiB", MAX_BYTES >> 20));
    }
    Ok(listing.into())
}
