//! Predicts the object that `kubectl apply` would send for a manifest whose object is already stored.
//!
//! It matters because an update is judged by what it changes, and the stored object is full of defaults and of earlier
//! mutations that the manifest lacks.

use cluster::{items, text};
use model::quantity::Quantity;
use serde_json::{Map, Value};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The object is taken to be applied in the same way as last time.
#[derive(Clone, Copy, PartialEq)]
enum Apply {
    ClientSide,
    ServerSide,
}

pub fn applied(manifest: &Value, stored: &Value) -> Value {
    let metadata = &stored["metadata"];
    let by_server = || {
        items(&metadata["managedFields"])
            .iter()
            .find(|entry| entry["operation"] == "Apply" && entry["subresource"].is_null())
    };
    let mut manifest = manifest.clone();
    let (apply, previous) = match serde_json::from_str(text(&metadata["annotations"][LAST_APPLIED])) {
        Ok(previous) => {
            // kubectl always sends its own annotation, so it never removes the whole map with those of others.
            if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut)
                && metadata.get("annotations").is_none_or(Value::is_null)
            {
                metadata.insert("annotations".into(), Map::new().into());
            }
            (Apply::ClientSide, previous)
        }
        Err(_) => match by_server() {
            Some(entry) => (Apply::ServerSide, owned_fields("", &entry["fieldsV1"], stored)),
            None => (Apply::ClientSide, Value::Null),
        },
    };
    let mut merged = merge(apply, "", &manifest, stored, &previous);
    if let Some(object) = merged.as_object_mut() {
        object.shift_remove("status");
    }
    // The server keeps these, whatever a manifest says.
    merged["metadata"]["namespace"] = metadata["namespace"].clone();
    merged
}

/// The part of `stored` that a `managedFields` entry covers.
fn owned_fields(field: &str, fields: &Value, stored: &Value) -> Value {
    let Some(fields) = fields.as_object().filter(|fields| !fields.is_empty()) else {
        // Whoever applied `resources: {}` owns the map and nothing in it. Only a few maps are owned whole.
        let is_atomic = field == "selector" || field.ends_with("Selector") || field.ends_with("Ref");
        return if stored.is_object() && !is_atomic { Map::new().into() } else { stored.clone() };
    };
    if stored.is_array() {
        let item = |(key, fields): (&String, &Value)| {
            let identity: Map<String, Value> = serde_json::from_str(key.strip_prefix("k:")?).ok()?;
            let item = items(stored).iter().find(|item| identity.iter().all(|(key, value)| item[key] == *value))?;
            Some(owned_fields("", fields, item))
        };
        return fields.iter().filter_map(item).collect();
    }
    let field = |(key, fields): (&String, &Value)| {
        key.strip_prefix("f:").map(|key| (key.to_owned(), owned_fields(key, fields, &stored[key])))
    };
    Value::Object(fields.iter().filter_map(field).collect())
}

/// The key by which a strategic merge pairs the items of a list. Other lists are replaced whole.
fn merge_key(field: &str, first: &Value) -> Option<&'static str> {
    Some(match field {
        "containers" | "initContainers" | "volumes" | "env" | "imagePullSecrets" | "resourceClaims"
        | "schedulingGates" => "name",
        "ports" if first["containerPort"].is_null() => "port",
        "ports" => "containerPort",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        _ => return None,
    })
}

fn merge(apply: Apply, field: &str, wanted: &Value, stored: &Value, previous: &Value) -> Value {
    match (wanted, stored) {
        (Value::Object(wanted), Value::Object(stored)) => {
            Value::Object(merge_maps(apply, field, wanted, stored, previous))
        }
        (Value::Array(wanted), Value::Array(stored)) => {
            match wanted.first().or(stored.first()).and_then(|first| merge_key(field, first)) {
                Some(key) => merge_lists(apply, key, wanted, stored, items(previous)),
                // The server would fill the same defaults into an unchanged list.
                None if wanted.len() == stored.len() => wanted
                    .iter()
                    .zip(stored)
                    .enumerate()
                    .map(|(index, (new, old))| merge(apply, field, new, old, &previous[index]))
                    .collect(),
                None => wanted.clone().into(),
            }
        }
        _ => wanted.clone(),
    }
}

fn merge_maps(
    apply: Apply,
    field: &str,
    wanted: &Map<String, Value>,
    stored: &Map<String, Value>,
    previous: &Value,
) -> Map<String, Value> {
    let mut merged = stored.clone();
    for (key, old) in previous.as_object().into_iter().flatten().filter(|(key, _)| !wanted.contains_key(*key)) {
        // The chain puts back what the API server has a default for, such as `resources: {}`.
        if !old.is_null() {
            merged.shift_remove(key);
        }
    }
    for (key, value) in wanted {
        let old = stored.get(key).unwrap_or(&Value::Null);
        let holds_amount = matches!(field, "requests" | "limits") || key == "sizeLimit";
        let amount = |value: &Value| serde_json::from_value::<Quantity>(value.clone()).ok();
        let is_stored_so = (old.is_null() && is_dropped(key, value))
            || (holds_amount && amount(old).is_some_and(|old| amount(value) == Some(old)));
        if value.is_null() && !is_empty(old) {
            merged.shift_remove(key);
        } else if !value.is_null() && !is_stored_so {
            let value = merge(apply, key, value, old, &previous[key]);
            // The server removes a map along with its last field.
            let is_pruned = apply == Apply::ServerSide && is_empty(&value) && !is_empty(old);
            if is_pruned || is_dropped(key, &value) {
                merged.shift_remove(key);
            } else {
                merged.insert(key.clone(), value);
            }
        }
    }
    merged
}

