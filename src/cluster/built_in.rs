//! Whether the API server runs its own Pod Security Admission.

use model::kind::Kind;
use model::namespace::LABEL_PREFIX;

use super::{ApiError, Cluster, ResourceType};

impl Cluster {
    /// A dry run of an invalid label on `namespace`, which the plugin refuses. Any other refusal says nothing.
    pub async fn has_built_in_admission(&self, namespace: &str) -> Result<Option<bool>, ApiError> {
        let (address, label) = (ResourceType::of(Kind::Namespace).at("", namespace), format!("{LABEL_PREFIX}audit"));
        match self.try_label(&address, &label, "kubectl-safeguards-probe", "probe Pod Security").await {
            Ok(_) => Ok(Some(false)),
            Err(ApiError::Refused { code: 422, message, .. }) if !message.contains("admission webhook") => {
                Ok(Some(true))
            }
            Err(ApiError::Refused { .. }) => Ok(None),
            Err(unreachable) => Err(unreachable),
        }
    }
}
