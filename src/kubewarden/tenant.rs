//! Restrictions on namespaced groups. Their author is a tenant: anyone with rights in one namespace, and not
//! necessarily an administrator of the cluster.

use admission::config::{ConfigError, Configuration};
use admission::matching::Scope;

use crate::{API_GROUP, GroupSpec, Member, ModuleLocation};

pub const MAX_PER_NAMESPACE: usize = 20;
const MAX_MEMBERS: usize = 32;
const MAX_SPEC_BYTES: usize = 64 << 10;
const FORBIDDEN_API_GROUPS: [&str; 3] = [API_GROUP, "wgpolicyk8s.io", "openreports.io"];

/// The message for a group beyond [`MAX_PER_NAMESPACE`].
pub fn no_room_in_namespace() -> String {
    format!("a namespace can have {MAX_PER_NAMESPACE} groups at most")
}

fn forbid(field: impl Into<String>, what: &str) -> Result<(), ConfigError> {
    Err(ConfigError::new(field, format!("a namespaced group cannot {what}")))
}

pub(crate) fn check_spec(spec: &GroupSpec, spec_bytes: usize) -> Result<(), ConfigError> {
    if spec.policies.len() > MAX_MEMBERS || spec_bytes > MAX_SPEC_BYTES {
        return forbid("policies", &format!("have more than {MAX_MEMBERS} members or {} KiB", MAX_SPEC_BYTES >> 10));
    }
    if spec.namespace_selector.is_some() {
        return forbid("namespaceSelector", "select namespaces");
    }
    for (index, rule) in spec.rules.iter().enumerate() {
        if rule.has_wildcard() {
            return forbid(format!("rules[{index}]"), "use a wildcard in apiGroups or resources");
        }
        if rule.scope == Scope::Cluster {
            return forbid(format!("rules[{index}].scope"), "judge cluster-scoped objects");
        }
        if FORBIDDEN_API_GROUPS.iter().any(|group| rule.covers_group(group)) {
            return forbid(format!("rules[{index}]"), "target policy groups or policy reports");
        }
    }
    // CEL's authorizer would tell a tenant the permissions of any service account in the cluster.
    if let Some(index) = spec.match_conditions.iter().position(|condition| condition.expression.contains("authorizer"))
    {
        return forbid(format!("matchConditions[{index}]"), "use the authorizer");
    }
    match spec.policies.iter().find(|(_, member)| !member.context_aware_resources.is_empty()) {
        Some((name, _)) => forbid(format!("policies.{name}.contextAwareResources"), "read the cluster's objects"),
        None => Ok(()),
    }
}

pub(crate) fn check_modules(members: &[Member], config: &Configuration) -> Result<(), ConfigError> {
    for member in members {
        let field = format!("policies.{}.module", member.name);
        match member.location() {
            Some(ModuleLocation::File(_) | ModuleLocation::Https(_)) => {
                return forbid(field, "load file:// or https:// modules");
            }
            Some(ModuleLocation::Registry(reference)) if !config.allowed_modules.matches(reference) => {
                return forbid(field, "load a module outside the configuration's allowedModules");
            }
            _ => {}
        }
    }
    Ok(())
}
