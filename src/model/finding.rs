//! One violation of one rule.

use std::borrow::Cow;

use serde::Serialize;

use super::object::Object;
use super::path::FieldPath;
use super::pod::{Member, Role};
use super::rule::{Explanation, Rule};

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
        ["deny", "warn", "exempt", "audit"][self as usize]
    }

    pub fn participle(self) -> &'static str {
        ["denied", "warned", "exempted", "audited"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ContainerRef<'a> {
    pub role: Role,
    pub name: &'a str,
    pub image: &'a str,
}

impl<'a> From<Member<'_, 'a>> for ContainerRef<'a> {
    fn from(member: Member<'_, 'a>) -> Self {
        Self { role: member.role, name: member.name, image: member.image }
    }
}

#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub rule: Rule,
    pub path: FieldPath<'a>,
    pub message: String,
    pub remedy: Cow<'static, str>,
    /// `None` for a finding about the whole Pod or object.
    pub container: Option<ContainerRef<'a>>,
    /// The name of the list item concerned, such as a volume.
    pub subject: &'a str,
    /// The offending value; `None` where the fault is a missing field.
    pub value: Option<Cow<'a, str>>,
    /// A rule reports `Deny`; the engine lowers it.
    pub action: Action,
}

impl<'a> Finding<'a> {
    pub fn new(explanation: &Explanation, path: FieldPath<'a>, message: String) -> Self {
        let (rule, remedy) = (explanation.rule, Cow::Borrowed(explanation.remedy));
        Self { rule, path, message, remedy, container: None, subject: "", value: None, action: Action::Deny }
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

    /// Equal for the same violation in two versions of an object, or in a template and its Pod.
    pub fn identity(&self, object: &Object) -> String {
        if self.rule == Rule::Admission {
            return format!("{:?}", self.action);
        }
        let container = self.container.map_or("", |container| container.name);
        let in_template = object.pod().and_then(|pod| pod.relative(&self.path));
        // A reserved label on a workload is not the same label on its template.
        let depth = if in_template.is_some() { "template" } else { "" };
        let path = in_template.as_ref().unwrap_or(&self.path);
        let parts = [self.rule.name(), container, self.subject, self.value.as_deref().unwrap_or_default(), depth];
        parts.into_iter().chain(path.key_names()).flat_map(|part| [part, "\0"]).collect()
    }
}
