"""How the webhook's cost for one review grows with ten times the review, or the configuration."""

import copy
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import Cost, growth_row, table
from policies import configuration, exemptions, image_patterns
from serving import OURS, Review, peak_mebibytes, serving, varied, wrk


def with_managed_fields(kilobytes: int) -> Callable[[Review], None]:
    fields = {
        f'k:{{"name":"variable-{index}"}}': {".": {}, "f:name": {}, "f:value": {}} for index in range(15 * kilobytes)
    }
    return lambda request: request["object"]["metadata"].update(managedFields=[{"manager": "a", "fieldsV1": fields}])


def as_update(containers: int) -> Callable[[Review], None]:
    def change(request: Review) -> None:
        pod = request["object"]["spec"]["template"]["spec"]
        pod["containers"] = [{**pod["containers"][0], "name": f"c{index}"} for index in range(containers)]
        request.update(operation="UPDATE", oldObject=copy.deepcopy(request["object"]))
        pod["containers"][0]["image"] = "other:1"

    return change


def cost(work: Path, spec: dict[str, Any], change: Callable[[Review], None]) -> Cost:
    reviews = varied(work, change, 50)
    with serving(f"{OURS} --config {configuration(spec, work)}", work) as server:
        assert "unreadable" not in json.dumps(server.ask("/validate", reviews))
        rate = wrk(server.url + "/validate", reviews, work, 8, seconds=2)["rate"]
        return Cost(1 / rate, peak_mebibytes(server.process.pid))


def main(work: Path) -> None:
    cases: list[tuple[str, int, Callable[[int], Cost]]] = [
        ("KB of `managedFields`", 100, lambda size: cost(work, {}, with_managed_fields(size))),
        ("containers, in an update with its old object", 10, lambda size: cost(work, {}, as_update(size))),
        ("exemptions", 100, lambda size: cost(work, exemptions(size), lambda _: None)),
        ("image patterns", 50, lambda size: cost(work, image_patterns(size), lambda _: None)),
    ]
    rows = [growth_row(f"{size:,} {name}", measure(size), measure(size * 10)) for name, size, measure in cases]
    table(["A review with", "Cost", "Ten times as many", "Times the time", "Times the memory"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
