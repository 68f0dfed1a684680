//! The label that marks every object that this product makes.

use kube::api::ObjectMeta;

pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// The label's value, and the field manager of every write.
pub const MANAGER: &str = "kubectl-safeguards";

pub fn is_ours(metadata: &ObjectMeta) -> bool {
    metadata.labels.as_ref().and_then(|labels| labels.get(MANAGED_BY_LABEL)).is_some_and(|value| value == MANAGER)
}

/// The metadata for a new object.
pub fn our_metadata(name: &str) -> ObjectMeta {
    let labels = [(MANAGED_BY_LABEL.into(), MANAGER.into())].into();
    ObjectMeta { name: Some(name.into()), labels: Some(labels), ..ObjectMeta::default() }
}
