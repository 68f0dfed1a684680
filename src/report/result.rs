//! What is kept of an admission. It owns its data, so that a scan can drop each page of objects as it goes.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission::config::Configuration;
use admission::finding::Action;
use admission::{Admission, Mutation, Verdict};
use model::object::Object;
use model::text::qualified;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use source::Source;

use super::{ReportedFinding, ReportedRule};

/// Where in a source an object was read.
#[derive(Clone, Copy)]
pub struct SourceLocation<'s> {
    pub source: &'s Source,
    pub offset: usize,
    pub may_be_quoted: bool,
}

impl Serialize for SourceLocation<'_> {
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
    pub location: Option<SourceLocation<'s>>,
    pub verdict: Verdict,
    pub findings: Vec<ReportedFinding>,
    #[serde(serialize_with = "patch_or_empty")]
    pub patch: Option<Box<RawValue>>,
    /// Of a live object.
    #[serde(skip)]
    pub uid: String,
    /// Whether a policy that a user wrote has judged it.
    #[serde(skip)]
    pub has_custom_policy: bool,
    #[serde(skip)]
    pub mutations: Vec<Mutation>,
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
    pub fn new(
        object: &Object,
        namespace: &str,
        admission: Admission,
        config: &Configuration,
        location: Option<SourceLocation<'s>>,
    ) -> Self {
        let source = location.map(|location| location.source);
        let is_excluded = admission.findings.is_empty() && !admission.has_custom_policy && config.excludes(namespace);
        let patch = if admission.patch.is_empty() { None } else { to_raw_value(&admission.patch).ok() };
        Self {
            cluster: None,
            api_version: object.api_version.into(),
            kind: object.kind_name.into(),
            namespace: namespace.into(),
            name: object.name().into(),
            location,
            verdict: if is_excluded { Verdict::Excluded } else { admission.verdict() },
            findings: admission.findings.into_iter().map(|it| ReportedFinding::new(it, object, source)).collect(),
            patch,
            uid: String::new(),
            has_custom_policy: admission.has_custom_policy,
            mutations: admission.mutations,
            manifest: None,
            diff: None,
        }
    }

    /// For what is found in the objects that it has made.
    pub fn add(&mut self, findings: impl IntoIterator<Item = ReportedFinding>) {
        self.findings.extend(findings);
        self.update_verdict();
    }

    fn update_verdict(&mut self) {
        self.verdict = Verdict::of(self.findings.iter().map(|finding| finding.action));
    }

    pub fn retain(&mut self, counts: impl FnMut(&ReportedFinding) -> bool) {
        self.findings.retain(counts);
        if self.verdict != Verdict::Excluded {
            self.update_verdict();
        }
    }

    pub fn is_mutated(&self) -> bool {
        self.patch.is_some()
    }

    /// The rules that deny it or warn about it.
    pub fn failed_rules(&self) -> BTreeSet<&ReportedRule> {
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
        let name = &self.location?.source.name;
        Some(
            finding
                .line
                .zip(finding.column)
                .map_or_else(|| name.clone(), |(line, column)| format!("{name}:{line}:{column}")),
        )
    }
}
