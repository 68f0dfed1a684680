//! Checks whether an installation works, with a hint for each way in which it does not.

use std::time::Duration;

use admission::config::Exemption;
use cluster::canary::{self, Canary};
use cluster::registration::{Phase, Registration};
use cluster::{ApiError, Cluster, DeploymentSafeguards, IgnoreStatus, UnfinishedCommand, certificate};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
use serde::Serialize;

use crate::check::Check;
use crate::group_health::{self, GroupState};
use crate::rollout::Replicas;
use crate::rollout_failures::diagnose;
use crate::wait_in_force::UNREACHABLE_HINT;
use crate::{Hosting, hosting, is_newer};

/// The server renews with a third of a year left, so less than this means that renewal is failing.
const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(24 * 14);
const LONGEST_AUDIT: Duration = Duration::from_mins(10);
const REOPEN_HINT: &str =
    "Requests are being refused. `kubectl safeguards update --level Warn` or `--suspend` reopens the cluster";

/// The values of az's `provisioningState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Provisioning {
    Creating,
    Updating,
    Deleting,
    Succeeded,
    Failed,
}

pub struct Health {
    pub checks: Vec<Check>,
    pub provisioning: Provisioning,
    pub groups: Vec<GroupState>,
}

impl Health {
    pub async fn check(cluster: &Cluster, safeguards: &DeploymentSafeguards) -> Result<Self, ApiError> {
        // Whoever may view the cluster can run this, and may not be allowed to read these two.
        let readable = hosting::deployment(cluster).get().await.ignore_status(&[ApiError::FORBIDDEN])?;
        let registration =
            Registration::read(cluster, Phase::Validate.address()).await.ignore_status(&[ApiError::FORBIDDEN])?;
        let canary = canary::ask(cluster).await?;

        let replicas = match &readable {
            Some(deployment) => replicas(cluster, deployment.as_ref()).await?,
            None => Check::unknown("replicas"),
        };
        let deployment = readable.flatten();
        let webhook = webhook(safeguards, &canary, registration.as_ref(), &replicas);
        let mut checks = vec![configuration(safeguards), replicas, webhook];
        if let Some(registration) = registration.filter(Registration::exists) {
            checks.push(certificate_expiry(&registration));
            checks.extend(nodes(safeguards, &registration));
        }
        checks.extend(unfinished_command(safeguards));
        checks.extend(version(&canary, deployment.as_ref()));
        checks.extend(expired_exemptions(safeguards));
        checks.extend(pod_security(safeguards));
        let (groups, groups_check) = group_health::groups(cluster, safeguards).await?;
        checks.extend(groups_check);
        checks.extend(audit(safeguards));

        let provisioning = provisioning(safeguards, &checks, &canary, deployment.as_ref().map(Replicas::of));
        Ok(Self { checks, provisioning, groups })
    }

    pub fn faults(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.is_fault())
    }
}

fn provisioning(
    safeguards: &DeploymentSafeguards,
    checks: &[Check],
    canary: &Canary,
    replicas: Option<Replicas>,
) -> Provisioning {
    match safeguards.unfinished_command() {
        Some(UnfinishedCommand::Create) => return Provisioning::Creating,
        Some(UnfinishedCommand::Delete) => return Provisioning::Deleting,
        None => {}
    }
    if checks.iter().any(Check::is_fault) {
        let is_starting = safeguards.status.is_starting() && replicas.is_some_and(|replicas| replicas.wanted > 0);
        return if is_starting && safeguards.error().is_none() { Provisioning::Creating } else { Provisioning::Failed };
    }
    let wanted = safeguards.generation();
    let is_webhook_behind = matches!(canary, Canary::Answered { generation, .. } if *generation < wanted);
    let is_status_behind = safeguards.status.observed_generation != Some(wanted) && !safeguards.is_suspended();
    let is_rolling_out = replicas.is_some_and(|replicas| !replicas.are_current);
    if is_webhook_behind || is_status_behind || is_rolling_out {
        Provisioning::Updating
    } else {
        Provisioning::Succeeded
    }
}

fn configuration(safeguards: &DeploymentSafeguards) -> Check {
    let Some(error) = safeguards.error() else { return Check::ok("configuration", "valid") };
    let fallback = if safeguards.configuration_in_force().is_some() { "the last valid one is" } else { "nothing is" };
    let hint = format!("Correct it with `kubectl edit deploymentsafeguards default`; until then {fallback} in force");
    Check::fault("configuration", error.to_string(), hint)
}

/// Until `create` has finished, the webhook fails open even if it was asked to fail closed.
fn unfinished_command(safeguards: &DeploymentSafeguards) -> Option<Check> {
    let is_unfinished = safeguards.unfinished_command() == Some(UnfinishedCommand::Create);
    let hint = "If it was interrupted, run the same `kubectl safeguards create` again";
    is_unfinished.then(|| Check::fault("installation", "`create` has not finished", hint))
}

/// GKE Autopilot, for one, allows no webhook for Nodes.
fn nodes(safeguards: &DeploymentSafeguards, registration: &Registration) -> Option<Check> {
    let refusal = registration.refusal_for_nodes().filter(|_| !safeguards.is_suspended())?;
    Some(Check::warning("nodes", format!("edits to Nodes are not checked: {refusal}"), "Audits still judge Nodes"))
}

