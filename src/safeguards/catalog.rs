//! The rules that a configuration can name: the safeguards, and then the checks of the Pod Security Standards.

use std::sync::LazyLock;

use admission::config::{ConfigError, Configuration, Fields, RuleLevel, Spec};
use admission::rule::Rule;

use crate::Safeguard;
use crate::rules::SAFEGUARDS;

pub fn all_rules() -> &'static [&'static Rule] {
    static ALL: LazyLock<Vec<&Rule>> = LazyLock::new(|| {
        let safeguards = SAFEGUARDS.iter().map(|safeguard| safeguard.rule);
        safeguards.chain(pod_security::CHECKS.iter().map(|check| check.rule)).collect()
    });
    &ALL
}

/// Checks and compiles the `spec` of a DeploymentSafeguards.
pub fn configuration(fields: &Fields) -> Result<Configuration, ConfigError> {
    Configuration::new(Spec::from_fields(fields)?, all_rules())
}

/// Whether a rule can have a finding at all under a configuration.
pub fn is_checked(rule: &Rule, config: &Configuration) -> bool {
    config.rule_level(rule) != RuleLevel::Disabled
        && rule.pss_level() <= Some(config.spec.pss_level())
        && safeguard_of(rule).is_none_or(|safeguard| (safeguard.is_configured)(config))
}

/// The rules that the validating webhook must be called for.
pub fn checked_rules(config: &Configuration) -> impl Iterator<Item = &'static Rule> {
    all_rules().iter().copied().filter(|rule| is_checked(rule, config))
}

/// The rules that the mutating webhook must be called for.
pub fn mutating_rules(config: &Configuration) -> impl Iterator<Item = &'static Rule> {
    checked_rules(config).filter(|rule| has_mutator(rule) && config.rule_level(rule) == RuleLevel::Enforce)
}

pub fn has_mutator(rule: &Rule) -> bool {
    safeguard_of(rule).is_some_and(|safeguard| safeguard.mutator.is_some())
}

fn safeguard_of(rule: &Rule) -> Option<&'static Safeguard> {
    SAFEGUARDS.iter().copied().find(|safeguard| safeguard.rule == rule)
}
