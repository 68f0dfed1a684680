//! A short way for a check's tests to run it.

use admission::config::PssLevel;
use bumpalo::Bump;
use model::object::Object;

use crate::{CHECKS, Scope};

/// One check's messages about a Pod with this spec. `standard` is `Baseline` or `Baseline:v1.30`.
pub fn pod_security(rule: &str, standard: &str, pod_spec: &str) -> Vec<String> {
    let (level, version) = standard.split_once(':').unwrap_or((standard, "latest"));
    let level = PssLevel::from_label(&level.to_lowercase()).unwrap();
    let manifest = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web}}, spec: {{{pod_spec}}}}}");
    let arena = Bump::new();
    let object = Object::read(model::yaml::parse(&arena, &manifest, 0).unwrap().root, &[]).unwrap();
    let scope = Scope {
        pod: object.pod().unwrap(),
        level,
        version: version.parse().unwrap(),
        as_pod: true,
        server_minor: None,
    };
    let mut findings = Vec::new();
    CHECKS.iter().find(|check| check.rule.name == rule).unwrap().run(&scope, &mut findings);
    findings.into_iter().map(|finding| finding.message).collect()
}
