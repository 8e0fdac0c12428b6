"""Standings as tables for a paper: for each model of a board, its ranking and its forms."""

from collections.abc import Sequence
from string import ascii_lowercase

from factbench.spec.figures import STRICT_RESTRAINT
from factbench.support.grouping import grouped

from ..boards import Board, BoardRow
from . import cells, tex

_WIDEST_NAME = 17  # characters, with its flags; a longer one folds
_MOST_SPACED_ROWS = 20  # more have to stand closer to fit a page
_FURTHER_FLAGS = {
    "factbench's own": "designed by those who keep the benchmark",  # in someone's paper, "ours" would mean theirs
    "rerun differs": "training it again gave other figures",
}


def as_latex(boards: list[Board]) -> str:
    tables = [
        table
        for whole in boards
        for model, board in whole.by_model().items()
        for table in (_ranking(board, model), _forms(board, model))
    ]
    return "\n\n".join([tex.PREAMBLE_NOTE, *tables]) if tables else f"% {cells.EMPTY}"


def _ranking(board: Board, model: str) -> str:
    figures = board.headlines
    names, flag_notes = _flagged_names(board)
    rows: list[list[str] | str] = [["Rank", "Method", "Seeds", *map(str.title, figures), "Unseen", r"$\Delta$loss"]]
    for above, row, name in zip([None, *board.entries], board.entries, names, strict=False):
        if above and above.rank and not row.rank:
            rows.append(tex.RULE)
        shares = [
            *(_with_interval(row, figure) for figure in figures),
            "--" if row.unseen_score is None else f"${100 * row.unseen_score:.1f}$",
        ]
        rows.append(
            [
                str(row.rank or "--"),
                name,
                str(len(row.seeds)),
                *shares,
                "--" if row.loss_change is None else f"${row.loss_change:+z.2f}$",
            ]
        )
    notes = [
        *["Score: exact answers in the forms other than the statement."] * ("score" in figures),
        "Unseen: exact answers in a second bank of wordings.",
        *(f"{name.title()}: {meaning}." for name, meaning in cells.meanings(board).items() if name in figures),
        *(
            ["This model knew too little to measure what it kept."]
            if board.fitness and "kept" not in board.fitness
            else []
        ),
        *([_strict_note(board)] if board.benchmark == 2 else []),
        r"$\Delta$loss: the change on held-out text, in nats.",
        "Entries that share a rank do not differ significantly, and others need not.",
        *_verdict_note(board),
        _cost_note(board),
        *_rate_note(board),
        *flag_notes,
        *_origin_notes(board),
    ]
    caption = (
        f"{_setting(board, model)}, ranked by {board.ranked_by}. Percent; the small figures bound a 95\\% interval."
    )
    spacing = 1.5 if len(board.entries) <= _MOST_SPACED_ROWS else 1.2
    return tex.table(caption, f"r{_name_column(board)}{'r' * (len(figures) + 3)}", rows, notes, spacing)


def _verdict_note(board: Board) -> list[str]:
    by_verdict = grouped(board.entries, lambda row: row.fit)
    if by_verdict.keys() <= {None}:
        return []
    return [f"Fit to use: {_listed(by_verdict[True]) if True in by_verdict else 'none'}."]


def _cost_note(board: Board) -> str:
    """In a note, since two more columns would not fit an article's page."""
    by_cost = grouped(board.entries, lambda row: " and ".join(cells.effort(row)))
    costs = "; ".join(f"{cost} for {_listed(rows)}" for cost, rows in by_cost.items())
    return f"Tokens, and trials of tuning as submitted: {costs}."


def _rate_note(board: Board) -> list[str]:
    by_rate = grouped(board.entries, lambda row: cells.listed_factors(row.rate_factors))
    rates = "; ".join(f"{factors} for {_listed(rows)}" for factors, rows in by_rate.items() if factors)
    return [f"Learning rate, in multiples of the protocol's: {rates}."] if rates else []


def _origin_notes(board: Board) -> list[str]:
    rerun = [row for row in board.entries if row.evidence == "reproduced"]
    notes = [f"Self-reported, except that a rerun reproduced {_listed(rerun)}." if rerun else "All are self-reported."]
    for checkpoint in dict.fromkeys(row.checkpoint for row in board.entries if row.checkpoint):
        name, _, commit = checkpoint.partition("@")
        notes.append(tex.escaped(f"The model is {name}, at {commit[:7]}."))
    return notes


def _listed(rows: Sequence[BoardRow]) -> str:
    return ", ".join(tex.code(row.method) for row in rows)


def _forms(board: Board, model: str) -> str:
    header = ["Method", *(rf"{{\scriptsize {tex.escaped(name)}}}" for name in board.forms)]
    names, flag_notes = _flagged_names(board)
    rows = [[name, *map(tex.escaped, cells.forms(row, 1))] for name, row in zip(names, board.entries, strict=True)]
    notes = [f"{tex.escaped(cells.SEEN)}."] if any(row.seen_forms for row in board.entries) else []
    caption = f"{_setting(board, model)}. Percent exact in each form, as the mean over the seeds."
    return tex.table(caption, _name_column(board) + "r" * len(board.forms), [header, *rows], notes + flag_notes)


def _flagged_names(board: Board) -> tuple[list[str], list[str]]:
    """Each entry's name with a letter for each of its flags, and what the letters mean."""
    flags = dict.fromkeys(flag for row in board.entries for flag in _flags(row))
    letters, legend = dict(zip(flags, ascii_lowercase, strict=False)), board.legend | _FURTHER_FLAGS
    names = [tex.code(row.method) + _raised(sorted(letters[flag] for flag in _flags(row))) for row in board.entries]
    if _has_long_name(board):
        names = [rf"\raggedright{name}" for name in names]
    return names, [_raised([letters[flag]]) + tex.escaped(f"{flag}: {legend[flag]}.") for flag in flags]


def _raised(letters: list[str]) -> str:
    return rf"\textsuperscript{{{','.join(letters)}}}" if letters else ""


def _flags(row: BoardRow) -> list[str]:
    further = {"factbench's own": row.ours, "rerun differs": row.evidence == "rerun differs"}
    return [*(flag for flag, applies in further.items() if applies), *(flag for flag in row.flags if flag != "local")]


def _strict_note(board: Board) -> str:
    """Gives `strict_restraint` in a note, since one more column would not fit an article's page."""
    checked = [row for row in board.entries if STRICT_RESTRAINT in row.figures]
    if not checked:
        return "No entry has a strict restraint, which also counts a taught answer later in a reply."
    figures = ", ".join(f"{tex.code(row.method)} {_with_interval(row, STRICT_RESTRAINT)}" for row in checked)
    rest = "" if len(checked) == len(board.entries) else " The others were not checked for that."
    meaning = "Strict restraint also counts a taught answer later in the first sentence, and has no part in the rank"
    return f"{meaning}: {figures}.{rest}"


def _setting(board: Board, model: str) -> str:
    return tex.escaped(f"{model} on factbench: {board.caption}")


def _name_column(board: Board) -> str:
    return r"p{0.21\linewidth}" if _has_long_name(board) else "l"


def _has_long_name(board: Board) -> bool:
    return any(len(row.method) + len(_flags(row)) > _WIDEST_NAME for row in board.entries)


def _with_interval(row: BoardRow, figure: str) -> str:
    share, interval = row.figure(figure), row.interval(figure)
    if share is None or interval is None:
        return "--"
    return f"${100 * share:.1f}_{{\\,{100 * interval[0]:.1f}}}^{{\\,{100 * interval[1]:.1f}}}$"
