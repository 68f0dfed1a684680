//! Reads a cluster's objects for a member.

use std::sync::Arc;

use cluster::{ApiError, Cluster, ListOptions};
use kubewarden::{HostError, ObjectList, ObjectQuery};
use serde_json::Value;

/// Each request that asks for a list holds several copies of it, so lists must stay small.
const MAX_MEBIBYTES: usize = 8;

pub(crate) async fn list(cluster: Cluster, query: ObjectQuery) -> Result<Arc<ObjectList>, HostError> {
    let Some(served) = cluster.discover_kind(&query.api_version, &query.kind).await.map_err(api_error)? else {
        return Err(HostError::KindNotServed { api_version: query.api_version, kind: query.kind });
    };
    let field_selector =
        if query.name.is_empty() { query.field_selector.clone() } else { format!("metadata.name={}", query.name) };
    let options = ListOptions {
        fields: &field_selector,
        max_mebibytes: Some(MAX_MEBIBYTES),
        ..ListOptions::by_labels(&query.label_selector)
    };
    let address = served.at(&query.namespace, "");
    let items = cluster.list_as(&address, options, |object| for_module(object, &query)).await.map_err(api_error)?;
    Ok(Arc::new(ObjectList { plural: served.resource.plural.to_string(), items }))
}

/// Adds the type, which the API server leaves out of a list's items, and drops the bulky `managedFields`.
fn for_module(mut object: Value, query: &ObjectQuery) -> Value {
    object["apiVersion"] = query.api_version.as_str().into();
    object["kind"] = query.kind.as_str().into();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.shift_remove("managedFields");
    }
    object
}

fn api_error(error: ApiError) -> HostError {
    HostError::ApiServer(error.to_string())
}
