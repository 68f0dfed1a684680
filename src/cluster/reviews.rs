//! Asks the API server who the caller is, and what the caller may do.

use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};

use crate::{Address, ApiError, Cluster, ObjectApi};

impl Cluster {
    /// Like `kubectl auth whoami`.
    pub async fn who_am_i(&self) -> Result<UserInfo, ApiError> {
        let review = ObjectApi::cluster_scoped(self, "").save(&SelfSubjectReview::default()).await?;
        Ok(review.status.and_then(|status| status.user_info).unwrap_or_default())
    }

    /// Like `kubectl auth can-i`.
    pub async fn can_i(&self, verb: &str, address: &Address) -> Result<bool, ApiError> {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(address.resource.group().into()),
            resource: Some(address.resource.plural.to_string()),
            namespace: Some(address.namespace.clone()),
            name: Some(address.name.clone()),
            ..ResourceAttributes::default()
        });
        let review = ObjectApi::cluster_scoped(self, "").save(&review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
