//! `builtin://RULE`: one safeguard or Pod Security check, whatever the configuration's levels and exemptions.

use admission::config::{ConfigError, Configuration, Fields, PssLevel, PssVersion, Spec};
use admission::rule::{Rule, Target};
use admission::{Context, Sender};
use model::kind::Kind;
use serde::Deserialize;

use super::{BuildResult, NativeModule};
use crate::error::NativeError;
use crate::member::MemberInput;
use crate::{MemberLimits, MemberOutcome};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct RuleSettings {
    level: Option<PssLevel>,
    version: PssVersion,
    allowed_images: Vec<String>,
}

struct BuiltInRule {
    rule: &'static Rule,
    /// A configuration made from the member's settings. With `None`, the rule reads the installed one.
    config: Option<Configuration>,
}

pub(crate) fn for_rule(name: &str, settings: &Fields) -> BuildResult {
    let rule = Rule::find(name, safeguards::all_rules()).map_err(|error| ConfigError::new("module", error))?;
    let RuleSettings { level, version, allowed_images } = super::read_settings(settings)?;
    let level = level.unwrap_or(PssLevel::Restricted);
    if let Some(lowest_level) = rule.pss_level().filter(|lowest_level| *lowest_level > level) {
        return super::invalid_setting("level", format!("{rule} checks nothing below {lowest_level:?}"));
    }
    if rule.pss_level().is_none() && allowed_images.is_empty() {
        return Ok(Box::new(BuiltInRule { rule, config: None }));
    }
    let spec = Spec {
        pod_security_standards_level: Some(level),
        pod_security_standards_version: version,
        allowed_images,
        ..Spec::default()
    };
    let config = Configuration::new(spec, safeguards::all_rules()).map_err(|error| error.under("settings"))?;
    Ok(Box::new(BuiltInRule { rule, config: Some(config) }))
}

/// A rule that is only about Services compares them with each other, so it needs a grant as a module would.
fn reads_other_services(rule: &Rule) -> bool {
    matches!(rule.targets, [Target::Kind(Kind::Service)])
}

impl NativeModule for BuiltInRule {
    fn validate(&self, input: &MemberInput, limits: &MemberLimits) -> Result<MemberOutcome, NativeError> {
        let is_deletion = input.object()?.node.is_null();
        if is_deletion {
            return Ok(MemberOutcome::Accepted);
        }
        if reads_other_services(self.rule) {
            limits.check_grant("v1", "Service")?;
        }
        let sender = Sender::of(input.request, input.context.config);
        let context = Context {
            config: self.config.as_ref().unwrap_or(input.context.config),
            environment: input.context.environment.stored_so_far(),
            ..*input.context
        };
        let findings = safeguards::check_one(self.rule, input.request, sender, &context);
        let Some(first) = findings.first() else { return Ok(MemberOutcome::Accepted) };
        let messages: Vec<&str> = findings.iter().map(|finding| finding.message.as_str()).collect();
        Ok(MemberOutcome::rejected(messages.join(" "), &first.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Existing groups would start to fail if one of these rules began to need a grant.
    #[test]
    fn only_unique_selectors_needs_the_service_grant() {
        let rules = safeguards::all_rules().iter().filter(|rule| reads_other_services(rule));
        assert_eq!(rules.map(|rule| rule.name).collect::<Vec<_>>(), ["unique-selectors"]);
    }
}
