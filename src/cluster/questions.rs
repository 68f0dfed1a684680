//! Answers the questions that policies ask about a cluster.

use admission::{Question, SearchedType};
use bumpalo::Bump;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use model::json::JsonReader;

use crate::{ApiError, Cluster, ListOptions, ResourceType};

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
                    let is_allowed = match subject {
                        Subject::Caller => self.is_caller_allowed(attributes).await?,
                        Subject::NamedUser => self.is_user_allowed(attributes, username, groups).await?,
                    };
                    if is_allowed {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            _ => self.search(question).await,
        }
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
