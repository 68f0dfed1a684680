//! Finds out whether the API server runs its own Pod Security Admission, and records that for the registrations.

use hyper::Method;
use serde_json::json;

use crate::cluster::{ApiError, Cluster, ResourceType, Settings};
use crate::config::NAMESPACE;
use crate::model::kind::Kind;
use crate::model::namespace::LABEL_PREFIX;

/// The plugin refuses an invalid level. Any other refusal says nothing, and leaves the record as it is.
pub async fn detect(cluster: &Cluster) -> Result<(), ApiError> {
    let Some(mut settings) = Settings::read(cluster).await? else { return Ok(()) };
    let url = format!("{}?dryRun=All", ResourceType::of(Kind::Namespace).at("", NAMESPACE).url());
    let patch = json!({"metadata": {"labels": {format!("{LABEL_PREFIX}audit"): "kubectl-safeguards-probe"}}});
    let is_on = match cluster
        .send(Method::PATCH, &url, Some(("application/merge-patch+json", &patch)), "probe Pod Security")
        .await
    {
        Ok(_) => false,
        Err(ApiError::Refused { code: 422, message, .. }) if !message.contains("admission webhook") => true,
        Err(ApiError::Refused { .. }) => return Ok(()),
        Err(unreachable) => return Err(unreachable),
    };
    if settings.0["status"]["builtInPodSecurity"] != is_on {
        settings.0["status"]["builtInPodSecurity"] = is_on.into();
        cluster.replace(&Settings::status_address(), &settings.0).await?;
    }
    Ok(())
}
