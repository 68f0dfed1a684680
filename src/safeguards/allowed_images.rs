//! Reads `image` of every container, ephemeral ones too.

use super::{Input, Safeguard};
use crate::model::finding::Finding;
use crate::model::rule::{Explanation, Rule, example_pod};

pub static RULE: Safeguard = Safeguard {
    explanation: Explanation {
        rule: Rule::AllowedImages,
        summary: "Images come from the allowed registries and repositories",
        reason: "Whoever can push to an image's repository can run code in the cluster. The rule is silent until \
                 allowed images are configured; the examples assume --allowed-images registry.example.",
        remedy: "Use an image that matches the allowed images, or have an administrator add its registry with \
                 `kubectl safeguards update --allowed-images`.",
        bad: example_pod!(""),
        good: example_pod!("registry.example/nginx:1.27", ""),
    },
    check,
};

fn check<'a>(input: &Input<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let allowed = &input.policy.allowed_images;
    let Some(pod) = input.object.pod().filter(|_| !allowed.is_empty()) else { return };
    for container in pod.containers().filter(|container| !allowed.matches(container.image)) {
        let message =
            format!("Container image {} for container {} has not been allowed.", container.image, container.name);
        let finding = Finding::new(&RULE.explanation, container.path(&["image"]), message);
        findings.push(finding.in_container(container).with_value(container.image));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{Case, pod};

    #[test]
    fn every_kind_of_container_is_judged_once_patterns_exist() {
        let workload =
            pod("containers: [{name: a, image: reg.io/a}], ephemeralContainers: [{name: b, image: busybox}]");
        assert!(Case::new(&workload).messages("allowed-images").is_empty());
        assert_eq!(
            Case::new(&workload).config("allowedImages: [reg.io]").messages("allowed-images"),
            ["Container image busybox for container b has not been allowed."]
        );
    }
}
