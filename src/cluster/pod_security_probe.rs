//! Finds out whether the API server runs its own Pod Security Admission plugin.

use model::kind::Kind;
use model::namespace::LABEL_PREFIX;

use crate::{ApiError, Cluster, ResourceType};

impl Cluster {
    /// Gives `namespace` an invalid Pod Security label in a dry run, which the plugin refuses. Returns `None` if
    /// something else refuses the request, such as RBAC or a webhook.
    pub async fn has_built_in_admission(&self, namespace: &str) -> Result<Option<bool>, ApiError> {
        let address = ResourceType::of(Kind::Namespace).at("", namespace);
        let label = format!("{LABEL_PREFIX}audit");
        match self.dry_run_label(&address, &label, "kubectl-safeguards-probe", "probe Pod Security").await {
            Ok(_) => Ok(Some(false)),
            Err(ApiError::Refused { code: ApiError::INVALID, message, .. })
                if !message.contains("admission webhook") =>
            {
                Ok(Some(true))
            }
            Err(ApiError::Refused { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
