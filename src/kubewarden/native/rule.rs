//! `builtin://RULE`: one safeguard or Pod Security check, whatever the configuration's levels and exemptions.

use admission::config::{ConfigError, Configuration, Fields, PssLevel, PssVersion, Spec};
use admission::rule::Rule;
use admission::{Context, Sender};
use model::kind::Kind;
use serde::Deserialize;

use super::{Made, Native};
use crate::{Caller, MemberInput, MemberOutcome};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Settings {
    level: Option<PssLevel>,
    version: PssVersion,
    allowed_images: Vec<String>,
}

struct BuiltInRule {
    rule: &'static Rule,
    /// `None` where the installed configuration supplies what the rule needs.
    config: Option<Configuration>,
}

pub fn for_rule(name: &str, settings: &Fields) -> Made {
    let rule = Rule::find(name, safeguards::all_rules()).map_err(|error| ConfigError::new("module", error))?;
    let Settings { level, version, allowed_images } = super::read(settings)?;
    let level = level.unwrap_or(PssLevel::Restricted);
    if let Some(least) = rule.pss_level().filter(|least| *least > level) {
        return super::invalid("level", format!("{rule} checks nothing below {least:?}"));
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

impl Native for BuiltInRule {
    fn judge(&self, input: &MemberInput, caller: &Caller) -> Result<MemberOutcome, String> {
        let is_deletion = input.object()?.node.is_null();
        if is_deletion {
            return Ok(MemberOutcome::Accepted);
        }
        // A rule about Services compares them with the others, so it needs a grant as a module would.
        if self.rule.judges(Kind::Service, "", "") && !self.rule.judges(Kind::Pod, "", "") {
            caller.may_read("v1", "Service")?;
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
