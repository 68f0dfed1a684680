//! Whether the API server would send a request to a group, decided without one.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::conditions::Conditions;
use super::spec::{MatchPolicy, Scope, Verb};
use super::{Group, ResourceRule, reach};
use crate::config::{ConfigError, Policy};
use crate::model::kind::{Kind, group_and_version, group_of};
use crate::model::object::Object;

/// An object that is about to be created or, with `old`, updated.
#[derive(Clone, Copy)]
pub struct Subject<'s, 'a> {
    pub object: &'s Object<'a>,
    pub old: Option<&'s Object<'a>>,
    pub resource: &'s str,
    /// "" for a cluster-scoped object.
    pub namespace: &'s str,
    /// For a Namespace, its own.
    pub namespace_labels: &'s dyn Fn() -> BTreeMap<String, String>,
}

pub struct Matcher {
    rules: Vec<ResourceRule>,
    is_exact: bool,
    tenant: Option<String>,
    objects: Selector,
    namespaces: Selector,
    conditions: Conditions,
}

impl Matcher {
    /// An audit leaves out wildcard rules, which would have it list everything, and rules that never see a creation.
    pub fn new(group: &Group, is_audit: bool) -> Result<Self, ConfigError> {
        let selector = |field: &str, written: LabelSelector| {
            Selector::try_from(written).map_err(|error| ConfigError::new(field, error.0))
        };
        let is_audited = |rule: &ResourceRule| !rule.has_wildcard() && rule.covers_verb(Verb::Create);
        let spec = &group.spec;
        Ok(Self {
            rules: spec.rules.iter().filter(|rule| !is_audit || is_audited(rule)).cloned().collect(),
            is_exact: spec.match_policy == MatchPolicy::Exact,
            tenant: group.tenant().map(String::from),
            objects: selector("objectSelector", spec.object_selector.clone())?,
            namespaces: selector("namespaceSelector", spec.namespace_selector.clone().unwrap_or_default())?,
            conditions: Conditions::compile(&spec.match_conditions)?,
        })
    }

    pub fn rules(&self) -> &[ResourceRule] {
        &self.rules
    }

    pub fn reads_namespace_labels(&self) -> bool {
        !self.namespaces.selects_all()
    }

    pub fn matches<'r>(
        &self,
        subject: Subject,
        policy: &Policy,
        request_json: impl FnOnce() -> &'r str,
    ) -> Result<bool, String> {
        let Subject { object, old, resource, namespace, .. } = subject;
        let is_namespace = object.kind == Kind::Namespace;
        let home = if is_namespace { object.name() } else { namespace };
        let is_selected = |object: &Object| self.objects.matches(&object.metadata.labels.to_map());
        let is_sent = self.rules.iter().any(|rule| self.covers(rule, subject))
            && self.tenant.as_ref().is_none_or(|tenant| tenant == namespace)
            && !reach::is_beyond(group_of(object.api_version), resource, home, object.name(), policy)
            && (self.objects.selects_all() || is_selected(object) || old.is_some_and(is_selected))
            && (home.is_empty()
                || !self.reads_namespace_labels()
                || self.namespaces.matches(&(subject.namespace_labels)()));
        Ok(is_sent && self.conditions.hold(request_json)?)
    }

    fn covers(&self, rule: &ResourceRule, Subject { object, old, resource, namespace, .. }: Subject) -> bool {
        let (group, version) = group_and_version(object.api_version);
        // Of Kubernetes' own groups, only autoscaling serves two versions that it converts between.
        let is_converted =
            !self.is_exact && (group == "autoscaling" || (group.contains('.') && !group.ends_with(".k8s.io")));
        rule.covers_resource(resource)
            && rule.covers_group(group)
            && (is_converted || rule.api_versions.iter().any(|named| named == "*" || named == version))
            && rule.covers_verb(if old.is_some() { Verb::Update } else { Verb::Create })
            && rule.scope != if namespace.is_empty() { Scope::Namespaced } else { Scope::Cluster }
    }
}
