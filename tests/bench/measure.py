"""Times commands and prints tables."""

import json
import subprocess
import tempfile
from dataclasses import dataclass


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
        hyperfine = [
            "hyperfine",
            "--shell=none",
            "--ignore-failure",
            "--output=pipe",
            f"--runs={runs}",
            f"--prepare={prepare}",
        ]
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
    return [
        name,
        str(small),
        str(large),
        f"{large.seconds / small.seconds:.1f}",
        f"{large.mebibytes / small.mebibytes:.1f}",
    ]


def table(header: list[str], rows: list[list[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    print("".join(f"| {' | '.join(row)} |\n" for row in rows), flush=True)
