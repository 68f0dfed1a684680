//! Restricts `volumes[*].hostPath`, at both levels, so that one exemption covers it.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, named};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-host-path",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "Pods do not mount the node's file system",
    reason: "A hostPath volume can expose the kubelet's credentials, the container runtime's socket and other \
             Pods' data.",
    remedy: "Remove the hostPath volume and its mounts; use an emptyDir or a PersistentVolumeClaim.",
    bad: example_pod!(
        "
  volumes: [{name: data, hostPath: {path: /var/lib}}]"
    ),
    good: example_pod!(
        "
  volumes: [{name: data, emptyDir: {}}]"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "hostPathVolumes", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for (index, volume) in scope.pod.spec.volumes.iter().enumerate() {
        let Some((source, settings)) = volume.sources().find(|(source, _)| *source == "hostPath") else { continue };
        let path = scope.pod.path(&["spec", "volumes"]).index(index).key(source);
        let message = format!("HostPath volumes are forbidden under restricted security policy ({path})");
        findings.push(Finding::new(&RULE, path, message).about(volume.name).with_value(settings.str("path")));
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    Forbidden::new("hostPath volumes", named("volume", found.subjects()))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn it_holds_at_both_levels() {
        assert_eq!(
            pod_security("pss-host-path", "Baseline", "volumes: [{name: a}, {name: b, hostPath: {path: /}}]"),
            ["HostPath volumes are forbidden under restricted security policy (spec.volumes[1].hostPath)"]
        );
        assert_eq!(
            pod_security("pss-host-path", "Restricted", "volumes: [{name: b, hostPath: {}}, {name: c, hostPath: }]")
                .len(),
            1
        );
    }
}
