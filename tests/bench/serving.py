"""Starts a server on one core, and loads it from the other."""

import json
import os
import re
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from measure import RULES, output

Review = dict[str, Any]

SECONDS = 3
SERVER_CORE, CLIENT_CORE = (str(core) for core in sorted(os.sched_getaffinity(0))[:2])
OURS = "kubectl-safeguards serve --listen {address} --tls-cert {certificate} --tls-key {key} " + " ".join(RULES)
OPA = "opa run --server --disable-telemetry --log-level error --addr {address} --tls-cert-file {certificate} --tls-private-key-file {key}"


def varied(work: Path, change: Callable[[Review], None] = lambda _: None, count: int = 1000) -> list[Review]:
    """The workloads' reviews in turn, each with a UID, a name and a namespace of its own."""
    texts = [file.read_text() for file in sorted((work / "reviews").iterdir())]
    reviews: list[Review] = [json.loads(texts[index % len(texts)]) for index in range(count)]
    for index, review in enumerate(reviews):
        request = review["request"]
        names = {"name": f"{request['name']}-{index}", "namespace": f"team-{index}"}
        request.update(names, uid=f"{index:08}{request['uid'][8:]}")
        request["object"]["metadata"].update(names)
        change(request)
    return reviews


def wrk(url: str, bodies: list[Review], work: Path, connections: int, *flags: str, seconds: int = SECONDS) -> dict[str, float]:
    (work / "bodies").write_text("".join(json.dumps(body, separators=(",", ":")) + "\n" for body in bodies))
    script = str(Path(__file__).with_name("reviews.lua"))
    command = ["taskset", "-c", CLIENT_CORE, "wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, *flags]
    result: dict[str, float] = json.loads(output([*command, url, "--", str(work / "bodies")]).splitlines()[-1])
    assert result["errors"] == 0, result
    return result


def peak_mebibytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int, work: Path) -> None:
        self.process, self.port, self.work = process, port, work
        self.url = f"https://127.0.0.1:{port}"

    def ask(self, path: str, reviews: list[Review]) -> list[dict[str, Any]]:
        connection = HTTPSConnection("127.0.0.1", self.port, context=ssl.create_default_context(cafile=self.work / "tls.crt"))
        answers: list[dict[str, Any]] = []
        for review in reviews:
            connection.request("POST", path, json.dumps(review), {"Content-Type": "application/json"})
            answers.append(json.load(connection.getresponse())["response"])
            assert answers[-1]["uid"] == review["request"]["uid"]
        return answers

    def load(self, path: str, reviews: list[Review], connections: int = 32) -> dict[str, float]:
        return wrk(self.url + path, reviews, self.work, connections)

    def load_http2(self, path: str, review: Review) -> float:
        (self.work / "body").write_text(json.dumps(review, separators=(",", ":")))
        command = ["taskset", "-c", CLIENT_CORE, "h2load", "-c4", "-m8", f"-D{SECONDS}", "-d", str(self.work / "body")]
        text = output([*command, self.url + path])
        assert "Application protocol: h2" in text and " 0 failed, 0 errored" in text, text
        return float(re.findall(r"([0-9.]+) req/s", text)[0])


@contextmanager
def serving(command: str, work: Path, cores: str = SERVER_CORE) -> Iterator[Server]:
    if not (work / "tls.crt").exists():
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(["openssl", *request.split(), "-keyout", work / "tls.key", "-out", work / "tls.crt"], capture_output=True, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    words = command.format(address=f"127.0.0.1:{port}", certificate=work / "tls.crt", key=work / "tls.key").split()
    with (work / f"server-{port}.log").open("w") as log, subprocess.Popen(["taskset", "-c", cores, *words], stderr=log) as process:
        try:
            while process.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)) != 0:
                time.sleep(0.01)
            yield Server(process, port, work)
        finally:
            process.kill()
            os.unlink(log.name)


def optimised(policy: Path, work: Path) -> str:
    """OPA's command for a policy, built with the optimisation that its documentation recommends."""
    bundle = work / f"{policy.stem}.tar.gz"
    subprocess.run(["opa", "build", "-O=1", "-e", "system/main", "-o", bundle, policy], check=True)
    return f"{OPA} --optimize-store-for-read-speed --bundle {bundle}"


def to_wasm(policy: Path, work: Path) -> Path:
    subprocess.run(["opa", "build", "-O=1", "-t", "wasm", "-e", "system/main", "-o", work / "wasm.tar.gz", policy], check=True)
    subprocess.run(["tar", "-xzf", "wasm.tar.gz", "/policy.wasm"], cwd=work, capture_output=True, check=True)
    return (work / "policy.wasm").rename(work / f"{policy.stem}.wasm")
