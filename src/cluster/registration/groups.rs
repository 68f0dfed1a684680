//! The policy groups' registration, which has a webhook for each group.

use admission::config::{Configuration, FailurePolicy, is_glob};
use admission::deletion;
use admission::matching::{ResourceRule, RuleOperation};
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubewarden::{Group, GroupMode, protected_resources};
use serde::Serialize;
use serde_json::json;

use super::webhook::{
    client_config, failure_policy, namespace_matches, namespace_name, non_empty, not_the_platforms, path_of,
};
use super::{Credentials, Registration, Token, Webhook};
use crate::{Address, StoredGroup, text, types};

pub fn address() -> Address {
    types::VALIDATING.at("", "kubectl-safeguards-groups")
}

/// A group's webhook in the registration, and the generation of the group that it was built from.
pub fn find<'r>(registration: &'r Registration, stored: &StoredGroup) -> Option<(&'r Webhook, i64)> {
    let prefix = path_prefix(stored);
    registration.webhooks().iter().find_map(|webhook| {
        let (_, path) = Token::split_from(path_of(webhook));
        Some((webhook, path.strip_prefix(&prefix)?.parse().ok()?))
    })
}

pub fn webhook(stored: &StoredGroup, group: &Group, config: &Configuration, credentials: &Credentials) -> Webhook {
    let spec = &group.spec;
    let (excluded_globs, excluded_names): (Vec<&str>, Vec<&str>) =
        config.spec.system_exclusions().partition(|name| is_glob(name));
    let fails_closed = spec.failure_policy == FailurePolicy::Fail && spec.mode == GroupMode::Protect;
    Webhook {
        name: webhook_name(stored),
        client_config: group_client_config(stored, stored.generation(), credentials),
        rules: non_empty(rules(group)),
        failure_policy: Some(failure_policy(fails_closed)),
        match_policy: Some(enum_name(spec.match_policy)),
        namespace_selector: Some(namespace_selector(group, &excluded_names)),
        object_selector: Some(without_empty_parts(spec.object_selector.clone())),
        match_conditions: non_empty(match_conditions(group, &excluded_globs)),
        side_effects: enum_name(spec.side_effects),
        timeout_seconds: Some(spec.timeout_seconds as i32),
        admission_review_versions: vec!["v1".into()],
        reinvocation_policy: None,
    }
}

/// How the API server calls one generation of a group.
pub fn group_client_config(stored: &StoredGroup, generation: i64, credentials: &Credentials) -> WebhookClientConfig {
    client_config(&format!("{}{generation}", path_prefix(stored)), credentials)
}

/// A namespace's name has no dot, so two tenants can never produce the same name.
fn webhook_name(stored: &StoredGroup) -> String {
    match stored.namespace() {
        "" => format!("clusterwide-{}.kubewarden.admission", stored.name()),
        namespace => format!("namespaced-{namespace}.{}.kubewarden.admission", stored.name()),
    }
}

/// The path ends in the group's generation, which tells a replica what it must have loaded before it answers.
fn path_prefix(stored: &StoredGroup) -> String {
    format!("/groups/{}/{}/", stored.key(), stored.uid())
}

fn rules(group: &Group) -> Vec<RuleWithOperations> {
    let mut rules = Vec::new();
    for rule in &group.spec.rules {
        // A namespace selector matches every cluster-scoped object, so it alone would not confine a tenant's group.
        let scope = if group.tenant().is_some() { "Namespaced".into() } else { enum_name(rule.scope) };
        rules.push(RuleWithOperations {
            api_groups: Some(rule.api_groups.clone()),
            api_versions: Some(rule.api_versions.clone()),
            resources: Some(rule.resources.clone()),
            operations: Some(rule.operations.iter().map(enum_name).collect()),
            scope: Some(scope),
        });
    }
    rules
}

/// The group's own selector, narrowed to leave out the system's namespaces and, for a tenant, everybody else's.
fn namespace_selector(group: &Group, excluded_names: &[&str]) -> LabelSelector {
    let mut selector = without_empty_parts(group.spec.namespace_selector.clone().unwrap_or_default());
    let expressions = selector.match_expressions.get_or_insert_default();
    expressions.push(namespace_name("NotIn", excluded_names));
    expressions.push(not_the_platforms());
    if let Some(namespace) = group.tenant() {
        expressions.push(namespace_name("In", &[namespace]));
    }
    selector
}

/// The group's own conditions, and one that keeps it away from protected resources, excluded namespaces and
/// deletions that are under way.
fn match_conditions(group: &Group, excluded_globs: &[&str]) -> Vec<MatchCondition> {
    let mut limits = Vec::from_iter(protected_resources::condition(&group.spec.rules));
    if !excluded_globs.is_empty() {
        limits.push(format!("!(has(request.namespace) && {})", namespace_matches(excluded_globs)));
    }
    let sees_stored_objects = |rule: &ResourceRule| {
        rule.covers_operation(RuleOperation::Update) || rule.covers_operation(RuleOperation::Delete)
    };
    if group.spec.rules.iter().any(sees_stored_objects) {
        limits.push(deletion::match_condition());
    }
    // Ours comes last, so that the API server's errors number the group's conditions as their author does.
    let mut conditions = group.spec.match_conditions.clone();
    if !limits.is_empty() {
        let name = "kubectl-safeguards.dev/within-reach".into();
        conditions.push(MatchCondition { name, expression: limits.join(" && ") });
    }
    conditions
}

/// The API server stores a selector without its empty parts, and the difference would look like drift.
fn without_empty_parts(mut selector: LabelSelector) -> LabelSelector {
    selector.match_labels.take_if(|labels| labels.is_empty());
    selector.match_expressions.take_if(|expressions| expressions.is_empty());
    for expression in selector.match_expressions.iter_mut().flatten() {
        expression.values.take_if(|values| values.is_empty());
    }
    selector
}

/// How an enum is spelled in a manifest. k8s-openapi has strings where the group's spec has enums.
fn enum_name(value: impl Serialize) -> String {
    text(&json!(value)).into()
}
