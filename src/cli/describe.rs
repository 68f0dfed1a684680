//! Prints an installation: as a table, or in the shape of `az aks safeguards show`.

use admission::config::{self, Level, RuleLevel, Spec};
use cluster::{AuditStatus, DeploymentSafeguards};
use install::check::{Check, CheckStatus};
use install::group_health::GroupState;
use install::health::Provisioning;
use model::text::{counted, qualified};
use report::plain_table;
use serde_json::{Value, json};

use super::output::Output;
use super::{Exit, terminal};

/// The configuration that is in force, which is the last valid one while the stored one is not.
pub fn spec_in_force(settings: &DeploymentSafeguards) -> Spec {
    settings
        .configuration_in_force()
        .map(|config| config.spec)
        .or_else(|| Spec::from_fields(&settings.fields()).ok())
        .unwrap_or_default()
}

pub fn as_data(spec: &Spec, provisioning: Provisioning) -> Value {
    let mut properties = json!(spec);
    properties["level"] = json!(spec.level());
    properties["podSecurityStandardsLevel"] = json!(spec.pss_level());
    properties["systemExcludedNamespaces"] = spec.system_exclusions().collect();
    properties["provisioningState"] = json!(provisioning);
    json!({"name": config::NAME, "properties": properties})
}

/// After `create` or `update`. `pending` is the state of a change that was not waited for.
pub fn print_change(
    settings: &DeploymentSafeguards,
    has_waited: bool,
    pending: Provisioning,
    output: &Output,
) -> anyhow::Result<Exit> {
    let spec = spec_in_force(settings);
    let provisioning = if has_waited { Provisioning::Succeeded } else { pending };
    let enforced = spec.rules.iter().filter(|(_, level)| **level == RuleLevel::Enforce && spec.level() == Level::Warn);
    for (rule, _) in enforced {
        terminal::note(&format!("{rule} stays enforced at Warn; --rule {rule}=Default ends that"))
    }
    for caveat in settings.admission_caveats().iter() {
        terminal::warning(caveat);
    }
    output.print(&as_data(&spec, provisioning), || as_table(&spec, provisioning))?;
    Ok(Exit::Success)
}

pub fn as_table(spec: &Spec, provisioning: Provisioning) -> String {
    let or = |names: &[String], otherwise: &str| if names.is_empty() { otherwise.into() } else { names.join(", ") };
    let rules: Vec<String> = spec.rules.iter().map(|(rule, level)| format!("{rule}={level:?}")).collect();
    let kinds: Vec<String> =
        spec.workload_kinds.iter().map(|kind| format!("{}.{}", kind.resource, kind.group)).collect();
    let defaults: Vec<String> = spec
        .pod_security_admission
        .iter()
        .flat_map(|it| &it.defaults)
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let rows = [
        ("Level", format!("{:?}{}", spec.level(), if spec.suspended { " (suspended)" } else { "" })),
        ("Mode", format!("{:?}", spec.mode)),
        ("Pod Security", format!("{:?}, {}", spec.pss_level(), spec.pod_security_standards_version)),
        ("Label defaults", or(&defaults, "")),
        ("Excluded namespaces", or(&spec.excluded_namespaces, "none")),
        ("System namespaces", spec.system_exclusions().collect::<Vec<&str>>().join(", ")),
        ("Namespaces at Warn", or(&spec.warn_namespaces, "")),
        ("Allowed images", or(&spec.allowed_images, "any")),
        ("Rules", or(&rules, "")),
        (
            "Exemptions",
            if spec.exemptions.is_empty() { String::new() } else { counted(spec.exemptions.len(), "exemption") },
        ),
        ("Existing violations", if spec.allow_existing_violations { "allowed" } else { "" }.into()),
        ("Custom kinds", or(&kinds, "")),
        ("Tenants' modules", spec.allowed_modules.as_ref().map(|modules| or(modules, "none")).unwrap_or_default()),
        ("Registries", or(&spec.registries.iter().map(|it| it.host.clone()).collect::<Vec<String>>(), "")),
        ("Audit interval", spec.audit_interval.clone().unwrap_or_default()),
        ("Failure policy", format!("{:?}", spec.failure_policy)),
        ("State", format!("{provisioning:?}")),
    ];
    plain_table(
        ["", ""],
        rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| [name.into(), wrap(&value, 25)]),
    )
}

pub fn checks_table(checks: &[Check]) -> String {
    let row = |check: &Check| {
        let status = match check.status {
            CheckStatus::Ok => "ok",
            CheckStatus::Unknown => "unknown",
            CheckStatus::Warning => "warning",
            CheckStatus::Fault => "FAULT",
        };
        let lines = [Some(&check.detail), check.hint.as_ref()].into_iter().flatten().map(|line| wrap(line, 29));
        [check.name.into(), status.into(), lines.collect::<Vec<String>>().join("\n")]
    };
    plain_table(["CHECK", "STATUS", "DETAIL"], checks.iter().map(row))
}

pub fn groups_table(groups: &[GroupState]) -> String {
    let names: Vec<String> = groups.iter().map(|group| qualified(&group.namespace, &group.name)).collect();
    let margin = names.iter().map(String::len).max().unwrap_or_default().clamp(12, 24) + 23;
    let row = |(group, name): (&GroupState, String)| {
        [name, group.mode.clone(), group.status.into(), wrap(&group.message, margin)]
    };
    plain_table(["POLICY GROUP", "MODE", "STATUS", "DETAIL"], groups.iter().zip(names).map(row))
}

pub fn audit_table(audit: &AuditStatus) -> String {
    let margin = audit.objects.iter().map(|it| it.object.len()).max().unwrap_or_default().max(14) + 3;
    let rows = audit.objects.iter().map(|it| [it.object.clone(), wrap(&it.rules.join(", "), margin)]);
    let rest = (audit.judged - audit.compliant).saturating_sub(audit.objects.len());
    let more = (rest > 0).then(|| format!("\n... and {rest} more; `kubectl safeguards audit` has them all"));
    plain_table(["FAILING OBJECT", "RULES"], rows) + &more.unwrap_or_default()
}

/// Only for a terminal, so that a script can still search each line.
fn wrap(text: &str, margin: usize) -> String {
    if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        model::text::wrap(text, terminal::width().saturating_sub(margin).max(20))
    } else {
        text.into()
    }
}
