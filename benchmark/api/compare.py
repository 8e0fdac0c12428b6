"""`factbench.compare`."""

from typing import TYPE_CHECKING

from factbench.leaderboard.folders import Places
from factbench.support.errors import UserError

if TYPE_CHECKING:
    from factbench.leaderboard.comparison import Comparison


def compare(
    a: str,
    b: str,
    *,
    folders: Places = (),
    task: str | None = None,
    protocol: str | None = None,
    model: str | None = None,
    method: str | None = None,
    benchmark: int | None = None,
    quiet: bool = False,
) -> "list[Comparison]":
    """`a` minus `b` for each form, with 95% intervals. They are two methods or two models, as a board names them.

    There is one comparison for each setting that both were run in, the newest benchmark version first.
    The keywords narrow these down.
    """
    from factbench.leaderboard.comparison import compare_entries
    from factbench.leaderboard.entries import narrowed, read_entries

    if not (entries := read_entries(folders, quiet)):
        raise UserError("There are no results to compare. Run `factbench eval`, or name their folder with --out.")
    wanted = {"benchmark": benchmark, "task": task, "protocol": protocol, "model": model, "method": method}
    chosen = narrowed(entries, **wanted)
    for name in (a, b):
        before, after = (any(name in (each.method, each.model) for each in group) for group in (entries, chosen))
        has_other_settings = any(each.method.startswith(f"{name} ") for each in chosen)  # the comparison names those
        if before and not after and not has_other_settings:
            asked = " and ".join(f"{kind} {value}" for kind, value in wanted.items() if value is not None)
            raise UserError(f"{name} has no results with {asked}. `factbench leaderboard` shows those that it has.")
    return compare_entries(chosen, a, b)
