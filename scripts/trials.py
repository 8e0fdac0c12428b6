"""Fills in the empty or outdated rows of a table of short trials, such as leaderboard/short_trials.csv.

    python scripts/trials.py TABLE [METHOD ...]

Each is a trial of the search for the rate, with other settings: half of the facts and updates, on the calibration world
of `profiles`. A row's settings are as for --set, with spaces between them, and include its rate_factor.
"""

import csv
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from factbench.plugins.method_registry import find_parts
from factbench.plugins.settings import parse_assignments
from factbench.records.store import DEFAULT_FOLDER, Store
from factbench.run.evaluation import make_runner
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.support.cache import Cache
from factbench.support.files import write_file
from factbench.support.progress import Reporter

FIGURES = ("learned", "recall", "restraint", "kept", "overall")

Row = dict[str, str]


def main(table: Path, methods: Sequence[str] = ()) -> None:
    if strange := set(methods) - {row["method"] for row in _read(table)}:
        sys.exit(f"{table} has no row for {', '.join(sorted(strange))}.")
    # It is read anew each time, so that two can run side by side on different methods.
    while row := next((each for each in _read(table) if _is_due(each, methods)), None):
        filled = row | _trial(*_named(row))
        _write(table, [filled if _named(each) == _named(row) else each for each in _read(table)])
        print(*filled.values(), sep=", ")


def _named(row: Row) -> tuple[str, str, str]:
    return row["model"], row["method"], row["settings"]


def _is_due(row: Row, methods: Sequence[str]) -> bool:
    if methods and row["method"] not in methods:
        return False
    return not row.get("overall") or row.get("revision") != revision(row["method"])


def revision(method: str) -> str:
    """That of each part. A method in a file of your own has none."""
    return " ".join(str(part.revisions().get(f"factbench.methods.{part.name}", "")) for part in find_parts(method))


def _trial(model: str, method: str, settings: str) -> Row:
    request = make_request(method, make_setup(model, "profiles"), settings=parse_assignments(settings.split()))
    runner = make_runner(request, Store(Path(DEFAULT_FOLDER)), Cache(Reporter(quiet=True)))
    (recipe,) = request.recipes()
    if not isinstance(recipe.rate_factor, float):
        sys.exit(f"The row of {method} with {settings!r} needs a rate_factor.")
    trial = runner.short_trials(recipe).at(recipe.rate_factor)
    revisions = {"revision": revision(method)}
    if trial.loss_change is None:
        return revisions | {"overall": "diverged"}
    shares = trial.model_dump(include=set(FIGURES), exclude_none=True)
    return revisions | {name: f"{100 * share:.1f}" for name, share in shares.items()}


def _read(table: Path) -> list[Row]:
    return list(csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines(), restval=""))


def _write(table: Path, rows: list[Row]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_file(table, text.getvalue().encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:]) if sys.argv[1:] else sys.exit(__doc__)
