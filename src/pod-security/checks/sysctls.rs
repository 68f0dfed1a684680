//! Restricts the Pod's `securityContext.sysctls`.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, joined};
use crate::{Check, Scope};

/// Each with the minor version that first allowed it.
const SAFE: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
    ("net.ipv4.tcp_notsent_lowat", 37),
];

pub static RULE: Rule = Rule {
    name: "pss-sysctls",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "Pods set only sysctls that affect themselves",
    reason: "Most kernel settings are shared by every Pod on a node, or can exhaust it. Only a short list is \
             known to be isolated.",
    remedy: "Remove the sysctl, or set it on the node pool.",
    bad: example_pod!(
        "
  securityContext:
    sysctls: [{name: kernel.msgmax, value: '65536'}]"
    ),
    good: example_pod!(
        "
  securityContext:
    sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "sysctls", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for (index, sysctl) in scope.pod.spec.security.sysctls.iter().enumerate() {
        if !SAFE.iter().any(|(name, minor)| *name == sysctl.name && scope.since(*minor)) {
            let path = scope.pod.path(&["spec", "securityContext", "sysctls"]).index(index).key("name");
            let message = format!(
                "Disallowed sysctl detected. Only baseline Kubernetes pod security standard sysctls are permitted \
                 ({path} is {})",
                sysctl.name
            );
            findings.push(Finding::new(&RULE, path, message).with_value(sysctl.name));
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    Forbidden::new("forbidden sysctls", joined(found.iter().filter_map(|finding| finding.value.as_deref())))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn the_list_grows_with_the_version() {
        assert_eq!(
            pod_security("pss-sysctls", "Baseline:v1.32", "securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}")
                .len(),
            0
        );
        assert_eq!(
            pod_security("pss-sysctls", "Baseline:v1.31", "securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}"),
            ["Disallowed sysctl detected. Only baseline Kubernetes pod security standard sysctls are permitted \
              (spec.securityContext.sysctls[0].name is net.ipv4.tcp_rmem)"]
        );
    }
}
