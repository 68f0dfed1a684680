//! Whether an installation works, and the cure for each way in which it does not.

use cluster::canary::{self, Canary};
use cluster::registration::{self, Phase};
use cluster::{ApiError, Cluster, Operation, Settings, Tolerate, certificate};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::Hosting;
use super::check::{Check, Condition, ailing, fine, unknown};
use super::group_health::{self, GroupState};
use super::in_force::UNREACHABLE_CURE;
use super::rollout::Replicas;
use super::rollout_failures::diagnose;

/// The server renews with a third of a year left, so less than this means that renewal is failing.
const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(24 * 14);
const LONGEST_AUDIT: std::time::Duration = std::time::Duration::from_mins(10);
const REOPEN: &str =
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
    pub async fn check(cluster: &Cluster, settings: &Settings) -> Result<Self, ApiError> {
        let hidden = [ApiError::FORBIDDEN];
        let deployment = cluster.get(&Hosting::deployment()).await.tolerate(&hidden)?;
        let registration = cluster.get(&Phase::Validate.address()).await.tolerate(&hidden)?;
        let answer = canary::ask(cluster).await?;
        let mut checks = vec![configuration(settings), replicas(cluster, &deployment).await?];
        checks.push(webhook(settings, &answer, &registration, checks[1].status));
        checks.extend(registration.flatten().map(|registration| expiry(&registration)));
        let deployment = deployment.flatten();
        checks.extend(version(&answer, deployment.as_ref()));
        checks.extend(expired_exemptions(settings));
        checks.extend(
            (!settings.is_built_in_admission_on())
                .then(|| fine("pod security", "the API server's plugin is off; the webhook enforces the labels")),
        );
        let caveat = |detail: String| {
            ailing("pod security", Condition::Warning, detail, "Review spec.podSecurityAdmission.exemptions")
        };
        checks.extend(settings.admission_caveats().into_iter().map(caveat));
        let (groups, about_groups) = group_health::groups(cluster, settings).await?;
        checks.extend(about_groups);
        checks.extend(audit(settings));

        let observed = settings.0["status"]["observedGeneration"].as_i64();
        let is_behind = matches!(answer, Canary::Answered { generation, .. } if generation < settings.generation());
        let replicas = deployment.as_ref().map(Replicas::of);
        let is_starting = replicas.is_some_and(|it| it.wanted > 0)
            && (observed.is_none() || settings.0["status"]["conditions"][0]["reason"] == "Starting");
        let has_fault = checks.iter().any(|check| check.status == Condition::Fault);
        let provisioning = if settings.operation() == Some(Operation::Deleting) {
            Provisioning::Deleting
        } else if has_fault {
            if is_starting && checks[0].status != Condition::Fault {
                Provisioning::Creating
            } else {
                Provisioning::Failed
            }
        } else if is_behind
            || replicas.is_some_and(|it| !it.are_current)
            || (observed != Some(settings.generation()) && !settings.is_suspended())
        {
            Provisioning::Updating
        } else {
            Provisioning::Succeeded
        };
        Ok(Self { checks, provisioning, groups })
    }

    pub fn faults(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.status == Condition::Fault)
    }
}

fn configuration(settings: &Settings) -> Check {
    let Some(error) = settings.error() else { return fine("configuration", "valid") };
    let fallback = if settings.configuration_in_force().is_some() { "the last valid one is" } else { "nothing is" };
    let cure = format!("Correct it with `kubectl edit deploymentsafeguards default`; until then {fallback} in force");
    ailing("configuration", Condition::Fault, error.to_string(), cure)
}

async fn replicas(cluster: &Cluster, deployment: &Option<Option<Value>>) -> Result<Check, ApiError> {
    let deployment = match deployment {
        Some(Some(deployment)) => deployment,
        Some(None) => {
            return Ok(ailing(
                "replicas",
                Condition::Fault,
                "the Deployment is gone",
                "Run `kubectl safeguards update --upgrade`",
            ));
        }
        None => return Ok(unknown("replicas")),
    };
    let Replicas { wanted, ready, .. } = Replicas::of(deployment);
    let detail = format!("{ready} of {wanted} ready");
    let status = if ready == 0 { Condition::Fault } else { Condition::Warning };
    if wanted == 0 {
        return Ok(ailing("replicas", status, detail, "Run `kubectl safeguards update --replicas 2`"));
    }
    Ok(match diagnose(cluster, deployment).await.tolerate(&[ApiError::FORBIDDEN])?.flatten() {
        Some(obstacle) => ailing("replicas", status, format!("{detail}: {}", obstacle.problem), obstacle.cure),
        None if ready < wanted => {
            ailing("replicas", status, detail, "See `kubectl get pods --namespace safeguards-system`")
        }
        None => fine("replicas", detail),
    })
}

