"""Starts a server on one core, and loads it from the other."""

import json
import os
import signal
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from measure import output
from policies import RULES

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


def bodies_file(bodies: list[Review], work: Path) -> str:
    (work / "bodies").write_text("".join(json.dumps(body, separators=(",", ":")) + "\n" for body in bodies))
    return str(work / "bodies")


def wrk_command(url: str, bodies: list[Review], work: Path, *flags: str, script: str = "reviews.lua") -> list[str]:
    script = str(Path(__file__).with_name(script))
    return ["taskset", "-c", CLIENT_CORE, "wrk", "-t1", "-s", script, *flags, url, "--", bodies_file(bodies, work)]


def wrk_result(text: str) -> dict[str, float]:
    result: dict[str, float] = json.loads(text.splitlines()[-1])
    assert result["errors"] == 0, result
    return result


def wrk(
    url: str, bodies: list[Review], work: Path, connections: int, *flags: str, seconds: int = SECONDS
) -> dict[str, float]:
    return wrk_result(output(wrk_command(url, bodies, work, f"-c{connections}", f"-d{seconds}s", *flags)))


def wrk_during(wait: Callable[[], None], url: str, bodies: list[Review], work: Path) -> dict[str, float]:
    """On one connection, and with priority: otherwise it would measure how long it waits for its own core."""
    command = ["chrt", "--fifo", "1", *wrk_command(url, bodies, work, "-c1", "-d1h", script="latencies.lua")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait()
        finally:
            process.send_signal(signal.SIGINT)
        return wrk_result(process.communicate()[0])


def go_program(name: str, work: Path) -> Path:
    subprocess.run(["go", "build", "-o", work / name, Path(__file__).with_name(f"{name}.go")], check=True)
    return work / name


def processor_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mebibytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int, work: Path) -> None:
        self.process, self.port, self.work = process, port, work
        self.url = f"https://127.0.0.1:{port}"

    def ask(self, path: str, reviews: list[Review]) -> list[dict[str, Any]]:
        connection = HTTPSConnection(
            "127.0.0.1", self.port, context=ssl.create_default_context(cafile=self.work / "tls.crt")
        )
        answers: list[dict[str, Any]] = []
        for review in reviews:
            connection.request("POST", path, json.dumps(review), {"Content-Type": "application/json"})
            answers.append(json.load(connection.getresponse())["response"])
            assert answers[-1]["uid"] == review["request"]["uid"]
        return answers

    def load(self, path: str, reviews: list[Review], connections: int = 32) -> dict[str, float]:
        return wrk(self.url + path, reviews, self.work, connections)

    def plain_p99(self, path: str, reviews: list[Review]) -> float:
        return wrk_result(
            output(wrk_command(self.url + path, reviews, self.work, "-c1", f"-d{SECONDS}s", script="latencies.lua"))
        )["plain_p99"]

    def load_from_go(self, path: str, reviews: list[Review], protocol: str) -> float:
        """Go's client cannot keep a server busy from one core, so this is reviews for each second of the server's time."""
        client = [
            str(go_program("client", self.work)),
            protocol,
            self.url + path,
            str(self.work / "tls.crt"),
            bodies_file(reviews, self.work),
        ]
        before = processor_seconds(self.process.pid)
        answered = int(subprocess.check_output(["taskset", "-c", CLIENT_CORE, *client]))
        return answered / (processor_seconds(self.process.pid) - before)


@contextmanager
def serving(command: str, work: Path, cores: str = SERVER_CORE) -> Iterator[Server]:
    if not (work / "tls.crt").exists():
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            ["openssl", *request.split(), "-keyout", work / "tls.key", "-out", work / "tls.crt"],
            capture_output=True,
            check=True,
        )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    words = command.format(address=f"127.0.0.1:{port}", certificate=work / "tls.crt", key=work / "tls.key").split()
    with (
        (work / f"server-{port}.log").open("w") as log,
        subprocess.Popen(["taskset", "-c", cores, *words], stderr=log) as process,
    ):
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
