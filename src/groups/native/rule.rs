//! `builtin://RULE`: one safeguard or Pod Security check, whatever the configuration's levels and exemptions.

use serde::Deserialize;

use super::{Made, Native};
use crate::config::{ConfigError, Fields, Policy, PssLevel, PssVersion, Spec};
use crate::engine::{self, Context, Request};
use crate::groups::{Caller, Input, Outcome};
use crate::model::rule::Rule;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Settings {
    level: Option<PssLevel>,
    version: PssVersion,
    allowed_images: Vec<String>,
}

struct BuiltIn {
    rule: Rule,
    /// `None` where the installed configuration supplies what the rule needs.
    policy: Option<Policy>,
}

pub fn for_rule(name: &str, settings: &Fields) -> Made {
    let rule: Rule = name.parse().map_err(|problem: String| ConfigError::new("module", problem))?;
    let Settings { level, version, allowed_images } = super::read(settings)?;
    let level = level.unwrap_or(PssLevel::Restricted);
    if let Some(least) = crate::pod_security::level_of(rule).filter(|least| *least > level) {
        return super::invalid("level", format!("{rule} checks nothing below {least:?}"));
    }
    let is_self_contained = rule.is_pod_security() || !allowed_images.is_empty();
    let spec = Spec {
        pod_security_standards_level: Some(level),
        pod_security_standards_version: version,
        allowed_images,
        ..Spec::default()
    };
    let policy = is_self_contained.then(|| Policy::new(spec)).transpose().map_err(|error| error.under("settings"))?;
    Ok(Box::new(BuiltIn { rule, policy }))
}

impl Native for BuiltIn {
    fn judge(&self, input: &Input, caller: &Caller) -> Result<Outcome, String> {
        let Some(object) = input.object? else { return Ok(Outcome::Accepted) };
        if self.rule == Rule::UniqueSelectors {
            caller.may_read("v1", "Service")?;
        }
        let facts = input.facts.read();
        let policy = self.policy.as_ref().unwrap_or(input.policy);
        let request = Request { object, old: input.old, namespace: input.namespace, sender: input.sender };
        let findings = engine::check(self.rule, request, Context { policy, facts: &facts, now: Default::default() });
        let messages: Vec<&str> = findings.iter().map(|finding| finding.message.as_str()).collect();
        Ok(findings.first().map_or(Outcome::Accepted, |first| Outcome::rejected(messages.join(" "), &first.path)))
    }
}
