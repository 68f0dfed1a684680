//! The objects in the files that are being checked, for members that read other objects. Each is added when
//! `kubectl apply` would have stored it, so a member sees only those that come before the one that it judges.

use std::collections::BTreeMap;

use kubewarden::{HostError, ObjectList, ObjectQuery};
use model::api_type::ApiType;
use parking_lot::RwLock;
use serde_json::Value;

use crate::selector::ParsedSelector;

#[derive(Default)]
pub struct FileObjects(RwLock<BTreeMap<ObjectKey, Value>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
}

impl ObjectKey {
    fn of(object: &Value) -> Self {
        Self {
            api_version: field(object, "apiVersion").into(),
            kind: field(object, "kind").into(),
            namespace: field(object, "metadata.namespace").into(),
            name: field(object, "metadata.name").into(),
        }
    }

    fn matches(&self, query: &ObjectQuery) -> bool {
        self.api_version == query.api_version
            && self.kind == query.kind
            && (query.namespace.is_empty() || self.namespace.is_empty() || self.namespace == query.namespace)
            && (query.name.is_empty() || self.name == query.name)
    }
}

/// The string at a path such as `metadata.name`. As in a field selector, an absent field is "".
fn field<'o>(object: &'o Value, path: &str) -> &'o str {
    path.split('.').fold(object, |parent, key| &parent[key]).as_str().unwrap_or_default()
}

impl FileObjects {
    pub fn store(&self, object: Value) {
        self.0.write().insert(ObjectKey::of(&object), object);
    }

    /// Answers a query from the files and from `stored`, the cluster's answer to it. An object in the files replaces
    /// the stored one of the same name.
    pub(crate) fn overlay(&self, query: &ObjectQuery, stored: Option<&ObjectList>) -> Result<ObjectList, HostError> {
        let label_selector = ParsedSelector::parse(&query.label_selector)?;
        let field_selector = ParsedSelector::parse(&query.field_selector)?;
        let in_files = self.0.read();
        let mut list = match stored {
            Some(stored) => {
                let kept = stored.items.iter().filter(|object| !in_files.contains_key(&ObjectKey::of(object)));
                ObjectList { plural: stored.plural.clone(), items: kept.cloned().collect() }
            }
            None => ObjectList { plural: ApiType::guess(&query.kind).resource, items: Vec::new() },
        };
        for (key, object) in in_files.iter() {
            if key.matches(query)
                && label_selector.matches(|label| object["metadata"]["labels"][label].as_str())
                && field_selector.matches(|path| Some(field(object, path)))
            {
                list.items.push(object.clone());
            }
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_narrow_the_files() {
        let files = FileObjects::default();
        for (name, labels) in [("a", json!({"app": "web", "tier": "1"})), ("b", json!({"app": "db"})), ("c", json!({}))]
        {
            files.store(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}}));
        }
        let names = |labels: &str, fields: &str| -> Result<String, HostError> {
            let query = ObjectQuery {
                api_version: "v1".into(),
                kind: "Pod".into(),
                label_selector: labels.into(),
                field_selector: fields.into(),
                ..ObjectQuery::default()
            };
            Ok(files.overlay(&query, None)?.items.iter().map(|object| field(object, "metadata.name")).collect())
        };
        for (selector, expected) in [
            ("", "abc"),
            ("app=web", "a"),
            ("app != web", "bc"),
            ("app in (web, db),!tier", "b"),
            ("app notin (db),app", "a"),
        ] {
            assert_eq!(names(selector, "").unwrap(), expected, "{selector}");
        }
        assert_eq!(names("", "metadata.name!=b").unwrap(), "ac");
        assert!(names("tier>0", "").is_err());
    }
}
