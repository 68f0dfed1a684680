//! Reads policy groups: resources, Kubewarden's `policies.yml`, and the trust root for their signatures.

use std::path::Path;

use admission::config::{ConfigError, Configuration};
use bumpalo::Bump;
use kubewarden::{Group, GroupKind, is_group};
use model::node::{Entry, Node};
use model::yaml;
use serde_json::{Value, json};

use super::configuration::locate;
use super::{Diagnostic, Provenance, Source, parse_all};

/// The name of a single policy's only member.
const ONLY_MEMBER: &str = "policy";
const OF_A_MEMBER: [&str; 4] = ["module", "settings", "contextAwareResources", "timeoutEvalSeconds"];

/// A map from names to groups and single policies. A file of group resources will do as well.
pub fn read_policies(path: &Path, config: &Configuration) -> Result<Vec<Group>, Diagnostic> {
    let sources = [Source::read(Provenance::Named(path.into()))?];
    let mut arenas = Vec::new();
    let source = &sources[0];
    let parsed = parse_all(&sources, &mut arenas, &|_| {});
    let mut groups: Vec<Group> = Vec::new();
    if parsed.documents.is_empty() {
        let arena = Bump::new();
        let tree = yaml::parse(&arena, &source.text, 0).map_err(|it| Diagnostic::at(source, it.offset, it.message))?;
        if let Some(entry) = tree.repeated_keys.first() {
            return Err(Diagnostic::at(
                source,
                entry.key_offset as usize,
                format!("the key {:?} is repeated", entry.key),
            ));
        }
        for entry in tree.root.entries() {
            let at_fault = |error: ConfigError| {
                let field = error.field.strip_prefix(&format!("policies.{ONLY_MEMBER}.")).unwrap_or(&error.field);
                let field = if field == "mode" { "policyMode" } else { field };
                let message = format!("{}.{field}: {}", entry.key, error.problem);
                Diagnostic::at(source, locate(entry.node, field) as usize, message)
            };
            groups.push(from_entry(entry).map_err(at_fault)?);
        }
    } else {
        if let Some(error) = parsed.errors.first() {
            return Err(error.clone());
        }
        for node in parsed.nodes().filter(|node| is_group(node.str("apiVersion"), node.str("kind"))) {
            let group = read_group(node, "default", config).map_err(|error| group_error(source, node, &error))?;
            if groups.iter().any(|earlier| earlier.name == group.name) {
                let message = format!("there is already a policy group named {}", group.name);
                return Err(Diagnostic::at(source, node.offset as usize, message));
            }
            groups.push(group);
        }
    }
    if groups.is_empty() {
        Err(Diagnostic::about(&source.name, "it holds no policy: write a map from names to policies or groups"))
    } else {
        Ok(groups)
    }
}

/// A resource of either kind.
pub fn read_group(node: Node, default_namespace: &str, config: &Configuration) -> Result<Group, ConfigError> {
    let namespace = Some(node.get("metadata").str("namespace")).filter(|given| !given.is_empty());
    Group::from_resource(&node.to_json(), namespace.unwrap_or(default_namespace), config)
}

pub fn group_error(source: &Source, group: Node, error: &ConfigError) -> Diagnostic {
    let offset = locate(group.get("spec"), &error.field).max(group.offset);
    let message = format!("the policy group {} is invalid: {error}", group.get("metadata").str("name"));
    Diagnostic::at(source, offset as usize, message)
}

pub fn read_trust_root(path: &Path) -> Result<String, Diagnostic> {
    let source = Source::read(Provenance::Named(path.into()))?;
    kubewarden::signature::TrustRoot::new(Some(&source.text))
        .map_err(|problem| Diagnostic::about(&source.name, problem.to_string()))?;
    Ok(source.text)
}

fn from_entry(entry: &Entry) -> Result<Group, ConfigError> {
    let Value::Object(mut fields) = entry.node.to_json() else {
        return Err(ConfigError::new("module", "is required: a policy is a map with a module, or with policies"));
    };
    let mode = fields.shift_remove("policyMode");
    fields.extend(mode.map(|mode| ("mode".into(), mode)));
    let mut kind = GroupKind::Cluster;
    if !fields.contains_key("policies") {
        let may_mutate =
            fields.shift_remove("allowedToMutate").filter(|value| !value.is_null()).unwrap_or(json!(false));
        let may_mutate =
            may_mutate.as_bool().ok_or_else(|| ConfigError::new("allowedToMutate", "must be true or false"))?;
        // Every host call that this server has is open to every module.
        fields.shift_remove("hostCapabilities");
        let member: Value = OF_A_MEMBER.iter().filter_map(|key| fields.shift_remove_entry(*key)).collect();
        fields.insert("policies".into(), json!({ONLY_MEMBER: member}));
        fields.insert("expression".into(), format!("{ONLY_MEMBER}()").into());
        kind = GroupKind::Single { may_mutate };
    }
    fields.entry("timeoutSeconds").or_insert(30.into());
    Group::new(entry.key, kind, Group::read_spec(&fields.into())?)
}
