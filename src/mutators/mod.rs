//! The three mutators. Each is idempotent, and describes what it changes.

mod injected_limits;
mod resources;
mod sizing;
mod spread;
mod taint;

use bumpalo::Bump;
pub use injected_limits::ANNOTATION as INJECTED_LIMITS;

use crate::model::edit::Edit;
use crate::model::finding::ContainerRef;
use crate::model::rule::Rule;
use crate::safeguards::Input;

/// One change, in words.
#[derive(Clone, Debug)]
pub struct Notice {
    pub rule: Rule,
    pub message: String,
    /// Whether it replaces something that the author wrote.
    pub overwrites: bool,
}

#[derive(Debug, Default)]
pub struct Mutation<'a> {
    pub edits: Vec<Edit<'a>>,
    pub notices: Vec<Notice>,
}

/// Whether a rule is enforced, and not exempted, for a container or for the whole object.
pub type IsEnforced<'e, 'a> = &'e dyn Fn(Rule, Option<ContainerRef<'a>>) -> bool;

pub fn run<'a>(input: &Input<'_, 'a>, is_enforced: IsEnforced<'_, 'a>, arena: &'a Bump) -> Mutation<'a> {
    let mut mutation = Mutation::default();
    resources::mutate(input, is_enforced, arena, &mut mutation);
    if is_enforced(Rule::AntiAffinity, None) {
        spread::mutate(input, arena, &mut mutation);
    }
    if is_enforced(Rule::ReservedTaints, None) {
        taint::mutate(input, &mut mutation);
    }
    mutation
}