async fn replicas(cluster: &Cluster, deployment: Option<&Deployment>) -> Result<Check, ApiError> {
    let Some(deployment) = deployment else {
        return Ok(Check::fault("replicas", "the Deployment is gone", "Run `kubectl safeguards update --upgrade`"));
    };
    let Replicas { wanted, ready, .. } = Replicas::of(deployment);
    let detail = format!("{ready} of {wanted} ready");
    let failed = if ready == 0 { Check::fault } else { Check::warning };
    if wanted == 0 {
        return Ok(failed("replicas", detail, "Run `kubectl safeguards update --replicas 2`"));
    }
    Ok(match diagnose(cluster, deployment).await.ignore_status(&[ApiError::FORBIDDEN])?.flatten() {
        Some(failure) => failed("replicas", format!("{detail}: {}", failure.problem), failure.hint),
        None if ready < wanted => failed("replicas", detail, "See `kubectl get pods --namespace safeguards-system`"),
        None => Check::ok("replicas", detail),
    })
}

/// `registration` is `None` if the caller may not read it.
fn webhook(
    safeguards: &DeploymentSafeguards,
    canary: &Canary,
    registration: Option<&Registration>,
    replicas: &Check,
) -> Check {
    const NAME: &str = "webhook";
    if safeguards.is_suspended() {
        return if registration.is_some_and(Registration::exists) {
            Check::fault(NAME, "suspended, but still registered", "Run `kubectl safeguards update --suspend`")
        } else {
            Check::warning(NAME, "suspended: nothing is checked", "Run `kubectl safeguards update --resume`")
        };
    }
    if matches!(canary, Canary::Answered { .. }) {
        return Check::ok(NAME, "answers the API server");
    }
    if registration.is_some_and(|registration| !registration.exists()) {
        return Check::fault(NAME, "not registered: nothing is checked", "A ready replica registers it within seconds");
    }
    if *canary == Canary::NotPermitted {
        return Check::unknown(NAME);
    }
    let hint = if replicas.is_fault() { "Bring a replica back" } else { UNREACHABLE_HINT };
    if registration.is_some_and(Registration::fails_closed) {
        Check::fault(NAME, "does not answer, and fails closed", format!("{REOPEN_HINT}. {hint}"))
    } else {
        Check::fault(NAME, "does not answer: requests pass unchecked", hint)
    }
}

/// A certificate expires with its CA, so this needs only the registration, and no access to the Secret.
fn certificate_expiry(registration: &Registration) -> Check {
    let hint = "Delete the Secret safeguards-system/safeguards-tls; a running replica makes a new one";
    let authorities = certificate::parse_all(registration.ca_bundle());
    let Some(validity) = authorities.first().and_then(certificate::validity) else {
        return Check::fault("certificate", "the registration trusts no CA", hint);
    };
    let time_left = validity.not_after.duration_since(Timestamp::now());
    let date = validity.not_after.strftime("%Y-%m-%d");
    if time_left.is_negative() {
        Check::fault("certificate", format!("expired on {date}"), hint)
    } else if time_left < EXPIRY_WARNING {
        Check::warning("certificate", format!("expires on {date}"), hint)
    } else {
        Check::ok("certificate", format!("valid until {date}"))
    }
}

fn version(canary: &Canary, deployment: Option<&Deployment>) -> Option<Check> {
    let running = match canary {
        Canary::Answered { version, .. } => version.clone(),
        _ => Hosting::of(deployment?).version,
    };
    if running == model::VERSION {
        return Some(Check::ok("version", running));
    }
    let hint = if is_newer(&running, model::VERSION) {
        "Upgrade this plugin, so that dry-run agrees with the cluster"
    } else {
        "Run `kubectl safeguards update --upgrade`"
    };
    Some(Check::warning("version", format!("the webhook is {running} and this plugin is {}", model::VERSION), hint))
}

fn pod_security(safeguards: &DeploymentSafeguards) -> Vec<Check> {
    let mut checks = Vec::new();
    if !safeguards.is_built_in_admission_on() {
        checks.push(Check::ok("pod security", "the API server's plugin is off; the webhook enforces the labels"));
    }
    for caveat in safeguards.admission_caveats() {
        checks.push(Check::warning("pod security", caveat, "Review spec.podSecurityAdmission.exemptions"));
    }
    checks
}

fn audit(safeguards: &DeploymentSafeguards) -> Option<Check> {
    let audit = safeguards.audit()?;
    let interval = safeguards.configuration_in_force()?.audit_interval?;
    let Some(time) = audit.time else {
        return Some(Check::warning("audit", "no pass has finished", audit.errors.first()?));
    };
    let age = Timestamp::now().duration_since(time).unsigned_abs();
    let is_overdue = age > interval.saturating_mul(2).saturating_add(LONGEST_AUDIT) && !safeguards.is_suspended();
    let ago = indicatif::HumanDuration(age);
    let detail = format!("{} compliant: {} of {} objects, {ago} ago", audit.compliance, audit.compliant, audit.judged);
    Some(match audit.errors.first() {
        Some(error) => Check::warning("audit", format!("incomplete; {detail}"), error),
        None if is_overdue => Check::warning("audit", format!("out of date; {detail}"), "The webhook's log says why"),
        None => Check::ok("audit", detail),
    })
}

fn expired_exemptions(safeguards: &DeploymentSafeguards) -> Vec<Check> {
    let exemptions = safeguards.configuration_in_force().map(|config| config.spec.exemptions).unwrap_or_default();
    exemptions.into_iter().filter(|exemption| exemption.has_expired(Timestamp::now())).map(expired_exemption).collect()
}

fn expired_exemption(exemption: Exemption) -> Check {
    let rules: Vec<&str> = exemption.rules.iter().map(|rule| rule.as_str()).collect();
    let scope = exemption.namespace.unwrap_or_else(|| "the cluster".into());
    let date = exemption.expires.map(String::from).unwrap_or_default();
    let detail = format!("{} in {scope} expired on {date} ({})", rules.join(", "), exemption.reason);
    Check::warning("exemption", detail, "Renew or remove it with `kubectl edit deploymentsafeguards default`")
}
