"""The webhook beside OPA: each on one core over TLS, with wrk on the other core."""

import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from measure import table
from policies import NATIVE_GROUP, POLICY, to_wasm
from serving import OURS, Review, optimised, peak_mebibytes, serving, varied

ROUNDS = 5


def medians(*measures: Callable[[], float]) -> list[float]:
    """In alternation, so that a slow minute of the machine's falls on every contender."""
    return [statistics.median(values) for values in zip(*([measure() for measure in measures] for _ in range(ROUNDS)))]


def rates(name: str, ours: float, theirs: float) -> list[str]:
    return [name, f"{ours:,.0f}/s", f"{theirs:,.0f}/s", f"{ours / theirs:.1f}"]


def latencies(name: str, ours: float, theirs: float) -> list[str]:
    return [name, f"{ours:,.0f} µs", f"{theirs:,.0f} µs", f"{theirs / ours:.1f}"]


def safeguards(work: Path) -> list[list[str]]:
    reviews = varied(work)
    with serving(optimised(POLICY, work), work) as opa, serving(OURS, work) as us:
        for review, ours, theirs in zip(reviews, us.ask("/validate", reviews), opa.ask("/", reviews)):
            counts = [
                answer.get("status", {}).get("message", "").count(word)
                for answer, word in [(ours, "[pss-seccomp]"), (theirs, "seccomp")]
            ]
            assert ours["allowed"] == theirs["allowed"] and counts[0] == counts[1], review
        patched = [review for review, answer in zip(reviews, us.ask("/mutate", reviews)) if "patch" in answer]
        their_rate, rate, mutate_rate, their_plain, plain, their_p99, p99, floor = medians(
            lambda: opa.load("/", reviews)["rate"],
            lambda: us.load("/validate", reviews)["rate"],
            lambda: us.load("/mutate", patched)["rate"],
            lambda: opa.plain_p99("/", reviews),
            lambda: us.plain_p99("/validate", reviews),
            lambda: opa.load("/", reviews, 1)["p99"],
            lambda: us.load("/validate", reviews, 1)["p99"],
            lambda: us.load("/healthz", reviews, 1)["p99"],
        )
        memory, their_memory = peak_mebibytes(us.process.pid), peak_mebibytes(opa.process.pid)
        theirs_from_go, from_go, over_http2 = medians(
            lambda: opa.load_from_go("/", reviews, "HTTP/1.1"),
            lambda: us.load_from_go("/validate", reviews, "HTTP/1.1"),
            lambda: us.load_from_go("/validate", reviews, "HTTP/2.0"),
        )
        return [
            rates("`/validate`, 32 connections", rate, their_rate),
            rates("`/mutate` with a patch, against OPA validating", mutate_rate, their_rate),
            latencies("p99 of the requests on one connection", plain, their_plain),
            latencies("The same with wrk's correction for stalls", p99, their_p99),
            latencies("That for a constant answer, as the limit", floor, their_p99),
            ["Peak memory", f"{memory:.0f} MiB", f"{their_memory:.0f} MiB", f"{their_memory / memory:.1f}"],
            rates("From Go's client, for each second of the server's time", from_go, theirs_from_go),
            rates("The same over HTTP/2, against OPA's HTTP/1.1", over_http2, theirs_from_go),
        ]


def spoil_some(request: Review) -> None:
    """So that each member runs, and rejects, for a share of the reviews."""
    number, container = int(request["uid"][:8]), request["object"]["spec"]["template"]["spec"]["containers"][0]
    if number % 7 == 0:
        container["securityContext"] = {"privileged": True}
    if number % 2 == 0:
        request["object"]["metadata"]["labels"] = {}
    if number % 3 == 0:
        container["image"] = "nginx:latest"


def groups(work: Path) -> list[list[str]]:
    reviews, logic = varied(work, spoil_some), Path(__file__).with_name("group.rego")
    rego = {"policies": {"rego": {"module": f"file://{to_wasm(logic, work)}"}}, "expression": "rego()", "message": "no"}
    (work / "policies.yml").write_text(json.dumps({"native": NATIVE_GROUP, "rego": rego}))
    with serving(optimised(logic, work), work) as opa, serving(f"{OURS} --policies {work}/policies.yml", work) as us:
        contenders = [(opa, "/"), (us, "/validate/native"), (us, "/validate/rego")]
        verdicts = [[answer["allowed"] for answer in server.ask(path, reviews)] for server, path in contenders]
        assert verdicts[0] == verdicts[1] == verdicts[2] and len(set(verdicts[0])) == 2
        theirs, native, compiled = medians(*(lambda it=it: it[0].load(it[1], reviews)["rate"] for it in contenders))
    return [
        rates("A group of three native members, against the same logic in OPA", native, theirs),
        rates("A group with that Rego as a WebAssembly member", compiled, theirs),
    ]


if __name__ == "__main__":
    table(["Work", "serve", "OPA", "Times better"], safeguards(Path(sys.argv[1])) + groups(Path(sys.argv[1])))
