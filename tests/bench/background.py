"""A replica's latency over whole passes of its background audit, beside equal stretches without one."""

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from api import Api, processes, run, until
from measure import table
from serving import CLIENT_CORE, SERVER_CORE, peak_mebibytes, varied, wrk_during

LEASE = "/apis/coordination.k8s.io/v1/namespaces/safeguards-system/leases/safeguards-audit"
REPORTS = "/apis/wgpolicyk8s.io/v1alpha2/policyreports"
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "policyreports.wgpolicyk8s.io"},
    "spec": {
        "group": "wgpolicyk8s.io",
        "scope": "Namespaced",
        "names": {"kind": "PolicyReport", "plural": "policyreports"},
        "versions": [{"name": "v1alpha2", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}}],
    },
}


class Replica:
    """It gets one core; the API server and wrk share the other."""

    def __init__(self, work: Path, token: str) -> None:
        [self.process] = processes("^/kubectl-safeguards serve")
        others = [os.getpid(), *processes("^(kube-apiserver|etcd|kubelet|kube-proxy) ")]
        for process, core in [(self.process, SERVER_CORE), *((it, CLIENT_CORE) for it in others)]:
            run(f"taskset --all-tasks --pid --cpu-list {core} {process}")
        self.address = run("kubectl get pods -n safeguards-system -o jsonpath={.items[0].status.podIP}")
        self.work, self.api, self.reviews = work, Api(token), varied(work)

    def is_auditing(self) -> bool:
        return "holderIdentity" in self.api.ask("GET", LEASE).get("spec", {})

    def p99_while(self, goes_on: Callable[[], bool]) -> float:
        def wait() -> None:
            while goes_on():
                time.sleep(0.25)

        return wrk_during(wait, f"https://{self.address}:10250/validate", self.reviews, self.work)["p99"]

    def one_pass(self, interval: str) -> tuple[float, float, float]:
        """Its seconds, the p99 during it, and the p99 over as long again. A new `interval` starts it."""
        run(f"kubectl-safeguards update --audit-interval {interval} --no-wait")
        until(self.is_auditing)
        started = time.monotonic()
        during, taken = self.p99_while(self.is_auditing), time.monotonic() - started
        audit = json.loads(run("kubectl get deploymentsafeguards default -o json"))["status"]["audit"]
        assert audit["judged"] >= 20_000 and not audit["errors"], audit
        end = time.monotonic() + min(taken, 30)
        return taken, during, self.p99_while(lambda: not self.is_auditing() and time.monotonic() < end)


def background_audit(work: Path, token: str) -> None:
    replica = Replica(work, token)
    rows = [["Before any", "", "", "", "", f"{peak_mebibytes(replica.process):.0f} MiB"]]

    def add(name: str, intervals: list[str]) -> None:
        passes = [replica.one_pass(interval) for interval in intervals]
        taken, during, idle = (statistics.median(values) for values in zip(*passes))
        worst = max(during / idle for _, during, idle in passes)
        rows.append([name, f"{taken:.0f} s", f"{during:,.0f} µs", f"{idle:,.0f} µs", f"{worst:.1f}", f"{peak_mebibytes(replica.process):.0f} MiB"])

    add("A pass (median of three)", ["1h", "2h", "3h"])
    run("kubectl create -f -", DEFINITION)
    run("kubectl wait crd policyreports.wgpolicyk8s.io --for condition=Established")
    add("A first one that writes 10,000 PolicyReports", ["4h"])
    assert replica.api.ask("GET", f"{REPORTS}?limit=1")["metadata"]["remainingItemCount"] >= 9000
    add("The next, which finds them current", ["5h"])
    table(["Background audit of 20,000 objects", "Takes", "p99 during", "p99 after", "Worst ratio", "Peak memory"], rows)
