//! The fields that an older API server drops from a Pod spec, so that they count for nothing there.

use model::edit::{self, Edit};
use model::node::Node;

use crate::{Context, Origin, Request};

#[derive(Clone, Copy)]
enum Place {
    Pod,
    Container,
}

/// Each with the first minor version that keeps it under the default feature gates.
const FIELDS: [(Place, &[&str], u32); 5] = [
    (Place::Pod, &["spec", "securityContext", "appArmorProfile"], 30),
    (Place::Container, &["securityContext", "appArmorProfile"], 30),
    (Place::Pod, &["spec", "hostUsers"], 33),
    (Place::Container, &["securityContext", "procMount"], 33),
    (Place::Pod, &["spec", "resources"], KEEPS_ALL),
];
const KEEPS_ALL: u32 = 34;

/// `tree` is the request's object, perhaps after mutation. `None` where it has no such field.
pub fn without_unknown_fields<'a>(
    tree: Node<'a>,
    request: &Request<'_, 'a>,
    is_mutating: bool,
    context: &Context<'a>,
) -> Option<Node<'a>> {
    // The API server drops them between mutation and validation. What is still there after that is in force.
    if request.origin != Origin::Manifest && !(request.origin == Origin::Review && is_mutating) {
        return None;
    }
    let pod = request.object.pod()?;
    let server_minor = context.environment.cluster_state().server_minor.filter(|minor| *minor < KEEPS_ALL)?;
    let mut paths = Vec::new();
    for (place, keys, _) in FIELDS.into_iter().filter(|(.., since)| server_minor < *since) {
        match place {
            Place::Pod => paths.push(pod.path(keys)),
            Place::Container => paths.extend(pod.containers().map(|container| container.path(keys))),
        }
    }
    paths.retain(|path| !tree.at(path).is_null());
    if paths.is_empty() {
        return None;
    }
    Some(edit::apply(context.arena, tree, &paths.into_iter().map(Edit::remove).collect::<Vec<Edit>>()).0)
}
