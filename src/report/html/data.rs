//! The results as the page's script reads them. Each text stands once, and is referred to by its index.

use std::collections::HashMap;

use model::text::printable;
use serde::Serialize;

use crate::{ObjectResult, Report, ReportedFinding};

/// The rule, the action, the message, the field and the remedy; then the line, or 0.
type Finding = ([usize; 5], u32);
/// The cluster, the namespace, the kind, the name, the verdict and the file; then the findings.
type Object = ([usize; 6], Vec<Finding>);

#[derive(Default)]
struct Texts<'t> {
    indices: HashMap<&'t str, usize>,
    in_order: Vec<&'t str>,
}

impl<'t> Texts<'t> {
    fn index(&mut self, text: &'t str) -> usize {
        *self.indices.entry(text).or_insert_with(|| {
            self.in_order.push(text);
            self.in_order.len() - 1
        })
    }

    fn finding(&mut self, it: &'t ReportedFinding) -> Finding {
        let texts = [it.rule.name(), it.action.past_tense(), &it.message, &it.path, &it.remedy];
        (texts.map(|text| self.index(text)), it.line.unwrap_or_default())
    }

    fn object(&mut self, it: &'t ObjectResult) -> Object {
        let cluster = it.cluster.as_deref().unwrap_or_default();
        let file = it.location.map_or("", |location| &location.source.name);
        let mut findings: Vec<Finding> = it.findings.iter().map(|finding| self.finding(finding)).collect();
        for mutation in &it.mutations {
            findings.push(([mutation.rule.name, "mutated", &mutation.message, "", ""].map(|text| self.index(text)), 0));
        }
        ([cluster, &it.namespace, &it.kind, &it.name, it.verdict.name(), file].map(|text| self.index(text)), findings)
    }
}

/// JSON that cannot end the `<script>` element that holds it.
pub fn embedded(report: &Report) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Data<'d> {
        texts: Vec<std::borrow::Cow<'d, str>>,
        objects: Vec<Object>,
    }
    let mut texts = Texts::default();
    let objects = report.results.iter().map(|result| texts.object(result)).collect();
    let json = serde_json::to_string(&Data { texts: texts.in_order.into_iter().map(printable).collect(), objects })?;
    Ok(json.replace('<', "\\u003c"))
}
