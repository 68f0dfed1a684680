"""How dry-run's cost grows with ten times the input, and what it costs to refuse too much."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from measure import RULES, cost, output, table

POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n"


def pods(count: int) -> str:
    return f"{POD}  - {{name: a, image: a}}\n---\n" * count


def containers(count: int) -> str:
    return POD + "".join(f"  - {{name: c{index}, image: a}}\n" for index in range(count))


def services(count: int) -> str:
    spec = "spec: {selector: {app: a}, ports: [{port: 80}]}"
    return "".join(
        f"apiVersion: v1\nkind: Service\nmetadata: {{name: s{index}}}\n{spec}\n---\n" for index in range(count)
    )


def definitions(count: int) -> str:
    fields = "".join(
        f"  field{index}:\n    description: {'Some words. ' * 8}\n    type: string\n" for index in range(350)
    )
    return (
        f"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: a}}\nspec:\n{fields}---\n"
        * count
    )


def json_list(count: int) -> str:
    items = [
        {"metadata": {"name": f"é{index}"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
        for index in range(count)
    ]
    return json.dumps({"apiVersion": "v1", "kind": "PodList", "items": items}, ensure_ascii=False)


GROWING: list[tuple[str, Callable[[int], str], int]] = [
    ("Pods", pods, 5000),
    ("containers in one Pod", containers, 5000),
    ("Services with one selector", services, 5000),
    ("CRDs of 50 KB", definitions, 40),
    ("Pods in one line of JSON", json_list, 5000),
]

EXCESSIVE: list[tuple[str, str]] = [
    ("Alias bomb", "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))),
    ("Nesting a million deep", "a: " + "[" * 1_000_000),
    ("A document of 99 MiB", "- 1\n" * (99 << 18)),
]


def main(work: Path) -> None:
    path = work / "input.yaml"
    command = ["kubectl-safeguards", "dry-run", str(path), *RULES, "-o", "json"]
    rows: list[list[str]] = []
    for name, make, count in GROWING:
        costs = []
        for size in (count, count * 10):
            path.write_text(make(size))
            assert not json.loads(output(command))["errors"]
            costs.append(cost(command, 9))
        rows.append([f"{count:,} {name}", *map(str, costs), f"{costs[1].seconds / costs[0].seconds:.1f}"])
    table(["Input", "Cost", "Ten times as many", "Times the time"], rows)

    rows = []
    for name, text in EXCESSIVE:
        path.write_text(text)
        assert json.loads(output(command))["errors"]
        rows.append([name, str(cost(command, 3))])
    table(["Refused input", "Cost"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
