//! Restricts `host` in containers' probes and lifecycle handlers, from v1.34.

use admission::config::PssLevel;
use admission::example_pod;
use admission::finding::Finding;
use admission::rule::{Category, Rule, Severity, Target};
use model::pod::Handler;

use crate::kubernetes_wording::{CheckFindings, Forbidden, quoted, using};
use crate::{Check, Scope};

pub static RULE: Rule = Rule {
    name: "pss-host-probes",
    category: Category::PodSecurity(PssLevel::Baseline),
    severity: Severity::High,
    targets: &[Target::Workloads],
    summary: "Probes and lifecycle handlers call only their own Pod",
    reason: "The kubelet sends these requests from the node, so a host field lets a Pod reach addresses that its \
             own network cannot.",
    remedy: "Remove the host field; the Pod's address is the default.",
    bad: example_pod!(
        "
      livenessProbe: {httpGet: {host: db.example, port: 80}}"
    ),
    good: example_pod!(
        "
      livenessProbe: {httpGet: {port: 80}}"
    ),
};

pub static CHECK: Check =
    Check { rule: &RULE, id: "hostProbesAndHostLifecycle", restricted_since: None, find, describe };

fn find<'a>(scope: &Scope<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    if !scope.since(34) {
        return;
    }
    for container in scope.pod.containers() {
        let handlers: [(&[&str], &Option<Handler>); 5] = [
            (&["livenessProbe"], &container.liveness_probe),
            (&["readinessProbe"], &container.readiness_probe),
            (&["startupProbe"], &container.startup_probe),
            (&["lifecycle", "postStart"], &container.lifecycle.post_start),
            (&["lifecycle", "preStop"], &container.lifecycle.pre_stop),
        ];
        for (keys, handler) in handlers {
            let Some(handler) = handler else { continue };
            for (action, host) in [("httpGet", handler.http_get.host), ("tcpSocket", handler.tcp_socket.host)] {
                if !host.is_empty() {
                    let path = container.path(keys).keys(&[action, "host"]);
                    let message = format!("Probe and lifecycle hosts are disallowed: {path} is set to {host}");
                    findings.push(Finding::new(&RULE, path, message).in_container(container).with_value(host));
                }
            }
        }
    }
}

fn describe(found: &CheckFindings) -> Forbidden {
    let reason = "probe or lifecycle host";
    let hosts = found.values();
    let mut names = found.containers();
    names.sort_unstable();
    Forbidden::new(reason, using("container", names, reason, hosts.len(), &quoted(hosts)))
}

#[cfg(test)]
mod tests {
    use crate::testing::pod_security;

    #[test]
    fn it_starts_at_1_34() {
        assert_eq!(
            pod_security(
                "pss-host-probes",
                "Baseline",
                "containers: [{name: a, lifecycle: {preStop: {tcpSocket: {host: b}}}}]"
            ),
            ["Probe and lifecycle hosts are disallowed: spec.containers[0].lifecycle.preStop.tcpSocket.host is set \
              to b"]
        );
        assert_eq!(
            pod_security(
                "pss-host-probes",
                "Baseline:v1.33",
                "containers: [{name: a, startupProbe: {httpGet: {host: b}}}]"
            )
            .len(),
            0
        );
    }
}
