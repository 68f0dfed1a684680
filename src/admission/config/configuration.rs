//! A checked configuration, compiled for quick answers.

use std::time::Duration;

use model::kind::CustomKind;
use model::pod::ComputeResource;
use model::quantity::Quantity;
use model::text::parse_duration;

use super::exemption::Exemptions;
use super::image_patterns::ImagePatterns;
use super::name_patterns::NamePatterns;
use super::pod_security::{AdmissionSettings, Standards};
use super::{ConfigError, Level, Mode, PssLevel, RuleLevel, Spec};
use crate::UserInfo;
use crate::rule::Rule;

const DEFAULT_AUDIT_INTERVAL: Duration = Duration::from_secs(300);
const MIN_AUDIT_INTERVAL: Duration = Duration::from_secs(5);
pub const AKS_USERS: [&str; 3] = ["aksService", "acsService", "hcpService"];
/// Other platforms' controllers and node bootstrappers whose names do not start with `system:`.
const PLATFORM_USERS: [&str; 5] =
    ["nodeclient", "eks:*", "talos:admin", "k3s-cloud-controller-manager", "rke2-cloud-controller-manager"];
const DEFAULT_MODULES: &str = "ghcr.io/kubewarden/";

#[derive(Debug)]
pub struct Configuration {
    pub spec: Spec,
    pub allowed_images: ImagePatterns,
    pub exemptions: Exemptions,
    /// The configured kinds, and Argo Rollouts.
    pub custom_kinds: Vec<CustomKind>,
    pub admission_defaults: Standards,
    pub allowed_modules: ImagePatterns,
    /// `None` where the background audit is off.
    pub audit_interval: Option<Duration>,
    system: NamePatterns,
    excluded: NamePatterns,
    warned: NamePatterns,
    allowed_users: NamePatterns,
    allowed_groups: NamePatterns,
    /// The rules that have a level of their own.
    rule_levels: Vec<(&'static Rule, RuleLevel)>,
}

impl Configuration {
    /// `rules` are those that the spec may name. The `safeguards` crate has them, and calls this.
    pub fn new(spec: Spec, rules: &[&'static Rule]) -> Result<Self, ConfigError> {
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
            let field = "podSecurityAdmission.exemptions.namespaces";
            let exempt = &settings.exemptions.namespaces;
            namespaces(field, exempt)?;
            if let Some(glob) = exempt.iter().find(|name| super::is_glob(name)) {
                return Err(ConfigError::new(field, format!("{glob:?} is a glob; Kubernetes takes only names here")));
            }
        }
        let mut rule_levels = Vec::new();
        for (name, level) in &spec.rules {
            let rule = Rule::find(name, rules).map_err(|error| ConfigError::new(format!("rules.{name}"), error))?;
            rule_levels.push((rule, *level));
        }
        let config = Self {
            excluded: NamePatterns::of_namespaces(spec.exclusions())
                .map_err(|why| ConfigError::new("excludedNamespaces", why))?,
            warned: namespaces("warnNamespaces", &spec.warn_namespaces)?,
            allowed_images: ImagePatterns::new(spec.allowed_images.iter().map(String::as_str))
                .map_err(|why| ConfigError::new("allowedImages", why))?,
            allowed_modules: ImagePatterns::new(modules.iter().map(|it| it.strip_prefix("registry://").unwrap_or(it)))
                .map_err(|why| ConfigError::new("allowedModules", why))?,
            audit_interval: audit_interval(&spec)?,
            system,
            exemptions: Exemptions::new(&spec.exemptions, rules)?,
            allowed_users: NamePatterns::new(
                AKS_USERS.into_iter().chain(PLATFORM_USERS).chain(spec.allowed_users.iter().map(String::as_str)),
            )
            .map_err(|why| ConfigError::new("allowedUsers", why))?,
            allowed_groups: NamePatterns::new(spec.allowed_groups.iter().map(String::as_str))
                .map_err(|why| ConfigError::new("allowedGroups", why))?,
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
        config.check_resources()?;
        Ok(config)
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.excluded.matches(namespace)
    }

    /// The platform's own namespaces, which policy groups cannot reach either.
    pub fn is_system(&self, namespace: &str) -> bool {
        !namespace.is_empty() && self.system.matches(namespace)
    }

    /// The strictest that any rule can be in a namespace.
    pub fn strictest_level_in(&self, namespace: &str) -> RuleLevel {
        if self.spec.suspended || self.excludes(namespace) {
            RuleLevel::Disabled
        } else if !namespace.is_empty() && self.warned.matches(namespace) {
            RuleLevel::Warn
        } else {
            RuleLevel::Enforce
        }
    }

    pub fn rule_level(&self, rule: &Rule) -> RuleLevel {
        match self.rule_levels.iter().find(|(named, _)| *named == rule) {
            Some((_, level)) => *level,
            None if self.spec.level() == Level::Enforce => RuleLevel::Enforce,
            None => RuleLevel::Warn,
        }
    }

    pub fn enforces_any_rule(&self) -> bool {
        self.spec.level() == Level::Enforce || self.rule_levels.iter().any(|(_, level)| *level == RuleLevel::Enforce)
    }

    pub(crate) fn allows_user(&self, user: UserInfo) -> bool {
        self.allowed_users.matches(user.username) || user.groups.iter().any(|group| self.allowed_groups.matches(group))
    }

    /// A default that is not configured follows a higher minimum up.
    pub fn default_amount(&self, resource: ComputeResource) -> Quantity {
        let of_aks = match resource {
            ComputeResource::Cpu => Quantity::millis(500),
            ComputeResource::Memory => Quantity::mebibytes(2048),
        };
        self.spec.resources.defaults.get(resource).unwrap_or(of_aks.max(self.minimum(resource)))
    }

    /// A minimum that is not configured follows a lower default down.
    pub fn minimum(&self, resource: ComputeResource) -> Quantity {
        let of_aks = match resource {
            ComputeResource::Cpu => Quantity::millis(100),
            ComputeResource::Memory => Quantity::mebibytes(100),
        };
        let settings = &self.spec.resources;
        let unconfigured = settings.defaults.get(resource).map_or(of_aks, |default| default.min(of_aks));
        settings.minimums.get(resource).unwrap_or(unconfigured)
    }

    fn check_resources(&self) -> Result<(), ConfigError> {
        for resource in ComputeResource::ALL {
            let default = self.default_amount(resource);
            let minimum = self.minimum(resource);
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
