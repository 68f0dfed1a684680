//! The checks' findings in Kubernetes' words, to the letter. It decides nothing: a Pod violates where a check says so.

use std::collections::{BTreeSet, HashSet};

use admission::finding::Finding;
use model::path::{FieldPath, Segment};

use crate::checks::{host_path, volume_types};
use crate::{CHECKS, Check, Scope};

/// Everything that a Pod has against a standard.
#[derive(Clone, Debug)]
pub struct Violation<'a> {
    parts: Vec<Forbidden>,
    /// The first offending field.
    pub path: FieldPath<'a>,
    pub remedy: String,
}

/// One check's result. Kubernetes prints it as `reason (detail)`.
#[derive(Clone, Debug)]
pub(crate) struct Forbidden {
    reason: &'static str,
    detail: String,
}

impl Forbidden {
    pub fn new(reason: &'static str, detail: String) -> Self {
        Self { reason, detail }
    }
}

impl Violation<'_> {
    pub fn reasons(&self) -> String {
        joined(self.parts.iter().map(|part| part.reason))
    }

    pub fn details(&self) -> String {
        joined(self.parts.iter().map(|part| format!("{} ({})", part.reason, part.detail)))
    }
}

pub fn violation<'a>(scope: &Scope<'_, 'a>) -> Option<Violation<'a>> {
    // Kubernetes lists the baseline checks first, less those that a restricted one replaces.
    let mut checks: Vec<&Check> = CHECKS.to_vec();
    checks.sort_by_key(|check| (check.restricted_since.is_some_and(|minor| scope.restricted_since(minor)), check.id));

    let mut parts = Vec::new();
    let mut all = Vec::new();
    for check in checks {
        let findings = findings_of(check, scope);
        if !findings.is_empty() {
            parts.push((check.describe)(&CheckFindings { scope, findings: findings.iter().collect() }));
            all.extend(findings);
        }
    }
    let mut remedies: Vec<&str> = all.iter().map(|finding| finding.remedy.as_ref()).collect();
    remedies.dedup();
    Some(Violation { parts, path: all.first()?.path.clone(), remedy: remedies.join(" ") })
}

/// At Restricted, Kubernetes reports a hostPath volume among the volume types.
fn findings_of<'a>(check: &Check, scope: &Scope<'_, 'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    if scope.restricted_since(0) && *check.rule == host_path::RULE {
        return findings;
    }
    check.run(scope, &mut findings);
    if scope.restricted_since(0) && *check.rule == volume_types::RULE {
        host_path::CHECK.run(scope, &mut findings);
        findings.sort_by_key(|finding| match finding.path.segments() {
            [.., Segment::Index(volume), _] => *volume,
            _ => 0,
        });
    }
    findings
}

/// Some findings of one check, with the phrases that Kubernetes builds its messages from.
pub(crate) struct CheckFindings<'f, 'a> {
    pub scope: &'f Scope<'f, 'a>,
    findings: Vec<&'f Finding<'a>>,
}

impl<'f, 'a> CheckFindings<'f, 'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'f Finding<'a>> {
        self.findings.iter().copied()
    }

    pub fn len(&self) -> usize {
        self.findings.len()
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    pub fn only(&self, is_wanted: impl Fn(&Finding) -> bool) -> Self {
        Self { scope: self.scope, findings: self.iter().filter(|finding| is_wanted(finding)).collect() }
    }

    /// Those about a value that is forbidden.
    pub fn with_value(&self) -> Self {
        self.only(|finding| finding.value.is_some())
    }

    /// Those about a value that is missing.
    pub fn without_value(&self) -> Self {
        self.only(|finding| finding.value.is_none())
    }

    /// The containers' names, in the Pod's order.
    pub fn containers(&self) -> Vec<&'a str> {
        let names: HashSet<&str> = self.iter().filter_map(|finding| Some(finding.container?.name)).collect();
        self.scope.pod.containers().map(|container| container.name).filter(|name| names.contains(name)).collect()
    }

    /// The volumes' names.
    pub fn subjects(&self) -> Vec<&'a str> {
        self.iter().map(|finding| finding.subject).collect()
    }

    /// Whose security contexts are at fault: `pod and containers "a", "b"`.
    pub fn owners(&self) -> String {
        let mut owners = Vec::new();
        if self.iter().any(|finding| finding.container.is_none()) {
            owners.push("pod".to_owned());
        }
        let containers = self.containers();
        if !containers.is_empty() {
            owners.push(named("container", containers));
        }
        owners.join(" and ")
    }

    pub fn must_not_set(&self, what: &str) -> String {
        format!("{} must not set {what}", self.owners())
    }

    pub fn values(&self) -> BTreeSet<&'f str> {
        self.iter().filter_map(|finding| finding.value.as_deref()).collect()
    }

    /// `key="value"` for each.
    pub fn annotations(&self) -> BTreeSet<String> {
        self.iter()
            .map(|finding| format!("{}={:?}", finding.path.last_key(), finding.value.as_deref().unwrap_or_default()))
            .collect()
    }
}

pub(crate) fn plural(noun: &str, count: usize) -> String {
    [noun, if count == 1 { "" } else { "s" }].concat()
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    items.into_iter().map(Into::into).collect::<Vec<String>>().join(", ")
}

pub(crate) fn quoted(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    joined(items.into_iter().map(|item| ["\"", item.as_ref(), "\""].concat()))
}

pub(crate) fn named(noun: &str, names: Vec<&str>) -> String {
    format!("{} {}", plural(noun, names.len()), quoted(names))
}

/// `containers "a", "b" use hostPort 80`.
pub(crate) fn using(noun: &str, names: Vec<&str>, thing: &str, count: usize, things: &str) -> String {
    let verb = if names.len() == 1 { "uses" } else { "use" };
    format!("{} {verb} {} {things}", named(noun, names), plural(thing, count))
}
