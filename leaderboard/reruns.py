"""What `verify --rerun` leaves beside a record, and when a second run counts as agreeing with the first."""

from collections.abc import Sequence
from math import sqrt
from pathlib import Path
from statistics import fmean
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from factbench.records.fields import Environment
from factbench.records.result import Result
from factbench.records.store import beside
from factbench.spec.figures import FITNESS, KEPT, STRICT_RESTRAINT
from factbench.support.errors import UserError
from factbench.support.hashing import digest

SUFFIX = ".rerun"

# The most that a figure of one run may move when it is trained again. Training magnifies rounding.
_HEADLINE_TOLERANCE, _FORM_TOLERANCE, _LOSS_TOLERANCE = 0.16, 1.0, 0.15


class Figures(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    track: str
    reference: bool
    seen_forms: list[str]
    score: float | None
    unseen_score: float | None
    loss: float
    forms: dict[str, float]
    sets: dict[str, float] = Field(default={}, exclude_if=lambda sets: not sets)  # which keeps older fingerprints

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(
            track=result.track,
            reference=result.reference,
            seen_forms=result.seen_forms,
            score=result.score,
            unseen_score=result.unseen_score,
            loss=result.retention.after,
            forms={name: form.exact for name, form in result.forms.items()},
            sets=result.fitness | {name: result.figures[name] for name in result.listed_figures},
        )


class Rerun(BaseModel):
    original: str  # ties the note to one record's contents, which its id does not
    figures: Figures
    environment: Environment


def fingerprint(result: Result) -> str:
    return digest([result.id, Figures.of(result).model_dump()])


def read_rerun(record_file: Path, result: Result) -> Rerun | None:
    file = beside(record_file, SUFFIX)
    if not file.exists():
        return None
    try:
        rerun = Rerun.model_validate_json(file.read_bytes())
    except (OSError, ValidationError) as error:
        raise UserError(f"{file} is damaged. Delete it, or run `factbench verify --rerun` again.") from error
    # On another machine a model may know one question of the bank fewer, and then have no `kept`.
    due = Figures.of(result).sets.keys() - {KEPT, *result.definition.kept_sets}
    has_all = rerun.figures.forms.keys() == result.forms.keys() and due <= rerun.figures.sets.keys()
    if rerun.original != fingerprint(result) or not has_all:
        raise UserError(f"{file} is about another record. Delete it, or run `factbench verify --rerun` again.")
    return rerun


def disagreements(first: Sequence[Figures], second: Sequence[Figures]) -> list[str]:
    """Each side has an entry's runs, in the same order. An empty list means reproduced."""
    found = [
        f"{name} was {getattr(one, name)}, now {getattr(other, name)}"
        for one, other in zip(first, second, strict=True)
        for name in ("track", "reference", "seen_forms")
        if getattr(one, name) != getattr(other, name)
    ]
    sets = sorted(set.intersection(*(set(run.sets) for run in (*first, *second))))
    both = (_means(runs, sets) for runs in (first, second))
    for (name, one_run, before), (_, _, after) in zip(*both, strict=True):
        tolerance = one_run / sqrt(len(first))  # rounding averages out over seeds, and a wrong figure does not
        if round(abs(after - before), 9) > tolerance:
            found.append(f"{name} was {before:.3f}, now {after:.3f} (tolerance {tolerance:.3f})")
    return list(dict.fromkeys(found))


def _means(runs: Sequence[Figures], sets: list[str]) -> list[tuple[str, float, float]]:
    by_figure = dict.fromkeys((*FITNESS, STRICT_RESTRAINT), _HEADLINE_TOLERANCE)
    return [
        ("score", _HEADLINE_TOLERANCE, fmean(run.score or 0.0 for run in runs)),
        ("unseen_score", _HEADLINE_TOLERANCE, fmean(run.unseen_score or 0.0 for run in runs)),
        ("held-out loss", _LOSS_TOLERANCE, fmean(run.loss for run in runs)),
        *((name, _FORM_TOLERANCE, fmean(run.forms[name] for run in runs)) for name in sorted(runs[0].forms)),
        *((name, by_figure.get(name, _FORM_TOLERANCE), fmean(run.sets[name] for run in runs)) for name in sets),
    ]
