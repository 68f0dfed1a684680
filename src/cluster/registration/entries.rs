//! Derives a registration's entries from the configuration. Every default is written out, so that drift is inequality.

use admission::config::{self, Configuration, PssLevel, is_glob};
use admission::rule::{Rule, kinds_judged_by};
use model::kind::{BUILT_IN, BuiltIn, Kind};
use serde_json::{Value, json};

use super::Phase;
use crate::{GroupDefinitions, ResourceType, Settings, WEBHOOK_NAME, canary, types};

const TIMEOUT_SECONDS: u8 = 3;

const NOT_FROM_A_KUBELET: &str =
    "request.operation != 'UPDATE' || !request.userInfo.username.startsWith('system:node:')";
const NOT_FROM_A_PARENT: &str = "!(request.resource.resource in ['pods', 'replicasets', 'jobs'] && \
                                 request.resource.group in ['', 'apps', 'batch'] && \
                                 (request.userInfo.username.startsWith('system:serviceaccount:kube-system:') || \
                                 request.userInfo.username == 'system:kube-controller-manager'))";

pub struct Entries<'e> {
    pub config: &'e Configuration,
    pub settings: &'e Settings,
    pub ca_bundle: &'e str,
    pub phase: Phase,
}

impl Entries<'_> {
    pub fn all(&self) -> Vec<Value> {
        let spec = &self.config.spec;
        let is_validating = self.phase == Phase::Validate;
        let warned: Vec<&str> = spec.warn_namespaces.iter().map(String::as_str).collect();
        let kinds = kinds_judged_by(self.rules().into_iter());
        let mut entries = Vec::new();
        if kinds.iter().any(|kind| kind.is_namespaced) {
            // Namespaces at Warn are never mutated and never fail closed. The latter takes an entry of their own.
            let apart: &[&str] = if spec.fails_closed() || !is_validating { &warned } else { &[] };
            entries.push(self.namespaced("", spec.fails_closed(), apart, None));
            if is_validating && !apart.is_empty() {
                entries.push(self.namespaced("warned.", false, &[], Some(apart)));
            }
        }
        let (nodes, others): (Vec<&BuiltIn>, Vec<&BuiltIn>) =
            kinds.into_iter().filter(|kind| !kind.is_namespaced).partition(|known| known.kind == Kind::Node);
        if !others.is_empty() {
            entries.push(self.entry("storage.", spec.fails_closed(), rules_for(others), &[]));
        }
        if !nodes.is_empty() {
            let conditions = [("not-from-a-kubelet", NOT_FROM_A_KUBELET.into())];
            entries.push(self.entry("nodes.", false, rules_for(nodes), &conditions));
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
        let excluded = self.config.spec.exclusions().chain(skipped.iter().copied());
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
        if self.phase == Phase::Mutate || (!is_standing_in && self.config.admission_defaults.are_privileged()) {
            return Vec::new();
        }
        let is_judged =
            |known: &&BuiltIn| known.template.is_some() || (is_standing_in && known.kind == Kind::Namespace);
        let mut rules = rules_for(BUILT_IN.iter().filter(is_judged));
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
        let (spec, always) = (&self.config.spec, config::ALWAYS_EXCLUDED);
        let can_deny = is_standing_in || self.config.admission_defaults.0.enforce.level != PssLevel::Privileged;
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

    /// Those that this phase has work for. The registration names only what they judge.
    fn rules(&self) -> Vec<&'static Rule> {
        match self.phase {
            Phase::Mutate => safeguards::mutating_rules(self.config).collect(),
            Phase::Validate => safeguards::checked_rules(self.config).collect(),
        }
    }

    fn judges_every_pod(&self) -> bool {
        self.rules().iter().any(|rule| !rule.is_best_practice() && rule.judges(Kind::Pod, "", ""))
    }

    fn namespaced_rules(&self) -> Vec<Value> {
        let kinds = kinds_judged_by(self.rules().into_iter());
        let judges_pods = kinds.iter().any(|known| known.kind == Kind::Pod);
        let mut rules = rules_for(kinds.into_iter().filter(|kind| kind.is_namespaced));
        if judges_pods && self.phase == Phase::Validate {
            rules.push(rule("", "v1", "pods/ephemeralcontainers", &["UPDATE"], "Namespaced"));
        }
        if judges_pods {
            for kind in &self.config.custom_kinds {
                let version = kind.version.as_deref().unwrap_or("*");
                rules.push(rule(&kind.group, version, &kind.resource, &["CREATE", "UPDATE"], "Namespaced"));
            }
        }
        rules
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

fn rules_for<'k>(kinds: impl IntoIterator<Item = &'k BuiltIn>) -> Vec<Value> {
    let for_kind = |kind: &BuiltIn| {
        let scope = if kind.is_namespaced { "Namespaced" } else { "Cluster" };
        rule(kind.group, "v1", kind.resource, &["CREATE", "UPDATE"], scope)
    };
    kinds.into_iter().map(for_kind).collect()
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
