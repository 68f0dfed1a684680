//! What no group can judge, even with wildcard rules, so that a cluster can always be repaired.

use admission::config;
use admission::matching::ResourceRule;

use super::{API_GROUP, CLUSTER_RESOURCE, NAMESPACED_RESOURCE};

/// Requests for a resource or its subresources.
struct Exception {
    group: &'static str,
    /// With none, the whole group.
    resources: &'static [&'static str],
    only: Only,
}

enum Only {
    Always,
    OurDefinitions,
    KubeletUpdates,
}

const OUR_DEFINITIONS: [&str; 3] = [
    "deploymentsafeguards.kubectl-safeguards.dev",
    "clusteradmissionpolicygroups.policies.kubewarden.io",
    "admissionpolicygroups.policies.kubewarden.io",
];

const EXCEPTIONS: [Exception; 7] = [
    Exception { group: config::GROUP, resources: &[], only: Only::Always },
    Exception { group: API_GROUP, resources: &[CLUSTER_RESOURCE, NAMESPACED_RESOURCE], only: Only::Always },
    Exception { group: "authentication.k8s.io", resources: &[], only: Only::Always },
    Exception { group: "authorization.k8s.io", resources: &[], only: Only::Always },
    // The API server never sends these to a webhook.
    Exception { group: "admissionregistration.k8s.io", resources: &[], only: Only::Always },
    Exception { group: "apiextensions.k8s.io", resources: &["customresourcedefinitions"], only: Only::OurDefinitions },
    Exception { group: "", resources: &["nodes"], only: Only::KubeletUpdates },
];

/// For an object that a person applies, which is all that files and audits have.
pub(crate) fn contains(group: &str, resource: &str, name: &str) -> bool {
    EXCEPTIONS.iter().filter(|exception| exception.group == group).any(|exception| match exception.only {
        Only::Always => exception.resources.is_empty() || exception.resources.contains(&resource),
        Only::OurDefinitions => OUR_DEFINITIONS.contains(&name),
        Only::KubeletUpdates => false,
    })
}

/// A CEL condition that keeps the exceptions from the webhook. `None` where these rules meet none of them.
pub fn condition(rules: &[ResourceRule]) -> Option<String> {
    let is_met = |exception: &&Exception| {
        let names = |named: &String| {
            let resource = named.split('/').next().unwrap_or_default();
            resource == "*" || exception.resources.is_empty() || exception.resources.contains(&resource)
        };
        rules.iter().any(|rule| rule.covers_group(exception.group) && rule.resources.iter().any(names))
    };
    let test = |Exception { group, resources, only }: &Exception| {
        let resources = if resources.is_empty() {
            String::new()
        } else {
            format!(" && request.resource.resource in {resources:?}")
        };
        let narrower = match only {
            Only::Always => String::new(),
            Only::OurDefinitions => format!(" && has(request.name) && request.name in {OUR_DEFINITIONS:?}"),
            Only::KubeletUpdates => {
                " && request.operation == 'UPDATE' && request.userInfo.username.startsWith('system:node:')".into()
            }
        };
        format!("!(request.resource.group == {group:?}{resources}{narrower})")
    };
    let tests: Vec<String> = EXCEPTIONS.iter().filter(is_met).map(test).collect();
    (!tests.is_empty()).then(|| tests.join(" && "))
}
