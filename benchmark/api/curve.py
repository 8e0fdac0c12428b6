"""`factbench.curve`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from factbench.records.result import Result
from factbench.records.store import DEFAULT_FOLDER
from factbench.run.request import MethodLike, make_request
from factbench.run.setup import make_setup
from factbench.spec.figures import FITNESS
from factbench.spec.protocol import MAX_FACTS, Protocol
from factbench.support.errors import UserError, unknown
from factbench.support.files import write_file
from factbench.support.progress import Reporter

from .evaluate import evaluate
from .plot import picture_format

if TYPE_CHECKING:
    import pandas as pd

_AXES = ("updates", "facts")
_POINTS = 8
_SIZES = (100, 300, 1000)


def curve(
    over: str,
    method: MethodLike | Sequence[MethodLike],
    model: str | Path,
    *,
    to: str | Path | None = None,
    sizes: Sequence[int] = (),
    task: str | Path = "profiles",
    protocol: str = "quick",
    seeds: Sequence[int] = (0,),
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    out: str | Path = DEFAULT_FOLDER,
    quiet: bool = False,
) -> "pd.DataFrame":
    """Trains, and gives `recall`, `restraint`, `kept` and `overall` over the `updates` or over the number of `facts`.

    The table has a row for each method, seed and point, in fractions. `to` names a .pdf, .svg or .png file to draw in.
    """
    if over not in _AXES:
        raise unknown("curve", over, _AXES)
    if sizes and over != "facts":
        raise UserError("--sizes is for `curve facts`. For other points in training, give --set curve_every=N.")
    if not all(2 <= size <= MAX_FACTS for size in sizes):
        raise UserError(f"--sizes takes numbers of facts from 2 to {MAX_FACTS:,}.")
    format = picture_format(Path(to)) if to else None
    sized, _ = make_request(method, make_setup(model, task, protocol), seeds, settings).fixed_settings()
    given = dict(settings or {})
    if over == "updates":
        changes = [{"curve_every": math.ceil(sized.stage_two_updates / _POINTS)} | given]
    else:
        changes = [given | _for_facts(sized, size) for size in sorted(set(sizes or _SIZES))]
    options: dict[str, Any] = {"task": task, "protocol": protocol, "seeds": seeds, "device": device, "out": out}
    by_size = [evaluate(method, model, settings=each, quiet=quiet, **options) for each in changes]

    import pandas as pd

    rows = [row for results in by_size for row in _rows(over, results)]
    if not rows:
        raise UserError("These methods make no updates, so they have no curve over them.")
    if over == "updates" and (without := {run.label for run in by_size[0] if not run.diagnostics.curve}):
        Reporter(quiet).note(f"No curve for {', '.join(sorted(without))}, which makes no updates.")
    table = pd.DataFrame(rows).astype(dict.fromkeys(FITNESS, float))
    if to and format:
        from factbench.leaderboard.plots import trend_picture

        first = by_size[0][0]
        title = f"{first.model}, {first.task}, {first.protocol}, benchmark version {first.benchmark}"
        write_file(Path(to), trend_picture(table, over, title, format, Reporter(quiet).note))
        Reporter(quiet).note(f"Wrote {to}.")
    return table


def _for_facts(protocol: Protocol, facts: int) -> dict[str, int]:
    """Settings for so many new facts, whose updates follow the text. No more are scored than usual."""
    if protocol.batches > 1:
        raise UserError("This task teaches its facts in batches. For a curve over facts, give --task profiles.")
    spare = facts * protocol.spare_facts // protocol.new_facts
    return {
        "protocol.new_facts": facts,
        "protocol.spare_facts": spare,
        "protocol.scored_facts": min(protocol.scored_facts, facts - spare),
        "protocol.candidates": max(protocol.candidates, protocol.old_facts + facts),
        "protocol.stage_two_updates": protocol.updates_for(facts),
    }


def _rows(over: str, results: list[Result]) -> Iterator[dict[str, Any]]:
    from factbench.records.frame import distinct_runs

    for at, method in distinct_runs(results)["method"].items():
        run = results[at]
        by_update = {point.update: point for point in run.diagnostics.curve}
        points: Mapping[int, object] = by_update if over == "updates" else {run.settings.protocol["new_facts"]: run}
        for place, point in points.items():
            yield {"method": method, "seed": run.seed, over: place} | {name: getattr(point, name) for name in FITNESS}
