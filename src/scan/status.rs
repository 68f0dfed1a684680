//! Whether a stored object still runs Pods, or may yet.

use model::kind::Kind;
use model::object::{Body, Object};

pub fn is_terminating(object: &Object) -> bool {
    !object.node.get("metadata").get("deletionTimestamp").is_null()
}

/// A Pod or a Job that has run to its end.
pub fn is_finished(object: &Object) -> bool {
    let status = object.node.get("status");
    match object.kind {
        Kind::Pod => matches!(status.str("phase"), "Succeeded" | "Failed"),
        Kind::Job => status.get("conditions").items().iter().any(|condition| {
            matches!(condition.str("type"), "Complete" | "Failed") && condition.str("status") == "True"
        }),
        _ => false,
    }
}

/// For an object that a workload has made. A Deployment's earlier revisions are not in use.
pub fn is_in_use(made: &Object) -> bool {
    match &made.body {
        Body::Workload { replicas: 0, .. } => false,
        _ => !is_finished(made),
    }
}
