//! What is kept of an evaluation. It owns its data, so that a scan can drop each page of objects as it goes.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::engine::{Evaluation, Verdict};
use crate::model::finding::{Action, Finding};
use crate::model::node::{Node, Value};
use crate::model::object::Object;
use crate::model::path::{FieldPath, Segment};
use crate::model::rule::Rule;
use crate::mutators::Notice;
use crate::source::{Position, Source};

/// Where in a source an object was read.
#[derive(Clone, Copy)]
pub struct Origin<'s> {
    pub source: &'s Source,
    pub offset: usize,
    pub may_be_quoted: bool,
}

impl Serialize for Origin<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.source.name)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectResult<'s> {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    #[serde(rename = "file", skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin<'s>>,
    pub verdict: Verdict,
    pub findings: Vec<ReportedFinding>,
    #[serde(serialize_with = "patch_or_empty")]
    pub patch: Option<Box<RawValue>>,
    #[serde(skip)]
    pub notices: Vec<Notice>,
    /// The object as it would be stored, in YAML, where that was asked for.
    #[serde(skip)]
    pub manifest: Option<String>,
    /// The mutations as a unified diff, where that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

fn patch_or_empty<S: Serializer>(patch: &Option<Box<RawValue>>, serializer: S) -> Result<S::Ok, S::Error> {
    match patch {
        Some(patch) => patch.serialize(serializer),
        None => serializer.collect_seq([(); 0]),
    }
}

#[derive(Serialize)]
pub struct ReportedFinding {
    pub rule: Rule,
    pub action: Action,
    pub message: String,
    pub remedy: Cow<'static, str>,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
    /// In the origin's source: the field, or the nearest parent of one that is missing.
    #[serde(skip)]
    pub offset: usize,
    #[serde(skip)]
    pub is_missing: bool,
}

impl ReportedFinding {
    pub fn new(finding: Finding, object: Node, source: Option<&Source>) -> Self {
        let (offset, is_missing) = if source.is_some() { locate(object, &finding.path) } else { (0, false) };
        let position = source.and_then(|source| source.file_position(offset));
        let Finding { rule, action, message, remedy, path, .. } = finding;
        let (line, column) = position.map(|Position { line, column }| (line, column)).unzip();
        Self { rule, action, message, remedy, path: path.text(), line, column, offset, is_missing }
    }
}

/// A scalar is shown at its value, and a collection or a missing field's parent at its key.
fn locate(root: Node, path: &FieldPath) -> (usize, bool) {
    let (mut node, mut label) = (root, root.offset);
    for segment in path.segments() {
        let child = match *segment {
            Segment::Key(key) => node.entry(key).map(|entry| (entry.node, entry.key_offset)),
            Segment::Index(index) => node.items().get(index).map(|item| (*item, item.offset)),
        };
        let Some(child) = child else { return (label as usize, true) };
        (node, label) = child;
    }
    let is_scalar = !matches!(node.value, Value::Null | Value::List(_) | Value::Map(_));
    let is_in_key = path.passes_through("labels");
    (if is_scalar && !is_in_key { node.offset } else { label } as usize, node.is_null())
}

impl<'s> ObjectResult<'s> {
    pub fn new(object: &Object, namespace: &str, evaluation: Evaluation, origin: Option<Origin<'s>>) -> Self {
        let source = origin.map(|origin| origin.source);
        let patch = Some(&evaluation.patch).filter(|patch| !patch.is_empty());
        Self {
            api_version: object.api_version.into(),
            kind: object.kind_name.into(),
            namespace: namespace.into(),
            name: object.name().into(),
            origin,
            verdict: evaluation.verdict,
            patch: patch.and_then(|patch| serde_json::value::to_raw_value(patch).ok()),
            findings: evaluation.findings.into_iter().map(|it| ReportedFinding::new(it, object.node, source)).collect(),
            notices: evaluation.notices,
            manifest: None,
            diff: None,
        }
    }

    pub fn is_mutated(&self) -> bool {
        self.patch.is_some()
    }

    /// `Deployment shop/web`.
    pub fn title(&self) -> String {
        [self.kind.as_str(), " ", &self.namespace, if self.namespace.is_empty() { "" } else { "/" }, &self.name]
            .concat()
    }

    /// `web.yaml:17:16`, or as much of that as is known.
    pub fn place(&self, finding: &ReportedFinding) -> Option<String> {
        let name = &self.origin?.source.name;
        Some(
            finding
                .line
                .zip(finding.column)
                .map_or_else(|| name.clone(), |(line, column)| format!("{name}:{line}:{column}")),
        )
    }
}
