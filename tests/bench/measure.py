"""Times commands and prints tables."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

POLICY = Path(__file__).with_name("safeguards.rego")
RULES = ["--level", "Enforce", "--pss-level", "Restricted"]


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:,.1f} ms, {self.mebibytes:.0f} MiB"


def output(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def cost(command: list[str], runs: int) -> Cost:
    """The median wall time, with the output going through a pipe, and the peak memory of one more run."""
    with tempfile.NamedTemporaryFile("r") as results:
        hyperfine = ["hyperfine", "--shell=none", "--ignore-failure", "--output=pipe", f"--runs={runs}"]
        subprocess.run(
            [*hyperfine, f"--export-json={results.name}", " ".join(command)], capture_output=True, check=True
        )
        seconds: float = json.load(results)["results"][0]["median"]
    timed = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    return Cost(seconds, int(timed.stderr.split()[-1]) / 1024)


def table(header: list[str], rows: list[list[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    print("".join(f"| {' | '.join(row)} |\n" for row in rows), flush=True)
