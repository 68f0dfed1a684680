//! Answers the questions that policies ask about a cluster.

use admission::{Question, SearchedType};
use bumpalo::Bump;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview};
use model::json::JsonReader;

use crate::{ApiError, Cluster, ListOptions, ObjectApi, ResourceType};

/// Whose rights a question about a user is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// A command runs as the sender, and may ask only about itself.
    Caller,
    /// The webhook asks about the user that the question names.
    NamedUser,
}

impl Cluster {
    pub async fn answer(&self, question: &Question, subject: Subject) -> Result<bool, ApiError> {
        match question {
            Question::IsServed { api_version, kind } => Ok(self.discover_kind(api_version, kind).await?.is_some()),
            Question::MayControl { username, groups, api_version, kind, namespace } => {
                let Some(owner) = self.discover_kind(api_version, kind).await? else { return Ok(false) };
                for (verb, subresource) in [("update", "status"), ("patch", "status"), ("update", "finalizers")] {
                    let attributes = ResourceAttributes {
                        verb: Some(verb.into()),
                        group: Some(owner.resource.group().into()),
                        resource: Some(owner.resource.plural.to_string()),
                        subresource: Some(subresource.into()),
                        namespace: Some(owner.at(namespace, "").namespace),
                        ..ResourceAttributes::default()
                    };
                    if self.is_allowed(attributes, subject, username, groups).await? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            _ => self.search(question).await,
        }
    }

    async fn is_allowed(
        &self,
        attributes: ResourceAttributes,
        subject: Subject,
        username: &str,
        groups: &[String],
    ) -> Result<bool, ApiError> {
        let status = if subject == Subject::Caller {
            let mut review = SelfSubjectAccessReview::default();
            review.spec.resource_attributes = Some(attributes);
            ObjectApi::cluster_scoped(self, "").save(&review).await?.status
        } else {
            let mut review = SubjectAccessReview::default();
            review.spec.resource_attributes = Some(attributes);
            review.spec.user = Some(username.into());
            review.spec.groups = Some(groups.to_vec());
            ObjectApi::cluster_scoped(self, "").save(&review).await?.status
        };
        Ok(status.is_some_and(|status| status.allowed))
    }

    async fn search(&self, question: &Question) -> Result<bool, ApiError> {
        let labels = question.label_selector();
        let mut is_found = false;
        for &SearchedType { api_version, kind, resource } in question.searched_types() {
            let searched = ResourceType { api_version: api_version.into(), kind: kind.into(), plural: resource.into() };
            self.for_each_page(&searched.at(question.namespace(), ""), ListOptions::by_labels(&labels), |items, _| {
                for item in items {
                    let arena = Bump::new();
                    let object = JsonReader::for_api(&arena, usize::MAX).read(item.get()).unwrap_or_default();
                    is_found |= question.is_answered_by(object);
                }
            })
            .await?;
            if is_found {
                break;
            }
        }
        Ok(is_found)
    }
}
