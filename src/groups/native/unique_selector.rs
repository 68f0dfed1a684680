//! `unique-service-selector-policy`

use super::Native;
use crate::groups::{Caller, Input, Outcome};
use crate::model::object::{Body, Object};
use crate::model::path::FieldPath;

/// Keeps a report linear where thousands of Services share a selector.
const MAX_NAMES: usize = 20;

pub struct UniqueSelector;

impl Native for UniqueSelector {
    fn judge(&self, input: &Input, caller: &Caller) -> Result<Outcome, String> {
        let Some(service @ Object { body: Body::Service(spec), .. }) = input.object? else {
            return Ok(Outcome::Accepted);
        };
        caller.may_read("v1", "Service")?;
        let Some(routes) = spec.routes(input.namespace) else { return Ok(Outcome::Accepted) };
        let facts = input.facts.read();
        let others: Vec<&str> =
            facts.services.with_selector(&routes).filter(|name| *name != service.name()).take(MAX_NAMES).collect();
        if others.is_empty() {
            return Ok(Outcome::Accepted);
        }
        let message = format!("service is using selector(s) already defined by these services: {others:?}");
        Ok(Outcome::rejected(message, &FieldPath::of(&["spec", "selector"])))
    }
}
