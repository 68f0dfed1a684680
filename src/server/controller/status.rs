//! Writes the configuration's status.

use cluster::registration::Phase;
use cluster::{ApiError, Cluster, GroupDefinitions, Settings, Tolerate, condition};
use serde_json::json;

/// What the cluster does by itself. The registrations are derived from this, so it is written before they are.
pub async fn record_surroundings(cluster: &Cluster) -> Result<(), ApiError> {
    let Some(Settings(stored)) = Settings::read(cluster).await? else { return Ok(()) };
    let mut resource = stored.clone();
    resource["status"]["policyGroups"] = json!(GroupDefinitions::read(cluster).await?);
    if let Some(is_on) = cluster.has_built_in_admission(admission::config::NAMESPACE).await? {
        resource["status"]["builtInPodSecurity"] = is_on.into();
    }
    if resource != stored {
        cluster.replace(&Settings::status_address(), &resource).await?;
    }
    Ok(())
}

pub async fn update(cluster: &Cluster) -> Result<(), ApiError> {
    let Some(settings) = Settings::read(cluster).await? else { return Ok(()) };
    let (stored, error) = (&settings.0["status"], settings.error());
    let (reason, message) = match &error {
        Some(error) if settings.configuration_in_force().is_some() => {
            ("InvalidConfiguration", format!("{error}. The last valid configuration stays in force"))
        }
        Some(error) => ("InvalidConfiguration", format!("{error}. Nothing is in force")),
        None if settings.is_suspended() => ("Suspended", "The webhook is not registered".into()),
        None if cluster.get(&Phase::Validate.address()).await?.is_none() => {
            ("Starting", "The webhook is not registered yet".into())
        }
        None => ("InForce", "The webhook is registered with this configuration".into()),
    };
    let mut status = if stored.is_object() { stored.clone() } else { json!({}) };
    status["observedGeneration"] = settings.generation().into();
    let previous = &stored["conditions"][0];
    status["conditions"] =
        json!([condition("Ready", reason == "InForce", [reason, &message], settings.generation(), previous)]);
    if error.is_none() {
        status["lastValidSpec"] = settings.0["spec"].clone();
    }
    if status != *stored {
        let mut resource = settings.0.clone();
        resource["status"] = status;
        // A conflict means a newer version, whose event brings this round again.
        cluster
            .replace(&Settings::status_address(), &resource)
            .await
            .tolerate(&[ApiError::CONFLICT, ApiError::NOT_FOUND])?;
    }
    Ok(())
}
