//! A typed object that can be written back without losing the fields that its type does not know.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;

/// The cluster can be newer than this program. An update replaces the whole object, so with a plain `K` it would
/// delete every field that Kubernetes has added since.
#[derive(Clone, Debug)]
pub struct Lossless<K> {
    object: K,
    /// Null for an object that was not read from the cluster.
    as_read: Value,
}

impl<K> From<K> for Lossless<K> {
    fn from(object: K) -> Self {
        Self { object, as_read: Value::Null }
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Lossless<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let as_read = Value::deserialize(deserializer)?;
        Ok(Self { object: K::deserialize(&as_read).map_err(de::Error::custom)?, as_read })
    }
}

impl<K: Serialize + DeserializeOwned> Serialize for Lossless<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut edited = serde_json::to_value(&self.object).map_err(ser::Error::custom)?;
        if !self.as_read.is_null() {
            let known = K::deserialize(&self.as_read).and_then(serde_json::to_value).map_err(ser::Error::custom)?;
            restore_unknown_fields(&mut edited, &self.as_read, &known);
        }
        edited.serialize(serializer)
    }
}

/// Copies into `edited` the fields that `as_read` has and `known` lacks. `known` is `as_read` after a round trip
/// through the type. The items of a list are matched by name.
fn restore_unknown_fields(edited: &mut Value, as_read: &Value, known: &Value) {
    match (edited, as_read, known) {
        (Value::Object(edited), Value::Object(as_read), Value::Object(known)) => {
            for (key, value) in as_read {
                match (edited.get_mut(key), known.get(key)) {
                    (Some(edited), Some(known)) => restore_unknown_fields(edited, value, known),
                    (None, None) => _ = edited.insert(key.clone(), value.clone()),
                    // The edit has set or removed this field.
                    (Some(_), None) | (None, Some(_)) => {}
                }
            }
        }
        (Value::Array(edited), Value::Array(as_read), Value::Array(known)) if as_read != known => {
            for item in edited {
                let is_same =
                    |known: &Value| known == item || (item["name"].is_string() && known["name"] == item["name"]);
                if let Some((as_read, known)) = as_read.iter().zip(known).find(|(_, known)| is_same(known)) {
                    restore_unknown_fields(item, as_read, known);
                }
            }
        }
        _ => {}
    }
}

impl<K> Deref for Lossless<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

impl<K> DerefMut for Lossless<K> {
    fn deref_mut(&mut self) -> &mut K {
        &mut self.object
    }
}

impl<K: Resource> Resource for Lossless<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(resource: &K::DynamicType) -> Cow<'_, str> {
        K::kind(resource)
    }

    fn group(resource: &K::DynamicType) -> Cow<'_, str> {
        K::group(resource)
    }

    fn version(resource: &K::DynamicType) -> Cow<'_, str> {
        K::version(resource)
    }

    fn plural(resource: &K::DynamicType) -> Cow<'_, str> {
        K::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        self.object.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.object.meta_mut()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_keeps_unknown_fields_and_removes_known_ones() {
        let containers = json!([{"name": "a", "future": 1}, {"name": "b", "image": "old", "future": 2}]);
        let stored =
            json!({"metadata": {"future": 3}, "spec": {"containers": containers, "hostname": "h"}, "future": 4});
        let mut pod: Lossless<Pod> = serde_json::from_value(stored).unwrap();
        let spec = pod.spec.as_mut().unwrap();
        spec.hostname = None;
        spec.containers.remove(0);
        spec.containers[0].image = Some("new".into());
        let expected = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"future": 3}, "future": 4,
            "spec": {"containers": [{"name": "b", "image": "new", "future": 2}]},
        });
        assert_eq!(json!(pod), expected);
    }
}
