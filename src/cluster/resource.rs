//! Resource types, and the URLs of their objects.

use std::borrow::Cow;
use std::fmt;

use model::kind::{BUILT_IN, BuiltIn, Kind, group_of};
use model::text::qualified;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

pub(super) fn segment(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, IN_SEGMENT)
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceType {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

pub mod types {
    use std::borrow::Cow::Borrowed;

    use admission::config;

    use super::ResourceType;

    pub const fn named(api_version: &'static str, kind: &'static str, plural: &'static str) -> ResourceType {
        ResourceType { api_version: Borrowed(api_version), kind: Borrowed(kind), plural: Borrowed(plural) }
    }

    const ADMISSION: &str = "admissionregistration.k8s.io/v1";

    pub const SETTINGS: ResourceType = named(config::API_VERSION, config::KIND, "deploymentsafeguards");
    pub const MUTATING: ResourceType =
        named(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
    pub const VALIDATING: ResourceType =
        named(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");
    pub const CLUSTER_GROUP: ResourceType =
        named(kubewarden::API_VERSION, kubewarden::CLUSTER_KIND, kubewarden::CLUSTER_RESOURCE);
    pub const NAMESPACED_GROUP: ResourceType =
        named(kubewarden::API_VERSION, kubewarden::NAMESPACED_KIND, kubewarden::NAMESPACED_RESOURCE);
    pub const GROUPS: [ResourceType; 2] = [CLUSTER_GROUP, NAMESPACED_GROUP];
    pub const DEFINITION: ResourceType =
        named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
    pub const SECRET: ResourceType = named("v1", "Secret", "secrets");
    pub const CONFIG_MAP: ResourceType = named("v1", "ConfigMap", "configmaps");
    pub const EVENT: ResourceType = named("v1", "Event", "events");
    pub const AUTOSCALER: ResourceType = named("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
    pub const SELF_REVIEW: ResourceType = named("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews");
    pub const ACCESS_REVIEW: ResourceType =
        named("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
}

impl From<&BuiltIn> for ResourceType {
    fn from(known: &BuiltIn) -> Self {
        Self { api_version: known.api_version().into(), kind: known.name.into(), plural: known.resource.into() }
    }
}

impl ResourceType {
    /// For a built-in kind.
    pub fn of(kind: Kind) -> Self {
        BUILT_IN.iter().find(|known| known.kind == kind).unwrap_or(&BUILT_IN[0]).into()
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// In any version.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group_of(api_version)
    }

    /// `namespace` is "" for a cluster-scoped type, and `name` is "" for the collection.
    pub fn at(&self, namespace: &str, name: &str) -> Address {
        Address { resource: self.clone(), namespace: namespace.into(), name: name.into(), subresource: "" }
    }
}

/// An object, or a collection of them.
#[derive(Clone, Debug)]
pub struct Address {
    pub resource: ResourceType,
    pub namespace: String,
    pub name: String,
    pub subresource: &'static str,
}

impl Address {
    pub fn url(&self) -> String {
        let root = if self.resource.group().is_empty() { "api" } else { "apis" };
        let scope = if self.namespace.is_empty() { "" } else { "namespaces" };
        let rest = [scope, &self.namespace, &self.resource.plural, &self.name, self.subresource];
        let segments = [root].into_iter().chain(self.resource.api_version.split('/')).chain(rest);
        segments.filter(|part| !part.is_empty()).map(|part| format!("/{}", segment(part))).collect()
    }

    /// A parameter with no value is left out.
    pub fn url_with(&self, parameters: &[(&str, &str)]) -> String {
        let given = parameters.iter().filter(|(_, value)| !value.is_empty());
        format!("{}?{}", self.url(), form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
    }

    pub fn collection(&self) -> Self {
        self.resource.at(&self.namespace, "")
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
