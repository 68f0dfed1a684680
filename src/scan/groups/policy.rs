//! One group in a command's chain. It matches requests as the API server would, and loads its modules on first use.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use admission::rule::CustomRule;
use admission::{Admission, Attributes, Context, Policy, Request};
use kubewarden::{Decision, Evaluation, Group, GroupMatcher, GroupPolicy, KindRef, Observer};
use kubewarden_host::BACKGROUND;
use parking_lot::Mutex;
use report::{Gap, hide_private_values};

use super::Shared;
use super::time_budget::TimeBudget;

pub struct LazyGroup {
    pub matcher: GroupMatcher,
    pub rule: Arc<CustomRule>,
    /// The kinds that its members may read.
    pub grants: Vec<KindRef>,
    /// It moves to `loaded` when an object first matches it, so a group that does not apply downloads nothing.
    unloaded: Mutex<Option<Group>>,
    loaded: OnceLock<Option<Group>>,
    time_budget: TimeBudget,
    shared: Arc<Shared>,
}

impl Policy for LazyGroup {
    fn matches(&self, attributes: &Attributes, context: &Context) -> bool {
        self.matcher.matches_rules(attributes, context)
    }

    fn needs_defaults(&self) -> bool {
        true
    }

    fn validate<'a>(&self, request: &Request<'_, 'a>, context: &Context<'a>, admission: &mut Admission<'a>) {
        let is_selected = self.matcher.matches_object(request, context, &mut admission.notes);
        if matches!(is_selected, Ok(false)) {
            return;
        }
        let Some(group) = self.load() else { return };
        if let Err(error) = is_selected {
            self.report_failure(group, error.to_string(), request);
            group.fail_condition(&error.to_string(), admission);
        } else if self.time_budget.is_exhausted() {
            let reason = "it kept running out of time, and was not asked again";
            self.report_failure(group, reason.into(), request);
            group.fail(reason, admission);
        } else {
            let started = Instant::now();
            let earlier_findings = admission.findings.len();
            GroupPolicy { group, host: &self.shared.host, observer: self }.validate(request, context, admission);
            let has_failed = admission.findings[earlier_findings..].iter().any(|finding| finding.is_error());
            self.time_budget.spend(started.elapsed(), has_failed);
        }
    }
}

impl Observer for LazyGroup {
    fn evaluated(&self, evaluation: &Evaluation, request: &Request) {
        if evaluation.decision == Decision::Undecided {
            for failure in evaluation.failures() {
                let reason = format!("{} failed: {}", failure.member.name, failure.message());
                self.report_failure(evaluation.group, reason, request);
            }
        }
    }
}

impl LazyGroup {
    pub(super) fn new(group: Group, matcher: GroupMatcher, time_budget: TimeBudget, shared: Arc<Shared>) -> Self {
        Self {
            matcher,
            rule: group.rule.clone(),
            grants: group.members.iter().flat_map(|member| member.grants.iter().cloned()).collect(),
            unloaded: Mutex::new(Some(group)),
            loaded: OnceLock::new(),
            time_budget,
            shared,
        }
    }

    /// `None`, with an error in the report, for a group whose modules cannot be loaded.
    pub fn load(&self) -> Option<&Group> {
        self.loaded.get_or_init(|| self.load_modules(self.unloaded.lock().take()?)).as_ref()
    }

    fn load_modules(&self, mut group: Group) -> Option<Group> {
        if group.load_error().is_some() {
            // The caller may be inside a runtime already, so it cannot start one of its own.
            let shared = self.shared.clone();
            let (sender, receiver) = std::sync::mpsc::channel();
            BACKGROUND.spawn(async move {
                shared.modules.load(&mut group, &shared.network_host).await;
                _ = sender.send(group);
            });
            group = receiver.recv().ok()?;
        }
        let Some(error) = group.load_error() else { return Some(group) };
        self.shared.error(format!("the policy group {} cannot be loaded: {error}", group.key()));
        self.shared.gaps.lock().push(Gap { namespace: group.tenant().unwrap_or_default().into(), ..Gap::default() });
        None
    }

    /// The finding says what the cluster would do about the same failure. This error says that the check has a gap.
    fn report_failure(&self, group: &Group, mut reason: String, request: &Request) {
        hide_private_values([&mut reason], request.object);
        self.shared.error(format!("the policy group {} could not be evaluated ({reason})", group.key()));
    }
}
