//! Reads a `--pod-security-config` file, in the formats that the API server takes.

use std::path::Path;

use admission::config::{Fields, drop_nulls};
use bumpalo::Bump;
use model::node::Node;
use model::yaml;
use serde_json::{Value, json};

use super::configuration::locate;
use super::{Diagnostic, Provenance, Source};

const VERSIONS: [&str; 3] = ["v1", "v1beta1", "v1alpha1"];
pub const FIELD: &str = "podSecurityAdmission";

/// A `PodSecurityConfiguration`, alone or in an `AdmissionConfiguration`, as the value of `spec.podSecurityAdmission`.
pub fn read_admission_configuration(path: &Path) -> Result<Value, Diagnostic> {
    read(path, true)
}

fn read(path: &Path, may_follow_path: bool) -> Result<Value, Diagnostic> {
    let source = Source::read(Provenance::Named(path.into()))?;
    let arena = Bump::new();
    let at = |offset: u32, message: &str| Diagnostic::at(&source, offset as usize, message);
    let mut node = yaml::parse(&arena, &source.text, 0).map_err(|error| at(error.offset as u32, &error.message))?.root;
    if node.str("kind") == "AdmissionConfiguration" {
        let is_ours = |plugin: &&Node| plugin.str("name") == "PodSecurity";
        let plugin = node
            .get("plugins")
            .items()
            .iter()
            .find(is_ours)
            .ok_or_else(|| at(node.offset, "it has no plugin named PodSecurity"))?;
        node = plugin.get("configuration");
        if let Some(file) = plugin.get("path").as_str()
            && node.is_null()
            && may_follow_path
        {
            return read(&path.with_file_name("").join(file), false);
        }
    }
    let version = node.str("apiVersion").strip_prefix("pod-security.admission.config.k8s.io/");
    if node.str("kind") != "PodSecurityConfiguration" || !version.is_some_and(|version| VERSIONS.contains(&version)) {
        return Err(at(
            node.offset,
            "expected kind: PodSecurityConfiguration, with apiVersion: pod-security.admission.config.k8s.io/v1",
        ));
    }
    let own = node.entries().iter().filter(|entry| !matches!(entry.key, "apiVersion" | "kind"));
    let mut settings = Value::Object(own.map(|entry| (entry.key.to_owned(), entry.node.to_json())).collect());
    drop_nulls(&mut settings);
    safeguards::configuration(&Fields::from_iter([(FIELD.into(), json!(settings))])).map_err(|error| {
        let field = error.field.strip_prefix(FIELD).unwrap_or_default().trim_start_matches('.');
        at(locate(node, field), &format!("{field}: {}", error.problem))
    })?;
    Ok(settings)
}
