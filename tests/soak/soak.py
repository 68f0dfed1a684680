"""Operates real applications at Enforce, while replicas are killed and hostile requests arrive.

It has two rounds. While the webhook fails open, replicas are deleted as a rollout or a drain would delete them. While
it fails closed, they are killed outright: failing open, the API server admits whatever it had sent to such a replica.
"""

import contextlib
import json
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

from api import processes, run, store, until
from applications import FILES, application, cron_job
from load import Case, Load, Object, administrators_token, deployment, get, is_admitted, pod, pod_spec, registered_paths
from serving import peak_mebibytes

MAX_MEBIBYTES = 512
OURS = "-n safeguards-system"
SMALL = {"cpu": "10m", "memory": "32Mi"}
CONFIGURATION = {
    "level": "Enforce",
    "podSecurityStandardsLevel": "Baseline",
    "auditInterval": "20s",
    "resources": {"defaults": SMALL | {"memory": "256Mi"}, "minimums": SMALL},
    "exemptions": [
        {
            "rules": ["pss-host-path", "pss-host-namespaces", "pss-host-ports", "pss-capabilities"],
            "namespace": "monitoring",
            "labels": {"app.kubernetes.io/name": "node-exporter"},
            "reason": "Reads the node's metrics.",
        },
        {"rules": ["pss-host-path"], "namespace": "hostile", "image": "logs.example/*", "reason": "Reads logs."},
    ],
}


def group(name: str, api_group: str, resource: str, module: str, settings: Object) -> Object:
    rule = {
        "apiGroups": [api_group],
        "apiVersions": ["v1"],
        "resources": [resource],
        "operations": ["CREATE", "UPDATE"],
    }
    member = {"module": f"ghcr.io/kubewarden/policies/{module}:v1", "settings": settings}
    spec = {"rules": [rule], "policies": {"it": member}, "expression": "it()", "message": f"{name} says no"}
    return {
        "apiVersion": "policies.kubewarden.io/v1",
        "kind": "ClusterAdmissionPolicyGroup",
        "metadata": {"name": name},
        "spec": spec | {"backgroundAudit": resource != "podtemplates"},
    }


def enforce(work: Path) -> None:
    file = work / "safeguards.json"
    resource = {"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards", "spec": CONFIGURATION}
    file.write_text(json.dumps(resource))
    run(f"kubectl-safeguards create --config {file}")
    slow = {"constrained_annotations": {"x": "[ab]*a[ab]{300}c"}}
    run("kubectl apply -f -", group("slow", "", "podtemplates", "safe-annotations", slow))
    # No application has this label.
    run("kubectl apply -f -", group("team", "apps", "deployments", "safe-labels", {"mandatory_labels": ["team"]}))
    run("kubectl wait clusteradmissionpolicygroups --all --for condition=PolicyActive")


def large_objects() -> list[Object]:
    """The API server writes each `<` as six bytes."""
    metadata = {"namespace": "hostile", "annotations": {"padding": "<" * 250_000}}
    service = {"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "None"}}
    services = [service | {"metadata": metadata | {"name": f"s{index}"}} for index in range(250)]
    return services + [cron_job("hostile", f"c{index}", "0 0 29 2 *", "<" * 1_000_000) for index in range(50)]


def hostile_cases(fails_closed: bool) -> list[Case]:
    def is_refused(answer: Object) -> bool:
        return "denied the request" in answer.get("message", "") or is_unanswered(answer)

    def is_unanswered(answer: Object) -> bool:
        return fails_closed and "failed calling webhook" in answer.get("message", "")

    team = {"team": "a"}
    privileged = {"securityContext": {"privileged": True}}
    agents = [{"name": f"c{index}", "image": "logs.example/agent:1"} for index in range(3000)]
    exempt = {
        "containers": [*agents, {"name": "last", "image": "nginx:latest"}],
        "volumes": [{"name": f"v{index}", "hostPath": {"path": "/"}} for index in range(3000)],
    }
    padded = pod_spec(env=[{"name": "PADDING", "value": "<" * 1_000_000}], **privileged)
    oversized = {"containers": [{"name": f"c{index}", "image": "a"} for index in range(30_000)]}
    annotations = {"x": "".join(random.Random(1).choices("ab", k=250_000))}
    slow = {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"name": "a", "namespace": "hostile", "annotations": annotations},
        "template": {"spec": pod_spec()},
    }
    return [
        Case("good", deployment("hostile", team, pod_spec()), lambda it: is_admitted(it) or is_unanswered(it), 0.2),
        Case("privileged", deployment("hostile", team, pod_spec(**privileged)), is_refused, 0.2),
        Case("without a team", deployment("hostile", {"app": "a"}, pod_spec()), is_refused, 0.5),
        Case("hidden behind an exemption", deployment("hostile", team, exempt), is_refused, 10),
        Case("padded", pod("hostile", team, padded), is_refused, 5),
        Case("oversized", pod("hostile", team, oversized), is_refused, 20),
        Case("slow", slow, lambda answer: not is_admitted(answer), 1, clients=24),
    ]


def replicas() -> list[Object]:
    return get(f"pods {OURS}")["items"]


def are_both_ready() -> bool:
    statuses = [item["status"].get("containerStatuses", [{}])[0] for item in replicas()]
    return [status.get("ready") for status in statuses] == [True, True]


