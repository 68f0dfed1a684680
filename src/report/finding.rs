//! What is kept of a finding, and where it stands in its file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use admission::finding::{Action, Cause, Finding};
use model::node::{Node, Value};
use model::object::Object;
use model::path::{FieldPath, Segment};
use serde::{Serialize, Serializer};
use source::Source;

use crate::{ReportedRule, hide_private_values};

/// Text that thousands of findings may have in common.
#[derive(Clone, Debug)]
pub enum Text {
    Fixed(&'static str),
    Own(Box<str>),
    Shared(Arc<str>),
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Fixed(text) => text,
            Self::Own(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<T: Into<Cow<'static, str>>> From<T> for Text {
    fn from(text: T) -> Self {
        match text.into() {
            Cow::Borrowed(text) => Self::Fixed(text),
            Cow::Owned(text) => Self::Own(text.into()),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

/// Keeps one copy of each text, which is what lets a large cluster's report fit in the webhook's memory.
#[derive(Default)]
pub struct SharedTexts(HashSet<Arc<str>>);

impl SharedTexts {
    pub fn share(&mut self, findings: &mut Vec<ReportedFinding>) {
        findings.shrink_to_fit();
        for text in findings.iter_mut().flat_map(|it| [&mut it.message, &mut it.remedy, &mut it.path]) {
            if let Text::Own(own) = text {
                let shared = self.0.get(&**own).cloned().unwrap_or_else(|| Arc::from(&**own));
                self.0.insert(shared.clone());
                *text = Text::Shared(shared);
            }
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportedFinding {
    pub rule: ReportedRule,
    pub action: Action,
    pub message: Text,
    pub remedy: Text,
    pub path: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// A group's members that rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes: Option<Box<[Cause]>>,
    /// Set where it is about an object that a controller would make from this one, such as `Pod`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_kind: Option<Box<str>>,
    /// In the object's source: the field, or the nearest parent of one that is missing.
    #[serde(skip)]
    pub offset: u32,
    #[serde(skip)]
    pub is_missing: bool,
}

impl ReportedFinding {
    pub fn new(mut finding: Finding, object: &Object, source: Option<&Source>) -> Self {
        // A built-in rule's message says all that its causes do.
        let mut status = if finding.rule.built_in().is_none() { finding.status } else { None };
        if let Some(status) = status.as_mut().filter(|status| status.may_quote_object) {
            let causes = status.causes.iter_mut().map(|cause| &mut cause.message);
            hide_private_values(causes.chain([&mut finding.message]), object);
        }
        // A finding about the whole object stands at its name.
        let path = if finding.path.is_root() { FieldPath::of(&["metadata", "name"]) } else { finding.path };
        let (offset, is_missing) = if source.is_some() { locate(object.node, &path) } else { (0, false) };
        let position = source.and_then(|source| source.file_position(offset as usize));
        Self {
            rule: finding.rule.into(),
            action: finding.action,
            message: finding.message.into(),
            remedy: finding.remedy.into(),
            path: path.text().into(),
            line: position.map(|position| position.line as u32),
            column: position.map(|position| position.column as u32),
            causes: status.map(|status| status.causes.into()),
            made_kind: finding.made_kind.map(Box::from),
            offset,
            is_missing,
        }
    }
}

/// A scalar is shown at its value, and a collection or a missing field's parent at its key.
fn locate(root: Node, path: &FieldPath) -> (u32, bool) {
    let mut node = root;
    let mut label = root.offset;
    for segment in path.segments() {
        let child = match *segment {
            Segment::Key(key) => node.entry(key).map(|entry| (entry.node, entry.key_offset)),
            Segment::Index(index) => node.items().get(index).map(|item| (*item, item.offset)),
        };
        let Some(child) = child else { return (label, true) };
        (node, label) = child;
    }
    let is_scalar = !matches!(node.value, Value::Null | Value::List(_) | Value::Map(_));
    let is_in_key = path.passes_through("labels");
    (if is_scalar && !is_in_key { node.offset } else { label }, node.is_null())
}
