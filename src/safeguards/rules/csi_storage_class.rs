//! Reads a StorageClass's `provisioner`.

use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::kind::Kind;
use model::object::Body;
use model::path::FieldPath;

use crate::{RuleInput, Safeguard};

/// Each in-tree provisioner, and the CSI driver that replaced it.
const REPLACED: [(&str, &str); 7] = [
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/azure-file", "file.csi.azure.com"),
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

static RULE: Rule = Rule {
    name: "csi-storage-class",
    category: Category::BestPractice,
    severity: Severity::Low,
    targets: &[Target::Kind(Kind::StorageClass)],
    summary: "StorageClasses use a CSI driver, not an in-tree provisioner",
    reason: "Kubernetes has retired its in-tree cloud provisioners. Their names work only through a translation \
             layer, without snapshots or the drivers' newer settings.",
    remedy: "Set provisioner to the CSI driver that replaced the in-tree one.",
    bad: "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: fast}\nprovisioner: \
          kubernetes.io/azure-disk\n",
    good: "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: fast}\nprovisioner: \
           disk.csi.azure.com\n",
};

pub static SAFEGUARD: Safeguard = Safeguard::new(&RULE, check);

fn check<'a>(input: &RuleInput<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let Body::StorageClass { provisioner } = input.object.body else { return };
    let Some((_, driver)) = REPLACED.iter().find(|(in_tree, _)| *in_tree == provisioner) else { return };
    let message = format!("Storage class {} use intree provisioner {provisioner} is not allowed", input.object.name());
    let finding = Finding::new(&RULE, FieldPath::of(&["provisioner"]), message);
    findings
        .push(finding.with_value(provisioner).with_remedy(format!("Use the CSI driver {driver} as the provisioner.")));
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::testing::messages;

    #[test]
    fn replaced_provisioners_violate_and_local_volumes_pass() {
        let class = |provisioner: &str| RULE.bad.replace("azure-disk", provisioner);
        assert_eq!(
            messages("csi-storage-class", &class("aws-ebs")),
            ["Storage class fast use intree provisioner kubernetes.io/aws-ebs is not allowed"]
        );
        assert!(messages("csi-storage-class", &class("no-provisioner")).is_empty());
    }
}
