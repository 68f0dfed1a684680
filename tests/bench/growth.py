"""How dry-run's cost grows with ten times the input, and what it costs to refuse too much."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import Cost, cost, growth_row, output, table
from policies import NATIVE_GROUP, RULES, configuration, exemptions, image_patterns, to_wasm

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


def flow_list(count: int) -> str:
    items = (
        f"  {{metadata: {{name: p{index}}}, spec: {{containers: [{{name: a, image: a}}]}}}},\n"
        for index in range(count)
    )
    return f"apiVersion: v1\nkind: PodList\nitems: [\n{''.join(items)}]\n"


def groups(count: int, spec: dict[str, Any], work: Path) -> list[str]:
    rules = [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE"]}]
    group = {
        "apiVersion": "policies.kubewarden.io/v1",
        "kind": "ClusterAdmissionPolicyGroup",
        "spec": {**spec, "rules": rules},
    }
    (work / "groups.json").write_text(
        "".join(json.dumps({**group, "metadata": {"name": f"g{n}"}}) for n in range(count))
    )
    return ["--policies", str(work / "groups.json")]


def tree(work: Path, files: int) -> list[str]:
    return [str(work / "tree" / f"team-{index}.yaml") for index in range(files)]


GROWING: list[tuple[str, Callable[[int], str], int]] = [
    ("Pods", pods, 5000),
    ("containers in one Pod", containers, 1000),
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
    path, dry_run = work / "input.yaml", ["kubectl-safeguards", "dry-run", *RULES, "-o", "json"]
    command = [*dry_run, str(path)]

    def checked(arguments: list[str], prepare: str = "true") -> Cost:
        assert not json.loads(output([*dry_run, *arguments]))["errors"]
        return cost([*dry_run, *arguments], 9, prepare)

    def of_text(text: str, *flags: str) -> Cost:
        for name in (path, work / "original"):
            name.write_text(text)
        return checked([str(path), *flags], f"cp {work}/original {path}")

    module = to_wasm(Path(__file__).with_name("group.rego"), work)
    rego = {"policies": {"rego": {"module": f"file://{module}"}}, "expression": "rego()", "message": "no"}
    cases: list[tuple[str, int, Callable[[int], Cost]]] = [
        *((name, count, lambda size, make=make: of_text(make(size))) for name, make, count in GROWING),
        ("Pods, with `--diff`", 2000, lambda size: of_text(pods(size), "--diff")),
        ("Pods, with `--fix`", 2000, lambda size: of_text(pods(size), "--fix")),
        ("Pods in one line of JSON, with `--fix`", 200, lambda size: of_text(json_list(size), "--fix")),
        ("Pods in one flow-style list, with `--diff`", 200, lambda size: of_text(flow_list(size), "--diff")),
        (
            "exemptions, on 9,900 objects",
            100,
            lambda size: checked([*tree(work, 220), "--config", str(configuration(exemptions(size), work))]),
        ),
        (
            "image patterns, on 9,900 objects",
            50,
            lambda size: checked([*tree(work, 220), "--config", str(configuration(image_patterns(size), work))]),
        ),
        (
            "policy groups, on 990 objects",
            20,
            lambda size: checked([*tree(work, 22), *groups(size, NATIVE_GROUP, work)]),
        ),
        (
            "objects, with a WebAssembly member",
            990,
            lambda size: checked([*tree(work, size // 45), *groups(1, rego, work)]),
        ),
    ]
    rows = [growth_row(f"{size:,} {name}", measure(size), measure(size * 10)) for name, size, measure in cases]
    table(["Input", "Cost", "Ten times as many", "Times the time", "Times the memory"], rows)

    rows = []
    for name, text in EXCESSIVE:
        path.write_text(text)
        assert json.loads(output(command))["errors"]
        rows.append([name, str(cost(command, 3))])
    table(["Refused input", "Cost"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
