//! The names of the rules.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::kind::Kind;
use super::text::did_you_mean;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    Probes,
    ResourceRequests,
    AntiAffinity,
    LatestTag,
    AllowedImages,
    ReservedLabels,
    UniqueSelectors,
    CsiStorageClass,
    NodeEdits,
    ReservedTaints,
    AppArmor,
    Capabilities,
    HostNamespaces,
    HostPath,
    HostPorts,
    HostProbes,
    Privileged,
    ProcMount,
    SeLinux,
    Seccomp,
    Sysctls,
    HostProcess,
    PrivilegeEscalation,
    VolumeTypes,
    RunAsNonRoot,
    RunAsUser,
    /// Pod Security Admission. It follows namespace labels, so it is not among the rules that can be configured.
    Admission,
}

/// In the order of the enum.
const NAMES: [(Rule, &str); 26] = [
    (Rule::Probes, "probes"),
    (Rule::ResourceRequests, "resource-requests"),
    (Rule::AntiAffinity, "anti-affinity"),
    (Rule::LatestTag, "latest-tag"),
    (Rule::AllowedImages, "allowed-images"),
    (Rule::ReservedLabels, "reserved-labels"),
    (Rule::UniqueSelectors, "unique-selectors"),
    (Rule::CsiStorageClass, "csi-storage-class"),
    (Rule::NodeEdits, "node-edits"),
    (Rule::ReservedTaints, "reserved-taints"),
    (Rule::AppArmor, "pss-apparmor"),
    (Rule::Capabilities, "pss-capabilities"),
    (Rule::HostNamespaces, "pss-host-namespaces"),
    (Rule::HostPath, "pss-host-path"),
    (Rule::HostPorts, "pss-host-ports"),
    (Rule::HostProbes, "pss-host-probes"),
    (Rule::Privileged, "pss-privileged"),
    (Rule::ProcMount, "pss-proc-mount"),
    (Rule::SeLinux, "pss-selinux"),
    (Rule::Seccomp, "pss-seccomp"),
    (Rule::Sysctls, "pss-sysctls"),
    (Rule::HostProcess, "pss-host-process"),
    (Rule::PrivilegeEscalation, "pss-privilege-escalation"),
    (Rule::VolumeTypes, "pss-volume-types"),
    (Rule::RunAsNonRoot, "pss-run-as-non-root"),
    (Rule::RunAsUser, "pss-run-as-user"),
];

impl Rule {
    pub const COUNT: usize = NAMES.len();

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        NAMES.iter().map(|(rule, _)| *rule)
    }

    pub fn name(self) -> &'static str {
        NAMES.get(self as usize).map_or("pod-security-admission", |(_, name)| name)
    }

    pub fn is_pod_security(self) -> bool {
        self >= Self::AppArmor
    }

    /// Security rules judge every Pod, whoever makes it. The others are best practices.
    pub fn is_security(self) -> bool {
        self == Self::AllowedImages || self.is_pod_security()
    }

    pub fn judges_cluster_scoped_objects(self) -> bool {
        self.can_judge(Kind::StorageClass) || self.can_judge(Kind::Node)
    }

    /// The engine runs a safeguard on these kinds only.
    pub fn can_judge(self, kind: Kind) -> bool {
        match self {
            Self::ReservedLabels => kind != Kind::StorageClass,
            Self::UniqueSelectors => kind == Kind::Service,
            Self::CsiStorageClass => kind == Kind::StorageClass,
            Self::NodeEdits | Self::ReservedTaints => kind == Kind::Node,
            Self::AntiAffinity => kind.has_replicas(),
            Self::Probes if matches!(kind, Kind::Job | Kind::CronJob) => false,
            _ => matches!(kind, Kind::Pod | Kind::PodTemplate) || kind.makes_pods(),
        }
    }

    pub fn has_mutator(self) -> bool {
        matches!(self, Self::ResourceRequests | Self::AntiAffinity | Self::ReservedTaints)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all().find(|rule| rule.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let hint = did_you_mean(name, Self::all().map(Self::name));
            format!("there is no rule {name:?}.{hint} `kubectl safeguards explain` lists them")
        })
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// What `explain` and the rule reference say. It stands in the rule's own file, and tests run both examples.
pub struct Explanation {
    pub rule: Rule,
    pub summary: &'static str,
    pub reason: &'static str,
    pub remedy: &'static str,
    pub bad: &'static str,
    pub good: &'static str,
}

/// An example Pod with one container, `web`. `$rest` goes on from that container's image, as YAML.
macro_rules! example_pod {
    ($rest:literal) => {
        $crate::model::rule::example_pod!("nginx:1.27", $rest)
    };
    ($image:literal, $rest:literal) => {
        concat!(
            "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n    - name: web\n      image: ",
            $image,
            $rest,
            "\n"
        )
    };
}
pub(crate) use example_pod;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_enum() {
        assert!(Rule::all().enumerate().all(|(index, rule)| rule as usize == index));
    }

    #[test]
    fn a_misspelt_rule_gets_a_suggestion() {
        assert!("probe".parse::<Rule>().unwrap_err().contains("Did you mean \"probes\"?"));
        assert!("privileged".parse::<Rule>().unwrap_err().contains("Did you mean \"pss-privileged\"?"));
    }
}
