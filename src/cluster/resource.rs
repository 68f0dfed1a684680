//! Resource types, and the addresses of their objects.

use std::borrow::Cow;
use std::fmt;

use kube::Resource;
use kube::api::{Api, ApiResource, DynamicObject};
use kube::core::DynamicResourceScope;
use model::kind::{BUILT_IN_KINDS, BuiltInKind, Kind, group_and_version, group_of};
use model::text::qualified;

use crate::Cluster;

/// Like kube's `ApiResource`, but it can be a constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResourceType {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

/// The types that are needed by name, and that no rule judges.
pub mod types {
    use std::borrow::Cow::Borrowed;

    use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
    use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
    use k8s_openapi::api::core::v1::Secret;
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

    use super::ResourceType;

    pub const AUTOSCALER: ResourceType = of::<HorizontalPodAutoscaler>();
    pub const SECRET: ResourceType = of::<Secret>();
    pub const CLUSTER_GROUP: ResourceType =
        named(kubewarden::API_VERSION, kubewarden::CLUSTER_KIND, kubewarden::CLUSTER_RESOURCE);
    pub const NAMESPACED_GROUP: ResourceType =
        named(kubewarden::API_VERSION, kubewarden::NAMESPACED_KIND, kubewarden::NAMESPACED_RESOURCE);
    pub const GROUPS: [ResourceType; 2] = [CLUSTER_GROUP, NAMESPACED_GROUP];
    pub(crate) const CRD: ResourceType = of::<CustomResourceDefinition>();
    pub(crate) const MUTATING: ResourceType = of::<MutatingWebhookConfiguration>();
    pub(crate) const VALIDATING: ResourceType = of::<ValidatingWebhookConfiguration>();

    pub const fn of<K: k8s_openapi::Resource>() -> ResourceType {
        named(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT)
    }

    const fn named(api_version: &'static str, kind: &'static str, plural: &'static str) -> ResourceType {
        ResourceType { api_version: Borrowed(api_version), kind: Borrowed(kind), plural: Borrowed(plural) }
    }
}

impl From<&BuiltInKind> for ResourceType {
    fn from(known: &BuiltInKind) -> Self {
        Self { api_version: known.api_version().into(), kind: known.name.into(), plural: known.resource.into() }
    }
}

impl From<ApiResource> for ResourceType {
    fn from(resource: ApiResource) -> Self {
        Self { api_version: resource.api_version.into(), kind: resource.kind.into(), plural: resource.plural.into() }
    }
}

impl ResourceType {
    /// The type of a built-in kind.
    pub fn of(kind: Kind) -> Self {
        BUILT_IN_KINDS.iter().find(|known| known.kind == kind).unwrap_or(&BUILT_IN_KINDS[0]).into()
    }

    pub(crate) fn of_type<K: Resource<DynamicType = ()>>() -> Self {
        ApiResource::erase::<K>(&()).into()
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Compares the group and the kind, and ignores the version.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group_of(api_version)
    }

    /// `namespace` is "" for a cluster-scoped type or for all namespaces, and `name` is "" for the collection.
    pub fn at(&self, namespace: &str, name: &str) -> Address {
        Address { resource: self.clone(), namespace: namespace.into(), name: name.into() }
    }

    fn api_resource(&self) -> ApiResource {
        let (group, version) = group_and_version(&self.api_version);
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: self.api_version.to_string(),
            kind: self.kind.to_string(),
            plural: self.plural.to_string(),
        }
    }
}

/// Names an object, or a collection of objects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub resource: ResourceType,
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn collection(&self) -> Self {
        self.resource.at(&self.namespace, "")
    }

    /// kube's typed client for the collection.
    pub(crate) fn api<K>(&self, cluster: &Cluster) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let resource = self.resource.api_resource();
        match self.namespace.as_str() {
            "" => Api::all_with(cluster.client.clone(), &resource),
            namespace => Api::namespaced_with(cluster.client.clone(), namespace, &resource),
        }
    }

    /// kube's request builder for the collection.
    pub(crate) fn request(&self) -> kube::core::Request {
        let namespace = if self.namespace.is_empty() { None } else { Some(self.namespace.as_str()) };
        kube::core::Request::new(DynamicObject::url_path(&self.resource.api_resource(), namespace))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (self.namespace.as_str(), self.name.as_str()) {
            ("", "") => write!(formatter, "{}", self.resource.plural),
            (namespace, "") => write!(formatter, "{} in {namespace}", self.resource.plural),
            (namespace, name) => write!(formatter, "{} {}", self.resource.kind, qualified(namespace, name)),
        }
    }
}
