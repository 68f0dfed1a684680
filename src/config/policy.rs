//! A checked configuration, compiled for quick answers.

use std::time::Duration;

use super::admission::{AdmissionSettings, Standards};
use super::exemption::Exemptions;
use super::image_patterns::ImagePatterns;
use super::name_patterns::NamePatterns;
use super::sender::Senders;
use super::{ConfigError, Fields, Level, Mode, PssLevel, RuleLevel, Spec};
use crate::model::kind::CustomKind;
use crate::model::pod::Resource;
use crate::model::quantity::Quantity;
use crate::model::rule::Rule;
use crate::model::text::parse_duration;

/// AKS's values, for CPU and for memory.
const DEFAULTS: [Quantity; 2] = [Quantity::millis(500), Quantity::mebibytes(2048)];
const MINIMUMS: [Quantity; 2] = [Quantity::millis(100), Quantity::mebibytes(100)];

const DEFAULT_AUDIT_INTERVAL: Duration = Duration::from_secs(300);
const MIN_AUDIT_INTERVAL: Duration = Duration::from_secs(5);
const DEFAULT_MODULES: &str = "ghcr.io/kubewarden/";

#[derive(Debug)]
pub struct Policy {
    pub spec: Spec,
    pub allowed_images: ImagePatterns,
    pub exemptions: Exemptions,
    pub senders: Senders,
    /// The configured kinds, and Argo Rollouts.
    pub custom_kinds: Vec<CustomKind>,
    pub admission_defaults: Standards,
    pub allowed_modules: ImagePatterns,
    /// `None` where the background audit is off.
    pub audit_interval: Option<Duration>,
    system: NamePatterns,
    excluded: NamePatterns,
    warned: NamePatterns,
    rule_levels: [RuleLevel; Rule::COUNT],
}

impl Policy {
    pub fn from_fields(fields: &Fields) -> Result<Self, ConfigError> {
        Self::new(Spec::from_fields(fields)?)
    }

    pub fn new(spec: Spec) -> Result<Self, ConfigError> {
        if spec.mode == Mode::Automatic {
            check_automatic(&spec)?;
        }
        let namespaces = |field: &str, patterns: &[String]| {
            NamePatterns::of_namespaces(patterns.iter().map(String::as_str)).map_err(|why| ConfigError::new(field, why))
        };
        let system = NamePatterns::of_namespaces(spec.system_exclusions())
            .map_err(|why| ConfigError::new("systemExcludedNamespaces", why))?;
        for (index, registry) in spec.registries.iter().enumerate() {
            registry.check().map_err(|error| error.under(&format!("registries[{index}]")))?;
        }
        let modules = spec.allowed_modules.clone().unwrap_or_else(|| vec![DEFAULT_MODULES.into()]);
        if let Some(settings) = &spec.pod_security_admission {
            let (field, exempt) = ("podSecurityAdmission.exemptions.namespaces", &settings.exemptions.namespaces);
            namespaces(field, exempt)?;
            if let Some(glob) = exempt.iter().find(|name| super::is_glob(name)) {
                return Err(ConfigError::new(field, format!("{glob:?} is a glob; Kubernetes takes only names here")));
            }
        }
        let overall = if spec.level() == Level::Enforce { RuleLevel::Enforce } else { RuleLevel::Warn };
        let mut rule_levels = [overall; Rule::COUNT];
        for (rule, level) in &spec.rules {
            rule_levels[*rule as usize] = *level;
        }
        let policy = Self {
            excluded: NamePatterns::of_namespaces(spec.exclusions())
                .map_err(|why| ConfigError::new("excludedNamespaces", why))?,
            warned: namespaces("warnNamespaces", &spec.warn_namespaces)?,
            allowed_images: ImagePatterns::new(spec.allowed_images.iter().map(String::as_str))
                .map_err(|why| ConfigError::new("allowedImages", why))?,
            allowed_modules: ImagePatterns::new(modules.iter().map(|it| it.strip_prefix("registry://").unwrap_or(it)))
                .map_err(|why| ConfigError::new("allowedModules", why))?,
            audit_interval: audit_interval(&spec)?,
            system,
            exemptions: Exemptions::new(&spec.exemptions)?,
            senders: Senders::new(&spec)?,
            custom_kinds: custom_kinds(&spec)?,
            admission_defaults: spec
                .pod_security_admission
                .as_ref()
                .map(AdmissionSettings::default_standards)
                .transpose()?
                .unwrap_or_default(),
            rule_levels,
            spec,
        };
        policy.check_resources()?;
        Ok(policy)
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.excluded.matches(namespace)
    }

    /// The platform's own namespaces, which policy groups cannot reach either.
    pub fn is_system(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.system.matches(namespace)
    }

    /// The strictest that any rule can be in a namespace.
    pub fn ceiling(&self, namespace: &str) -> RuleLevel {
        if self.spec.suspended || self.excludes(namespace) {
            RuleLevel::Disabled
        } else if !namespace.is_empty() && self.warned.matches(namespace) {
            RuleLevel::Warn
        } else {
            RuleLevel::Enforce
        }
    }

    pub fn rule_level(&self, rule: Rule) -> RuleLevel {
        self.rule_levels[rule as usize]
    }

    pub fn enforces_any(&self, mut among: impl FnMut(Rule) -> bool) -> bool {
        !self.spec.suspended && Rule::all().any(|rule| self.rule_level(rule) == RuleLevel::Enforce && among(rule))
    }

    /// A default that is not configured follows a higher minimum up.
    pub fn default_amount(&self, resource: Resource) -> Quantity {
        self.spec.resources.defaults.get(resource).unwrap_or(DEFAULTS[resource as usize].max(self.minimum(resource)))
    }

