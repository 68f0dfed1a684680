"""What the contenders judge by."""

import json
import subprocess
from pathlib import Path
from typing import Any

POLICY = Path(__file__).with_name("safeguards.rego")
RULES = ["--level", "Enforce", "--pss-level", "Restricted"]
NATIVE_GROUP: dict[str, Any] = {
    "policies": {
        "unprivileged": {"module": "ghcr.io/kubewarden/policies/pod-privileged:v1"},
        "pinned": {
            "module": "ghcr.io/kubewarden/policies/trusted-repos:v1",
            "settings": {"tags": {"reject": ["latest"]}},
        },
        "owned": {"module": "ghcr.io/kubewarden/policies/safe-labels:v1", "settings": {"mandatory_labels": ["app"]}},
    },
    "expression": "unprivileged() && (owned() || pinned())",
    "message": "Pin the image, or name the application",
}


def configuration(spec: dict[str, Any], work: Path) -> Path:
    resource = {"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards", "spec": spec}
    (work / "configuration.json").write_text(json.dumps(resource))
    return work / "configuration.json"


def exemptions(count: int) -> dict[str, Any]:
    """Half name one namespace. The rest are globs that fit every namespace, and labels that fit no workload."""
    rules = {"rules": ["probes", "pss-seccomp", "resource-requests"], "reason": "For the benchmark"}
    scopes = (
        {"namespace": "team-*", "labels": {"app": f"other-{n}"}} if n % 2 else {"namespace": f"team-{n}"}
        for n in range(count)
    )
    return {"exemptions": [{**rules, **scope} for scope in scopes]}


def image_patterns(count: int) -> dict[str, Any]:
    return {
        "allowedImages": [
            f"*.registry-{n}.example/team-*/app" if n % 2 else f"registry-{n}.example/team" for n in range(count)
        ]
    }


def to_wasm(policy: Path, work: Path) -> Path:
    subprocess.run(
        ["opa", "build", "-O=1", "-t", "wasm", "-e", "system/main", "-o", work / "wasm.tar.gz", policy], check=True
    )
    subprocess.run(["tar", "-xzf", "wasm.tar.gz", "/policy.wasm"], cwd=work, capture_output=True, check=True)
    return (work / "policy.wasm").rename(work / f"{policy.stem}.wasm")
