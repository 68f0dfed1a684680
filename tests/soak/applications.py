"""Real applications, changed only so far that they run on the test cluster."""

import os
from pathlib import Path

import yaml

from load import IDLE, PROBE, Object, pod_spec

FILES = {
    "boutique": "online-boutique/kubernetes-manifests.yaml",
    "store": "aks-store-demo/aks-store-all-in-one.yaml",
    "ingress": "ingress-nginx/deploy.yaml",
    "monitoring": "kube-prometheus/*.yaml",
}
WORKLOADS = {"Deployment", "StatefulSet", "DaemonSet"}
SUPPORTING = {"Service", "ServiceAccount", "ConfigMap", "Secret"}
EXIT_AT_ONCE = ["/bin/busybox", "true"]


def make_idle(spec: Object) -> None:
    spec["terminationGracePeriodSeconds"] = 1
    for volume in spec.get("volumes", []):
        volume.get("secret", {})["optional"] = True
    for container in spec["containers"] + spec.get("initContainers", []):
        for field in ["command", "args", "lifecycle", "startupProbe", "volumeMounts"]:
            container.pop(field, None)
        container["image"] = IDLE
        container.update({probe: PROBE for probe in ["livenessProbe", "readinessProbe"] if probe in container})
        # The node has two processors.
        if "cpu" in (container.get("resources") or {}).get("requests", {}):
            container["resources"]["requests"]["cpu"] = "5m"
            container["resources"].get("limits", {}).pop("cpu", None)
    for container in spec.get("initContainers", []):
        container["command"] = EXIT_AT_ONCE


def application(namespace: str) -> list[Object]:
    objects = []
    for file in sorted(Path(os.environ["SAFEGUARDS_TEST_DATA"], "manifests").glob(FILES[namespace])):
        for item in yaml.safe_load_all(file.read_text()):
            if item and item["kind"] in WORKLOADS | SUPPORTING:
                item["metadata"]["namespace"] = namespace
                objects.append(item)
    for item in objects:
        if item["kind"] in WORKLOADS:
            make_idle(item["spec"]["template"]["spec"])
        if item["kind"] == "Service" and item["spec"].get("type") == "LoadBalancer":
            item["spec"]["type"] = "NodePort"
    return objects


def cron_job(namespace: str, name: str, schedule: str, padding: str = "") -> Object:
    container = {"command": EXIT_AT_ONCE, "env": [{"name": "PADDING", "value": padding}], "resources": {}}
    template = {"spec": pod_spec(**container) | {"restartPolicy": "Never"}}
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"schedule": schedule, "jobTemplate": {"spec": {"template": template}}},
    }
