"""Times commands and prints tables."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

POLICY = Path(__file__).with_name("safeguards.rego")
RULES = ["--level", "Enforce", "--pss-level", "Restricted"]
NATIVE_GROUP: dict[str, Any] = {
    "policies": {
        "unprivileged": {"module": "ghcr.io/kubewarden/policies/pod-privileged:v1"},
        "pinned": {"module": "ghcr.io/kubewarden/policies/trusted-repos:v1", "settings": {"tags": {"reject": ["latest"]}}},
        "owned": {"module": "ghcr.io/kubewarden/policies/safe-labels:v1", "settings": {"mandatory_labels": ["app"]}},
    },
    "expression": "unprivileged() && (owned() || pinned())",
    "message": "Pin the image, or name the application",
}


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        time = f"{self.seconds * 1e6:,.0f} µs" if self.seconds < 0.001 else f"{self.seconds * 1000:,.1f} ms"
        return f"{time}, {self.mebibytes:.0f} MiB"


def output(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def cost(command: list[str], runs: int, prepare: str = "true") -> Cost:
    """The median wall time, with the output going through a pipe, and the peak memory of one more run."""
    with tempfile.NamedTemporaryFile("r") as results:
        hyperfine = ["hyperfine", "--shell=none", "--ignore-failure", "--output=pipe", f"--runs={runs}", f"--prepare={prepare}"]
        subprocess.run(
            [*hyperfine, f"--export-json={results.name}", " ".join(command)], capture_output=True, check=True
        )
        seconds: float = json.load(results)["results"][0]["median"]
    subprocess.run(prepare.split(), check=True)
    timed = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    return Cost(seconds, int(timed.stderr.split()[-1]) / 1024)


def growth_row(name: str, small: Cost, large: Cost) -> list[str]:
    return [name, str(small), str(large), f"{large.seconds / small.seconds:.1f}", f"{large.mebibytes / small.mebibytes:.1f}"]


def configuration(spec: dict[str, Any], work: Path) -> Path:
    resource = {"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards", "spec": spec}
    (work / "configuration.json").write_text(json.dumps(resource))
    return work / "configuration.json"


def exemptions(count: int) -> dict[str, Any]:
    """Half name one namespace. The rest are globs that fit every namespace, and labels that fit no workload."""
    rules = {"rules": ["probes", "pss-seccomp", "resource-requests"], "reason": "For the benchmark"}
    scopes = ({"namespace": "team-*", "labels": {"app": f"other-{n}"}} if n % 2 else {"namespace": f"team-{n}"} for n in range(count))
    return {"exemptions": [{**rules, **scope} for scope in scopes]}


def image_patterns(count: int) -> dict[str, Any]:
    return {"allowedImages": [f"*.registry-{n}.example/team-*/app" if n % 2 else f"registry-{n}.example/team" for n in range(count)]}


def table(header: list[str], rows: list[list[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    print("".join(f"| {' | '.join(row)} |\n" for row in rows), flush=True)
