"""The webhook beside OPA: each on one core over TLS, with wrk on the other core."""

import json
import os
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from measure import POLICY, RULES, output, table

SECONDS = 8
SERVER_CORE, CLIENT_CORE = (str(core) for core in sorted(os.sched_getaffinity(0))[:2])


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int, certificate: Path) -> None:
        self.process, self.port, self.certificate = process, port, certificate

    def ask(self, path: str, review: Path) -> dict[str, Any]:
        connection = HTTPSConnection(
            "127.0.0.1", self.port, context=ssl.create_default_context(cafile=self.certificate)
        )
        connection.request("POST", path, review.read_bytes(), {"Content-Type": "application/json"})
        return json.load(connection.getresponse())["response"]

    def load(self, path: str, reviews: list[Path], connections: int) -> dict[str, float]:
        wrk = [
            "taskset",
            "-c",
            CLIENT_CORE,
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{SECONDS}s",
            "-s",
            str(Path(__file__).with_name("reviews.lua")),
        ]
        result = json.loads(
            output([*wrk, f"https://127.0.0.1:{self.port}{path}", "--", *map(str, reviews)]).splitlines()[-1]
        )
        assert result["errors"] == 0, result
        return result

    def peak_mebibytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def serving(command: str, work: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    words = command.format(address=f"127.0.0.1:{port}", certificate=work / "tls.crt", key=work / "tls.key").split()
    with (
        (work / "server.log").open("w") as log,
        subprocess.Popen(["taskset", "-c", SERVER_CORE, *words], stderr=log) as process,
    ):
        try:
            time.sleep(2)
            yield Server(process, port, work / "tls.crt")
        finally:
            process.kill()


def main(work: Path) -> None:
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", work / "tls.key", "-out", work / "tls.crt"],
        capture_output=True,
        check=True,
    )
    reviews = sorted((work / "reviews").iterdir())

    opa = "opa run --server --disable-telemetry --log-level error --addr {address} --tls-cert-file {certificate} --tls-private-key-file {key}"
    with serving(f"{opa} {POLICY}", work) as server:
        their_answers = [server.ask("/", review) for review in reviews]
        their_rate, their_p99 = server.load("/", reviews, 32)["rate"], server.load("/", reviews, 1)["p99"]
        their_memory = server.peak_mebibytes()
    with serving(
        "kubectl-safeguards serve --listen {address} --tls-cert {certificate} --tls-key {key} " + " ".join(RULES), work
    ) as server:
        for review, theirs in zip(reviews, their_answers):
            ours = server.ask("/validate", review)
            counts = [
                answer.get("status", {}).get("message", "").count(word)
                for answer, word in [(ours, "[pss-seccomp]"), (theirs, "seccomp")]
            ]
            assert ours["allowed"] == theirs["allowed"] and counts[0] == counts[1], review
        patched = [review for review in reviews if "patch" in server.ask("/mutate", review)]
        rate, mutate_rate = server.load("/validate", reviews, 32)["rate"], server.load("/mutate", patched, 32)["rate"]
        p99, memory = server.load("/validate", reviews, 1)["p99"], server.peak_mebibytes()
    table(
        ["Work", "serve", "OPA", "Times better"],
        [
            ["`/validate`, 32 connections", f"{rate:,.0f}/s", f"{their_rate:,.0f}/s", f"{rate / their_rate:.1f}"],
            [
                "`/mutate` with a patch, against OPA validating",
                f"{mutate_rate:,.0f}/s",
                f"{their_rate:,.0f}/s",
                f"{mutate_rate / their_rate:.1f}",
            ],
            ["p99 latency, one connection", f"{p99:,.0f} µs", f"{their_p99:,.0f} µs", f"{their_p99 / p99:.1f}"],
            ["Peak memory", f"{memory:.0f} MiB", f"{their_memory:.0f} MiB", f"{their_memory / memory:.1f}"],
        ],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
