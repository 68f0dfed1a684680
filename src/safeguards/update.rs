//! Old against new: turning on Enforce must never take down what already runs.

use std::collections::{HashMap, HashSet};

use admission::config::Configuration;
use admission::finding::{Action, Finding};
use model::kind::Kind;
use model::object::Object;
use model::pod::{ContainerType, Pod};

use crate::rules::{anti_affinity, latest_tag};

/// Lowers to warnings the denials that this update is not to blame for.
pub fn allow_existing<'a>(
    object: &Object<'a>,
    old: &Object<'a>,
    config: &Configuration,
    stored_findings: impl FnOnce() -> Vec<Finding<'a>>,
    findings: &mut [Finding<'a>],
) {
    if findings.iter().all(|finding| finding.action != Action::Deny) {
        return;
    }
    let keeps_spec = object.keeps_pod_spec_of(old);
    // Pods and Jobs are nearly immutable, so an update cannot be required to fix them.
    let must_comply = object.pod().is_some() && !keeps_spec && !object.kind.is_immutable();
    if must_comply && !config.spec.allow_existing_violations {
        return;
    }
    let existing: HashSet<String> = stored_findings().iter().map(|finding| finding.identity(old)).collect();
    let pod_change = match (object.kind, object.pod(), old.pod()) {
        (Kind::Pod, Some(new), Some(old)) => Some(PodChange::new(new, old)),
        _ => None,
    };
    for finding in findings.iter_mut().filter(|finding| finding.action == Action::Deny) {
        let is_new = !existing.contains(&finding.identity(object));
        let denies = match &pod_change {
            Some(change) => change.is_to_blame(finding, is_new, config),
            None => is_new && !(keeps_spec && finding.rule.is(anti_affinity::SAFEGUARD.rule)),
        };
        if !denies {
            finding.action = Action::Warn;
        }
    }
}

/// The containers whose image an update to a Pod changes.
struct PodChange<'a>(HashSet<&'a str>);

impl<'a> PodChange<'a> {
    fn new(new: &Pod<'a>, old: &Pod<'a>) -> Self {
        let images: HashMap<&str, &str> = old.containers().map(|container| (container.name, container.image)).collect();
        let changed = new.containers().filter(|it| images.get(it.name).is_some_and(|image| *image != it.image));
        Self(changed.map(|container| container.name).collect())
    }

    /// Only a changed image, a new ephemeral container or a changed profile annotation can deny.
    fn is_to_blame(&self, finding: &Finding, is_new: bool, config: &Configuration) -> bool {
        // A new image is new code with whatever privileges its container and its Pod have.
        let runs_new_image = finding.container.map_or(!self.0.is_empty(), |container| self.0.contains(container.name));
        let is_best_practice = finding.rule.built_in().is_some_and(|rule| rule.is_best_practice());
        if runs_new_image && (!is_best_practice || finding.rule.is(latest_tag::SAFEGUARD.rule)) {
            return is_new || !config.spec.allow_existing_violations;
        }
        let is_ephemeral =
            finding.container.is_some_and(|container| container.container_type == ContainerType::Ephemeral);
        is_new && (is_ephemeral || pod_security::is_profile_annotation(finding.path.last_key()))
    }
}
