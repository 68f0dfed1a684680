//! Keeps tenants from passing a namespace off as the platform's, which every policy then leaves alone.

use admission::{Admission, Attributes, Context, Mutation, Policy, ReadError, Request, Sender};
use model::edit::Edit;
use model::kind::Kind;
use model::namespace::MANAGED_BY_AKS;
use model::object::Object;
use model::path::FieldPath;

use crate::rules::reserved_labels;

/// It removes the label and denies nothing, so an add-on whose installer it does not know is still installed.
pub struct PlatformNamespaces;

impl Policy for PlatformNamespaces {
    fn matches(&self, attributes: &Attributes, context: &Context) -> bool {
        attributes.kind == Kind::Namespace
            && !context.config.spec.suspended
            && !matches!(Sender::of(attributes, context.config), Sender::Allowed | Sender::KubeSystem | Sender::Unknown)
    }

    fn mutate<'a>(&self, request: &Request<'_, 'a>, _context: &Context<'a>, admission: &mut Admission<'a>) {
        let (key, value) = MANAGED_BY_AKS;
        let is_labelled = |namespace: &Object| namespace.metadata.labels.get(key) == Some(value);
        if is_labelled(request.object) && !request.old.is_some_and(is_labelled) {
            admission.edits.push(Edit::remove(FieldPath::of(&["metadata", "labels", key])));
            let message = format!("Removed the label {key}, which is reserved for AKS use only");
            admission.mutations.push(Mutation { rule: reserved_labels::SAFEGUARD.rule, message, overwrites: true });
        }
    }

    fn validate<'a>(&self, _request: &Request<'_, 'a>, _context: &Context<'a>, _admission: &mut Admission<'a>) {}

    /// The safeguards refuse such an object.
    fn validate_unreadable<'a>(&self, _: &ReadError, _: &Request<'_, 'a>, _: &Context<'a>, _: &mut Admission<'a>) {}
}
