"""Streams of requests that run in the background, and record every answer that is wrong."""

import json
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

from api import Api, run

IDLE = "localhost:5000/idle:1.0"
PROBE = {"exec": {"command": ["/bin/busybox", "true"]}, "periodSeconds": 120}
Object = dict[str, Any]


def administrators_token() -> str:
    run("kubectl create clusterrolebinding soak --clusterrole cluster-admin --serviceaccount default:default")
    return run("kubectl create token default --duration 2h").strip()


def get(what: str) -> Object:
    return json.loads(run(f"kubectl get {what} -o json"))


def registered_paths() -> list[str]:
    registrations = get("validatingwebhookconfigurations")["items"]
    return [entry["clientConfig"]["service"]["path"] for item in registrations for entry in item["webhooks"]]


def pod_spec(**container: Any) -> Object:
    resources = {"requests": {"cpu": "100m", "memory": "100Mi"}}
    compliant = {"name": "main", "image": IDLE, "resources": resources, "livenessProbe": PROBE, "readinessProbe": PROBE}
    return {"containers": [compliant | container]}


def pod(namespace: str, labels: dict[str, str], spec: Object) -> Object:
    metadata = {"name": "a", "namespace": namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def deployment(namespace: str, labels: dict[str, str], spec: Object) -> Object:
    template = {"metadata": {"labels": labels}, "spec": spec}
    own = {"selector": {"matchLabels": labels}, "template": template}
    return pod(namespace, labels, own) | {"apiVersion": "apps/v1", "kind": "Deployment"}


@dataclass
class Case:
    name: str
    sent: Object
    is_right: Callable[[Object], bool]
    pause: float = 0.05
    clients: int = 1


def is_admitted(answer: Object) -> bool:
    return answer["kind"] != "Status"


def is_refused_for(reason: str) -> Callable[[Object], bool]:
    return lambda answer: reason in answer.get("message", "")


class Load:
    """Runs from the start of a `with` block to its end."""

    def __init__(self, token: str, cases: list[Case]) -> None:
        self.token = token
        self.has_ended = threading.Event()
        self.answers: Counter[str] = Counter()
        self.wrong: list[str] = []
        self.threads = [
            threading.Thread(target=self.stream, args=[case]) for case in cases for _ in range(case.clients)
        ]

    def repeat(self, name: str, action: Callable[[], None], pause: float) -> None:
        def loop() -> None:
            while not self.has_ended.wait(pause):
                try:
                    action()
                    self.answers[name] += 1
                except (OSError, AssertionError) as error:
                    self.wrong.append(f"{name}: {error!r}")

        self.threads.append(threading.Thread(target=loop))

    def stream(self, case: Case) -> None:
        sent = case.sent
        root = "api" if sent["apiVersion"] == "v1" else "apis"
        namespace = sent["metadata"]["namespace"]
        path = f"/{root}/{sent['apiVersion']}/namespaces/{namespace}/{sent['kind'].lower()}s?dryRun=All"
        api = Api(self.token)
        while not self.has_ended.wait(case.pause):
            try:
                answer = api.ask("POST", path, sent)
            except (OSError, HTTPException) as error:
                self.wrong.append(f"{case.name}: {error!r}")
                return
            self.answers[case.name] += 1
            if not case.is_right(answer):
                self.wrong.append(f"{case.name}: {answer.get('message', 'admitted'):.300}")

    def __enter__(self) -> None:
        for thread in self.threads:
            thread.start()

    def __exit__(self, *_: object) -> None:
        self.has_ended.set()
        for thread in self.threads:
            thread.join()
        print(", ".join(f"{count} {name}" for name, count in self.answers.items()))
        assert not self.wrong, Counter(self.wrong).most_common(10)