fn webhook(settings: &Settings, answer: &Canary, registration: &Option<Option<Value>>, replicas: Condition) -> Check {
    let fails_closed = registration.iter().flatten().any(registration::fails_closed);
    let cause = if replicas == Condition::Fault { "Bring a replica back" } else { UNREACHABLE_CURE };
    match answer {
        _ if settings.is_suspended() && matches!(registration, Some(Some(_))) => ailing(
            "webhook",
            Condition::Fault,
            "suspended, but still registered",
            "Run `kubectl safeguards update --suspend`",
        ),
        _ if settings.is_suspended() => ailing(
            "webhook",
            Condition::Warning,
            "suspended: nothing is checked",
            "Run `kubectl safeguards update --resume`",
        ),
        Canary::Answered { .. } => fine("webhook", "answers the API server"),
        _ if matches!(registration, Some(None)) => ailing(
            "webhook",
            Condition::Fault,
            "not registered: nothing is checked",
            "A ready replica registers it within seconds",
        ),
        Canary::NotPermitted => unknown("webhook"),
        _ if fails_closed => {
            ailing("webhook", Condition::Fault, "does not answer, and fails closed", format!("{REOPEN}. {cause}"))
        }
        _ => ailing("webhook", Condition::Fault, "does not answer: requests pass unchecked", cause),
    }
}

/// A certificate and its CA expire together, so the registration tells without access to the Secret.
fn expiry(registration: &Value) -> Check {
    let cure = "Delete the Secret safeguards-system/safeguards-tls; a running replica makes a new one";
    let authorities = certificate::parse_base64(registration::ca_bundle(registration));
    let Some((_, end)) = authorities.first().and_then(certificate::validity) else {
        return ailing("certificate", Condition::Fault, "the registration trusts no CA", cure);
    };
    let (left, date) = (end.duration_since(Timestamp::now()), end.strftime("%Y-%m-%d"));
    if left.is_negative() {
        ailing("certificate", Condition::Fault, format!("expired on {date}"), cure)
    } else if left < EXPIRY_WARNING {
        ailing("certificate", Condition::Warning, format!("expires on {date}"), cure)
    } else {
        fine("certificate", format!("valid until {date}"))
    }
}

fn version(answer: &Canary, deployment: Option<&Value>) -> Option<Check> {
    let running =
        if let Canary::Answered { version, .. } = answer { version.clone() } else { Hosting::of(deployment?).version };
    let cure = match super::is_newer(&running, model::VERSION) {
        _ if running == model::VERSION => return Some(fine("version", running)),
        true => "Upgrade this plugin, so that dry-run agrees with the cluster",
        false => "Run `kubectl safeguards update --upgrade`",
    };
    Some(ailing(
        "version",
        Condition::Warning,
        format!("the webhook is {running} and this plugin is {}", model::VERSION),
        cure,
    ))
}

fn audit(settings: &Settings) -> Option<Check> {
    let (audit, interval) = (settings.audit()?, settings.configuration_in_force()?.audit_interval?);
    let Some(time) = audit.time else {
        return Some(ailing("audit", Condition::Warning, "no pass has finished", audit.errors.first()?));
    };
    let age = Timestamp::now().duration_since(time).unsigned_abs();
    let (share, ago) = (&audit.compliance, indicatif::HumanDuration(age));
    let detail = format!("{share} compliant: {} of {} objects, {ago} ago", audit.compliant, audit.judged);
    Some(match audit.errors.first() {
        Some(error) => ailing("audit", Condition::Warning, format!("incomplete; {detail}"), error),
        None if age > interval.saturating_mul(2).saturating_add(LONGEST_AUDIT) && !settings.is_suspended() => {
            ailing("audit", Condition::Warning, format!("out of date; {detail}"), "The webhook's log says why")
        }
        None => fine("audit", detail),
    })
}

fn expired_exemptions(settings: &Settings) -> Vec<Check> {
    let exemptions = settings.configuration_in_force().map(|config| config.spec.exemptions).unwrap_or_default();
    let expired = exemptions.into_iter().filter(|exemption| exemption.has_expired(Timestamp::now()));
    let check = |exemption: admission::config::Exemption| {
        let rules: Vec<&str> = exemption.rules.iter().map(|rule| rule.as_str()).collect();
        let (namespace, end) =
            (exemption.namespace.unwrap_or_else(|| "the cluster".into()), exemption.expires.map(String::from));
        let detail = format!(
            "{} in {namespace} expired on {} ({})",
            rules.join(", "),
            end.unwrap_or_default(),
            exemption.reason
        );
        ailing(
            "exemption",
            Condition::Warning,
            detail,
            "Renew or remove it with `kubectl edit deploymentsafeguards default`",
        )
    };
    expired.map(check).collect()
}
