//! A group as a policy in the admission chain.

use std::sync::Arc;

use admission::config::FailurePolicy;
use admission::finding::{Action, Finding, Status};
use admission::rule::RuleId;
use admission::{Admission, Attributes, Context, Policy, ReadError, Request};
use model::edit;
use model::json::copy_of_value;
use model::path::FieldPath;

use crate::evaluation::WouldBlock;
use crate::member::MemberInput;
use crate::{Decision, Evaluation, Group, GroupKind, GroupMode, Host, MemberOutcome};

/// Kubewarden's status codes.
const REJECTED: u16 = 400;
const FAILED: u16 = 500;

/// Is told of each evaluation, for logs, traces and reports.
pub trait Observer: Sync {
    fn evaluated(&self, evaluation: &Evaluation, request: &Request);
}

/// Judges every request that it is given. The API server chooses those, or else a [`crate::GroupMatcher`] does.
pub struct GroupPolicy<'g> {
    pub group: &'g Group,
    pub host: &'g Arc<dyn Host>,
    pub observer: &'g dyn Observer,
}

impl Policy for GroupPolicy<'_> {
    fn matches(&self, _attributes: &Attributes, _context: &Context) -> bool {
        true
    }

    fn needs_defaults(&self) -> bool {
        true
    }

    fn mutate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        if self.group.may_mutate() {
            self.judge(request, context, admission);
        }
    }

    fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        if !self.group.may_mutate() {
            self.judge(request, context, admission);
        }
    }

    fn validate_unreadable<'a>(
        &self,
        error: &ReadError,
        request: &Request<'_, 'a>,
        context: &Context<'a>,
        admission: &mut Admission<'a>,
    ) {
        if let ReadError::Field(_) = error {
            // Only a typed view failed. WebAssembly members read the JSON, which is intact.
            self.judge(request, context, admission);
        } else {
            let message = format!("the policy group {} cannot read this object: {error}", self.group.name);
            self.group.add_finding(self.group.finding(message, error_status()), admission);
        }
    }
}

impl GroupPolicy<'_> {
    fn judge<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        let group = self.group;
        let Ok(evaluation) = Evaluation::run(group, &MemberInput { request, context, host: self.host }) else {
            admission.would_block = true;
            return;
        };
        self.observer.evaluated(&evaluation, request);
        admission.has_custom_policy = true;
        if evaluation.decision == Decision::Accepted {
            return;
        }

        let mut status = Status {
            code: REJECTED,
            causes: evaluation.causes(),
            is_error: false,
            // A WebAssembly module can put anything in its message.
            may_quote_object: evaluation.results.iter().any(|result| result.member.location().is_some()),
        };
        // A plain policy responds with its module's own message and code.
        let single_outcome = match group.kind {
            GroupKind::Single { .. } => evaluation.results.first().map(|result| &result.outcome),
            GroupKind::Cluster | GroupKind::Tenant(_) => None,
        };
        let message = match single_outcome {
            Some(MemberOutcome::Mutated(object)) if group.may_mutate() => {
                if group.spec.mode == GroupMode::Protect {
                    let mutated = copy_of_value(context.arena, (**object).clone());
                    admission.edits.extend(edit::between(request.object.node, mutated));
                }
                return;
            }
            Some(MemberOutcome::Mutated(_)) => {
                status.causes.clear();
                format!("the policy {} changes the request, but allowedToMutate is not set", group.name)
            }
            Some(MemberOutcome::Rejected(rejection)) => {
                status.code = rejection.code.unwrap_or(REJECTED);
                group.spec.message.clone().unwrap_or_else(|| rejection.message.clone())
            }
            _ => evaluation.message(),
        };
        if evaluation.decision == Decision::Undecided {
            // The sender can cause a member's error, so failurePolicy does not cover one.
            status.code = FAILED;
            status.is_error = true;
        }
        let pointer = context.arena.alloc_str(first_field_at_fault(&evaluation));
        let path = FieldPath::from_pointer(pointer, request.object.node);
        let mut finding = Finding { path, ..group.finding(message, status) };
        if finding.action == Action::Deny && evaluation.decision == Decision::Rejected {
            match self.stored_object_fails_alike(&evaluation, request, context) {
                Ok(true) => finding.action = Action::Warn,
                Ok(false) => {}
                Err(WouldBlock) => admission.would_block = true,
            }
        }
        group.add_finding(finding, admission);
    }

    /// Scaling or restarting a workload must not be denied for what it has had all along.
    fn stored_object_fails_alike(
        &self,
        evaluation: &Evaluation,
        update: &Request,
        context: &Context,
    ) -> Result<bool, WouldBlock> {
        let Some(stored) = update.old.filter(|old| update.object.keeps_pod_spec_of(old)) else { return Ok(false) };
        // It is judged as a creation, so that a member which objects to the change itself still denies.
        let request = &Request::new(stored, None, update.namespace, update.user, update.origin);
        let of_stored = Evaluation::run(self.group, &MemberInput { request, context, host: self.host })?;
        Ok(of_stored.decision == Decision::Rejected && of_stored.message() == evaluation.message())
    }
}

/// A JSON pointer to the first field that a member has named as the one at fault.
fn first_field_at_fault<'e>(evaluation: &'e Evaluation) -> &'e str {
    for result in &evaluation.results {
        if let MemberOutcome::Rejected(rejection) = &result.outcome
            && !rejection.pointer.is_empty()
        {
            return &rejection.pointer;
        }
    }
    ""
}

fn error_status() -> Status {
    Status { code: FAILED, is_error: true, ..Status::default() }
}

impl Group {
    /// Refuses a request that the group could not be asked about.
    pub fn fail(&self, reason: &str, admission: &mut Admission) {
        self.add_finding(self.failure(reason), admission);
    }

    /// Reports a `matchConditions` entry that failed. The API server follows `failurePolicy` then, and so does this.
    pub fn fail_condition(&self, reason: &str, admission: &mut Admission) {
        let mut finding = self.failure(reason);
        if finding.action == Action::Deny && self.spec.failure_policy == FailurePolicy::Ignore {
            finding.action = Action::Warn;
        }
        self.add_finding(finding, admission);
    }

    fn failure(&self, reason: &str) -> Finding<'static> {
        let message = format!("the policy group {} could not be evaluated ({reason})", self.name);
        // A failing condition's error may quote a value.
        self.finding(message, Status { may_quote_object: true, ..error_status() })
    }

    fn finding(&self, message: String, status: Status) -> Finding<'static> {
        let mut finding = Finding::of(RuleId::Custom(self.rule.clone()), FieldPath::default(), message);
        if self.spec.mode == GroupMode::Monitor {
            finding.action = Action::Audit;
        }
        if status.is_error {
            finding = finding.with_remedy("Remove the cause of the failure.");
        }
        Finding { status: Some(Box::new(status)), ..finding }
    }

    fn add_finding<'a>(&self, finding: Finding<'a>, admission: &mut Admission<'a>) {
        if finding.action == Action::Audit {
            admission.audit_annotations.push(("would-be-denied", finding.message.clone()));
        }
        admission.has_custom_policy = true;
        admission.findings.push(finding);
    }
}
