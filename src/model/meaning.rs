//! Compares Pod specs by what they mean.
//!
//! The API server stores a built-in kind in one canonical form. It stores a custom resource as it was sent, and that
//! kind's controller may then write it back with empty values, defaults and quantities spelled its own way.

use serde_json::{Map, Value as Json};

use crate::node::{Node, Value};
use crate::quantity::Quantity;
use crate::view::View;

/// Fields whose zero value means the same as leaving them out.
const ZERO_BY_DEFAULT: [&str; 10] = [
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "hostPort",
    "initialDelaySeconds",
    "privileged",
    "readOnly",
    "stdin",
    "stdinOnce",
    "tty",
];

const DEFAULTS: [(&str, &str); 8] = [
    ("dnsPolicy", "ClusterFirst"),
    ("protocol", "TCP"),
    ("schedulerName", "default-scheduler"),
    ("scheme", "HTTP"),
    ("terminationGracePeriodSeconds", "30"),
    ("terminationMessagePath", "/dev/termination-log"),
    ("terminationMessagePolicy", "File"),
    ("timeoutSeconds", "1"),
];

pub fn is_same(a: Node, b: Node) -> bool {
    a == b || canonical(a) == canonical(b)
}

/// Equal for two trees that mean the same.
pub fn canonical(node: Node) -> Json {
    canonical_field("", "", node)
}

fn canonical_field(parent: &str, key: &str, node: Node) -> Json {
    if (matches!(parent, "requests" | "limits") || key == "sizeLimit")
        && let Ok(Some(quantity)) = Option::<Quantity>::read(node)
    {
        return Quantity::millis(0).plus(quantity).to_string().into();
    }
    let is_default = |text: &str| DEFAULTS.contains(&(key, text));
    match node.value {
        Value::Map(entries) => {
            let fields =
                entries.iter().map(|entry| (entry.key.to_owned(), canonical_field(key, entry.key, entry.node)));
            let mut fields: Map<String, Json> = fields.filter(|(_, value)| !value.is_null()).collect();
            fields.sort_keys();
            if fields.is_empty() { Json::Null } else { fields.into() }
        }
        Value::List([]) | Value::Text("") => Json::Null,
        Value::List(items) => items.iter().map(|item| canonical_field(parent, key, *item)).collect(),
        Value::Bool(false) | Value::Int(0) if ZERO_BY_DEFAULT.contains(&key) => Json::Null,
        Value::Text(text) if is_default(text) => Json::Null,
        Value::Int(number) if is_default(&number.to_string()) => Json::Null,
        // A container's own `restartPolicy: Always` makes it a sidecar.
        Value::Text("Always") if key == "restartPolicy" && parent.is_empty() => Json::Null,
        _ => node.to_json(),
    }
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    fn is_same(a: &str, b: &str) -> bool {
        let arena = Bump::new();
        let read = |text| crate::yaml::parse(&arena, text, 0).unwrap().root;
        super::is_same(read(a), read(b))
    }

    #[test]
    fn empty_values_defaults_and_spellings_are_no_change() {
        assert!(is_same("{containers: [{name: a, resources: {}, env: []}]}", "{containers: [{name: a}], volumes: }"));
        assert!(is_same("{containers: [{ports: [{protocol: TCP}]}], hostPID: false}", "{containers: [{ports: [{}]}]}"));
        assert!(is_same("{requests: {cpu: 0.5, memory: 1Gi}}", "{requests: {memory: 1024Mi, cpu: 500m}}"));
        assert!(is_same("{restartPolicy: Always}", "{}"));
    }

    #[test]
    fn a_zero_that_differs_from_the_default_is_a_change() {
        assert!(!is_same("{allowPrivilegeEscalation: false}", "{}"));
        assert!(!is_same("{runAsUser: 0}", "{}"));
        assert!(!is_same("{initContainers: [{restartPolicy: Always}]}", "{initContainers: [{}]}"));
        assert!(!is_same("{requests: {cpu: 0.5}}", "{requests: {cpu: 501m}}"));
    }
}