    /// A minimum that is not configured follows a lower default down.
    pub fn minimum(&self, resource: Resource) -> Quantity {
        let (settings, built_in) = (&self.spec.resources, MINIMUMS[resource as usize]);
        settings.minimums.get(resource).unwrap_or(settings.defaults.get(resource).unwrap_or(built_in).min(built_in))
    }

    fn check_resources(&self) -> Result<(), ConfigError> {
        for resource in Resource::ALL {
            let (default, minimum) = (self.default_amount(resource), self.minimum(resource));
            let field = format!("resources.defaults.{}", resource.name());
            if !default.is_positive() {
                return Err(ConfigError::new(field, "must be above zero"));
            }
            if default < minimum {
                return Err(ConfigError::new(field, format!("{default} is below the minimum, {minimum}")));
            }
        }
        Ok(())
    }
}

/// The CRD's validation says the same to kubectl.
fn check_automatic(spec: &Spec) -> Result<(), ConfigError> {
    let (field, what) = if spec.level() == Level::Warn {
        ("level", "Warn")
    } else if spec.pss_level() == PssLevel::Privileged {
        ("podSecurityStandardsLevel", "Privileged")
    } else if spec.rules.values().any(|level| *level != RuleLevel::Enforce) {
        ("rules", "a weakened rule")
    } else if !spec.warn_namespaces.is_empty() {
        ("warnNamespaces", "namespaces at Warn")
    } else {
        return Ok(());
    };
    Err(ConfigError::new(field, format!("Automatic mode does not allow {what}; exclude a namespace instead")))
}

fn audit_interval(spec: &Spec) -> Result<Option<Duration>, ConfigError> {
    match spec.audit_interval.as_deref().map_or(Some(DEFAULT_AUDIT_INTERVAL), parse_duration) {
        Some(Duration::ZERO) => Ok(None),
        Some(interval) if interval >= MIN_AUDIT_INTERVAL => Ok(Some(interval)),
        _ => Err(ConfigError::new("auditInterval", "must be a duration of 5s or more, such as 15m, or 0 for no audit")),
    }
}

fn custom_kinds(spec: &Spec) -> Result<Vec<CustomKind>, ConfigError> {
    let is_name =
        |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    for (index, kind) in spec.workload_kinds.iter().enumerate() {
        let checks = [
            (
                "group",
                kind.group.contains('.') && kind.group.split('.').all(is_name),
                "an API group, such as example.com",
            ),
            ("version", kind.version.as_deref().is_none_or(is_name), "a version, such as v1"),
            ("kind", is_name(&kind.kind), "a kind, such as Widget"),
            (
                "resource",
                is_name(&kind.resource) && kind.resource == kind.resource.to_lowercase(),
                "the plural, such as widgets",
            ),
            ("templatePath", kind.template_path.split('.').all(is_name), "a dotted path, such as spec.template"),
        ];
        if let Some((field, _, expected)) = checks.iter().find(|(_, valid, _)| !valid) {
            return Err(ConfigError::new(format!("workloadKinds[{index}].{field}"), format!("must be {expected}")));
        }
    }
    let rollouts = CustomKind {
        group: "argoproj.io".into(),
        version: Some("v1alpha1".into()),
        kind: "Rollout".into(),
        resource: "rollouts".into(),
        template_path: "spec.template".into(),
    };
    let mut kinds = spec.workload_kinds.clone();
    if !kinds.iter().any(|kind| kind.group == rollouts.group && kind.kind == rollouts.kind) {
        kinds.push(rollouts);
    }
    Ok(kinds)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn error(spec: Value) -> String {
        Policy::from_fields(spec.as_object().unwrap()).unwrap_err().to_string()
    }

    #[test]
    fn mistakes_name_their_field_and_their_cure() {
        for (spec, expected) in [
            (json!({"excludedNamespace": []}), r#"no field "excludedNamespace". Did you mean "excludedNamespaces"?"#),
            (json!({"level": "enforce"}), r#"spec.level: must be Warn or Enforce, not "enforce""#),
            (json!({"rules": {"latest": "Warn"}}), r#"Did you mean "latest-tag"?"#),
            (json!({"excludedNamespaces": ["a') || true"]}), "is not a namespace name"),
            (json!({"exemptions": [{"rules": ["probes"], "reason": "x"}]}), "exemptions[0].namespace: probes needs a"),
            (json!({"exemptions": [{"rules": ["probes"], "namespace": "a"}]}), "missing field `reason`"),
            (json!({"exemptions": [{"rules": [], "reason": "x", "expires": "30/06/2027"}]}), "is not a date"),
            (json!({"resources": {"defaults": {"cpu": "1"}, "minimums": {"cpu": 2}}}), "1 is below the minimum, 2"),
            (json!({"resources": {"defaults": {"memory": "2GB"}}}), "resources.defaults.memory: must be a quantity"),
            (json!({"mode": "Automatic", "level": "Warn"}), "Automatic mode does not allow Warn"),
            (json!({"mode": "Automatic", "rules": {"probes": "Disabled"}}), "does not allow a weakened rule"),
        ] {
            assert!(error(spec.clone()).contains(expected), "{}", error(spec));
        }
    }

    #[test]
    fn namespaces_get_their_ceilings() {
        let spec = json!({"excludedNamespaces": ["preview-*", "pr-?-x"], "warnNamespaces": ["staging"]});
        let policy = Policy::from_fields(spec.as_object().unwrap()).unwrap();
        let ceilings =
            ["kube-system", "preview-1", "pr-1-x", "staging", "pr-12-x", ""].map(|name| policy.ceiling(name));
        use RuleLevel::*;
        assert_eq!(ceilings, [Disabled, Disabled, Disabled, Warn, Enforce, Enforce]);
    }
}
