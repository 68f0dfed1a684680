//! Derives a registration's entries from the configuration. Every default is written out, so that drift is inequality.

use serde_json::{Value, json};

use super::Phase;
use crate::cluster::{GroupDefinitions, ResourceType, Settings, WEBHOOK_NAME, canary, types};
use crate::config::admission::ENFORCE;
use crate::config::{self, Policy, PssLevel, RuleLevel, is_glob};
use crate::model::kind::{BUILT_IN, Kind};
use crate::model::rule::Rule;

const TIMEOUT_SECONDS: u8 = 3;

const NOT_FROM_A_KUBELET: &str =
    "request.operation != 'UPDATE' || !request.userInfo.username.startsWith('system:node:')";
const NOT_FROM_A_PARENT: &str = "!(request.resource.resource in ['pods', 'replicasets', 'jobs'] && \
                                 request.resource.group in ['', 'apps', 'batch'] && \
                                 (request.userInfo.username.startsWith('system:serviceaccount:kube-system:') || \
                                 request.userInfo.username == 'system:kube-controller-manager'))";

pub struct Entries<'e> {
    pub policy: &'e Policy,
    pub settings: &'e Settings,
    pub ca_bundle: &'e str,
    pub phase: Phase,
}

impl Entries<'_> {
    pub fn all(&self) -> Vec<Value> {
        let (policy, spec) = (self.policy, &self.policy.spec);
        let is_validating = self.phase == Phase::Validate;
        let warned: Vec<&str> = spec.warn_namespaces.iter().map(String::as_str).collect();
        let mut entries = Vec::new();
        if is_validating {
            // Namespaces at Warn never fail closed, which takes an entry of their own.
            let apart: &[&str] = if spec.fails_closed() { &warned } else { &[] };
            entries.push(self.namespaced("", spec.fails_closed(), apart, None));
            entries.extend((!apart.is_empty()).then(|| self.namespaced("warned.", false, &[], Some(apart))));
            entries.push(self.entry(
                "storage.",
                spec.fails_closed(),
                self.built_in_rules(|kind| kind == Kind::StorageClass),
                &[],
            ));
        } else if policy.enforces_any(|rule| matches!(rule, Rule::ResourceRequests | Rule::AntiAffinity)) {
            entries.push(self.namespaced("", spec.fails_closed(), &warned, None));
        }
        if is_validating || policy.enforces_any(|rule| rule == Rule::ReservedTaints) {
            let conditions = [("not-from-a-kubelet", NOT_FROM_A_KUBELET.into())];
            entries.push(self.entry("nodes.", false, self.built_in_rules(|kind| kind == Kind::Node), &conditions));
        }
        entries.extend(self.pod_security());
        if is_validating && self.settings.group_definitions() == Some(GroupDefinitions::Ours) {
            let on_groups = |it: ResourceType| rule(it.group(), "v1", &it.plural, &["CREATE", "UPDATE"], "*");
            let mut entry = self.entry("groups.", false, types::GROUPS.map(on_groups).into(), &[]);
            entry["clientConfig"] = client_config("/check-group", self.ca_bundle);
            entries.push(entry);
        }
        let on_settings = rule(config::GROUP, "v1", &types::SETTINGS.plural, &["UPDATE"], "Cluster");
        let mut canary = self.entry("canary.", false, vec![on_settings], &[]);
        canary["objectSelector"] = json!({"matchLabels": {canary::LABEL: "true"}});
        entries.push(canary);
        entries
    }

    /// An entry for namespaced objects outside the excluded and the `skipped` namespaces, and within `only`.
    fn namespaced(&self, prefix: &str, fails_closed: bool, skipped: &[&str], only: Option<&[&str]>) -> Value {
        let excluded = self.policy.spec.exclusions().chain(skipped.iter().copied());
        let (globs, names): (Vec<&str>, Vec<&str>) = excluded.partition(|pattern| is_glob(pattern));
        let mut conditions: Vec<(&str, String)> = Vec::new();
        conditions.extend((!globs.is_empty()).then(|| ("not-excluded", format!("!{}", namespace_matches(&globs)))));
        conditions.extend(only.map(|patterns| ("at-warn", namespace_matches(patterns))));
        // Where no rule would judge them, replacing a Pod need not wait for the webhook, or depend on it.
        if self.phase == Phase::Mutate || !self.judges_every_pod() {
            conditions.push(("not-from-a-parent", NOT_FROM_A_PARENT.into()));
        }
        let mut entry = self.entry(prefix, fails_closed, self.namespaced_rules(), &conditions);
        entry["namespaceSelector"] = outside(&names);
        entry
    }

    /// Like the plugin that it stands in for, it knows nothing of the level or of the configured exclusions.
    fn pod_security(&self) -> Vec<Value> {
        let is_standing_in = !self.settings.is_built_in_admission_on();
        if self.phase == Phase::Mutate || (!is_standing_in && self.policy.admission_defaults.are_privileged()) {
            return Vec::new();
        }
        let holds_pod = |kind: Kind| BUILT_IN.iter().any(|known| known.kind == kind && known.template.is_some());
        let mut rules = self.built_in_rules(|kind| holds_pod(kind) || (is_standing_in && kind == Kind::Namespace));
        rules.push(rule("", "v1", "pods/ephemeralcontainers", &["UPDATE"], "Namespaced"));
        let endpoint = if is_standing_in { "pod-security" } else { "pod-security-defaults" };
        let entry = |prefix: &str, fails_closed: bool, selector: Value| {
            let mut entry = self.entry("", fails_closed, rules.clone(), &[]);
            entry["name"] = format!("{prefix}pod-security.{}", config::GROUP).into();
            entry["clientConfig"]["service"]["path"] =
                format!("/generation/{}/{endpoint}", self.settings.generation()).into();
            entry["namespaceSelector"] = selector;
            entry
        };
        let (spec, always) = (&self.policy.spec, config::ALWAYS_EXCLUDED);
        let can_deny = is_standing_in || self.policy.admission_defaults.0[ENFORCE].level != PssLevel::Privileged;
        if !(spec.fails_closed() && can_deny) {
            return vec![entry("", false, outside(&always))];
        }
        // The webhook may need the network plugin that runs in one of these, so they must not need the webhook.
        let exempt = spec.pod_security_admission.iter().flat_map(|settings| &settings.exemptions.namespaces);
        let listed = exempt.chain(&spec.system_excluded_namespaces).map(String::as_str);
        let platform: Vec<&str> = listed.filter(|name| !is_glob(name) && !always.contains(name)).collect();
        let open = (!platform.is_empty()).then(|| entry("platform.", false, by_name("In", &platform)));
        [entry("", true, outside(&[&always[..], &platform].concat()))].into_iter().chain(open).collect()
    }

    fn judges_every_pod(&self) -> bool {
        let policy = self.policy;
        policy.spec.pss_level() != PssLevel::Privileged
            || (!policy.allowed_images.is_empty() && policy.rule_level(Rule::AllowedImages) != RuleLevel::Disabled)
    }

    fn namespaced_rules(&self) -> Vec<Value> {
        let is_validating = self.phase == Phase::Validate;
        let mut rules = self.built_in_rules(|kind| {
            kind.is_judged() && !kind.is_cluster_scoped() && (is_validating || kind != Kind::Service)
        });
        rules.extend(is_validating.then(|| rule("", "v1", "pods/ephemeralcontainers", &["UPDATE"], "Namespaced")));
        rules.extend(self.policy.custom_kinds.iter().map(|kind| {
            rule(
                &kind.group,
                kind.version.as_deref().unwrap_or("*"),
                &kind.resource,
                &["CREATE", "UPDATE"],
                "Namespaced",
            )
        }));
        rules
    }

    fn built_in_rules(&self, is_wanted: impl Fn(Kind) -> bool) -> Vec<Value> {
        let scope = |kind: Kind| if kind.is_cluster_scoped() { "Cluster" } else { "Namespaced" };
        let wanted = BUILT_IN.iter().filter(|known| is_wanted(known.kind));
        wanted.map(|known| rule(known.group, "v1", known.resource, &["CREATE", "UPDATE"], scope(known.kind))).collect()
    }

    fn entry(&self, prefix: &str, fails_closed: bool, rules: Vec<Value>, conditions: &[(&str, String)]) -> Value {
        let phase = self.phase.name();
        // The generation in the path tells a replica that its configuration is behind, before it answers.
        let path = format!("/generation/{}/{phase}", self.settings.generation());
        let mut entry = json!({
            "name": format!("{prefix}{phase}.{}", config::GROUP),
            "clientConfig": client_config(&path, self.ca_bundle),
            "rules": rules,
            "failurePolicy": if fails_closed { "Fail" } else { "Ignore" },
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "sideEffects": "None",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "admissionReviewVersions": ["v1"],
        });
        if self.phase == Phase::Mutate {
            entry["reinvocationPolicy"] = "IfNeeded".into();
        }
        if !conditions.is_empty() {
            entry["matchConditions"] =
                conditions.iter().map(|(name, expression)| json!({"name": name, "expression": expression})).collect();
        }
        entry
    }
}

pub fn client_config(path: &str, ca_bundle: &str) -> Value {
    let service = json!({"namespace": config::NAMESPACE, "name": WEBHOOK_NAME, "path": path, "port": 443});
    json!({"service": service, "caBundle": ca_bundle})
}

fn outside(namespaces: &[&str]) -> Value {
    by_name("NotIn", namespaces)
}

pub fn by_name(operator: &str, namespaces: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": operator, "values": namespaces}]})
}

fn rule(group: &str, version: &str, resource: &str, operations: &[&str], scope: &str) -> Value {
    json!({
        "apiGroups": [group], "apiVersions": [version], "resources": [resource],
        "operations": operations, "scope": scope,
    })
}

/// The configuration allows only letters, digits, `-` and the two wildcards in a pattern, so none needs quoting.
pub fn namespace_matches(patterns: &[&str]) -> String {
    format!("request.namespace.matches('^({})$')", patterns.join("|").replace('*', ".*").replace('?', "."))
}
