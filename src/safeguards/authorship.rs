//! Who is behind an object, which limits what may be done to it.

use admission::config::RuleLevel;
use admission::rule::Rule;
use admission::{Environment, Request, Sender};
use model::kind::Kind;
use model::object::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authorship {
    /// Whoever sent it can edit it.
    Author,
    /// An operator made it. Its author cannot edit it, a mutation can make its owner loop, and a denial would stop
    /// it healing.
    Operator,
    /// A built-in controller made it from a parent that has been judged.
    Parent,
    /// A kubelet's record of a static Pod that runs already.
    Mirror,
}

impl Authorship {
    pub fn of(request: &Request, sender: Sender, environment: &dyn Environment) -> Self {
        // Anyone can write the annotation on a new Pod, but nobody can add it to a stored one.
        let is_mirror = request.old.unwrap_or(request.object).is_mirror_pod();
        match sender {
            Sender::Kubelet | Sender::Unknown if is_mirror => Self::Mirror,
            Sender::Controller => Self::Parent,
            _ if request.kind != Kind::Node && sender.is_owners_controller(request, environment) => Self::Operator,
            _ => Self::Author,
        }
    }

    pub fn strictest_level(self, rule: &Rule) -> RuleLevel {
        match self {
            Self::Mirror => RuleLevel::Disabled,
            Self::Parent if rule.is_best_practice() => RuleLevel::Disabled,
            Self::Operator if rule.is_best_practice() => RuleLevel::Warn,
            _ => RuleLevel::Enforce,
        }
    }

    /// A Deployment knows its ReplicaSet by the template, and would make new ones for ever if that changed.
    pub fn may_be_mutated(self, object: &Object) -> bool {
        self == Self::Author && !(object.kind == Kind::ReplicaSet && object.controller().is_some())
    }
}
