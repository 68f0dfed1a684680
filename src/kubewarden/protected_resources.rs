//! The resources that no group can judge, even with wildcard rules, so that a cluster can always be repaired.

use admission::config;
use admission::matching::ResourceRule;

use crate::{API_GROUP, CLUSTER_RESOURCE, NAMESPACED_RESOURCE};

/// Requests for these resources, or for their subresources, never reach a group.
struct Protected {
    group: &'static str,
    /// An empty list stands for the whole API group.
    resources: &'static [&'static str],
    when: When,
}

enum When {
    Always,
    /// The object is one of the CRDs in [`OUR_DEFINITIONS`].
    OurDefinitions,
    /// A kubelet sends an update.
    KubeletUpdates,
}

const OUR_DEFINITIONS: [&str; 3] = [
    "deploymentsafeguards.kubectl-safeguards.dev",
    "clusteradmissionpolicygroups.policies.kubewarden.io",
    "admissionpolicygroups.policies.kubewarden.io",
];

const PROTECTED: [Protected; 7] = [
    Protected { group: config::GROUP, resources: &[], when: When::Always },
    Protected { group: API_GROUP, resources: &[CLUSTER_RESOURCE, NAMESPACED_RESOURCE], when: When::Always },
    Protected { group: "authentication.k8s.io", resources: &[], when: When::Always },
    Protected { group: "authorization.k8s.io", resources: &[], when: When::Always },
    // The API server never sends these to a webhook.
    Protected { group: "admissionregistration.k8s.io", resources: &[], when: When::Always },
    Protected { group: "apiextensions.k8s.io", resources: &["customresourcedefinitions"], when: When::OurDefinitions },
    Protected { group: "", resources: &["nodes"], when: When::KubeletUpdates },
];

impl Protected {
    fn covers(&self, resource: &str) -> bool {
        self.resources.is_empty() || self.resources.contains(&resource)
    }

    fn overlaps(&self, rule: &ResourceRule) -> bool {
        let mut resources = rule.resources.iter().map(|entry| entry.split('/').next().unwrap_or_default());
        rule.covers_group(self.group) && resources.any(|resource| resource == "*" || self.covers(resource))
    }

    /// A CEL expression that is false for the protected requests.
    fn exclusion(&self) -> String {
        let mut tests = vec![format!("request.resource.group == {:?}", self.group)];
        if !self.resources.is_empty() {
            tests.push(format!("request.resource.resource in {:?}", self.resources));
        }
        match self.when {
            When::Always => {}
            When::OurDefinitions => tests.push(format!("has(request.name) && request.name in {OUR_DEFINITIONS:?}")),
            When::KubeletUpdates => {
                tests.push("request.operation == 'UPDATE'".into());
                tests.push("request.userInfo.username.startsWith('system:node:')".into());
            }
        }
        format!("!({})", tests.join(" && "))
    }
}

/// Whether an object from a file or an audit is protected. Such an object never counts as a kubelet's update.
pub(crate) fn contains(group: &str, resource: &str, name: &str) -> bool {
    PROTECTED.iter().filter(|protected| protected.group == group).any(|protected| match protected.when {
        When::Always => protected.covers(resource),
        When::OurDefinitions => OUR_DEFINITIONS.contains(&name),
        When::KubeletUpdates => false,
    })
}

/// A `matchConditions` expression that keeps protected requests from the webhook. Returns `None` where these rules
/// match none of them.
pub fn condition(rules: &[ResourceRule]) -> Option<String> {
    let exclusions: Vec<String> = PROTECTED
        .iter()
        .filter(|protected| rules.iter().any(|rule| protected.overlaps(rule)))
        .map(Protected::exclusion)
        .collect();
    if exclusions.is_empty() { None } else { Some(exclusions.join(" && ")) }
}
