"""A replica's latency over whole passes of its background audit, beside stretches without one."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from api import Api, processes, run, until
from measure import table
from serving import CLIENT_CORE, SERVER_CORE, peak_mebibytes, varied, wrk_during

LEASE = "/apis/coordination.k8s.io/v1/namespaces/safeguards-system/leases/safeguards-audit"
REPORTS = "/apis/wgpolicyk8s.io/v1alpha2/policyreports"
REGISTERED_PATH = "{.webhooks[0].clientConfig.service.path}"
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "policyreports.wgpolicyk8s.io"},
    "spec": {
        "group": "wgpolicyk8s.io",
        "scope": "Namespaced",
        "names": {"kind": "PolicyReport", "plural": "policyreports"},
        "versions": [
            {
                "name": "v1alpha2",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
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
        self.path = run(f"kubectl get validatingwebhookconfiguration kubectl-safeguards -o jsonpath={REGISTERED_PATH}")
        self.work, self.api, self.reviews = work, Api(token), varied(work)

    def is_auditing(self) -> bool:
        return "holderIdentity" in self.api.ask("GET", LEASE).get("spec", {})

    def latency_while(self, goes_on: Callable[[], bool]) -> dict[str, float]:
        def wait() -> None:
            while goes_on():
                time.sleep(0.25)

        return wrk_during(wait, f"https://{self.address}:10250{self.path}", self.reviews, self.work)

    def one_pass(self, interval: str) -> tuple[float, dict[str, float], dict[str, float]]:
        """Its seconds, the latency during it, and that in the 20 s after it. A new `interval` starts it."""
        run(f"kubectl-safeguards update --audit-interval {interval} --no-wait")
        until(self.is_auditing)
        started = time.monotonic()
        during, taken = self.latency_while(self.is_auditing), time.monotonic() - started
        audit = json.loads(run("kubectl get deploymentsafeguards default -o json"))["status"]["audit"]
        assert audit["judged"] >= 20_000 and not audit["errors"], audit
        end = time.monotonic() + 20
        return taken, during, self.latency_while(lambda: not self.is_auditing() and time.monotonic() < end)


def background_audit(work: Path, token: str) -> None:
    replica = Replica(work, token)
    rows = [["Before any", "", "", "", f"{peak_mebibytes(replica.process):.0f} MiB"]]

    def add(name: str, interval: str) -> None:
        taken, during, after = replica.one_pass(interval)
        ratios = (
            f"{during[p99]:,.0f} / {after[p99]:,.0f} µs = {during[p99] / after[p99]:.1f}"
            for p99 in ("plain_p99", "p99")
        )
        rows.append([name, f"{taken:.0f} s", *ratios, f"{peak_mebibytes(replica.process):.0f} MiB"])

    add("The first pass", "1h")
    add("The second", "2h")
    run("kubectl create -f -", DEFINITION)
    run("kubectl wait crd policyreports.wgpolicyk8s.io --for condition=Established")
    add("One that writes 10,000 PolicyReports", "3h")
    assert replica.api.ask("GET", f"{REPORTS}?limit=1")["metadata"]["remainingItemCount"] >= 9000
    add("The next, which finds them current", "4h")
    table(
        ["Background audit of 20,000 objects", "Takes", "p99 during / after", "With wrk's correction", "Peak memory"],
        rows,
    )
