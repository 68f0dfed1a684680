//! Reads `image` of every container, ephemeral ones too.

use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};

use crate::{RuleInput, Safeguard};

static RULE: Rule = Rule {
    name: "allowed-images",
    category: Category::Security,
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "Images come from the allowed registries and repositories",
    reason: "Whoever can push to an image's repository can run code in the cluster. The rule is silent until \
             allowed images are configured; the examples assume --allowed-images registry.example.",
    remedy: "Use an image that matches the allowed images, or have an administrator add its registry with \
             `kubectl safeguards update --allowed-images`.",
    bad: example_pod!(""),
    good: example_pod!("registry.example/nginx:1.27", ""),
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check).only_if(|config| !config.allowed_images.is_empty());

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let allowed = &input.config.allowed_images;
    let Some(pod) = input.object.pod() else { return };
    for container in pod.containers_with_known_image().filter(|container| !allowed.matches(container.image)) {
        let message =
            format!("Container image {} for container {} has not been allowed.", container.image, container.name);
        let finding = Finding::new(&RULE, container.path(&["image"]), message);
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
