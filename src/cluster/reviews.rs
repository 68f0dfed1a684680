//! Asks the API server who the caller is, and what a user may do.

use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview};

use crate::{Address, ApiError, Cluster, ObjectApi};

impl Cluster {
    /// Like `kubectl auth whoami`.
    pub async fn who_am_i(&self) -> Result<UserInfo, ApiError> {
        let review = ObjectApi::cluster_scoped(self, "").save(&SelfSubjectReview::default()).await?;
        Ok(review.status.and_then(|status| status.user_info).unwrap_or_default())
    }

    /// Like `kubectl auth can-i`.
    pub async fn can_i(&self, verb: &str, address: &Address) -> Result<bool, ApiError> {
        self.is_caller_allowed(ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(address.resource.group().into()),
            resource: Some(address.resource.plural.to_string()),
            namespace: Some(address.namespace.clone()),
            name: Some(address.name.clone()),
            ..ResourceAttributes::default()
        })
        .await
    }

    pub(crate) async fn is_caller_allowed(&self, attributes: ResourceAttributes) -> Result<bool, ApiError> {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(attributes);
        let review = ObjectApi::cluster_scoped(self, "").save(&review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    pub(crate) async fn is_user_allowed(
        &self,
        attributes: ResourceAttributes,
        username: &str,
        groups: &[String],
    ) -> Result<bool, ApiError> {
        let mut review = SubjectAccessReview::default();
        review.spec.resource_attributes = Some(attributes);
        review.spec.user = Some(username.into());
        review.spec.groups = Some(groups.to_vec());
        let review = ObjectApi::cluster_scoped(self, "").save(&review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
