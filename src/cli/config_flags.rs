//! The configuration flags of `create`, `update`, `dry-run`, `render` and `serve`.

use std::path::{Path, PathBuf};

use admission::config::{
    ALWAYS_EXCLUDED, FailurePolicy, Fields, InvalidVersion, Level, Mode, PssLevel, PssVersion, RuleLevel,
};
use admission::rule::Rule;
use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use cluster::{items, text};
use serde_json::{Value, json};
use source::{ADMISSION_FIELD, read_admission_configuration, read_configuration, read_trust_root};

use super::explain::find_explained;

const EXCLUDED: &str = "excludedNamespaces";
pub const SYSTEM_EXCLUDED: &str = "systemExcludedNamespaces";

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Configuration")]
pub struct ConfigFlags {
    /// Warn only warns. Enforce repairs what it can and denies the rest
    #[arg(long, ignore_case = true)]
    pub level: Option<Level>,
    /// The Pod Security Standard [default: Privileged]
    #[arg(long, ignore_case = true, value_name = "LEVEL")]
    pss_level: Option<PssLevel>,
    /// The Kubernetes release of that standard, such as v1.34 [default: latest]
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    pss_version: Option<PssVersion>,
    /// Namespaces, or globs, that get no warning, mutation or denial. Replaces the list; "" clears it
    #[arg(long, visible_alias = "excluded-namespaces", num_args = 1.., value_name = "NAME")]
    pub excluded_ns: Option<Vec<String>>,
    /// Add to the excluded namespaces
    #[arg(long, num_args = 1.., value_name = "NAME")]
    pub add_excluded_ns: Vec<String>,
    /// Remove from the excluded namespaces, the platform's too
    #[arg(long, num_args = 1.., value_name = "NAME")]
    remove_excluded_ns: Vec<String>,
    /// The platform's namespaces to exclude [default on create: the well-known ones that exist]
    #[arg(long, num_args = 1.., value_name = "NAME")]
    system_excluded_ns: Option<Vec<String>>,
    /// Namespaces, or globs, that stay at Warn under Enforce. Replaces the list
    #[arg(long, num_args = 1.., value_name = "NAME")]
    warn_ns: Option<Vec<String>>,
    /// Registries, repositories or globs that images must match. Replaces the list [default: any image]
    #[arg(long, num_args = 1.., value_name = "PATTERN")]
    allowed_images: Option<Vec<String>>,
    /// One rule's level: Warn, Enforce, Disabled, or Default to follow --level. Can be repeated
    #[arg(long, value_name = "RULE=LEVEL", value_delimiter = ',', value_parser = parse_rule)]
    rule: Vec<RuleFlag>,
    /// Automatic defaults to Enforce and Baseline, and can never be weakened [default: Standard]
    #[arg(long, ignore_case = true)]
    mode: Option<Mode>,
    /// What the API server does while the webhook is down [default: Ignore]
    #[arg(long, ignore_case = true, value_name = "POLICY")]
    failure_policy: Option<FailurePolicy>,
    /// The pause between the webhook's own audits, such as 15m; 0 turns them off [default: 5m]
    #[arg(long, value_name = "DURATION")]
    audit_interval: Option<String>,
    /// Defaults and exemptions for Pod Security Admission, as a PodSecurityConfiguration. "" removes them
    #[arg(long, value_name = "FILE")]
    pod_security_config: Option<std::ffi::OsString>,
    /// A Sigstore trusted_root.json, for policy groups' keyless signatures. "" goes back to the public one
    #[arg(long, value_name = "FILE")]
    trust_root: Option<std::ffi::OsString>,
    /// A DeploymentSafeguards file. Flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[arg(skip)]
    pub suspended: Option<bool>,
    #[arg(skip)]
    from_file: Fields,
}

fn parse_version(text: &str) -> Result<PssVersion, InvalidVersion> {
    let text = text.to_ascii_lowercase();
    if text.starts_with('1') { format!("v{text}") } else { text }.parse()
}