def never_read_the_answers() -> None:
    """It has the token, as if the API server itself were stuck."""
    containers = {"containers": [{"name": f"c{index}"} for index in range(9000)]}
    kind = {"group": "", "version": "v1", "kind": "Pod"}
    request = {"uid": "1", "kind": kind, "namespace": "hostile", "operation": "CREATE"}
    body = json.dumps({"request": request | {"object": pod("hostile", {}, containers)}})
    message = f"POST {registered_paths()[0]} HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    address = get(f"service safeguards {OURS}")["spec"]["clusterIP"]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE
    with contextlib.ExitStack() as connections:
        for _ in range(100):
            # A replica may be killed at any moment.
            with contextlib.suppress(OSError):
                connections.enter_context(tls.wrap_socket(socket.create_connection((address, 443), 5))).sendall(message)
            time.sleep(0.1)


class Replicas:
    def __init__(self) -> None:
        self.peak = 0.0
        self.ended = 0

    def measure(self) -> None:
        for process in processes("^/kubectl-safeguards serve"):
            with contextlib.suppress(OSError, StopIteration, IndexError, TypeError):
                self.peak = max(self.peak, peak_mebibytes(process))
        assert self.peak < MAX_MEBIBYTES, f"a replica took {self.peak:.0f} MiB"
        assert "OOMKilled" not in json.dumps(replicas())

    def end_one(self, is_outright: bool) -> None:
        if not are_both_ready():
            return
        self.measure()
        self.ended += 1
        if is_outright:
            os.kill(random.choice(processes("^/kubectl-safeguards serve")), signal.SIGKILL)
        else:
            run(f"kubectl delete pod {OURS} {random.choice(replicas())['metadata']['name']}")


def operate(command: str) -> None:
    """Failing closed, a request that reaches a killed replica is refused, and its sender tries again."""
    for _ in range(20):
        done = subprocess.run(["kubectl", *command.split()], capture_output=True, text=True, check=False)
        if "failed calling webhook" not in done.stderr:
            break
        time.sleep(2)
    assert done.returncode == 0, f"{command}: {done.stderr}"


def ready_pods() -> dict[str, int]:
    """A workload that is still rolling out has -1."""
    counts = {}
    for item in get("deployments,statefulsets,daemonsets -A")["items"]:
        metadata, status = item["metadata"], item["status"]
        ready = status.get("readyReplicas", status.get("numberReady", 0))
        updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
        existing = status.get("replicas", status.get("currentNumberScheduled", 0))
        has_settled = status.get("observedGeneration") == metadata["generation"] and updated == ready == existing
        if metadata["namespace"] in FILES:
            name = f"-n {metadata['namespace']} {item['kind'].lower()}/{metadata['name']}"
            counts[name] = ready if has_settled else -1
    return counts


def await_pods(step: str, wanted: dict[str, int]) -> None:
    deadline = time.monotonic() + 400
    while (found := ready_pods()) != wanted:
        assert time.monotonic() < deadline, f"after {step}: {found.items() - wanted.items()}"
        time.sleep(3)
    print(f"after {step}: {sum(found.values())} Pods are ready")


def first_round(wanted: dict[str, int]) -> None:
    for workload in wanted:
        operate(f"rollout restart {workload}")
    await_pods("restarting", wanted)
    scaled = [workload for workload in wanted if "-n store " in workload]
    for workload in scaled:
        operate(f"scale --replicas 2 {workload}")
    await_pods("scaling up", wanted | dict.fromkeys(scaled, 2))
    for workload in scaled:
        operate(f"scale --replicas {wanted[workload]} {workload}")
    await_pods("scaling down", wanted)


def second_round(wanted: dict[str, int]) -> None:
    for workload in wanted:
        operate(f"rollout undo {workload}")
    await_pods("rolling back", wanted)
    others = "--pod-selector app.kubernetes.io/name!=kubectl-safeguards"
    operate(f"drain node-1 --ignore-daemonsets --delete-emptydir-data {others} --timeout 300s")
    operate("uncordon node-1")
    await_pods("draining", wanted)
    started = time.strftime("%Y-%m-%dT%H:%M", time.gmtime())
    until(lambda: time.sleep(2) or get("cronjob report -n store")["status"].get("lastSuccessfulTime", "") > started)
    operate("delete -n boutique deployments --all --cascade=foreground --timeout 300s")
    operate(f"delete namespace {' '.join(FILES)} --timeout 300s")
    print("the CronJob has run, and every deletion has finished")


def main(work: Path) -> None:
    token = administrators_token()
    for namespace in [*FILES, "hostile"]:
        run(f"kubectl create namespace {namespace}")
    for namespace in FILES:
        run("kubectl create -f -", {"apiVersion": "v1", "kind": "List", "items": application(namespace)})
    run("kubectl create -f -", cron_job("store", "report", "* * * * *"))
    wanted = {name: get(name)["spec"].get("replicas", 1) for name in ready_pods()}
    await_pods("installing", wanted)
    enforce(work)
    store(token, large_objects())

    watched = Replicas()
    for fails_closed, operations in [(False, first_round), (True, second_round)]:
        if fails_closed:
            until(are_both_ready)
            run("kubectl-safeguards update --failure-policy Fail")
        load = Load(token, hostile_cases(fails_closed))
        load.repeat("measurements", watched.measure, 3)
        load.repeat("attempts to end a replica", lambda outright=fails_closed: watched.end_one(outright), 15)
        load.repeat("rounds of unread answers", never_read_the_answers, 30)
        with load:
            operations(wanted)
    assert watched.ended >= 2
    print(f"soak: passed. {watched.ended} replicas were ended, and none took more than {watched.peak:.0f} MiB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
