//! A group that has been checked, ready to evaluate once its WebAssembly modules are loaded.

use std::sync::Arc;

use admission::config::{ConfigError, Configuration, drop_nulls};
use admission::matching::ResourceRule;
use admission::rule::CustomRule;
use model::text::{printable, qualified};
use serde_json::Value;

use crate::expression::Expression;
use crate::member::MAX_TIMEOUT_SECONDS;
use crate::{GroupSpec, Member, ModuleError, NAMESPACED_KIND, tenant};

const RESERVED_IN_CEL: [&str; 21] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

/// Where a group comes from, which decides what it may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// A ClusterAdmissionPolicyGroup, or a group in a `policies.yml`.
    Cluster,
    /// An AdmissionPolicyGroup in this namespace. Anyone with rights there may have written it.
    Tenant(String),
    /// A plain policy in a `policies.yml`, held as a group of one. Its responses carry the module's own message.
    Single { may_mutate: bool },
}

pub struct Group {
    pub name: String,
    pub kind: GroupKind,
    pub spec: GroupSpec,
    /// In the order of `spec.policies`.
    pub members: Vec<Member>,
    /// What its findings are reported under.
    pub rule: Arc<CustomRule>,
    pub(crate) expression: Expression,
}

impl Group {
    /// Reads a ClusterAdmissionPolicyGroup, or an AdmissionPolicyGroup that is applied to `namespace`.
    pub fn from_resource(resource: &Value, namespace: &str, config: &Configuration) -> Result<Self, ConfigError> {
        let name = resource["metadata"]["name"].as_str().or(resource["metadata"]["generateName"].as_str());
        let kind =
            if resource["kind"] == NAMESPACED_KIND { GroupKind::Tenant(namespace.into()) } else { GroupKind::Cluster };
        let spec = Self::read_spec(&resource["spec"])?;
        if kind != GroupKind::Cluster {
            tenant::check_spec(&spec, resource["spec"].to_string().len())?;
        }
        let group = Self::new(name.unwrap_or_default(), kind, spec)?;
        group.check_rules()?;
        if group.tenant().is_some() {
            tenant::check_modules(&group.members, config)?;
        }
        Ok(group)
    }

    /// A key with nothing after it counts as absent, as it does in the API server, except inside settings.
    pub fn read_spec(written: &Value) -> Result<GroupSpec, ConfigError> {
        let mut fields = written.as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null());
        for (key, value) in &mut fields {
            if key == "policies"
                && let Some(members) = value.as_object_mut()
            {
                for member in members.values_mut().filter_map(Value::as_object_mut) {
                    member.retain(|_, value| !value.is_null());
                }
            } else {
                drop_nulls(value);
            }
        }
        serde_path_to_error::deserialize(&fields).map_err(ConfigError::from_serde)
    }

    pub fn new(name: &str, kind: GroupKind, spec: GroupSpec) -> Result<Self, ConfigError> {
        if spec.policies.is_empty() {
            return Err(ConfigError::new("policies", "a group needs at least one member"));
        }
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&spec.timeout_seconds) {
            return Err(ConfigError::new("timeoutSeconds", format!("must be from 1 to {MAX_TIMEOUT_SECONDS}")));
        }
        let mut members = Vec::new();
        for (name, member) in &spec.policies {
            let field = format!("policies.{name}");
            check_member_name(name, &field)?;
            members.push(Member::new(name, member).map_err(|error| error.under(&field))?);
        }
        let names: Vec<&str> = spec.policies.keys().map(String::as_str).collect();
        let expression =
            Expression::parse(&spec.expression, &names).map_err(|problem| ConfigError::new("expression", problem))?;
        if spec.message.is_none() && !matches!(kind, GroupKind::Single { .. }) {
            return Err(ConfigError::new("message", "is required: say why the group refuses an object"));
        }
        let rule = Arc::new(CustomRule {
            name: ["group/", &printable(name)].concat(),
            heading: "Policy groups",
            summary: "A policy group's expression holds",
            remedy: "Change the object until the group's expression holds, or ask the group's owner.",
        });
        Ok(Self { name: name.into(), kind, spec, members, rule, expression })
    }

    fn check_rules(&self) -> Result<(), ConfigError> {
        if self.spec.rules.is_empty() {
            return Err(ConfigError::new("rules", "a group needs at least one rule, to say what it judges"));
        }
        for (index, rule) in self.spec.rules.iter().enumerate() {
            if let Some(list) = first_blank_list(rule) {
                let field = format!("rules[{index}].{list}");
                return Err(ConfigError::new(field, "needs a value, and none that is blank"));
            }
        }
        Ok(())
    }

    /// The namespace of a namespaced group.
    pub fn tenant(&self) -> Option<&str> {
        if let GroupKind::Tenant(namespace) = &self.kind { Some(namespace) } else { None }
    }

    /// `NAME`, or `NAMESPACE/NAME`.
    pub fn key(&self) -> String {
        qualified(self.tenant().unwrap_or_default(), &self.name)
    }

    pub(crate) fn may_mutate(&self) -> bool {
        self.kind == GroupKind::Single { may_mutate: true }
    }

    /// The error of the first member whose module is not loaded.
    pub fn load_error(&self) -> Option<ConfigError> {
        self.members.iter().find_map(|member| {
            let error = member.load_error()?;
            Some(ConfigError::new(format!("policies.{}", member.name), error))
        })
    }

    /// Whether a module has called its settings invalid. Loading the group again cannot help then.
    pub fn has_refused_settings(&self) -> bool {
        self.members.iter().any(|member| matches!(member.load_error(), Some(ModuleError::SettingsRefused(_))))
    }
}

/// Names the first of a rule's lists that is empty or has a blank entry. In `apiGroups`, "" is the core group.
fn first_blank_list(rule: &ResourceRule) -> Option<&'static str> {
    let is_blank = |names: &[String]| names.is_empty() || names.iter().any(String::is_empty);
    if rule.api_groups.is_empty() {
        Some("apiGroups")
    } else if is_blank(&rule.api_versions) {
        Some("apiVersions")
    } else if is_blank(&rule.resources) {
        Some("resources")
    } else if rule.operations.is_empty() {
        Some("operations")
    } else {
        None
    }
}

fn check_member_name(name: &str, field: &str) -> Result<(), ConfigError> {
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_identifier {
        let problem = "the name must match [_a-zA-Z][_a-zA-Z0-9]*, so that the expression can call it";
        return Err(ConfigError::new(field, problem));
    }
    if RESERVED_IN_CEL.contains(&name) {
        return Err(ConfigError::new(field, "the name is a reserved word in CEL"));
    }
    Ok(())
}
