//! Derives the webhooks of the safeguards' two registrations from the configuration.
//!
//! Every field that the API server would default is set here, so that a stored webhook equals the derived one unless
//! somebody has changed it.

use admission::config::{self, AKS_USERS, Configuration, PssLevel, is_glob};
use admission::rule::{Rule, kinds_judged_by};
use admission::{deletion, made_by_controller_condition};
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use model::kind::{BUILT_IN_KINDS, BuiltInKind, Kind};
use model::namespace::MANAGED_BY_AKS;

use super::webhook::{client_config, failure_policy, namespace_matches, namespace_name, not_the_platforms};
use super::{Credentials, Phase, Webhook};
use crate::{DeploymentSafeguards, GroupDefinitions, canary, types};

const TIMEOUT_SECONDS: i32 = 3;
/// Checking a group includes looking for the workloads that it would strand.
const GROUP_CHECK_TIMEOUT_SECONDS: i32 = 10;
const CREATE_AND_UPDATE: &[&str] = &["CREATE", "UPDATE"];

const NOT_FROM_A_KUBELET: &str =
    "request.operation != 'UPDATE' || !request.userInfo.username.startsWith('system:node:')";
/// Labels can also be written through `nodes/status`. Its many other updates are of no concern.
const NOT_ONLY_STATUS: &str = "!has(request.subResource) || request.subResource != 'status' || \
                               (has(object.metadata.labels) ? object.metadata.labels : {}) != \
                               (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {})";
/// The start of the name of the webhook for Nodes.
pub const NODES_PREFIX: &str = "nodes.";
/// The start of the name of the webhook that guards the platform's label.
pub const NAMESPACES_PREFIX: &str = "namespaces.";

/// The namespaces that a webhook is for, by name or glob.
#[derive(Clone, Copy)]
enum Namespaces<'n> {
    AllBut(&'n [&'n str]),
    AtWarn(&'n [&'n str]),
}

pub struct SafeguardsWebhooks<'a> {
    pub config: &'a Configuration,
    pub safeguards: &'a DeploymentSafeguards,
    pub credentials: &'a Credentials,
    pub phase: Phase,
}

