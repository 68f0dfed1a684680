//! A group that has been checked, ready to evaluate once its WebAssembly modules are loaded.

use std::sync::Arc;

use admission::config::{ConfigError, Configuration, drop_nulls};
use admission::rule::CustomRule;
use model::text::{printable, qualified};
use serde_json::Value;

use super::expression::Expression;
use super::member::MAX_SECONDS;
use super::{GroupSpec, Member, MemberSpec, Module, ModuleError, NAMESPACED_KIND, tenant};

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

/// Who stands behind a group, which decides what it may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupKind {
    Cluster,
    /// Anyone with rights in this namespace.
    Tenant(String),
    /// Not a group, but one policy in a `policies.yml`, which answers in its own words.
    Single {
        may_mutate: bool,
    },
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
    /// From a resource of either kind. `namespace` is where a namespaced one lands.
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
            match value.as_object_mut().filter(|_| key == "policies") {
                Some(members) => members
                    .values_mut()
                    .filter_map(Value::as_object_mut)
                    .for_each(|member| member.retain(|_, value| !value.is_null())),
                None => drop_nulls(value),
            }
        }
        serde_path_to_error::deserialize(&fields).map_err(ConfigError::from_serde)
    }

    pub fn new(name: &str, kind: GroupKind, spec: GroupSpec) -> Result<Self, ConfigError> {
        if spec.policies.is_empty() {
            return Err(ConfigError::new("policies", "a group needs at least one member"));
        }
        let member = |(name, spec): (&String, &MemberSpec)| {
            let field = format!("policies.{name}");
            check_member_name(name).map_err(|problem| ConfigError::new(&field, problem))?;
            Member::new(name, spec).map_err(|error| error.under(&field))
        };
        let members: Vec<Member> = spec.policies.iter().map(member).collect::<Result<_, _>>()?;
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
            let is_blank = |names: &[String]| names.is_empty() || names.iter().any(String::is_empty);
            let lists = [
                ("apiGroups", rule.api_groups.is_empty()),
                ("apiVersions", is_blank(&rule.api_versions)),
                ("resources", is_blank(&rule.resources)),
                ("operations", rule.operations.is_empty()),
            ];
            if let Some((list, _)) = lists.iter().find(|(_, is_missing)| *is_missing) {
                return Err(ConfigError::new(
                    format!("rules[{index}].{list}"),
                    "needs a value, and none that is blank",
                ));
            }
        }
        match self.spec.timeout_seconds {
            1..=MAX_SECONDS => Ok(()),
            _ => Err(ConfigError::new("timeoutSeconds", format!("must be from 1 to {MAX_SECONDS}"))),
        }
    }

    pub fn tenant(&self) -> Option<&str> {
        if let GroupKind::Tenant(namespace) = &self.kind { Some(namespace) } else { None }
    }

    /// `NAME`, or `NAMESPACE/NAME`.
    pub fn key(&self) -> String {
        qualified(self.tenant().unwrap_or_default(), &self.name)
    }

    pub fn may_mutate(&self) -> bool {
        self.kind == GroupKind::Single { may_mutate: true }
    }

    /// The first member whose module could not be loaded.
    pub fn load_error(&self) -> Option<ConfigError> {
        self.members.iter().find_map(|member| match &member.module {
            Module::Wasm { program: Err(reason), .. } => {
                Some(ConfigError::new(format!("policies.{}", member.name), reason))
            }
            _ => None,
        })
    }

    /// Whether a module has called its settings invalid. Loading the group again cannot help then.
    pub fn has_refused_settings(&self) -> bool {
        self.members
            .iter()
            .any(|member| matches!(member.module, Module::Wasm { program: Err(ModuleError::SettingsRefused(_)), .. }))
    }
}

fn check_member_name(name: &str) -> Result<(), &'static str> {
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match is_identifier {
        true if RESERVED_IN_CEL.contains(&name) => Err("the name is a reserved word in CEL"),
        true => Ok(()),
        false => Err("the name must match [_a-zA-Z][_a-zA-Z0-9]*, so that the expression can call it"),
    }
}
