//! Restricts the sources of `volumes`. hostPath is left to its own check.

use std::collections::BTreeSet;

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::kubernetes_wording::{CheckFindings, Forbidden, quoted, using};
use crate::{Check, Scope};

const ALLOWED: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub static RULE: Rule = Rule {
    name: "pss-volume-types",
    category: Category::PodSecurity(PssLevel::Restricted),
    severity: Severity::Medium,
    targets: &[Target::Workloads],
    summary: "Pods mount only the core volume types",
    reason: "Other volume types make the node mount storage that the Pod's author names, with no claim for an \
             administrator to control.",
    remedy: "Use a PersistentVolumeClaim for this storage, or remove the volume.",
    bad: example_pod!(
        "
  volumes: [{name: data, nfs: {server: nas.example, path: /}}]"
    ),
    good: example_pod!(
        "
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
    ),
};

pub static CHECK: Check = Check { rule: &RULE, id: "restrictedVolumes", restricted_since: Some(0), find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for (index, volume) in scope.pod.spec.volumes.iter().enumerate() {
        for (source, _) in volume.sources().filter(|(source, _)| *source != "hostPath" && !ALLOWED.contains(source)) {
            let path = scope.pod.path(&["spec", "volumes"]).index(index).key(source);
            let message = format!(
                "Only the following volume types are allowed under restricted policy: configMap, csi, downwardAPI, \
                 emptyDir, ephemeral, persistentVolumeClaim, projected, secret, image ({path})"
            );
            findings.push(Finding::new(&RULE, path, message).about(volume.name));
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let types: BTreeSet<&str> = found.iter().map(|finding| finding.path.last_key()).collect();
    let detail = using("volume", found.subjects(), "restricted volume type", types.len(), &quoted(types));
    Forbidden::new("restricted volume types", detail)
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn a_volume_with_no_source_is_an_empty_dir() {
        assert_eq!(
            pod_security(
                "pss-volume-types",
                "Restricted",
                "volumes: [{name: a}, {name: b, image: {}}, {name: c, nfs: {}}]"
            ),
            ["Only the following volume types are allowed under restricted policy: configMap, csi, downwardAPI, \
              emptyDir, ephemeral, persistentVolumeClaim, projected, secret, image (spec.volumes[2].nfs)"]
        );
    }
}
