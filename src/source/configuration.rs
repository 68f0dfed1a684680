//! Reads a `--config` file.

use std::path::Path;

use admission::config::{self, Fields, drop_nulls};
use model::node::Node;
use model::text::did_you_mean;

use super::{Diagnostic, Provenance, Source, parse_all};

/// The fields that the file's `DeploymentSafeguards` names. Other objects may stand beside it, as `render` writes them.
pub fn read_configuration(path: &Path) -> Result<Fields, Diagnostic> {
    let provenance = if path == Path::new("-") { Provenance::Stdin } else { Provenance::Named(path.into()) };
    let sources = [Source::read(provenance)?];
    let mut arenas = Vec::new();
    let source = &sources[0];
    let parsed = parse_all(&sources, &mut arenas, &|_| {});
    let expected = format!("a configuration has apiVersion: {} and kind: {}", config::API_VERSION, config::KIND);
    if let Some(mut error) = parsed.errors.first().cloned() {
        if error.message.contains("object") {
            error.message += &format!("; {expected}");
        }
        return Err(error);
    }
    let mut ours =
        parsed.nodes().filter(|node| node.str("kind") == config::KIND && node.str("apiVersion") == config::API_VERSION);
    let at = |offset: u32, message: String| Diagnostic::at(source, offset as usize, message);
    let resource =
        ours.next().ok_or_else(|| Diagnostic::about(&source.name, format!("it holds no configuration: {expected}")))?;
    if let Some(second) = ours.next() {
        return Err(at(second.offset, format!("this is a second {}; keep one", config::KIND)));
    }
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    if let Some(entry) = resource.entries().iter().find(|entry| !known.contains(&entry.key)) {
        let hint = did_you_mean(entry.key, known.into_iter());
        return Err(at(
            entry.key_offset,
            format!("there is no field {:?} here; settings go under spec.{hint}", entry.key),
        ));
    }
    let spec = resource.get("spec");
    let serde_json::Value::Object(mut fields) = spec.to_json() else {
        return Err(at(resource.offset, "the configuration needs a spec, with at least a level".into()));
    };
    // `excludedNamespaces:` with nothing after it is an empty list to its author, and absent to the API server.
    fields.values_mut().for_each(drop_nulls);
    let named: Fields = fields.clone().into_iter().filter(|(_, value)| !value.is_null()).collect();
    safeguards::configuration(&named).map_err(|error| at(locate(spec, &error.field), error.to_string()))?;
    Ok(fields)
}

/// The offset of a field such as `exemptions[0].reason`, or of as much of it as exists.
pub(super) fn locate(spec: Node, field: &str) -> u32 {
    let mut node = spec;
    let mut offset = spec.offset;
    for step in field.split(['.', '[']) {
        let item = step.strip_suffix(']').and_then(|index| node.items().get(index.parse::<usize>().ok()?));
        let child = item
            .map(|item| (*item, item.offset))
            .or_else(|| node.entry(step).map(|entry| (entry.node, entry.key_offset)));
        let Some(child) = child else { break };
        (node, offset) = child;
    }
    offset
}
