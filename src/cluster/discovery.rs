//! API discovery: the cluster's version, and the resource types that it serves.

use kube::core::GroupVersion;
use kube::discovery::{ApiCapabilities, ApiResource, Scope, pinned_group, verbs};
use model::api_type::ApiType;
use model::kind::group_and_version;

use crate::{Address, ApiError, Cluster, IgnoreStatus, ResourceType};

#[derive(Clone, Debug)]
pub struct DiscoveredType {
    pub resource: ResourceType,
    pub is_namespaced: bool,
    pub can_be_listed: bool,
}

impl DiscoveredType {
    /// Ignores `namespace` if the type is cluster-scoped.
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

    fn from_kube((resource, capabilities): (ApiResource, ApiCapabilities)) -> Self {
        Self {
            resource: resource.into(),
            is_namespaced: capabilities.scope == Scope::Namespaced,
            can_be_listed: capabilities.supports_operation(verbs::LIST),
        }
    }
}

impl Cluster {
    /// The 34 of Kubernetes 1.34.
    pub async fn server_minor(&self) -> Result<Option<u32>, ApiError> {
        let version = self.call("read /version", self.client.apiserver_version()).await?;
        // EKS reports "34+".
        Ok(version.minor.trim_end_matches('+').parse().ok())
    }

    /// The types in one API version, without subresources. Discovery needs no permission.
    pub async fn discover_version(&self, api_version: &str) -> Result<Vec<DiscoveredType>, ApiError> {
        if !is_api_version(api_version) {
            return Ok(Vec::new());
        }
        let (group, version) = group_and_version(api_version);
        let action = format!("read /{}/{api_version}", if group.is_empty() { "api" } else { "apis" });
        let found = self.call(&action, pinned_group(&self.client, &GroupVersion::gv(group, version))).await;
        let Some(found) = found.ignore_status(&[ApiError::NOT_FOUND])? else { return Ok(Vec::new()) };
        Ok(found.versioned_resources(version).into_iter().map(DiscoveredType::from_kube).collect())
    }

    pub async fn discover_kind(&self, api_version: &str, kind: &str) -> Result<Option<DiscoveredType>, ApiError> {
        Ok(self.discover_version(api_version).await?.into_iter().find(|found| found.resource.kind == kind))
    }

    /// The types in every version of an API group. The version that the cluster prefers comes first.
    pub async fn discover_group(&self, group: &str) -> Result<Vec<DiscoveredType>, ApiError> {
        if group.is_empty() {
            return self.discover_version("v1").await;
        }
        let all = self.call("read /apis", self.client.list_api_groups()).await?;
        let Some(found) = all.groups.iter().find(|found| found.name == group) else { return Ok(Vec::new()) };
        let versions = found.versions.iter().map(|version| self.discover_version(&version.group_version));
        Ok(futures::future::try_join_all(versions).await?.concat())
    }

    /// Turns the failure of one API into a message, so that the caller can report it and go on with the others.
    /// If the whole cluster is failing, this returns the error.
    pub async fn describe_partial_failure(&self, error: ApiError, action: &str) -> Result<String, ApiError> {
        match &error {
            // The other codes below 410 mean a bad request or bad credentials, which every API would refuse alike.
            ApiError::Refused { code, .. } if *code == ApiError::FORBIDDEN || *code >= ApiError::GONE => {
                Ok(error.to_string())
            }
            // kube retries a 503 until the request times out, so an aggregated API that is down looks unreachable.
            ApiError::Unreachable { cause, .. } if self.server_minor().await.is_ok() => {
                Ok(format!("cannot {action}: {cause}"))
            }
            _ => Err(error),
        }
    }
}

/// A policy chooses the API versions that it asks for, and kube puts them into the URL without escaping.
fn is_api_version(text: &str) -> bool {
    let is_dns_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|character| character.is_ascii_alphanumeric() || matches!(character, '.' | '-'))
    };
    text.splitn(2, '/').all(is_dns_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_version_cannot_lead_to_another_path() {
        for valid in ["v1", "apps/v1", "cert-manager.io/v1beta1"] {
            assert!(is_api_version(valid), "{valid}");
        }
        for invalid in ["", "/v1", "apps/", "../v1", "apps/v1/deployments", "v1?watch=1", "a%2Fb/v1", "v 1"] {
            assert!(!is_api_version(invalid), "{invalid}");
        }
    }
}
