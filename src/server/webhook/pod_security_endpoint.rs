//! `/pod-security`: runs Pod Security Admission, and words its findings as Kubernetes does.

use admission::finding::{Action, Finding};
use admission::{Admission, Chain, Context, ReadError, Request};
use model::kind::Kind;
use model::text::printable;
use pod_security::label_change::LabelChange;
use pod_security::plugin::{Enforcer, PodSecurityAdmission, RULE};

use super::State;
use super::lookup::{Fetched, Lookup};
use super::response::{Details, Response};
use super::review::Review;

pub struct PodSecurityEndpoint<'e, 'a> {
    pub state: &'e State,
    pub enforcer: Enforcer,
    pub review: &'e Review<'a>,
    pub fetched: Option<&'e Fetched>,
}

impl PodSecurityEndpoint<'_, '_> {
    /// The error says what to fetch before asking again.
    pub fn answer(&self, request: Request, context: &Context, response: &mut Response) -> Result<(), Lookup> {
        let lookup_error;
        let mut request = request;
        let mut context = *context;
        match self.fetched {
            Some(Fetched::Namespace(Ok(snapshot))) => context.environment = &**snapshot,
            Some(Fetched::Namespace(Err(cause))) => {
                lookup_error = ReadError::Namespace(cause.to_string());
                request.read_error = Some(&lookup_error);
            }
            _ if self.lacks_namespace(&request, &context) => return Err(Lookup::Namespace(request.namespace.into())),
            _ => {}
        }

        let recorder = self.state.metrics.pod_security.recorder(self.review, self.state.cluster_state().server_minor);
        let policy = PodSecurityAdmission { enforcer: self.enforcer, recorder: Some(&recorder) };
        // The chain fails only where it reads an object again, which validation never does.
        let admission = Chain(&[&policy]).validate(&request, &context).unwrap_or_default();
        if request.kind == Kind::Namespace && request.read_error.is_none() {
            return self.answer_for_namespace(&admission, &request, &context, response);
        }
        response.annotate(&admission);
        for finding in admission.findings_with(Action::Warn) {
            response.warnings.push(printable(&finding.message).into_owned());
        }
        if let Some(finding) = admission.findings_with(Action::Deny).next() {
            let message = printable(&finding.message).into_owned();
            self.review.log("denied", RULE.name);
            response.deny(if finding.is_error() {
                message
            } else {
                format!("pods {:?} is forbidden: {message}", self.review.name)
            });
        }
        Ok(())
    }

    /// A namespace may be so new that its watch event has not arrived.
    fn lacks_namespace(&self, request: &Request, context: &Context) -> bool {
        request.kind != Kind::Namespace
            && request.read_error.is_none()
            && self.state.cluster.get().is_some()
            && context.environment.cluster_state().namespace_labels(request.namespace).is_none()
    }

    fn answer_for_namespace(
        &self,
        admission: &Admission,
        request: &Request,
        context: &Context,
        response: &mut Response,
    ) -> Result<(), Lookup> {
        let name = request.object.metadata.name;
        if !admission.findings.is_empty() {
            refuse_labels(name, &admission.findings, response);
            return Ok(());
        }
        match (LabelChange::of(request.object, request.old, context.config), self.fetched) {
            (LabelChange::NothingToSay, _) => {}
            (LabelChange::Ignored(warning), _) => response.warnings.push(warning),
            (LabelChange::Stricter(_), Some(Fetched::Warnings(warnings))) => response.warnings.clone_from(warnings),
            (LabelChange::Stricter(standard), _) => return Err(Lookup::Pods { namespace: name.into(), standard }),
        }
        Ok(())
    }
}

fn refuse_labels(name: &str, findings: &[Finding], response: &mut Response) {
    let mut errors = findings.iter().map(|finding| finding.message.as_str()).collect::<Vec<&str>>().join(", ");
    if findings.len() > 1 {
        errors = format!("[{errors}]");
    }
    let causes = findings.iter().flat_map(|finding| &finding.status).flat_map(|status| status.causes.clone()).collect();
    let details = Details { group: "", kind: "Namespace".into(), name: name.into(), causes };
    response.refuse(422, "Invalid", format!("Namespace {name:?} is invalid: {errors}"), Some(details));
}