#[derive(Clone)]
pub enum RuleFlag {
    /// `None` follows `--level`.
    Level(&'static Rule, Option<RuleLevel>),
    /// For `audit`: count only this.
    Only(String),
}

pub fn parse_rule_or_name(text: &str) -> anyhow::Result<RuleFlag> {
    match text.trim() {
        setting if setting.contains('=') => parse_rule(setting),
        name if name.starts_with("group/") => Ok(RuleFlag::Only(name.into())),
        name => Ok(RuleFlag::Only(find_explained(name)?.name.into())),
    }
}

fn parse_rule(text: &str) -> anyhow::Result<RuleFlag> {
    let (rule, level) = text.split_once('=').context("write RULE=LEVEL, such as probes=Warn")?;
    let parsed = RuleLevel::from_str(level, true).ok();
    if parsed.is_none() && !level.eq_ignore_ascii_case("default") {
        bail!("the level must be Warn, Enforce, Disabled or Default, not {level:?}");
    }
    Ok(RuleFlag::Level(Rule::find(rule.trim(), safeguards::all_rules())?, parsed))
}

/// `A B`, `A,B` and az's `[A,B]`. `""`, `[]` and `null` are the empty list.
fn list(words: &[String]) -> Vec<String> {
    let joined = words.join(" ");
    let joined = joined.trim();
    let inner = joined.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(joined);
    // A comma between braces belongs to a glob.
    let mut braces = 0_usize;
    let is_separator = |c: char| {
        braces = (braces + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
        c.is_whitespace() || (c == ',' && braces == 0)
    };
    let mut names: Vec<String> = Vec::new();
    for name in inner.split(is_separator).map(|name| name.trim_matches(['"', '\''])).filter(|name| !name.is_empty()) {
        if joined != "null" && !names.iter().any(|seen| seen == name) {
            names.push(name.into());
        }
    }
    names
}

fn names(fields: &Fields, key: &str) -> Vec<String> {
    fields.get(key).map(items).unwrap_or_default().iter().map(|name| text(name).into()).collect()
}

impl ConfigFlags {
    /// Reads the files, once: they may be pipes.
    pub fn load(mut self) -> anyhow::Result<Self> {
        self.from_file = self.config.as_deref().map(read_configuration).transpose()?.unwrap_or_default();
        if let Some(file) = &self.pod_security_config {
            let settings = if file.is_empty() { Value::Null } else { read_admission_configuration(file.as_ref())? };
            self.from_file.insert(ADMISSION_FIELD.into(), settings);
        }
        if let Some(file) = &self.trust_root {
            let root = if file.is_empty() { Value::Null } else { read_trust_root(file.as_ref())?.into() };
            self.from_file.insert("sigstoreTrustRoot".into(), root);
        }
        Ok(self)
    }

    /// `base`, overlaid with the fields that the file names and then with the flags.
    pub fn apply(&self, base: &Fields) -> anyhow::Result<Fields> {
        let mut named = self.from_file.clone();
        let listed = |words: &Option<Vec<String>>| json!(words.as_deref().map(list));
        let flags = [
            ("level", json!(self.level)),
            ("mode", json!(self.mode)),
            ("podSecurityStandardsLevel", json!(self.pss_level)),
            ("podSecurityStandardsVersion", json!(self.pss_version)),
            (EXCLUDED, listed(&self.excluded_ns)),
            (SYSTEM_EXCLUDED, listed(&self.system_excluded_ns)),
            ("warnNamespaces", listed(&self.warn_ns)),
            ("allowedImages", listed(&self.allowed_images)),
            ("failurePolicy", json!(self.failure_policy)),
            ("auditInterval", json!(self.audit_interval)),
            ("suspended", json!(self.suspended)),
        ];
        named.extend(flags.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)));
        let is_automatic = |fields: &Fields| fields.get("mode").is_some_and(|mode| mode == "Automatic");
        let mut fields = base.clone();
        if is_automatic(&named) && !is_automatic(base) {
            fields.insert("level".into(), json!(Level::Enforce));
            if base.get("podSecurityStandardsLevel").is_none_or(|level| level == "Privileged") {
                fields.insert("podSecurityStandardsLevel".into(), json!(PssLevel::Baseline));
            }
        }
        fields.extend(named);
        fields.retain(|_, value| !value.is_null());
        ensure!(is_automatic(&fields) || !is_automatic(base), "Automatic mode does not allow a return to Standard");
        self.edit_rules(&mut fields);
        self.edit_exclusions(&mut fields)?;
        Ok(fields)
    }

