//! What every kind of policy implements.

use model::path::FieldPath;

use crate::finding::Finding;
use crate::rule::{Category, Rule, Severity};
use crate::{Admission, Attributes, Context, ReadError, Request};

pub static UNREADABLE: Rule = Rule {
    name: "unreadable",
    category: Category::Security,
    severity: Severity::High,
    targets: &[],
    summary: "An object can be read and judged in time",
    reason: "The webhook fails open, so an object that it cannot judge would otherwise pass every rule.",
    remedy: "Correct the field that the message names, or make the object smaller.",
    bad: "",
    good: "",
};

/// Anything that judges or changes a request.
pub trait Policy: Sync {
    /// Whether it could have anything to say. This is asked before an object is built, so it must be cheap.
    fn matches(&self, attributes: &Attributes, context: &Context) -> bool;

    /// Whether it reads the tree and not only the typed views, and so needs the API server's defaults written in.
    fn needs_defaults(&self) -> bool {
        false
    }

    /// Adds to `admission.edits`, and describes each change in `admission.mutations`. Later policies see the edited object.
    fn mutate<'a>(&self, _request: &Request<'_, 'a>, _context: &Context<'a>, _admission: &mut Admission<'a>) {}

    /// Adds to `admission.findings`.
    fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>);

    /// Called in place of `mutate` and `validate`. It denies, so that damaging an object is no way past a policy.
    fn validate_unreadable<'a>(
        &self,
        error: &ReadError,
        _request: &Request<'_, 'a>,
        _context: &Context<'a>,
        admission: &mut Admission<'a>,
    ) {
        admission.findings.push(Finding::new(&UNREADABLE, FieldPath::default(), error.to_string()));
    }
}
