//! The record of the limits that the resources mutator wrote.
//!
//! `kubectl apply` keeps fields that it did not write, so without the record an injected limit would pull down every
//! later request.

use std::collections::BTreeMap;

use bumpalo::Bump;
use model::edit::Edit;
use model::node::Node;
use model::object::Object;
use model::path::FieldPath;
use model::pod::{Amounts, ComputeResource};
use model::quantity::Quantity;

pub const ANNOTATION: &str = "kubectl-safeguards.dev/injected-limits";

/// Limits by container name.
#[derive(Debug, Default, PartialEq)]
pub struct InjectedLimits<'a>(BTreeMap<&'a str, Amounts>);

impl<'a> InjectedLimits<'a> {
    /// A record that somebody damaged counts as empty, which removes nothing.
    pub fn read(object: &Object<'a>) -> Self {
        Self(
            object
                .metadata
                .annotations
                .get(ANNOTATION)
                .and_then(|json| serde_json::from_str(json).ok())
                .unwrap_or_default(),
        )
    }

    pub fn get(&self, container: &str, resource: ComputeResource) -> Option<Quantity> {
        self.0.get(container)?.get(resource)
    }

    pub fn record(&mut self, container: &'a str, resource: ComputeResource, limit: Quantity) {
        self.0.entry(container).or_default().set(resource, Some(limit));
    }

    pub fn into_edit(self, arena: &'a Bump) -> Edit<'a> {
        let path = FieldPath::of(&["metadata", "annotations", ANNOTATION]);
        match serde_json::to_string(&self.0) {
            Ok(json) if !self.0.is_empty() => Edit::set(path, Node::text(arena.alloc_str(&json))),
            _ => Edit::remove(path),
        }
    }
}