    fn edit_rules(&self, fields: &mut Fields) {
        for flag in &self.rule {
            let RuleFlag::Level(rule, level) = flag else { continue };
            let Value::Object(rules) = fields.entry("rules").or_insert(json!({})) else { return };
            rules.retain(|name, _| !name.eq_ignore_ascii_case(rule.name));
            rules.extend(level.map(|level| (rule.name.into(), json!(level))));
        }
    }

    fn edit_exclusions(&self, fields: &mut Fields) -> anyhow::Result<()> {
        if !self.add_excluded_ns.is_empty() {
            fields
                .insert(EXCLUDED.into(), json!(list(&[names(fields, EXCLUDED), list(&self.add_excluded_ns)].concat())));
        }
        for removed in self.removed_namespaces() {
            ensure!(
                !ALWAYS_EXCLUDED.contains(&removed.as_str()),
                "{removed} is always excluded, so that the cluster can repair itself"
            );
            for key in [EXCLUDED, SYSTEM_EXCLUDED] {
                if let Some(list) = fields.get_mut(key).and_then(Value::as_array_mut) {
                    list.retain(|name| *name != *removed);
                }
            }
        }
        Ok(())
    }

    pub fn only_rules(&self) -> Vec<String> {
        self.rule
            .iter()
            .filter_map(|flag| if let RuleFlag::Only(name) = flag { Some(name.clone()) } else { None })
            .collect()
    }

    pub fn removed_namespaces(&self) -> Vec<String> {
        list(&self.remove_excluded_ns)
    }

    /// The namespaces that this call names, for noticing a typing mistake.
    pub fn named_namespaces(&self) -> Vec<String> {
        let flags = [self.excluded_ns.as_deref(), Some(&self.add_excluded_ns), self.warn_ns.as_deref()];
        flags.into_iter().flatten().flat_map(list).chain(names(&self.from_file, EXCLUDED)).collect()
    }

    pub fn names_exclusions(&self) -> bool {
        self.excluded_ns.is_some() || !self.add_excluded_ns.is_empty() || self.from_file.contains_key(EXCLUDED)
    }

    /// A list flag takes every word after it, and would swallow a path. `has_input` is whether any was left.
    pub fn refuse_paths(&self, has_input: bool) -> anyhow::Result<()> {
        let lists = [
            ("--excluded-ns", self.excluded_ns.as_deref()),
            ("--add-excluded-ns", Some(&self.add_excluded_ns)),
            ("--remove-excluded-ns", Some(&self.remove_excluded_ns)),
            ("--system-excluded-ns", self.system_excluded_ns.as_deref()),
            ("--warn-ns", self.warn_ns.as_deref()),
            ("--allowed-images", self.allowed_images.as_deref()),
        ];
        for (flag, words) in lists {
            let is_path = |(index, word): &(usize, &String)| {
                let has_extension =
                    [".yaml", ".yml", ".json"].iter().any(|extension| word.to_ascii_lowercase().ends_with(extension));
                let exists = Path::new(word).exists() && (word.contains('/') || (!has_input && *index > 0));
                has_extension || exists || *word == "-" || word.starts_with(['.', '/'])
            };
            if let Some((_, word)) = words.unwrap_or_default().iter().enumerate().find(is_path) {
                bail!("{flag} takes every word after it, and {word:?} looks like a path. Use -f {word}");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_in_every_form() {
        let read = |words: &[&str]| list(&words.iter().map(ToString::to_string).collect::<Vec<_>>());
        for words in
            [&["a", "b-*"][..], &["a,b-*"], &["[a,b-*]"], &["[a,", "b-*]"], &[r#"["a", "b-*"]"#], &["a", "b-*", "a"]]
        {
            assert_eq!(read(words), ["a", "b-*"]);
        }
        for words in [&[""], &["[]"], &["null"]] {
            assert!(read(words).is_empty());
        }
        assert_eq!(read(&["reg.io/{a,b},c"]), ["reg.io/{a,b}", "c"]);
    }
}
