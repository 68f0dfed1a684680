//! What a safeguard's file provides, and what it is given.

use admission::config::{Configuration, ObjectExemptions};
use admission::finding::Finding;
use admission::rule::Rule;
use admission::{Admission, Environment, Mutation, Sender};
use bumpalo::Bump;
use model::edit::Edit;
use model::object::Object;
use model::pod::PodContainer;

type Check = for<'a> fn(&RuleInput<'_, 'a>, &mut Vec<Finding<'a>>);
type Mutator = for<'a> fn(&RuleInput<'_, 'a>, &mut MutatorOutput<'_, 'a>);

pub struct Safeguard {
    pub rule: &'static Rule,
    pub check: Check,
    pub mutator: Option<Mutator>,
    pub is_configured: fn(&Configuration) -> bool,
}

impl Safeguard {
    /// `check` is called only for the rule's targets. Levels, exemptions and updates are not its concern.
    pub const fn new(rule: &'static Rule, check: Check) -> Self {
        Self { rule, check, mutator: None, is_configured: |_| true }
    }

    /// It runs at Enforce, and in `--diff` and `--fix`. A second run must change nothing.
    pub const fn with_mutator(self, mutator: Mutator) -> Self {
        Self { mutator: Some(mutator), ..self }
    }

    /// For a rule that means nothing until it has settings.
    pub const fn only_if(self, is_configured: fn(&Configuration) -> bool) -> Self {
        Self { is_configured, ..self }
    }
}

/// Everything that a check or a mutator may look at.
#[derive(Clone, Copy)]
pub struct RuleInput<'i, 'a> {
    pub object: &'i Object<'a>,
    /// The stored object, on an update.
    pub old: Option<&'i Object<'a>>,
    /// "" for a cluster-scoped object.
    pub namespace: &'i str,
    pub sender: Sender,
    pub config: &'i Configuration,
    pub environment: &'i dyn Environment,
}

/// Takes one rule's edits, and its announcements of them.
pub struct MutatorOutput<'m, 'a> {
    /// For the new values.
    pub arena: &'a Bump,
    pub(crate) rule: &'static Rule,
    pub(crate) exemptions: &'m ObjectExemptions<'m>,
    pub(crate) admission: &'m mut Admission<'a>,
}

impl<'a> MutatorOutput<'_, 'a> {
    pub fn is_exempt(&self, container: PodContainer) -> bool {
        self.exemptions.cover(self.rule, Some(container.into()))
    }

    pub fn edit(&mut self, edit: Edit<'a>) {
        self.admission.edits.push(edit);
    }

    /// The sender gets it as a warning.
    pub fn announce(&mut self, message: String) {
        self.admission.mutations.push(Mutation { rule: self.rule, message, overwrites: false });
    }

    /// The same, for a change to something that the author wrote. The preview points these out.
    pub fn announce_overwrite(&mut self, message: String) {
        self.admission.mutations.push(Mutation { rule: self.rule, message, overwrites: true });
    }
}
