"""Talks to the cluster that the benchmark started."""

import json
import os
import ssl
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from measure import output


def run(command: str, given: Any = None) -> str:
    text = None if given is None else json.dumps(given)
    done = subprocess.run(command.split(), input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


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
    pairs = [line.split() for line in output(["ps", "-eo", "pid=,ppid="]).splitlines()]
    ours = [(Path(os.environ["CLUSTER_DIR"]) / "pid").read_text().strip()]
    for process in ours:
        ours += [child for child, parent in pairs if parent == process]
    return [int(found) for found in output(["pgrep", "-f", pattern]).split() if found in ours]


class Api:
    """One connection, for where starting kubectl would cost too much."""

    def __init__(self, token: str) -> None:
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.connection = HTTPSConnection(
            "127.0.0.1", 6443, context=ssl.create_default_context(cafile=f"{os.environ['CLUSTER_DIR']}/ca.crt")
        )

    def ask(self, method: str, path: str, body: Any = None) -> Any:
        self.connection.request(method, path, body and json.dumps(body), self.headers)
        return json.load(self.connection.getresponse())


def store(token: str, objects: list[dict[str, Any]]) -> None:
    def send(share: list[dict[str, Any]]) -> None:
        api = Api(token)
        for item in share:
            root, namespace = "api" if item["apiVersion"] == "v1" else "apis", item["metadata"].get("namespace")
            path = (
                f"/{root}/{item['apiVersion']}/{f'namespaces/{namespace}/' if namespace else ''}{item['kind'].lower()}s"
            )
            answer = api.ask("POST", path, item)
            assert answer["kind"] == item["kind"], answer

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, [objects[start::4] for start in range(4)]))
