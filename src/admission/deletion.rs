//! A deletion that has begun always finishes, so no policy sees the requests that finish one.
//!
//! The chain passes them by, and the webhook's registrations keep them away, so they also succeed while it is down.

use model::node::Node;

use crate::Request;
use crate::sender::CONTROLLER_MANAGER;

/// They release or remove objects on behalf of an owner that is being deleted.
const CLEANERS: [&str; 5] = [
    CONTROLLER_MANAGER,
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:job-controller",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:pod-garbage-collector",
];

/// At an object's top level. Comparing more would take too long.
const MAX_FIELDS: usize = 100;

/// Whether it deletes, or changes nothing but bookkeeping such as finalizers and owners, for a deletion under way.
pub(crate) fn is_finished_by(request: &Request) -> bool {
    let Some(old) = request.old.map(|old| old.node) else { return false };
    let new = request.object.node;
    let has_begun =
        CLEANERS.contains(&request.user.username) || !old.get("metadata").get("deletionTimestamp").is_null();
    let is_deletion = new.is_null() && request.read_error.is_none();
    has_begun && (is_deletion || has_same_content(new, old))
}

fn has_same_content(new: Node, old: Node) -> bool {
    new.entries().len() == old.entries().len()
        && new.entries().len() < MAX_FIELDS
        && new.entries().iter().all(|entry| entry.key == "metadata" || entry.node == old.get(entry.key))
        && ["labels", "annotations"].iter().all(|key| new.get("metadata").get(key) == old.get("metadata").get(key))
}

/// A CEL condition that is false for those requests. Its cost does not grow with any list, since a condition that runs
/// over its budget would let a request past a webhook that fails open.
pub fn match_condition() -> String {
    let same_metadata = ["labels", "annotations"].map(|key| {
        format!(
            "(has(object.metadata.{key}) ? has(oldObject.metadata.{key}) && object.metadata.{key} == \
             oldObject.metadata.{key} : !has(oldObject.metadata.{key}))"
        )
    });
    format!(
        "!(oldObject != null && (request.userInfo.username in {CLEANERS:?} || has(oldObject.metadata.deletionTimestamp)) && \
         (object == null || size(object) == size(oldObject) && size(object) < {MAX_FIELDS} && object.all(key, key == 'metadata' || key in \
         oldObject && object[key] == oldObject[key]) && {}))",
        same_metadata.join(" && ")
    )
}
