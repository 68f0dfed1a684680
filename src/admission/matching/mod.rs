//! Whether the API server would send a request to a policy, decided without an API server.

mod conditions;
mod cost;
mod rules;

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use model::kind::{Kind, group_and_version};
use model::namespace::NAME_LABEL;
use model::object::Object;

pub use self::conditions::ConditionError;
use self::conditions::Conditions;
pub use self::rules::{MatchPolicy, ResourceRule, RuleOperation, Scope};
use crate::config::ConfigError;
use crate::{Attributes, Environment, Operation, Request};

/// The fields of a webhook configuration that choose requests.
#[derive(Clone, Debug)]
pub struct MatchCriteria {
    pub rules: Vec<ResourceRule>,
    pub match_policy: MatchPolicy,
    pub object_selector: LabelSelector,
    pub namespace_selector: LabelSelector,
    pub match_conditions: Vec<MatchCondition>,
}

pub struct Matcher {
    rules: Vec<ResourceRule>,
    match_policy: MatchPolicy,
    object_selector: Selector,
    namespace_selector: Selector,
    conditions: Conditions,
}

impl Matcher {
    pub fn new(criteria: MatchCriteria) -> Result<Self, ConfigError> {
        let selector = |field: &str, written: LabelSelector| {
            Selector::try_from(written).map_err(|error| ConfigError::new(field, error.0))
        };
        Ok(Self {
            rules: criteria.rules,
            match_policy: criteria.match_policy,
            object_selector: selector("objectSelector", criteria.object_selector)?,
            namespace_selector: selector("namespaceSelector", criteria.namespace_selector)?,
            conditions: Conditions::compile(&criteria.match_conditions)?,
        })
    }

    pub fn rules(&self) -> &[ResourceRule] {
        &self.rules
    }

    /// The first step, which needs no object.
    pub fn matches_rules(&self, attributes: &Attributes, resource: &str) -> bool {
        let (group, version) = group_and_version(attributes.api_version);
        // Of Kubernetes' own groups, only autoscaling serves two versions that it converts between.
        let has_conversion = group == "autoscaling" || (group.contains('.') && !group.ends_with(".k8s.io"));
        let is_converted = has_conversion && self.match_policy == MatchPolicy::Equivalent;
        let operation = match attributes.operation {
            Operation::Create => RuleOperation::Create,
            Operation::Update => RuleOperation::Update,
        };
        let other_scope = if attributes.namespace.is_empty() { Scope::Namespaced } else { Scope::Cluster };
        self.rules.iter().any(|rule| {
            rule.covers_resource(resource)
                && rule.covers_group(group)
                && (is_converted || rule.api_versions.iter().any(|named| named == "*" || named == version))
                && rule.covers_operation(operation)
                && rule.scope != other_scope
        })
    }

    /// The second step: the selectors, and then the conditions. What had to be assumed is added to `notes`.
    pub fn matches_object(
        &self,
        request: &Request,
        environment: &dyn Environment,
        notes: &mut Vec<String>,
    ) -> Result<bool, ConditionError> {
        if !self.selects_object(request) || !self.selects_namespace(request, environment, notes) {
            return Ok(false);
        }
        self.conditions.hold(|| request.to_json(environment))
    }

    fn selects_object(&self, request: &Request) -> bool {
        let is_selected = |object: &Object| self.object_selector.matches(&object.metadata.labels.to_map());
        self.object_selector.selects_all() || is_selected(request.object) || request.old.is_some_and(is_selected)
    }

    fn selects_namespace(&self, request: &Request, environment: &dyn Environment, notes: &mut Vec<String>) -> bool {
        let selector = &self.namespace_selector;
        let namespace = request.namespace;
        if selector.selects_all() {
            return true;
        } else if request.kind == Kind::Namespace {
            return selector.matches(&request.object.metadata.labels.to_map());
        } else if namespace.is_empty() {
            return true;
        }
        if let Some(labels) = environment.cluster_state().namespace_labels(namespace) {
            return selector.matches(&labels.all);
        }
        notes.push(format!(
            "the namespace {namespace} is not known, so groups take it to have no labels; add it to the files, or use \
             --from-cluster"
        ));
        selector.matches(&BTreeMap::from([(NAME_LABEL.to_owned(), namespace.to_owned())]))
    }
}
