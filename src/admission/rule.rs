//! What a finding is attributed to: one of our rules, or a policy that a user wrote.

use std::fmt;
use std::sync::Arc;

use model::kind::{BUILT_IN_KINDS, BuiltInKind, Kind, group_of};
use model::text::did_you_mean;
use serde::Serialize;

use crate::config::PssLevel;

/// A rule's name, scope and explanation. `explain`, the rule reference, the CRD and the webhook's registration are all
/// derived from this.
#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    pub category: Category,
    pub severity: Severity,
    pub targets: &'static [Target],
    /// Completes "The rule demands that".
    pub summary: &'static str,
    pub reason: &'static str,
    pub remedy: &'static str,
    /// A manifest that violates it. A test runs this and `good`.
    pub bad: &'static str,
    pub good: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// Judges what people write. What a controller makes from that is not judged again.
    BestPractice,
    /// Judges every Pod, whoever makes it.
    Security,
    /// A check of the Pod Security Standards, from this level on. It judges every Pod too.
    PodSecurity(PssLevel),
    /// One of the API server's own admission plugins, with its heading in reports. No level or exemption applies.
    Plugin(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A way onto the node, or an image from anywhere.
    High,
    /// Hardening, and the cluster's own rules.
    Medium,
    /// Reliability.
    Low,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }
}

/// The objects that a rule judges.
#[derive(Debug)]
pub enum Target {
    /// Pods, and every workload that makes them, custom kinds included.
    Workloads,
    Kind(Kind),
    /// A kind with no typed view, which the rule reads from the tree.
    Untyped(BuiltInKind),
}

impl Rule {
    pub fn judges(&self, kind: Kind, api_version: &str, kind_name: &str) -> bool {
        self.targets.iter().any(|target| match target {
            Target::Workloads => kind.runs_pods(),
            Target::Kind(targeted) => *targeted == kind,
            Target::Untyped(targeted) => targeted.name == kind_name && targeted.group == group_of(api_version),
        })
    }

    /// Those of Kubernetes' own kinds that it judges.
    pub fn built_in_kinds(&'static self) -> impl Iterator<Item = &'static BuiltInKind> {
        let typed = BUILT_IN_KINDS.iter().filter(|known| self.judges(known.kind, "", ""));
        let untyped = self.targets.iter().filter_map(|target| match target {
            Target::Untyped(kind) => Some(kind),
            _ => None,
        });
        typed.chain(untyped)
    }

    pub fn is_best_practice(&self) -> bool {
        self.category == Category::BestPractice
    }

    /// The least strict Pod Security level that has it. `None` for any other rule.
    pub fn pss_level(&self) -> Option<PssLevel> {
        if let Category::PodSecurity(level) = self.category { Some(level) } else { None }
    }

    /// Finds a rule among `rules` by its name, in any case.
    pub fn find(name: &str, rules: &[&'static Rule]) -> Result<&'static Rule, UnknownRule> {
        let found = rules.iter().find(|rule| rule.name.eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownRule {
            name: name.into(),
            hint: did_you_mean(name, rules.iter().map(|rule| rule.name)),
        })
    }
}

/// Those of Kubernetes' own kinds that any of these rules judges, each once, and parents before what they make.
pub fn kinds_judged_by(rules: impl Iterator<Item = &'static Rule>) -> Vec<&'static BuiltInKind> {
    let mut kinds: Vec<&BuiltInKind> = Vec::new();
    for kind in rules.flat_map(Rule::built_in_kinds) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    kinds.sort_by_key(|kind| BUILT_IN_KINDS.iter().position(|typed| typed == *kind).unwrap_or(usize::MAX));
    kinds
}

#[derive(Debug, thiserror::Error)]
#[error("there is no rule {name:?}.{hint} `kubectl safeguards explain` lists them")]
pub struct UnknownRule {
    name: String,
    hint: String,
}

/// Each rule is a `static`, so its address tells it from the others.
impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name)
    }
}

/// A policy that a user wrote, as reports describe it.
#[derive(Debug, PartialEq)]
pub struct CustomRule {
    /// Such as `group/NAME`.
    pub name: String,
    /// The heading for its kind of policy.
    pub heading: &'static str,
    pub summary: &'static str,
    pub remedy: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RuleId {
    BuiltIn(&'static Rule),
    Custom(Arc<CustomRule>),
}

impl RuleId {
    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(rule) => rule.name,
            Self::Custom(rule) => &rule.name,
        }
    }

    pub fn built_in(&self) -> Option<&'static Rule> {
        if let Self::BuiltIn(rule) = self { Some(rule) } else { None }
    }

    pub fn is(&self, rule: &Rule) -> bool {
        self.built_in() == Some(rule)
    }

    pub fn summary(&self) -> &'static str {
        match self {
            Self::BuiltIn(rule) => rule.summary,
            Self::Custom(rule) => rule.summary,
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::BuiltIn(rule) => rule.remedy,
            Self::Custom(rule) => rule.remedy,
        }
    }

    pub fn heading(&self) -> &'static str {
        match self {
            Self::BuiltIn(rule) => match rule.category {
                Category::BestPractice | Category::Security => "Deployment safeguards",
                Category::PodSecurity(_) => "Pod Security",
                Category::Plugin(heading) => heading,
            },
            Self::Custom(rule) => rule.heading,
        }
    }

    pub fn severity(&self) -> Severity {
        self.built_in().map_or(Severity::Medium, |rule| rule.severity)
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// An example Pod with one container, `web`. `$rest` goes on from that container's image, as YAML.
#[macro_export]
macro_rules! example_pod {
    ($rest:literal) => {
        $crate::example_pod!("nginx:1.27", $rest)
    };
    ($image:literal, $rest:literal) => {
        concat!(
            "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n    - name: web\n      image: ",
            $image,
            $rest,
            "\n"
        )
    };
}
