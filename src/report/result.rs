//! What is kept of an evaluation. It owns its data, so that a scan can drop each page of objects as it goes.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{ReportedFinding, RuleId};
use crate::engine::{Evaluation, Verdict};
use crate::model::finding::Action;
use crate::model::object::Object;
use crate::model::text::qualified;
use crate::mutators::Notice;
use crate::source::Source;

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
    /// The kubeconfig context, in an audit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Arc<str>>,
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
    /// Of a live object.
    #[serde(skip)]
    pub uid: String,
    #[serde(skip)]
    pub is_judged_by_group: bool,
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

impl<'s> ObjectResult<'s> {
    pub fn new(object: &Object, namespace: &str, evaluation: Evaluation, origin: Option<Origin<'s>>) -> Self {
        let source = origin.map(|origin| origin.source);
        let patch = Some(&evaluation.patch).filter(|patch| !patch.is_empty());
        Self {
            is_judged_by_group: false,
            api_version: object.api_version.into(),
            kind: object.kind_name.into(),
            namespace: namespace.into(),
            name: object.name().into(),
            origin,
            cluster: None,
            uid: String::new(),
            verdict: evaluation.verdict,
            patch: patch.and_then(|patch| serde_json::value::to_raw_value(patch).ok()),
            findings: evaluation.findings.into_iter().map(|it| ReportedFinding::new(it, object.node, source)).collect(),
            notices: evaluation.notices,
            manifest: None,
            diff: None,
        }
    }

    /// For an object that something else judges too, which is then not excluded.
    pub fn add(&mut self, findings: impl IntoIterator<Item = ReportedFinding>) {
        self.findings.extend(findings);
        self.verdict = Verdict::of(self.findings.iter().map(|finding| finding.action));
    }

    pub fn retain(&mut self, counts: impl FnMut(&ReportedFinding) -> bool) {
        self.findings.retain(counts);
        if self.verdict != Verdict::Excluded {
            self.add([]);
        }
    }

    pub fn is_mutated(&self) -> bool {
        self.patch.is_some()
    }

    /// The rules that deny it or warn about it.
    pub fn failed_rules(&self) -> BTreeSet<&RuleId> {
        self.findings.iter().filter(|finding| finding.action <= Action::Warn).map(|finding| &finding.rule).collect()
    }

    /// `Deployment shop/web`, with `in production` in an audit.
    pub fn title(&self) -> String {
        let mut title = self.name_in_full();
        title.extend(self.cluster.iter().flat_map(|cluster| [" in ", cluster]));
        title
    }

    pub fn name_in_full(&self) -> String {
        [self.kind.as_str(), " ", &qualified(&self.namespace, &self.name)].concat()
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
