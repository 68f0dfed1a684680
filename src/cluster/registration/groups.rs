//! The policy groups' registration, which has an entry for each group.

use admission::config::{Configuration, FailurePolicy, is_glob};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubewarden::{Group, GroupMode, protected_resources};
use serde_json::{Value, json};

use super::entries::{by_name, client_config, namespace_matches};
use crate::{Address, StoredGroup, items, text, types};

pub fn address() -> Address {
    types::VALIDATING.at("", "kubectl-safeguards-groups")
}

/// A namespace has no dot, so no tenant can take another's name.
fn entry_name(stored: &StoredGroup) -> String {
    match stored.namespace() {
        "" => format!("clusterwide-{}.kubewarden.admission", stored.name()),
        namespace => format!("namespaced-{namespace}.{}.kubewarden.admission", stored.name()),
    }
}

/// The generation that follows this tells a replica what it must have loaded before it answers.
fn path_prefix(stored: &StoredGroup) -> String {
    format!("/groups/{}/{}/", stored.key(), stored.uid())
}

/// A group's entry among a registration's, with the generation that it was made from.
pub fn find<'r>(registration: &'r Value, stored: &StoredGroup) -> Option<(&'r Value, i64)> {
    let prefix = path_prefix(stored);
    items(&registration["webhooks"]).iter().find_map(|entry| {
        Some((entry, text(&entry["clientConfig"]["service"]["path"]).strip_prefix(&prefix)?.parse().ok()?))
    })
}

pub fn entry(stored: &StoredGroup, group: &Group, config: &Configuration, ca_bundle: &str) -> Value {
    let spec = &group.spec;
    let (globs, names): (Vec<&str>, Vec<&str>) = config.spec.system_exclusions().partition(|name| is_glob(name));
    let mut namespaces = selector(&spec.namespace_selector.clone().unwrap_or_default());
    let ours = [Some(by_name("NotIn", &names)), group.tenant().map(|namespace| by_name("In", &[namespace]))];
    let expressions = [namespaces.clone()].into_iter().chain(ours.into_iter().flatten());
    namespaces["matchExpressions"] = expressions.flat_map(|it| items(&it["matchExpressions"]).to_vec()).collect();

    let mut rules = json!(spec.rules);
    for rule in rules.as_array_mut().into_iter().flatten().filter(|_| group.tenant().is_some()) {
        // A selector of namespaces lets everything through that has none.
        rule["scope"] = "Namespaced".into();
    }
    let fails_closed = spec.failure_policy == FailurePolicy::Fail && spec.mode == GroupMode::Protect;
    let mut entry = json!({
        "name": entry_name(stored),
        "clientConfig": client_config(&format!("{}{}", path_prefix(stored), stored.generation()), ca_bundle),
        "rules": rules,
        "failurePolicy": if fails_closed { "Fail" } else { "Ignore" },
        "matchPolicy": spec.match_policy,
        "namespaceSelector": namespaces,
        "objectSelector": selector(&spec.object_selector),
        "sideEffects": spec.side_effects,
        "timeoutSeconds": spec.timeout_seconds,
        "admissionReviewVersions": ["v1"],
    });
    let outside_globs =
        (!globs.is_empty()).then(|| format!("!(has(request.namespace) && {})", namespace_matches(&globs)));
    let within_reach: Vec<String> =
        protected_resources::condition(&spec.rules).into_iter().chain(outside_globs).collect();
    let ours = json!({"name": "kubectl-safeguards.dev/within-reach", "expression": within_reach.join(" && ")});
    let conditions = (!within_reach.is_empty()).then_some(ours).into_iter();
    let conditions: Vec<Value> = conditions.chain(spec.match_conditions.iter().map(|it| json!(it))).collect();
    if !conditions.is_empty() {
        entry["matchConditions"] = conditions.into();
    }
    entry
}

/// As the API server gives it back, without empty parts, so that drift is inequality.
fn selector(written: &LabelSelector) -> Value {
    let mut selector = written.clone();
    selector.match_labels.take_if(|labels| labels.is_empty());
    selector.match_expressions.take_if(|expressions| expressions.is_empty());
    selector.match_expressions.iter_mut().flatten().for_each(|it| _ = it.values.take_if(|values| values.is_empty()));
    json!(selector)
}
