//! The parts of a webhook that the safeguards and the policy groups build alike.

use admission::config::NAMESPACE;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, ServiceReference, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;

use super::Credentials;
use crate::WEBHOOK_NAME;

/// One item of a registration's `webhooks`. A validating webhook is a mutating one with no `reinvocationPolicy`, so
/// one type serves for both.
pub type Webhook = MutatingWebhook;

pub fn client_config(path: &str, credentials: &Credentials) -> WebhookClientConfig {
    let service = ServiceReference {
        namespace: NAMESPACE.into(),
        name: WEBHOOK_NAME.into(),
        path: Some(credentials.add_token(path)),
        port: Some(443),
    };
    WebhookClientConfig { service: Some(service), ca_bundle: Some(credentials.ca_bundle.clone()), url: None }
}

pub fn path_of(webhook: &Webhook) -> &str {
    webhook.client_config.service.as_ref().and_then(|service| service.path.as_deref()).unwrap_or_default()
}

pub fn failure_policy(fails_closed: bool) -> String {
    if fails_closed { "Fail" } else { "Ignore" }.into()
}

/// The API server stores an empty list as no list, and the difference would look like drift.
pub fn non_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    if items.is_empty() { None } else { Some(items) }
}

/// `operator` is `In` or `NotIn`.
pub fn namespace_name(operator: &str, namespaces: &[&str]) -> LabelSelectorRequirement {
    LabelSelectorRequirement {
        key: "kubernetes.io/metadata.name".into(),
        operator: operator.into(),
        values: Some(namespaces.iter().map(ToString::to_string).collect()),
    }
}

/// Leaves out the namespaces of AKS's add-ons, whenever they are installed.
pub fn not_the_platforms() -> LabelSelectorRequirement {
    let (key, value) = model::namespace::MANAGED_BY_AKS;
    LabelSelectorRequirement { key: key.into(), operator: "NotIn".into(), values: Some(vec![value.into()]) }
}

/// A CEL expression for globs, which a selector cannot express. The configuration allows only letters, digits, `-`,
/// `*` and `?` in a pattern, so nothing needs quoting.
pub fn namespace_matches(patterns: &[&str]) -> String {
    format!("request.namespace.matches('^({})$')", patterns.join("|").replace('*', ".*").replace('?', "."))
}
