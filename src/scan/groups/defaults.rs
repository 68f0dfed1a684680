//! The defaults that the API server fills in before any webhook sees an object, as far as policies read them.

use serde_json::{Value, json};

use crate::model::image::ImageRef;
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::model::pod::Role;

/// `json` is the object's own.
pub fn fill(json: &mut Value, object: &Object) {
    if let Some(spec) = object.pod().and_then(|pod| json.pointer_mut(&pod.path(&["spec"]).pointer())) {
        fill_pod(spec, object.kind == Kind::Pod);
    }
    match (object.kind, json.get_mut("spec")) {
        (Kind::Namespace, _) => {
            set(&mut json["metadata"], json!({"labels": {}}));
            set(&mut json["metadata"]["labels"], json!({"kubernetes.io/metadata.name": object.name()}));
        }
        (Kind::Service, Some(spec)) => {
            set(spec, json!({"type": "ClusterIP", "sessionAffinity": "None"}));
            each(spec, "ports", |port| set(port, json!({"protocol": "TCP", "targetPort": port["port"]})));
        }
        (kind, Some(spec)) if kind.has_replicas() => set(spec, json!({"replicas": 1})),
        _ => {}
    }
}

fn fill_pod(spec: &mut Value, is_pod: bool) {
    let defaults = json!({
        "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30, "securityContext": {},
    });
    set(spec, defaults);
    if is_pod {
        let account = spec["serviceAccount"].as_str().unwrap_or("default");
        set(spec, json!({"serviceAccountName": account, "enableServiceLinks": true}));
    }
    for role in Role::ALL {
        each(spec, role.field(), |container| {
            let image = ImageRef::split(container["image"].as_str().unwrap_or_default());
            let is_latest = image.implied_tag() == Some("latest");
            set(
                container,
                json!({"imagePullPolicy": if is_latest { "Always" } else { "IfNotPresent" }, "resources": {}}),
            );
            each(container, "ports", |port| set(port, json!({"protocol": "TCP"})));
        });
    }
}

fn each(parent: &mut Value, list: &str, visit: impl FnMut(&mut Value)) {
    parent.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(visit);
}

fn set(target: &mut Value, defaults: Value) {
    let (Value::Object(fields), Value::Object(defaults)) = (target, defaults) else { return };
    for (key, value) in defaults {
        if fields.get(&key).is_none_or(Value::is_null) {
            fields.insert(key, value);
        }
    }
}
