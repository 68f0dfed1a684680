"""What users wait for in a real cluster, which shares the two cores with everything that is measured."""

import base64
import json
import os
import signal
import ssl
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from measure import NATIVE_GROUP, RULES, Cost, cost, growth_row, output, table
from serving import CLIENT_CORE, OURS, SERVER_CORE, peak_mebibytes, serving, varied, wrk

KINDS = "deployments,statefulsets,daemonsets,cronjobs,replicationcontrollers,replicasets,jobs,pods,services,storageclasses,nodes"
REGISTRATIONS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
AUDIT = ["kubectl-safeguards", "audit", *RULES, "-o", "json"]


def run(command: str, given: Any = None) -> str:
    text = None if given is None else json.dumps(given)
    return subprocess.run(command.split(), input=text, capture_output=True, text=True, check=True).stdout


def seconds(work: Callable[[], Any]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def until(holds: Callable[[], Any]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def processes(pattern: str) -> list[int]:
    """Only those in the cluster's own mount or Pod namespaces, which this benchmark started."""
    ours = output(["pgrep", "--parent", (Path(os.environ["CLUSTER_DIR"]) / "pid").read_text().strip()]).split()
    for parent in ours:
        ours += output(["pgrep", "--parent", parent]).split()
    return [int(found) for found in output(["pgrep", "-f", pattern]).split() if found in ours]


def store(token: str, objects: list[dict[str, Any]]) -> None:
    def send(share: list[dict[str, Any]]) -> None:
        connection = HTTPSConnection("127.0.0.1", 6443, context=ssl.create_default_context(cafile=f"{os.environ['CLUSTER_DIR']}/ca.crt"))
        for item in share:
            root, namespace = "api" if item["apiVersion"] == "v1" else "apis", item["metadata"].get("namespace")
            path = f"/{root}/{item['apiVersion']}/{f'namespaces/{namespace}/' if namespace else ''}{item['kind'].lower()}s"
            connection.request("POST", path, json.dumps(item), {"Authorization": f"Bearer {token}", "Content-Type": "application/json"})
            answer = connection.getresponse()
            assert (body := answer.read()) and answer.status == 201, body

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, [objects[start::4] for start in range(4)]))


