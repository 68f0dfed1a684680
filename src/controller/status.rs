//! Writes the configuration's status.

use serde_json::json;

use crate::cluster::registration::Phase;
use crate::cluster::{ApiError, Cluster, Settings, Tolerate};

/// The registrations are derived from this, so it is written before they are.
pub async fn record_built_in_admission(cluster: &Cluster) -> Result<(), ApiError> {
    let Some(mut settings) = Settings::read(cluster).await? else { return Ok(()) };
    let found = cluster.has_built_in_admission(crate::config::NAMESPACE).await?;
    if let Some(is_on) = found.filter(|is_on| settings.0["status"]["builtInPodSecurity"] != *is_on) {
        settings.0["status"]["builtInPodSecurity"] = is_on.into();
        cluster.replace(&Settings::status_address(), &settings.0).await?;
    }
    Ok(())
}

pub async fn update(cluster: &Cluster) -> Result<(), ApiError> {
    let Some(settings) = Settings::read(cluster).await? else { return Ok(()) };
    let (stored, error) = (&settings.0["status"], settings.error());
    let (reason, message) = match &error {
        Some(error) if settings.policy_in_force().is_some() => {
            ("InvalidConfiguration", format!("{error}. The last valid configuration stays in force"))
        }
        Some(error) => ("InvalidConfiguration", format!("{error}. Nothing is in force")),
        None if settings.is_suspended() => ("Suspended", "The webhook is not registered".into()),
        None if cluster.get(&Phase::Validate.address()).await?.is_none() => {
            ("Starting", "The webhook is not registered yet".into())
        }
        None => ("InForce", "The webhook is registered with this configuration".into()),
    };
    let (is_ready, previous) = (if reason == "InForce" { "True" } else { "False" }, &stored["conditions"][0]);
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let since = if previous["status"] == is_ready { previous["lastTransitionTime"].clone() } else { now.into() };
    let mut status = if stored.is_object() { stored.clone() } else { json!({}) };
    status["observedGeneration"] = settings.generation().into();
    status["conditions"] = json!([{
        "type": "Ready", "status": is_ready, "reason": reason, "message": message,
        "observedGeneration": settings.generation(), "lastTransitionTime": since,
    }]);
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
