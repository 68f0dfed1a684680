//! The objects in files that would be stored by now, for members that read other objects.

use std::collections::BTreeMap;

use cluster::text;
use kubewarden::{Listing, Query};
use model::api_type::ApiType;
use parking_lot::RwLock;
use serde_json::Value;

use super::selector::requirements;

/// The API version, the kind, the namespace and the name.
type Key = [String; 4];

#[derive(Default)]
pub struct FileObjects(RwLock<BTreeMap<Key, Value>>);

fn key(object: &Value) -> Key {
    let metadata = &object["metadata"];
    [&object["apiVersion"], &object["kind"], &metadata["namespace"], &metadata["name"]].map(|it| text(it).into())
}

impl FileObjects {
    pub fn store(&self, object: Value) {
        self.0.write().insert(key(&object), object);
    }

    /// The files' objects take the place of their namesakes in what the cluster holds.
    pub fn overlay(&self, query: &Query, stored: Option<&Listing>) -> Result<Listing, String> {
        let objects = self.0.read();
        let kept = stored.iter().flat_map(|it| &it.items).filter(|object| !objects.contains_key(&key(object)));
        let (labels, fields) = (requirements(&query.labels)?, requirements(&query.fields)?);
        let is_wanted = |([api_version, kind, namespace, name], object): &(&Key, &Value)| {
            let field = |path: &str| path.split('.').fold(*object, |parent, key| &parent[key]).as_str().or(Some(""));
            (api_version, kind) == (&query.api_version, &query.kind)
                && (query.namespace.is_empty() || namespace.is_empty() || *namespace == query.namespace)
                && (query.name.is_empty() || *name == query.name)
                && labels.iter().all(|it| it.holds(object["metadata"]["labels"][it.key].as_str()))
                && fields.iter().all(|it| it.holds(field(it.key)))
        };
        Ok(Listing {
            plural: stored.map_or_else(|| ApiType::guess(&query.kind).resource, |stored| stored.plural.clone()),
            items: kept.chain(objects.iter().filter(is_wanted).map(|(_, object)| object)).cloned().collect(),
        })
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
        let names = |labels: &str, fields: &str| {
            let (api_version, kind) = ("v1".into(), "Pod".into());
            let query = Query { api_version, kind, labels: labels.into(), fields: fields.into(), ..Query::default() };
            Ok::<String, String>(files.overlay(&query, None)?.items.iter().map(|it| key(it)[3].clone()).collect())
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