impl SafeguardsWebhooks<'_> {
    pub fn all(&self) -> Vec<Webhook> {
        let mut webhooks = self.for_namespaced_kinds();
        webhooks.extend(self.for_cluster_scoped_kinds());
        if self.phase == Phase::Validate {
            webhooks.extend(self.for_pod_security());
            webhooks.push(self.for_own_namespace());
            if self.safeguards.group_definitions() == Some(GroupDefinitions::Ours) {
                webhooks.push(self.for_checking_groups());
            }
        } else {
            webhooks.push(self.for_platform_label());
        }
        webhooks.push(self.for_canary());
        webhooks
    }

    fn for_namespaced_kinds(&self) -> Vec<Webhook> {
        if !self.judged_kinds().iter().any(|kind| kind.is_namespaced) {
            return Vec::new();
        }
        let fails_closed = self.config.spec.fails_closed();
        let at_warn: Vec<&str> = self.config.spec.warn_namespaces.iter().map(String::as_str).collect();
        // Namespaces at Warn are never mutated, and never fail closed. A webhook has only one failurePolicy, so they
        // are validated by a second one if the first fails closed.
        match self.phase {
            Phase::Mutate => vec![self.namespaced(fails_closed, Namespaces::AllBut(&at_warn))],
            Phase::Validate if fails_closed && !at_warn.is_empty() => vec![
                self.namespaced(true, Namespaces::AllBut(&at_warn)),
                self.namespaced(false, Namespaces::AtWarn(&at_warn)),
            ],
            Phase::Validate => vec![self.namespaced(fails_closed, Namespaces::AllBut(&[]))],
        }
    }

    /// A webhook for namespaced objects. It always leaves out the excluded namespaces.
    fn namespaced(&self, fails_closed: bool, covered: Namespaces) -> Webhook {
        let (prefix, skipped) = match covered {
            Namespaces::AllBut(skipped) => ("", skipped),
            Namespaces::AtWarn(_) => ("warned.", [].as_slice()),
        };
        let excluded = self.config.spec.exclusions().chain(skipped.iter().copied());
        let (globs, names): (Vec<&str>, Vec<&str>) = excluded.partition(|pattern| is_glob(pattern));
        let mut conditions = vec![not_finishing_a_deletion()];
        if !globs.is_empty() {
            conditions.push(condition("not-excluded", &format!("!{}", namespace_matches(&globs))));
        }
        if let Namespaces::AtWarn(patterns) = covered {
            conditions.push(condition("at-warn", &namespace_matches(patterns)));
        }
        let mut selector = namespaces("NotIn", &names);
        selector.match_expressions.get_or_insert_default().push(not_the_platforms());
        // If no rule judges the Pods that controllers make, replacing a Pod should not depend on the webhook.
        if self.phase == Phase::Mutate || !self.judges_every_pod() {
            conditions.push(condition("not-from-a-parent", &format!("!({})", made_by_controller_condition())));
        }
        Webhook {
            namespace_selector: Some(selector),
            match_conditions: Some(conditions),
            ..self.webhook(prefix, fails_closed, self.namespaced_rules())
        }
    }

    fn for_cluster_scoped_kinds(&self) -> Vec<Webhook> {
        let kinds = self.judged_kinds().into_iter().filter(|known| !known.is_namespaced);
        let (nodes, others): (Vec<&BuiltInKind>, Vec<&BuiltInKind>) = kinds.partition(|known| known.kind == Kind::Node);
        let mut webhooks = Vec::new();
        if !others.is_empty() {
            webhooks.push(self.webhook("storage.", self.config.spec.fails_closed(), rules_for(others)));
        }
        if !nodes.is_empty() {
            // This always fails open, since the webhook's own Pods need nodes to run on.
            let mut rules = rules_for(nodes);
            let mut conditions = vec![condition("not-from-a-kubelet", NOT_FROM_A_KUBELET), not_finishing_a_deletion()];
            if self.phase == Phase::Validate {
                rules.push(rule("", "v1", "nodes/status", &["UPDATE"], "Cluster"));
                conditions.push(condition("not-only-status", NOT_ONLY_STATUS));
            }
            webhooks.push(Webhook { match_conditions: Some(conditions), ..self.webhook(NODES_PREFIX, false, rules) });
        }
        webhooks
    }

    /// These replace the API server's Pod Security plugin if that is off, and otherwise only add the configured
    /// defaults. Like the plugin, they ignore the safeguards' level and excluded namespaces.
    fn for_pod_security(&self) -> Vec<Webhook> {
        let replaces_plugin = !self.safeguards.is_built_in_admission_on();
        let defaults = &self.config.admission_defaults;
        if !replaces_plugin && defaults.are_privileged() {
            return Vec::new();
        }
        let is_judged =
            |known: &&BuiltInKind| known.template.is_some() || (replaces_plugin && known.kind == Kind::Namespace);
        let mut rules = rules_for(BUILT_IN_KINDS.iter().filter(is_judged));
        rules.push(ephemeral_containers_rule());
        let endpoint = if replaces_plugin { "pod-security" } else { "pod-security-defaults" };
        let webhook = |prefix: &str, fails_closed: bool, selector: LabelSelector| Webhook {
            name: format!("{prefix}pod-security.{}", config::GROUP),
            client_config: client_config(&self.path(endpoint), self.credentials),
            namespace_selector: Some(selector),
            ..self.webhook("", fails_closed, rules.clone())
        };
        let can_deny = replaces_plugin || defaults.0.enforce.level != PssLevel::Privileged;
        if !(can_deny && self.config.spec.fails_closed()) {
            return vec![webhook("", false, namespaces("NotIn", &config::ALWAYS_EXCLUDED))];
        }
        // The webhook may depend on a network plugin in one of the platform's namespaces, so those fail open.
        let platform = self.platform_namespaces();
        let failing_open = [&config::ALWAYS_EXCLUDED[..], &platform].concat();
        let mut webhooks = vec![webhook("", true, namespaces("NotIn", &failing_open))];
        if !platform.is_empty() {
            webhooks.push(webhook("platform.", false, namespaces("In", &platform)));
        }
        webhooks
    }

    fn platform_namespaces(&self) -> Vec<&str> {
        let spec = &self.config.spec;
        let exempt = spec.pod_security_admission.iter().flat_map(|admission| &admission.exemptions.namespaces);
        let listed = exempt.chain(&spec.system_excluded_namespaces).map(String::as_str);
        listed.filter(|name| !is_glob(name) && !config::ALWAYS_EXCLUDED.contains(name)).collect()
    }

    /// The label exempts a namespace for good, so this fails closed. It sees only a tenant's attempt to add the label.
    fn for_platform_label(&self) -> Webhook {
        let (key, value) = MANAGED_BY_AKS;
        let is_new = format!(
            "oldObject == null || !has(oldObject.metadata.labels) || !('{key}' in oldObject.metadata.labels) || \
             oldObject.metadata.labels['{key}'] != '{value}'"
        );
        let is_not_aks = format!("!(request.userInfo.username in {AKS_USERS:?})");
        let resources = ["namespaces", "namespaces/status", "namespaces/finalize"];
        let rules = resources.map(|resource| rule("", "v1", resource, CREATE_AND_UPDATE, "Cluster"));
        Webhook {
            object_selector: Some(LabelSelector {
                match_labels: Some([(key.into(), value.into())].into()),
                match_expressions: None,
            }),
            match_conditions: Some(vec![condition("adds-the-label", &is_new), condition("not-from-aks", &is_not_aks)]),
            ..self.webhook(NAMESPACES_PREFIX, true, rules.into())
        }
    }

    /// The registrations would outlive the webhook's namespace, and those that fail closed would refuse everything.
    fn for_own_namespace(&self) -> Webhook {
        Webhook {
            namespace_selector: Some(namespaces("In", &[config::NAMESPACE])),
            ..self.webhook("own-namespace.", false, vec![rule("", "v1", "namespaces", &["DELETE"], "Cluster")])
        }
    }

    /// Checks a policy group when it is applied.
    fn for_checking_groups(&self) -> Webhook {
        let rules = types::GROUPS.map(|group| rule(group.group(), "v1", &group.plural, CREATE_AND_UPDATE, "*"));
        Webhook {
            client_config: client_config("/check-group", self.credentials),
            timeout_seconds: Some(GROUP_CHECK_TIMEOUT_SECONDS),
            ..self.webhook("groups.", false, rules.into())
        }
    }

    fn for_canary(&self) -> Webhook {
        let resource = DeploymentSafeguards::address().resource;
        let rules = vec![rule(config::GROUP, "v1", &resource.plural, &["UPDATE"], "Cluster")];
        let labels = [(canary::LABEL.into(), "true".into())].into();
        Webhook {
            object_selector: Some(LabelSelector { match_labels: Some(labels), match_expressions: None }),
            match_conditions: None,
            ..self.webhook("canary.", false, rules)
        }
    }

    /// The safeguards that have work to do in this phase.
    fn active_rules(&self) -> Vec<&'static Rule> {
        match self.phase {
            Phase::Mutate => safeguards::mutating_rules(self.config).collect(),
            Phase::Validate => safeguards::checked_rules(self.config).collect(),
        }
    }

    /// The API server is asked to send only these.
    fn judged_kinds(&self) -> Vec<&'static BuiltInKind> {
        kinds_judged_by(self.active_rules().into_iter())
    }

    fn judges_every_pod(&self) -> bool {
        self.active_rules().iter().any(|rule| !rule.is_best_practice() && rule.judges(Kind::Pod, "", ""))
    }

    fn namespaced_rules(&self) -> Vec<RuleWithOperations> {
        let kinds = self.judged_kinds();
        let judges_pods = kinds.iter().any(|known| known.kind == Kind::Pod);
        let mut rules = rules_for(kinds.into_iter().filter(|kind| kind.is_namespaced));
        if judges_pods {
            if self.phase == Phase::Validate {
                rules.push(ephemeral_containers_rule());
            }
            for kind in &self.config.custom_kinds {
                let version = kind.version.as_deref().unwrap_or("*");
                rules.push(rule(&kind.group, version, &kind.resource, CREATE_AND_UPDATE, "Namespaced"));
            }
        }
        rules
    }

    /// A webhook with no selectors. Its name starts with `prefix`.
    fn webhook(&self, prefix: &str, fails_closed: bool, rules: Vec<RuleWithOperations>) -> Webhook {
        let phase = self.phase.name();
        Webhook {
            name: format!("{prefix}{phase}.{}", config::GROUP),
            client_config: client_config(&self.path(phase), self.credentials),
            rules: Some(rules),
            failure_policy: Some(failure_policy(fails_closed)),
            match_policy: Some("Equivalent".into()),
            namespace_selector: Some(LabelSelector::default()),
            object_selector: Some(LabelSelector::default()),
            match_conditions: Some(vec![not_finishing_a_deletion()]),
            side_effects: "None".into(),
            timeout_seconds: Some(TIMEOUT_SECONDS),
            admission_review_versions: vec!["v1".into()],
            reinvocation_policy: match self.phase {
                Phase::Mutate => Some("IfNeeded".into()),
                Phase::Validate => None,
            },
        }
    }

    /// The generation in the path lets a replica see, before it answers, that its configuration is out of date.
    fn path(&self, endpoint: &str) -> String {
        format!("/generation/{}/{endpoint}", self.safeguards.generation())
    }
}

