//! The checks' findings in Kubernetes' words, to the letter. It decides nothing: a Pod violates where a check says so.

use std::collections::{BTreeSet, HashSet};

use super::Scope;
use crate::model::finding::Finding;
use crate::model::path::{FieldPath, Segment};
use crate::model::pod::{Member, Pod};
use crate::model::rule::Rule;

#[derive(Clone, Debug)]
pub struct Violation<'a> {
    /// Each reason with its detail.
    parts: Vec<(&'static str, String)>,
    /// The first offending field.
    pub path: FieldPath<'a>,
    pub remedy: String,
}

impl Violation<'_> {
    pub fn reasons(&self) -> String {
        self.parts.iter().map(|(reason, _)| *reason).collect::<Vec<&str>>().join(", ")
    }

    pub fn details(&self) -> String {
        self.parts.iter().map(|(reason, detail)| format!("{reason} ({detail})")).collect::<Vec<String>>().join(", ")
    }
}

pub fn violation<'a>(scope: &Scope<'_, 'a>) -> Option<Violation<'a>> {
    let mut findings = Vec::new();
    super::check(scope, |_| true, &mut findings);
    if scope.restricted_since(0) {
        findings
            .iter_mut()
            .filter(|finding| finding.rule == Rule::HostPath)
            .for_each(|finding| finding.rule = Rule::VolumeTypes);
    }
    findings.sort_by_key(|finding| (place(finding.rule, scope), volume_index(finding)));
    let mut remedies: Vec<&str> = findings.iter().map(|finding| finding.remedy.as_ref()).collect();
    remedies.dedup();
    let parts = findings
        .chunk_by(|a, b| a.rule == b.rule)
        .map(|group| describe(&Group(group.iter().collect()), scope))
        .collect();
    Some(Violation { parts, path: findings.first()?.path.clone(), remedy: remedies.join(" ") })
}

/// Kubernetes lists the baseline checks first, less those that a restricted one replaces.
fn place(rule: Rule, scope: &Scope) -> usize {
    let restricted = [
        (Rule::PrivilegeEscalation, 0),
        (Rule::Capabilities, 22),
        (Rule::ProcMount, 35),
        (Rule::VolumeTypes, 0),
        (Rule::RunAsNonRoot, 0),
        (Rule::RunAsUser, 0),
        (Rule::Seccomp, 19),
    ];
    let position = restricted.iter().position(|(listed, minor)| *listed == rule && scope.restricted_since(*minor));
    position.map_or(rule as usize, |position| Rule::COUNT + position)
}

fn volume_index(finding: &Finding) -> usize {
    match finding.path.segments() {
        [.., Segment::Key("volumes"), Segment::Index(index), _] => *index,
        _ => 0,
    }
}

