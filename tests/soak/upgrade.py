"""Upgrades an installation of the last release, with exemptions and groups, while requests arrive."""

import sys
import time
from pathlib import Path

import yaml

from api import run, until
from load import (
    Case,
    Load,
    Object,
    administrators_token,
    deployment,
    get,
    is_admitted,
    is_refused_for,
    pod,
    pod_spec,
    registered_paths,
)

FIXTURES = Path("tests/stored/0.1.0")
STORED = "deploymentsafeguards,clusteradmissionpolicygroups,admissionpolicygroups -A"


def cases() -> list[Case]:
    reads_logs = pod_spec() | {"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}
    team = {"team": "a"}
    return [
        Case("good", deployment("shop", team, pod_spec()), is_admitted),
        Case("exempt", pod("logging", {"app": "fluent-bit"}, reads_logs), is_admitted),
        Case("not exempt", pod("shop", {"app": "fluent-bit"}, reads_logs), is_refused_for("[pss-host-path]")),
        Case("untagged", deployment("shop", team, pod_spec(image="nginx")), is_refused_for("[latest-tag]")),
        Case("without a team", deployment("shop", {"app": "a"}, pod_spec()), is_refused_for("needs a team label")),
        Case("debugging", pod("shop", {"debug": "on"}, pod_spec()), is_refused_for("No debugging")),
    ]


def stored() -> list[Object]:
    return [{"uid": item["metadata"]["uid"], "spec": item["spec"]} for item in get(STORED)["items"]]


def main(work: Path) -> None:
    token = administrators_token()
    for namespace in ["shop", "logging"]:
        run(f"kubectl create namespace {namespace}")
    run(f"{work}/old/kubectl-safeguards create --config {FIXTURES}/configuration.yaml")
    run(f"kubectl apply -f {FIXTURES}/groups.yaml")
    run(f"kubectl wait -f {FIXTURES}/groups.yaml --for condition=PolicyActive")
    before = stored()

    with Load(token, cases()):
        time.sleep(2)
        run("kubectl-safeguards update --upgrade")
        until(lambda: all(path.startswith("/token/") for path in registered_paths()))
        # For a minute, the replicas also answer at the paths that the last release had registered.
        time.sleep(65)

    assert stored() == before
    run("kubectl-safeguards show")
    fixtures = [found for file in sorted(FIXTURES.iterdir()) for found in yaml.safe_load_all(file.read_text())]
    assert [item["spec"] for item in before] == [fixture["spec"] for fixture in fixtures]
    print("upgrade: passed")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
