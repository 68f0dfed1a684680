//! Reads `image` of regular and init containers.

use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::image::ImageRef;

use crate::{RuleInput, Safeguard};

static RULE: Rule = Rule {
    name: "latest-tag",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[Target::Workloads],
    summary: "Images have a version tag or a digest",
    reason: "An image with no tag, or with the tag latest, is whatever was pushed last. Replicas of one workload \
             can then run different code, and a rollback brings nothing back.",
    remedy: "Using explicit version tags is a best practice to ensure reproducibility, prevent unintended \
             updates, and facilitate easier debugging and rollbacks. Avoid using the 'latest' tag because it can \
             change over time without notice.",
    bad: example_pod!("nginx", ""),
    good: example_pod!(""),
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check);

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    for container in input.object.pod().into_iter().flat_map(|pod| pod.app_and_init_containers()) {
        let image = ImageRef::split(container.image);
        if image.digest.is_none_or(str::is_empty) && matches!(image.tag, None | Some("" | "latest")) {
            let message = format!(
                "Please specify an explicit, versioned image tag such as '1.0' for container {}.",
                container.name
            );
            findings.push(Finding::new(&RULE, container.path(&["image"]), message).in_container(container));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{messages, pod};

    #[test]
    fn a_port_is_no_tag_and_a_digest_pins() {
        let found = |image: &str| messages("latest-tag", &pod(&format!("containers: [{{name: a, image: '{image}'}}]")));
        for image in ["nginx", "nginx:latest", "reg:5000/app"] {
            assert_eq!(
                found(image),
                ["Please specify an explicit, versioned image tag such as '1.0' for container a."]
            );
        }
        for image in ["reg:5000/app:1", "nginx:latest-alpine", &format!("nginx:latest@sha256:{}", "0".repeat(64))] {
            assert!(found(image).is_empty(), "{image}");
        }
    }
}