fn describe(group: &Group, scope: &Scope) -> (&'static str, String) {
    let (pod, rule) = (scope.pod, group.0[0].rule);
    let (set, unset) = (group.only(|finding| finding.value.is_some()), group.only(|finding| finding.value.is_none()));
    let must_not_set = |group: &Group, what: &str| format!("{} must not set {what}", group.setters(pod));
    match rule {
        Rule::AppArmor => apparmor(group, scope),
        Rule::Capabilities => {
            let dropping = format!(r#"{} must set securityContext.capabilities.drop=["ALL"]"#, unset.setters(pod));
            let adding = format!(
                "{} must not include {} in securityContext.capabilities.add",
                set.setters(pod),
                quoted(set.values())
            );
            let details: Vec<String> = [(unset, dropping), (set, adding)]
                .into_iter()
                .filter(|(it, _)| !it.0.is_empty())
                .map(|(_, text)| text)
                .collect();
            (
                if scope.restricted_since(22) { "unrestricted capabilities" } else { "non-default capabilities" },
                details.join("; "),
            )
        }
        Rule::HostNamespaces => {
            ("host namespaces", joined(group.0.iter().map(|finding| format!("{}=true", finding.path.last_key()))))
        }
        Rule::HostPath => {
            ("hostPath volumes", named("volume", group.0.iter().map(|finding| finding.subject).collect()))
        }
        Rule::HostPorts => (
            "hostPort",
            using("container", group.containers(pod), "hostPort", group.values().len(), &joined(group.values())),
        ),
        Rule::HostProbes => {
            let (reason, mut names) = ("probe or lifecycle host", group.containers(pod));
            names.sort_unstable();
            (reason, using("container", names, reason, group.values().len(), &quoted(group.values())))
        }
        Rule::Privileged => ("privileged", must_not_set(group, "securityContext.privileged=true")),
        Rule::ProcMount => {
            ("procMount", must_not_set(group, &format!("securityContext.procMount to {}", quoted(group.values()))))
        }
        Rule::SeLinux => {
            let of = |field: &str| group.only(|finding| finding.path.last_key() == field);
            let types = Some(Vec::from_iter(of("type").values()))
                .filter(|types| !types.is_empty())
                .map(|types| named("type", types));
            let others = ["user", "role"]
                .into_iter()
                .filter(|field| !of(field).0.is_empty())
                .map(|field| format!("{field} may not be set"));
            let faults: Vec<String> = types.into_iter().chain(others).collect();
            (
                "seLinuxOptions",
                format!("{} set forbidden securityContext.seLinuxOptions: {}", group.setters(pod), faults.join("; ")),
            )
        }
        Rule::Seccomp if !scope.since(19) => (
            "seccompProfile",
            format!("forbidden {} {}", plural("annotation", group.0.len()), joined(group.annotations())),
        ),
        Rule::Seccomp if set.0.is_empty() => {
            let what = r#"securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost""#;
            ("seccompProfile", format!("pod or {} must set {what}", unset.setters(pod)))
        }
        Rule::Seccomp => (
            "seccompProfile",
            must_not_set(&set, &format!("securityContext.seccompProfile.type to {}", quoted(set.values()))),
        ),
        Rule::Sysctls => ("forbidden sysctls", joined(group.0.iter().filter_map(|finding| finding.value.as_deref()))),
        Rule::HostProcess => ("hostProcess", must_not_set(group, "securityContext.windowsOptions.hostProcess=true")),
        Rule::PrivilegeEscalation => (
            "allowPrivilegeEscalation != false",
            format!("{} must set securityContext.allowPrivilegeEscalation=false", group.setters(pod)),
        ),
        Rule::VolumeTypes => {
            let types: BTreeSet<&str> = group.0.iter().map(|finding| finding.path.last_key()).collect();
            let names = group.0.iter().map(|finding| finding.subject).collect();
            ("restricted volume types", using("volume", names, "restricted volume type", types.len(), &quoted(types)))
        }
        Rule::RunAsNonRoot if set.0.is_empty() => (
            "runAsNonRoot != true",
            format!("pod or {} must set securityContext.runAsNonRoot=true", unset.setters(pod)),
        ),
        Rule::RunAsNonRoot => ("runAsNonRoot != true", must_not_set(&set, "securityContext.runAsNonRoot=false")),
        _ => ("runAsUser=0", must_not_set(group, "runAsUser=0")),
    }
}

fn apparmor(group: &Group, scope: &Scope) -> (&'static str, String) {
    let is_annotation = |finding: &Finding| finding.path.passes_through("annotations");
    let (annotations, fields) = (group.only(is_annotation), group.only(|finding| !is_annotation(finding)));
    // The API server copies a new Linux Pod's annotation into its container, unless a field already says the same.
    let pod_is_unconfined =
        scope.pod.spec.security.apparmor.as_ref().is_some_and(|profile| profile.kind == "Unconfined");
    let unset: HashSet<&str> =
        scope.pod.containers().filter(|it| it.security.apparmor.is_none()).map(|it| it.name).collect();
    let copied = annotations.only(|finding| {
        scope.as_pod
            && scope.pod.spec.os.name != "windows"
            && !pod_is_unconfined
            && finding.value.as_deref() == Some("unconfined")
            && finding.container.is_some_and(|container| unset.contains(container.name))
    });
    let types: BTreeSet<&str> = fields.values().into_iter().chain(copied.0.first().map(|_| "Unconfined")).collect();
    let values: Vec<String> = types.into_iter().map(String::from).chain(annotations.annotations()).collect();
    let setters = [Group([fields.0, copied.0].concat()).setters(scope.pod), plural("annotation", annotations.0.len())];
    let setters = &setters[usize::from(setters[0].is_empty())..1 + usize::from(!annotations.0.is_empty())];
    let reason = if values.len() == 1 { "forbidden AppArmor profile" } else { "forbidden AppArmor profiles" };
    (reason, format!("{} must not set AppArmor profile type to {}", setters.join(" and "), quoted(values)))
}

/// Some findings of one check.
struct Group<'g, 'a>(Vec<&'g Finding<'a>>);

impl<'g, 'a> Group<'g, 'a> {
    fn only(&self, is_wanted: impl Fn(&Finding) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|finding| is_wanted(finding)).collect())
    }

    /// In the Pod's order.
    fn containers(&self, pod: &Pod<'a>) -> Vec<&'a str> {
        let names: HashSet<&str> = self.0.iter().filter_map(|finding| Some(finding.container?.name)).collect();
        pod.containers().map(|member: Member<'_, 'a>| member.name).filter(|name| names.contains(name)).collect()
    }

    /// `pod and containers "a", "b"`.
    fn setters(&self, pod: &Pod<'a>) -> String {
        let of_pod = self.0.iter().any(|finding| finding.container.is_none()).then(|| "pod".to_owned());
        let containers =
            Some(self.containers(pod)).filter(|names| !names.is_empty()).map(|names| named("container", names));
        of_pod.into_iter().chain(containers).collect::<Vec<String>>().join(" and ")
    }

    fn values(&self) -> BTreeSet<&'g str> {
        self.0.iter().filter_map(|finding| finding.value.as_deref()).collect()
    }

    fn annotations(&self) -> BTreeSet<String> {
        self.0
            .iter()
            .map(|finding| format!("{}={:?}", finding.path.last_key(), finding.value.as_deref().unwrap_or_default()))
            .collect()
    }
}

fn plural(noun: &str, count: usize) -> String {
    [noun, if count == 1 { "" } else { "s" }].concat()
}

fn joined(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    items.into_iter().map(Into::into).collect::<Vec<String>>().join(", ")
}

fn quoted(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    joined(items.into_iter().map(|item| ["\"", item.as_ref(), "\""].concat()))
}

fn named(noun: &str, names: Vec<&str>) -> String {
    format!("{} {}", plural(noun, names.len()), quoted(names))
}

/// `containers "a", "b" use hostPort 80`.
fn using(noun: &str, names: Vec<&str>, thing: &str, count: usize, things: &str) -> String {
    let verb = if names.len() == 1 { "uses" } else { "use" };
    format!("{} {verb} {} {things}", named(noun, names), plural(thing, count))
}
