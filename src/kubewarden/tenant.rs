//! What a namespaced group may not do, since anyone with rights in a namespace can write one.

use admission::config::{ConfigError, Configuration};
use admission::matching::Scope;

use super::{API_GROUP, GroupSpec, Location, Member};

pub const MAX_PER_NAMESPACE: usize = 20;
const MAX_MEMBERS: usize = 32;
const MAX_SPEC_BYTES: usize = 64 << 10;
const PROTECTED_GROUPS: [&str; 3] = [API_GROUP, "wgpolicyk8s.io", "openreports.io"];

pub fn no_room_in_namespace() -> String {
    format!("a namespace can have {MAX_PER_NAMESPACE} groups at most")
}

fn refuse(field: impl Into<String>, what: &str) -> Result<(), ConfigError> {
    Err(ConfigError::new(field, format!("a namespaced group cannot {what}")))
}

pub fn check_spec(spec: &GroupSpec, bytes: usize) -> Result<(), ConfigError> {
    if spec.policies.len() > MAX_MEMBERS || bytes > MAX_SPEC_BYTES {
        return refuse("policies", &format!("have more than {MAX_MEMBERS} members or {} KiB", MAX_SPEC_BYTES >> 10));
    }
    if spec.namespace_selector.is_some() {
        return refuse("namespaceSelector", "select namespaces");
    }
    for (index, rule) in spec.rules.iter().enumerate() {
        if rule.has_wildcard() {
            return refuse(format!("rules[{index}]"), "use a wildcard in apiGroups or resources");
        } else if rule.scope == Scope::Cluster {
            return refuse(format!("rules[{index}].scope"), "judge cluster-scoped objects");
        } else if PROTECTED_GROUPS.iter().any(|group| rule.covers_group(group)) {
            return refuse(format!("rules[{index}]"), "target policy groups or policy reports");
        }
    }
    // The API server would answer, for any service account in the cluster.
    if let Some(index) = spec.match_conditions.iter().position(|it| it.expression.contains("authorizer")) {
        return refuse(format!("matchConditions[{index}]"), "use the authorizer");
    }
    match spec.policies.iter().find(|(_, member)| !member.context_aware_resources.is_empty()) {
        Some((name, _)) => refuse(format!("policies.{name}.contextAwareResources"), "read the cluster's objects"),
        None => Ok(()),
    }
}

pub fn check_modules(members: &[Member], config: &Configuration) -> Result<(), ConfigError> {
    for member in members {
        let field = format!("policies.{}.module", member.name);
        match member.location() {
            Some(Location::File(_) | Location::Https(_)) => return refuse(field, "load file:// or https:// modules"),
            Some(Location::Registry(reference)) if !config.allowed_modules.matches(reference) => {
                return refuse(field, "load a module outside the configuration's allowedModules");
            }
            _ => {}
        }
    }
    Ok(())
}
