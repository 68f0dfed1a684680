//! Restricts the sources of `volumes`. hostPath is left to its own check.

use super::{Check, Scope};
use crate::config::PssLevel;
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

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

pub static CHECK: Check = Check {
    explanation: Explanation {
        rule: Rule::VolumeTypes,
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
    },
    level: PssLevel::Restricted,
    find,
};

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for (index, volume) in scope.pod.spec.volumes.iter().enumerate() {
        for (source, _) in volume.sources().filter(|(source, _)| *source != "hostPath" && !ALLOWED.contains(source)) {
            let path = scope.pod.path(&["spec", "volumes"]).index(index).key(source);
            let message = format!(
                "Only the following volume types are allowed under restricted policy: configMap, csi, downwardAPI, \
                 emptyDir, ephemeral, persistentVolumeClaim, projected, secret, image ({path})"
            );
            findings.push(Finding::new(&CHECK.explanation, path, message).about(volume.name));
        }
    }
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
