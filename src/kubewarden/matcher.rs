//! Decides whether the API server would send a request to a group's webhook. Commands and audits need this, because
//! their requests do not come through the API server.

use admission::config::ConfigError;
use admission::matching::{ConditionError, MatchCriteria, Matcher, ResourceRule, RuleOperation};
use admission::{Attributes, Context, Request};
use model::kind::{Kind, group_of};

use crate::{Group, protected_resources};

pub struct GroupMatcher {
    matcher: Matcher,
    /// The one namespace that a namespaced group judges.
    tenant: Option<String>,
}

impl GroupMatcher {
    /// An audit leaves out wildcard rules, which would have it list everything, and rules that never see a creation.
    pub fn new(group: &Group, is_audit: bool) -> Result<Self, ConfigError> {
        let spec = &group.spec;
        let mut rules = spec.rules.clone();
        if is_audit {
            rules.retain(|rule| !rule.has_wildcard() && rule.covers_operation(RuleOperation::Create));
        }
        let matcher = Matcher::new(MatchCriteria {
            rules,
            match_policy: spec.match_policy,
            object_selector: spec.object_selector.clone(),
            namespace_selector: spec.namespace_selector.clone().unwrap_or_default(),
            match_conditions: spec.match_conditions.clone(),
        })?;
        Ok(Self { matcher, tenant: group.tenant().map(String::from) })
    }

    pub fn rules(&self) -> &[ResourceRule] {
        self.matcher.rules()
    }

    /// Matches the namespace and `rules`. Call this first, because it does not need the object.
    pub fn matches_rules(&self, attributes: &Attributes, context: &Context) -> bool {
        self.tenant.as_ref().is_none_or(|tenant| tenant == attributes.namespace)
            && self.matcher.matches_rules(attributes, &resource_of(attributes, context))
    }

    /// Matches the selectors and `matchConditions`. Whatever had to be assumed is added to `notes`.
    pub fn matches_object(
        &self,
        request: &Request,
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Result<bool, ConditionError> {
        let name = request.object.name();
        let namespace = if request.kind == Kind::Namespace { name } else { request.namespace };
        let is_protected = context.config.is_system(namespace)
            || context.environment.cluster_state().belongs_to_platform(namespace)
            || protected_resources::contains(group_of(request.api_version), &resource_of(request, context), name);
        Ok(!is_protected && self.matcher.matches_object(request, context.environment, notes)?)
    }
}

fn resource_of(attributes: &Attributes, context: &Context) -> String {
    context.environment.cluster_state().api_type(attributes.api_version, attributes.kind_name).resource
}