fn condition(name: &str, expression: &str) -> MatchCondition {
    MatchCondition { name: name.into(), expression: expression.into() }
}

fn not_finishing_a_deletion() -> MatchCondition {
    condition("not-finishing-a-deletion", &deletion::match_condition())
}

fn namespaces(operator: &str, names: &[&str]) -> LabelSelector {
    LabelSelector { match_expressions: Some(vec![namespace_name(operator, names)]), match_labels: None }
}

fn rules_for<'k>(kinds: impl IntoIterator<Item = &'k BuiltInKind>) -> Vec<RuleWithOperations> {
    let for_kind = |kind: &BuiltInKind| {
        let scope = if kind.is_namespaced { "Namespaced" } else { "Cluster" };
        rule(kind.group, "v1", kind.resource, CREATE_AND_UPDATE, scope)
    };
    kinds.into_iter().map(for_kind).collect()
}

fn ephemeral_containers_rule() -> RuleWithOperations {
    rule("", "v1", "pods/ephemeralcontainers", &["UPDATE"], "Namespaced")
}

fn rule(group: &str, version: &str, resource: &str, operations: &[&str], scope: &str) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![group.into()]),
        api_versions: Some(vec![version.into()]),
        resources: Some(vec![resource.into()]),
        operations: Some(operations.iter().map(ToString::to_string).collect()),
        scope: Some(scope.into()),
    }
}