def population(work: Path, start: int, end: int) -> list[dict[str, Any]]:
    """Half are real workloads across 200 namespaces, and half are Services in one."""
    workloads = [review["request"]["object"] for review in varied(work, count=end // 2)[start // 2 :]]
    for index, workload in enumerate(workloads):
        workload["metadata"]["namespace"] = f"team-{index % 200}"
        workload["spec"].update({"suspend": True} if workload["kind"] == "Job" else {"replicas": 0})
    spec = {"clusterIP": "None", "ports": [{"port": 80}]}
    service = {"apiVersion": "v1", "kind": "Service"}
    names = (f"s{index}" for index in range(start // 2, end // 2))
    return workloads + [{**service, "metadata": {"name": name, "namespace": "team-0"}, "spec": {**spec, "selector": {"app": name}}} for name in names]


def through_the_api_server(work: Path, token: str) -> None:
    registrations = json.loads(run(f"kubectl get {REGISTRATIONS} -o json"))
    deployment = json.loads(run("kubectl get deployment safeguards -n safeguards-system -o json"))
    run("kubectl-safeguards update --suspend")
    bodies = [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": f"d{index}"}, "spec": deployment["spec"]} for index in range(200)]
    subprocess.run(["go", "build", "-o", work / "idle", Path(__file__).with_name("idle_webhook.go")], check=True)

    def rate(url: str) -> float:
        for registration in registrations["items"]:
            registration["metadata"] = {"name": "benchmark"}
            for entry in registration["webhooks"]:
                path = entry["name"].split(".")[-3]
                entry.update(failurePolicy="Fail", clientConfig={"url": f"{url}/{path}", "caBundle": base64.b64encode((work / "tls.crt").read_bytes()).decode()})
        run("kubectl apply -f -", registrations)
        time.sleep(0.5)
        target = "https://127.0.0.1:6443/apis/apps/v1/namespaces/default/deployments?dryRun=All"
        return wrk(target, bodies, work, 8, "-H", f"Authorization: Bearer {token}", seconds=4)["rate"]

    both = f"{SERVER_CORE},{CLIENT_CORE}"
    with serving(OURS, work, both) as us, serving(f"{work}/idle {{address}} {{certificate}} {{key}}", work, both) as idle:
        ours, theirs = (statistics.median(rates) for rates in zip(*((rate(us.url), rate(idle.url)) for _ in range(3))))
        assert 'phase="validate",outcome="allowed"} 0' not in output(["curl", "-sk", f"{us.url}/metrics"])
    run(f"kubectl delete {REGISTRATIONS} benchmark")
    run("kubectl-safeguards update --resume")
    row = ["Server-side dry runs of a compliant Deployment", f"{ours:,.0f}/s", f"{theirs:,.0f}/s", f"{ours / theirs:.0%}"]
    table(["Through the API server", "serve", "A webhook that does nothing", "Share"], [row])


def activating_groups(count: int) -> float:
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE"]}]
    group = {"apiVersion": "policies.kubewarden.io/v1", "kind": "ClusterAdmissionPolicyGroup", "spec": {**NATIVE_GROUP, "rules": rules}}
    groups = {"apiVersion": "v1", "kind": "List", "items": [{**group, "metadata": {"name": f"g{index}"}} for index in range(count)]}
    are_active = lambda: run("kubectl get capg --no-headers").count(" active ") == count
    taken = seconds(lambda: (run("kubectl create -f -", groups), until(are_active)))
    run("kubectl delete --raw /apis/policies.kubewarden.io/v1/clusteradmissionpolicygroups")
    return taken


def start_up(work: Path) -> Cost:
    """A third replica, outside a Pod, until it is ready."""
    with serving("kubectl-safeguards serve --listen 127.0.0.1:0 --metrics-listen {address}", work) as server:
        taken = seconds(lambda: until(lambda: output(["curl", "-s", f"http://127.0.0.1:{server.port}/readyz"]) == "ok\n"))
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


def background_audit(work: Path) -> None:
    """The replica gets one core; the API server and wrk share the other."""
    [replica] = processes("^/kubectl-safeguards serve")
    for process, core in [(replica, SERVER_CORE), *((it, CLIENT_CORE) for it in processes("^(kube-apiserver|etcd|kubelet|kube-proxy) "))]:
        run(f"taskset --all-tasks --pid --cpu-list {core} {process}")
    # wrk inherits this. Otherwise it would measure how long it waits for the API server's threads.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    address = run("kubectl get pods -n safeguards-system -o jsonpath={.items[0].status.podIP}")
    status = lambda: json.loads(run("kubectl get deploymentsafeguards default -o json"))["status"].get("audit")
    reviews = varied(work)
    p99 = lambda: wrk(f"https://{address}:10250/validate", reviews, work, 1, seconds=1)["p99"]
    idle, memory = [p99() for _ in range(15)], peak_mebibytes(replica)
    control: list[float] = []
    reader = ["chrt", "--idle", "0", "taskset", "-c", CLIENT_CORE, *AUDIT]
    while len(control) < 5:
        with subprocess.Popen(reader, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            control.append(p99())
    run("kubectl-safeguards update --audit-interval 1h")
    time.sleep(2)
    during: list[float] = []
    while not status():
        during.append(p99())
    assert status()["judged"] >= 20_000 and during
    row = lambda name, values, peak: [name, f"{statistics.median(values):,.0f} µs", f"{max(values):,.0f} µs", f"{peak:.0f} MiB"]
    rows = [row("Without an audit", idle, memory), row("While another process lists the objects", control, memory), row("During one", during, peak_mebibytes(replica))]
    table(["A replica, with 20,000 objects stored", "p99 of the median second", "Of the worst", "Peak memory"], rows)


def main(work: Path) -> None:
    run("kubectl create clusterrolebinding benchmark --clusterrole cluster-admin --serviceaccount default:default")
    token = run("kubectl create token default").strip()
    waits = [
        ("`create`, with building and pushing the image", seconds(lambda: run("kubectl-safeguards create --level Warn --replicas 1 --audit-interval 0"))),
        ("`update --level Enforce`", seconds(lambda: run(f"kubectl-safeguards update {' '.join(RULES)}"))),
        ("Applying 20 policy groups", activating_groups(20)),
        ("Applying 200 policy groups", activating_groups(200)),
    ]
    table(["Until in force", "Time"], [[name, f"{taken:.1f} s"] for name, taken in waits])
    through_the_api_server(work, token)

    # It would spend minutes on the statuses of what is stored next.
    os.kill(processes("^kube-controller-manager ")[0], signal.SIGSTOP)
    store(token, [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{index}"}} for index in range(200)])
    costs: list[dict[str, Cost]] = []
    for start, end in [(0, 2000), (2000, 20_000)]:
        run("kubectl-safeguards update --suspend")
        store(token, population(work, start, end))
        run("kubectl-safeguards update --resume --level Warn")
        costs.append(reading(work, end))
    table(["With 2,000 objects stored", "Cost", "Ten times as many", "Times the time", "Times the memory"], [growth_row(name, small, costs[1][name]) for name, small in costs[0].items()])
    run(f"kubectl-safeguards update {' '.join(RULES)} --allow-disruption")
    background_audit(work)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
