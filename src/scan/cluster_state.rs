//! What a cluster knows that bears on a verdict.

use admission::cluster_state::ClusterState;
use admission::config::Fields;
use bumpalo::Bump;
use cluster::{ApiError, Cluster, DeploymentSafeguards, ListOptions, ResourceType, text};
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
    let mut cluster_state = ClusterState::default();
    cluster_state.server_minor = cluster.server_minor().await?;
    cluster_state.is_built_in_admission_off =
        DeploymentSafeguards::read(cluster).await?.is_some_and(|settings| !settings.is_built_in_admission_on());
    for (namespace, kind) in
        namespaces.into_iter().flat_map(|namespace| ClusterState::KINDS.map(|kind| (namespace, kind)))
    {
        let resource = ResourceType::of(kind);
        let mut learn = |json: &str| {
            let arena = Bump::new();
            let node = JsonReader::for_api(&arena, usize::MAX).read(json).unwrap_or_default();
            for object in Object::read_as(node, &resource.api_version, &resource.kind, &[]).iter() {
                cluster_state.add(object.metadata.namespace, object);
            }
        };
        let read = if kind == Kind::Namespace && !namespace.is_empty() {
            // Somebody with rights in one namespace can read it, but cannot list them all.
            cluster
                .get(&resource.at("", namespace))
                .await
                .map(|found| found.iter().for_each(|it| learn(&it.to_string())))
        } else {
            let learn_page = |items: &[&RawValue], _| items.iter().for_each(|item| learn(item.get()));
            cluster.for_each_page(&resource.at(namespace, ""), ListOptions::default(), learn_page).await
        };
        match read {
            Err(error) if error.is(ApiError::FORBIDDEN) => gaps.push(Diagnostic::general(error.to_string())),
            other => other?,
        }
    }
    Ok(cluster_state)
}
