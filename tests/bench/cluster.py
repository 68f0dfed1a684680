"""What users wait for in a real cluster, which shares the two cores with everything that is measured."""

import base64
import json
import os
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from api import processes, run, seconds, store, until
from background import background_audit
from measure import Cost, cost, growth_row, output, table
from policies import NATIVE_GROUP, RULES
from serving import CLIENT_CORE, OURS, SERVER_CORE, go_program, peak_mebibytes, serving, varied, wrk

KINDS = "deployments,statefulsets,daemonsets,cronjobs,replicationcontrollers,replicasets,jobs,pods,services,storageclasses,nodes"
REGISTRATIONS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
AUDIT = ["kubectl-safeguards", "audit", *RULES, "-o", "json"]


def population(work: Path, start: int, end: int) -> list[dict[str, Any]]:
    """Half are real workloads across 200 namespaces, and half are Services in one."""
    workloads = [review["request"]["object"] for review in varied(work, count=end // 2)[start // 2 :]]
    for index, workload in enumerate(workloads):
        workload["metadata"]["namespace"] = f"team-{index % 200}"
        workload["spec"].update({"suspend": True} if workload["kind"] == "Job" else {"replicas": 0})
    spec = {"clusterIP": "None", "ports": [{"port": 80}]}
    service = {"apiVersion": "v1", "kind": "Service"}
    names = (f"s{index}" for index in range(start // 2, end // 2))
    return workloads + [
        {**service, "metadata": {"name": name, "namespace": "team-0"}, "spec": {**spec, "selector": {"app": name}}}
        for name in names
    ]


def through_the_api_server(work: Path, token: str) -> None:
    registrations = json.loads(run(f"kubectl get {REGISTRATIONS} -o json"))
    deployment = json.loads(run("kubectl get deployment safeguards -n safeguards-system -o json"))
    run("kubectl-safeguards update --suspend")
    bodies = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": f"d{index}"}, "spec": deployment["spec"]}
        for index in range(200)
    ]

    def rate(url: str) -> float:
        for registration in registrations["items"]:
            registration["metadata"] = {"name": "benchmark"}
            for entry in registration["webhooks"]:
                path = entry["name"].split(".")[-3]
                entry.update(
                    failurePolicy="Fail",
                    clientConfig={
                        "url": f"{url}/{path}",
                        "caBundle": base64.b64encode((work / "tls.crt").read_bytes()).decode(),
                    },
                )
        run("kubectl apply -f -", registrations)
        time.sleep(0.5)
        target = "https://127.0.0.1:6443/apis/apps/v1/namespaces/default/deployments?dryRun=All"
        return wrk(target, bodies, work, 8, "-H", f"Authorization: Bearer {token}", seconds=4)["rate"]

    both = f"{SERVER_CORE},{CLIENT_CORE}"
    with (
        serving(OURS, work, both) as us,
        serving(f"{go_program('idle_webhook', work)} {{address}} {{certificate}} {{key}}", work, both) as idle,
    ):
        ours, theirs = (statistics.median(rates) for rates in zip(*((rate(us.url), rate(idle.url)) for _ in range(3))))
        assert 'phase="validate",outcome="allowed"} 0' not in output(["curl", "-sk", f"{us.url}/metrics"])
    run(f"kubectl delete {REGISTRATIONS} benchmark")
    run("kubectl-safeguards update --resume")
    row = [
        "Server-side dry runs of a compliant Deployment",
        f"{ours:,.0f}/s",
        f"{theirs:,.0f}/s",
        f"{ours / theirs:.0%}",
    ]
    table(["Through the API server", "serve", "A webhook that does nothing", "Share"], [row])


def activating_groups(count: int) -> float:
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE"]}]
    group = {
        "apiVersion": "policies.kubewarden.io/v1",
        "kind": "ClusterAdmissionPolicyGroup",
        "spec": {**NATIVE_GROUP, "rules": rules},
    }
    groups = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [{**group, "metadata": {"name": f"g{index}"}} for index in range(count)],
    }
    are_active = lambda: run("kubectl get capg --no-headers").count(" active ") == count
    taken = seconds(lambda: (run("kubectl create -f -", groups), until(are_active)))
    run("kubectl delete --raw /apis/policies.kubewarden.io/v1/clusteradmissionpolicygroups")
    return taken


def start_up(work: Path) -> Cost:
    """A third replica, outside a Pod, until it is ready."""
    with serving("kubectl-safeguards serve --listen 127.0.0.1:0 --metrics-listen {address}", work) as server:
        taken = seconds(
            lambda: until(lambda: output(["curl", "-s", f"http://127.0.0.1:{server.port}/readyz"]) == "ok\n")
        )
        return Cost(taken, peak_mebibytes(server.process.pid))


def reading(work: Path, objects: int) -> dict[str, Cost]:
    assert json.loads(output(AUDIT))["compliance"]["judged"] >= objects
    return {
        "`audit -o json`": cost(AUDIT, 3),
        "`kubectl get -o json` of the same kinds": cost(["kubectl", "get", KINDS, "-A", "-o", "json"], 1),
        "`dry-run --live -A`": cost(["kubectl-safeguards", "dry-run", "--live", "-A", *RULES, "-o", "json"], 1),
        "The preview": cost(["kubectl-safeguards", "update", *RULES, "--dry-run"], 1),
        "A replica's start": start_up(work),
    }


def main(work: Path) -> None:
    run("kubectl create clusterrolebinding benchmark --clusterrole cluster-admin --serviceaccount default:default")
    token = run("kubectl create token default").strip()
    waits = [
        (
            "`create`, with building and pushing the image",
            seconds(lambda: run("kubectl-safeguards create --level Warn --replicas 1 --audit-interval 0")),
        ),
        ("`update --level Enforce`", seconds(lambda: run(f"kubectl-safeguards update {' '.join(RULES)}"))),
        ("Applying 20 policy groups", activating_groups(20)),
        ("Applying 200 policy groups", activating_groups(200)),
    ]
    table(["Until in force", "Time"], [[name, f"{taken:.1f} s"] for name, taken in waits])
    through_the_api_server(work, token)

    # It would spend minutes on the statuses of what is stored next.
    os.kill(processes("^kube-controller-manager ")[0], signal.SIGSTOP)
    store(
        token,
        [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{index}"}} for index in range(200)],
    )
    costs: list[dict[str, Cost]] = []
    for start, end in [(0, 2000), (2000, 20_000)]:
        run("kubectl-safeguards update --suspend")
        store(token, population(work, start, end))
        run("kubectl-safeguards update --resume --level Warn")
        costs.append(reading(work, end))
    table(
        ["With 2,000 objects stored", "Cost", "Ten times as many", "Times the time", "Times the memory"],
        [growth_row(name, small, costs[1][name]) for name, small in costs[0].items()],
    )
    run(f"kubectl-safeguards update {' '.join(RULES)} --allow-disruption")
    background_audit(work, token)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