fn merge_lists(apply: Apply, key: &str, wanted: &[Value], stored: &[Value], previous: &[Value]) -> Value {
    let find = |list: &'_ [Value], item: &Value| {
        let is_same =
            |other: &&Value| other[key] == item[key] && (other["protocol"] == "UDP") == (item["protocol"] == "UDP");
        list.iter().find(is_same).cloned().unwrap_or_default()
    };
    let merged = wanted.iter().map(|item| merge(apply, "", item, &find(stored, item), &find(previous, item)));
    let added_by_others = stored.iter().filter(|item| find(wanted, item).is_null() && find(previous, item).is_null());
    merged.chain(added_by_others.cloned()).collect()
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

/// Whether the server leaves this zero value out when it stores an object.
fn is_dropped(key: &str, value: &Value) -> bool {
    let is_plain_flag =
        matches!(key, "hostNetwork" | "hostPID" | "hostIPC" | "readOnly" | "stdin" | "stdinOnce" | "tty");
    let is_plain_number = matches!(key, "hostPort" | "initialDelaySeconds");
    let is_plain_map = matches!(key, "nodeSelector" | "labels" | "annotations" | "requests" | "limits");
    value == ""
        || (value.is_array() || is_plain_map) && is_empty(value)
        || (is_plain_flag && value == false)
        || (is_plain_number && value == 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_mutations_stay_and_what_the_manifest_dropped_goes() {
        let manifest =
            json!({"spec": {"hostPID": false, "containers": [{"name": "a", "resources": {"requests": {"cpu": 0.5}}}]}});
        let container = json!({"name": "a", "imagePullPolicy": "Always", "resources": {"requests": {"cpu": "500m"}}});
        let owned = json!({"f:spec": {"f:containers": {r#"k:{"name":"a"}"#: {".": {}, "f:name": {}, "f:tty": {}}}}});
        for metadata in [
            json!({"annotations": {LAST_APPLIED: r#"{"spec": {"containers": [{"name": "a", "tty": true}]}}"#}}),
            json!({"managedFields": [{"operation": "Apply", "fieldsV1": owned}]}),
        ] {
            let mut stored = json!({"metadata": metadata, "spec": {"containers": [container]}});
            stored["spec"]["containers"][0]["tty"] = true.into();
            assert_eq!(applied(&manifest, &stored)["spec"], json!({"containers": [container]}));
        }
    }

    #[test]
    fn an_empty_map_or_list_leaves_what_a_mutator_put_there() {
        let spec = json!({"topologySpreadConstraints": [], "containers": [{"name": "a", "resources": {}}]});
        let manifest = json!({"metadata": {"name": "a"}, "spec": spec});
        let mutated = json!({"topologySpreadConstraints": [{"topologyKey": "zone"}],
            "containers": [{"name": "a", "resources": {"limits": {"cpu": "1"}}}]});
        let last_applied = json!({"metadata": {"annotations": {}}, "spec": spec}).to_string();
        let owned = json!({"f:spec": {"f:containers": {r#"k:{"name":"a"}"#: {"f:name": {}, "f:resources": {}}}}});
        for metadata in [
            json!({"annotations": {"injected": "1", LAST_APPLIED: last_applied}}),
            json!({"annotations": {"injected": "1"}, "managedFields": [{"operation": "Apply", "fieldsV1": owned}]}),
        ] {
            let merged = applied(&manifest, &json!({"metadata": metadata, "spec": mutated}));
            assert_eq!(merged["spec"], mutated);
            assert_eq!(merged["metadata"]["annotations"]["injected"], "1");
        }
    }

    #[test]
    fn what_the_server_would_not_store_is_left_out() {
        let spec = json!({"hostPID": true, "volumes": [{"name": "a"}], "nodeSelector": {"a": "b"}});
        let last_applied = json!({"spec": spec}).to_string();
        let stored = json!({"metadata": {"annotations": {LAST_APPLIED: last_applied}}, "spec": spec});
        let manifest = json!({"metadata": {}, "spec": {"hostPID": false, "volumes": [], "nodeSelector": {}}});
        assert_eq!(applied(&manifest, &stored)["spec"], json!({}));
    }

    #[test]
    fn an_empty_map_goes_when_it_is_no_longer_applied_or_the_server_empties_it() {
        let last_applied = json!({"spec": {"affinity": {}}}).to_string();
        let stored = json!({"metadata": {"annotations": {LAST_APPLIED: last_applied}}, "spec": {"affinity": {}}});
        assert_eq!(applied(&json!({"spec": {}}), &stored)["spec"], json!({}));

        let owned = json!({"f:spec": {"f:affinity": {"f:podAffinity": {}}}});
        let stored = json!({"metadata": {"managedFields": [{"operation": "Apply", "fieldsV1": owned}]},
            "spec": {"hostname": "a", "affinity": {"podAffinity": {}}}});
        assert_eq!(applied(&json!({"spec": {"affinity": {}}}), &stored)["spec"], json!({"hostname": "a"}));
    }
}
