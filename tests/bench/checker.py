"""dry-run beside conftest, and each output format beside JSON."""

import json
import sys
from pathlib import Path

from measure import cost, output, table
from policies import POLICY, RULES


def ours(path: Path, *flags: str) -> list[str]:
    return ["kubectl-safeguards", "dry-run", str(path), *RULES, *flags]


def conftest(path: Path) -> list[str]:
    return ["conftest", "test", "--policy", str(POLICY), "--namespace", "system", "--output", "json", str(path)]


def check_answers(path: Path, objects: int) -> None:
    """Both must have read everything, and agree on a rule that they word differently but define alike."""
    report = json.loads(output(ours(path, "-o", "json")))
    assert report["summary"]["objects"] == objects and not report["errors"], report["summary"]
    rules = [finding["rule"] for result in report["results"] for finding in result["findings"]]
    messages = [failure["msg"] for file in json.loads(output(conftest(path))) for failure in file.get("failures", [])]
    assert rules.count("pss-seccomp") == sum("seccomp" in message for message in messages) > 0


def main(work: Path) -> None:
    tree, stream, one = work / "tree", work / "stream.yaml", work / "tree" / "team-0.yaml"
    stream.write_text("---\n".join(file.read_text() for file in sorted(tree.iterdir())))
    rows: list[list[str]] = []
    in_one = one.read_text().count("\n---\n") + 1
    for name, path, objects in [
        ("10,000 objects in a tree", tree, 10_000),
        ("10,000 objects in one stream", stream, 10_000),
        (f"One file of {in_one} objects", one, in_one),
    ]:
        check_answers(path, objects)
        us, them = (
            cost(ours(path, "-o", "json"), 200 if path == one else 20),
            cost(conftest(path), 40 if path == one else 3),
        )
        rows.append([name, str(us), str(them), f"{them.seconds / us.seconds:.0f}"])
    table(["Input", "dry-run", "conftest", "Times as fast"], rows)

    formats = ["json", "text", "table", "yaml", "sarif", "junit", "github", "csv", "html", "manifests"]
    costs = {f"-o {name}": cost(ours(tree, "-o", name), 9) for name in formats}
    costs["--diff"] = cost(ours(tree, "--diff"), 5)
    costs["--fix"] = cost(ours(work / "copy", "--fix"), 5, f"cp -rT {tree} {work}/copy")
    rows = [[f"`{flags}`", str(it), f"{it.seconds / costs['-o json'].seconds:.1f}"] for flags, it in costs.items()]
    table(["Output, for the tree", "dry-run", "Times JSON's time"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
