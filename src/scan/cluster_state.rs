//! What a cluster knows that bears on a verdict.

use admission::cluster_state::ClusterState;
use admission::config::Fields;
use bumpalo::Bump;
use cluster::{ApiError, Cluster, DeploymentSafeguards, IgnoreStatus, ListOptions, ResourceType, text};
use model::json::JsonReader;
use model::kind::Kind;
use model::object::Object;
use serde_json::Value;
use serde_json::value::RawValue;
use source::Diagnostic;

pub async fn namespace_names(cluster: &Cluster) -> Result<Vec<String>, ApiError> {
    let name = |namespace: Value| text(&namespace["metadata"]["name"]).into();
    cluster.list_as(&ResourceType::of(Kind::Namespace).at("", ""), ListOptions::default(), name).await
}

/// The installed configuration, as a base for flags. What a user should know about it goes into `notes`.
pub async fn installed_fields(cluster: &Cluster, notes: &mut Vec<&'static str>) -> Result<Option<Fields>, ApiError> {
    let Some(mut fields) = DeploymentSafeguards::read(cluster).await?.and_then(|settings| settings.fields_in_force())
    else {
        notes.push("safeguards are not installed, so this uses the flags and the defaults");
        return Ok(None);
    };
    // These limit what may be stored, not what may be asked.
    if fields.shift_remove("mode").is_some_and(|mode| mode == "Automatic") {
        fields.entry("podSecurityStandardsLevel").or_insert("Baseline".into());
    }
    if fields.shift_remove("suspended").is_some_and(|suspended| suspended == true) {
        notes.push("the safeguards are suspended; this shows what they do once resumed");
    }
    Ok(Some(fields))
}

/// The state of these namespaces; "" stands for all. What the caller may not read goes into `gaps`.
pub async fn read_cluster_state(
    cluster: &Cluster,
    namespaces: impl IntoIterator<Item = &str>,
    gaps: &mut Vec<Diagnostic>,
) -> Result<ClusterState, ApiError> {
    let mut state = ClusterState::default();
    state.server_minor = cluster.server_minor().await?;
    state.is_built_in_admission_off =
        DeploymentSafeguards::read(cluster).await?.is_some_and(|stored| !stored.is_built_in_admission_on());
    for namespace in namespaces {
        for kind in ClusterState::KINDS.into_iter().filter(|kind| *kind != Kind::Node) {
            match add_objects(cluster, kind, namespace, &mut state).await {
                Err(error) if error.is(ApiError::FORBIDDEN) => gaps.push(Diagnostic::general(error.to_string())),
                other => other?,
            }
        }
    }
    // Few users may list Nodes, and their size matters only to a mutation that would not fit the largest.
    add_objects(cluster, Kind::Node, "", &mut state).await.ignore_status(&[ApiError::FORBIDDEN])?;
    Ok(state)
}

async fn add_objects(cluster: &Cluster, kind: Kind, namespace: &str, state: &mut ClusterState) -> Result<(), ApiError> {
    let resource = ResourceType::of(kind);
    let mut add = |json: &str| {
        let arena = Bump::new();
        let node = JsonReader::for_api(&arena, usize::MAX).read(json).unwrap_or_default();
        if let Ok(object) = Object::read_as(node, &resource.api_version, &resource.kind, &[]) {
            state.add(object.metadata.namespace, &object);
        }
    };
    if kind == Kind::Namespace && !namespace.is_empty() {
        // Somebody with rights in one namespace can read it, but cannot list them all.
        if let Some(found) = cluster.get(&resource.at("", namespace)).await? {
            add(&found.to_string());
        }
        return Ok(());
    }
    let add_page = |items: &[&RawValue], _| {
        for item in items {
            add(item.get());
        }
    };
    cluster.for_each_page(&resource.at(namespace, ""), ListOptions::default(), add_page).await
}
