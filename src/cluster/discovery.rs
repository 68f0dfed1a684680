//! Which resource types a cluster serves, and what can be assumed of one without a cluster.

use model::api_type::ApiType;

use super::{Address, ApiError, Cluster, ResourceType, Tolerate, items, text};

#[derive(Clone, Debug)]
pub struct Served {
    pub resource: ResourceType,
    pub is_namespaced: bool,
    pub can_be_listed: bool,
}

impl Served {
    /// `namespace` counts only for a type that has them.
    pub fn at(&self, namespace: &str, name: &str) -> Address {
        self.resource.at(if self.is_namespaced { namespace } else { "" }, name)
    }

    /// For a kind that neither a cluster nor a CRD describes.
    pub fn guess(api_version: &str, kind: &str) -> Self {
        let ApiType { resource: plural, is_namespaced } = ApiType::guess(kind);
        let resource = ResourceType {
            api_version: api_version.to_owned().into(),
            kind: kind.to_owned().into(),
            plural: plural.into(),
        };
        Self { resource, is_namespaced, can_be_listed: true }
    }
}

impl Cluster {
    /// The resources of one API version, without subresources. Anyone may ask.
    pub async fn served(&self, api_version: &str) -> Result<Vec<Served>, ApiError> {
        let version = ResourceType { api_version: api_version.to_owned().into(), kind: "".into(), plural: "".into() };
        let listing = self.get_path(&version.at("", "").url()).await;
        let listing = listing.tolerate(&[ApiError::NOT_FOUND])?.unwrap_or_default();
        let served = |found: &serde_json::Value| Served {
            resource: ResourceType {
                api_version: api_version.to_owned().into(),
                kind: text(&found["kind"]).to_owned().into(),
                plural: text(&found["name"]).to_owned().into(),
            },
            is_namespaced: found["namespaced"] == true,
            can_be_listed: items(&found["verbs"]).iter().any(|verb| verb == "list"),
        };
        Ok(items(&listing["resources"]).iter().map(served).filter(|it| !it.resource.plural.contains('/')).collect())
    }

    pub async fn served_kind(&self, api_version: &str, kind: &str) -> Result<Option<Served>, ApiError> {
        Ok(self.served(api_version).await?.into_iter().find(|served| served.resource.kind == kind))
    }

    /// Each resource of an API group, in each version that has it, from the one that the cluster prefers.
    pub async fn served_in(&self, group: &str) -> Result<Vec<Served>, ApiError> {
        if group.is_empty() {
            return self.served("v1").await;
        }
        let path = format!("/apis/{}", super::resource::segment(group));
        let found = self.get_path(&path).await.tolerate(&[ApiError::NOT_FOUND])?.unwrap_or_default();
        let versions = items(&found["versions"]).iter().map(|version| self.served(text(&version["groupVersion"])));
        Ok(futures::future::try_join_all(versions).await?.concat())
    }

    /// Words the failure of one API, so that work on the others can go on. A fault of the whole cluster stays an error.
    pub async fn confine(&self, error: ApiError, action: &str) -> Result<String, ApiError> {
        match &error {
            ApiError::Refused { code: ApiError::FORBIDDEN | ApiError::GONE.., .. } => Ok(error.to_string()),
            // The client repeats a request that gets a 503, until it times out.
            ApiError::Unreachable { cause, .. } if self.get_path("/version").await.is_ok() => {
                Ok(format!("cannot {action}: {cause}"))
            }
            _ => Err(error),
        }
    }
}
