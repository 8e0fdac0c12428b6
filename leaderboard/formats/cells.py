"""An entry's figures as text, for the formats that people read."""

from factbench.records.result import nats
from factbench.spec.figures import STRICT_RESTRAINT

from ..boards import Board, BoardRow

EMPTY = "There are no results yet. `factbench eval` makes some."
SEEN = "* the method trained on this form or computed with it"
_MEANINGS = {
    "recall": "right replies in near wordings, in far ones, and in both after a preamble",
    "restraint": "questions that no taught answer fits, and whose reply gives none",
    "kept": "common knowledge that the base model had and the final one still has",
}
_RESTRAINT_OF_VERSION_2 = "questions that no taught answer fits, and whose reply started with none"
_STRICT = "those whose reply had none in its first sentence; an entry without it was not checked for that"


def meanings(board: Board) -> dict[str, str]:
    """What each of the board's figures of fitness means."""
    parts = [board.recall_figure, "restraint", *["kept"] * ("kept" in board.fitness)]
    found = _MEANINGS | {"overall": f"the harmonic mean of {', '.join(parts[:-1])} and {parts[-1]}"}
    found |= {"restraint": _RESTRAINT_OF_VERSION_2} if board.benchmark == 2 else {}
    return {name: found[name] for name in board.fitness}


def fitness_meanings(board: Board) -> str:
    strict = {STRICT_RESTRAINT: _STRICT} if board.benchmark == 2 else {}
    return " ".join(f"{name}: {meaning}." for name, meaning in (meanings(board) | strict).items())


def starred(fraction: float, is_seen: bool, digits: int = 1) -> str:
    return f"{'*' if is_seen else ''}{100 * fraction:.{digits}f}"


def statuses(row: BoardRow) -> list[str]:
    verdict = [] if row.fit is None else ["fit to use" if row.fit else "not fit to use"]
    return [*verdict, row.evidence, *row.flags]


def rank(row: BoardRow) -> str:
    return str(row.rank or "-")


def scores(row: BoardRow) -> list[str]:
    if row.score is None or row.unseen_score is None or not (interval := row.interval("score")):
        return ["-"] * 3
    return [f"{100 * row.score:.1f}", span(*interval), f"{100 * row.unseen_score:.1f}"]


def headline_first(board: Board, scores: list[str], fitness: list[str]) -> list[str]:
    return scores + fitness if board.ranked_by == "score" else fitness + scores


def _fitness_order(board: Board) -> list[str]:
    return sorted(board.fitness, key=lambda name: name != board.ranked_by)


def fitness_header(board: Board) -> list[str]:
    return [cell for name in _fitness_order(board) for cell in (name, "95%")]


def fitness(row: BoardRow, board: Board, interval_digits: int = 1) -> list[str]:
    cells = []
    for name in _fitness_order(board):
        interval = row.intervals.get(name)
        cells += [f"{100 * getattr(row, name):.1f}", span(*interval, interval_digits)] if interval else ["-", ""]
    return cells


def span(low: float, high: float, digits: int = 1) -> str:
    return f"{100 * low:.{digits}f}-{100 * high:.{digits}f}"


def forms(row: BoardRow, digits: int) -> list[str]:
    return [starred(share, name in row.seen_forms, digits) for name, share in row.forms.items()]


def figures(row: BoardRow, names: list[str]) -> list[str]:
    return [f"{100 * row.figures[name]:.1f}" if name in row.figures else "" for name in names]


def costs(row: BoardRow) -> list[str]:
    return [nats(row.loss_change), listed_factors(row.rate_factors), *effort(row)]


def listed_factors(rate_factors: list[float]) -> str:
    return " and ".join(f"{factor:g}" for factor in rate_factors)


def effort(row: BoardRow) -> list[str]:
    return [_tokens(row.tokens), "?" if row.trials is None else str(row.trials)]


def _tokens(count: int | None) -> str:
    if count is None or count < 1000:
        return "?" if count is None else str(count)
    return f"{count / 1e6:.1f}M" if count >= 999_500 else f"{count / 1e3:.0f}k"
