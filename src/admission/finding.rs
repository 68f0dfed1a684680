//! One violation of one rule.

use std::borrow::Cow;

use model::object::Object;
use model::path::FieldPath;
use model::pod::{ContainerType, Pod, PodContainer};
use serde::Serialize;

use crate::rule::{Category, Rule, RuleId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Deny,
    Warn,
    Exempt,
    /// Only written to the API server's audit log.
    Audit,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Warn => "warn",
            Self::Exempt => "exempt",
            Self::Audit => "audit",
        }
    }

    pub fn past_tense(self) -> &'static str {
        match self {
            Self::Deny => "denied",
            Self::Warn => "warned",
            Self::Exempt => "exempted",
            Self::Audit => "audited",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub rule: RuleId,
    /// A rule reports `Deny`, or `Warn` where it is in doubt. Its level, an exemption or the stored object may then lower that.
    pub action: Action,
    /// The root, for a finding about the whole object.
    pub path: FieldPath<'a>,
    pub message: String,
    pub remedy: Cow<'static, str>,
    /// `None` for a finding about the whole Pod or object.
    pub container: Option<ContainerRef<'a>>,
    /// The name of the list item concerned, such as a volume.
    pub subject: &'a str,
    /// The offending value. `None` where the fault is a missing field.
    pub value: Option<Cow<'a, str>>,
    /// Set where it is about an object that a controller would make from this one, such as `Pod`.
    pub made_kind: Option<&'a str>,
    pub status: Option<Box<Status>>,
}

/// The parts of a Kubernetes `Status` beside its message, for a refusal that is not a plain 403.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub code: u16,
    pub causes: Vec<Cause>,
    /// The policy could not be evaluated, so this says nothing about the object.
    pub is_error: bool,
    /// Whether code that a user supplied worded any of it, and so may have quoted any part of the object.
    pub may_quote_object: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// Kubernetes' name for the kind of fault, where there is one.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub reason: &'static str,
    pub field: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug)]
pub struct ContainerRef<'a> {
    pub container_type: ContainerType,
    pub is_placeholder: bool,
    pub name: &'a str,
    pub image: &'a str,
}

impl<'a> From<PodContainer<'_, 'a>> for ContainerRef<'a> {
    fn from(container: PodContainer<'_, 'a>) -> Self {
        Self {
            container_type: container.container_type,
            is_placeholder: container.is_placeholder(),
            name: container.name,
            image: container.image,
        }
    }
}

impl<'a> Finding<'a> {
    pub fn new(rule: &'static Rule, path: FieldPath<'a>, message: String) -> Self {
        Self::of(RuleId::BuiltIn(rule), path, message)
    }

    pub fn of(rule: RuleId, path: FieldPath<'a>, message: String) -> Self {
        Self {
            remedy: Cow::Borrowed(rule.remedy()),
            rule,
            action: Action::Deny,
            path,
            message,
            container: None,
            subject: "",
            value: None,
            made_kind: None,
            status: None,
        }
    }

    pub fn in_container(self, container: impl Into<ContainerRef<'a>>) -> Self {
        Self { container: Some(container.into()), ..self }
    }

    pub fn about(self, subject: &'a str) -> Self {
        Self { subject, ..self }
    }

    pub fn with_value(self, value: impl Into<Cow<'a, str>>) -> Self {
        Self { value: Some(value.into()), ..self }
    }

    pub fn with_remedy(self, remedy: impl Into<Cow<'static, str>>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.is_error)
    }

    /// Whether it is about what Istio fills into its placeholder container: the image, and every field that is left out.
    pub fn awaits_injection(&self, pod: &Pod) -> bool {
        self.container.is_some_and(|container| container.is_placeholder)
            && (self.path.last_key() == "image" || !pod.sets(&self.path))
    }

    /// Equal for the same violation in two versions of an object, or in a template and its Pod.
    pub fn identity(&self, object: &Object) -> String {
        // These give one answer about a whole object, whose wording may differ between a workload and its Pods.
        let is_one_answer = self.rule.built_in().is_none_or(|rule| matches!(rule.category, Category::Plugin(_)));
        if is_one_answer {
            return [self.rule.name(), self.action.name(), self.subject].join("\0");
        }
        let container = self.container.map_or("", |container| container.name);
        let in_template = object.pod().and_then(|pod| pod.relative(&self.path));
        // A reserved label on a workload is not the same label on its template.
        let place = if in_template.is_some() { "template" } else { "" };
        let mut parts =
            vec![self.rule.name(), container, self.subject, self.value.as_deref().unwrap_or_default(), place];
        parts.extend(in_template.as_ref().unwrap_or(&self.path).key_names());
        parts.join("\0")
    }
}
