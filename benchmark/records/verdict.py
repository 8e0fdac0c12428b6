"""Whether a taught model is fit to use, in one sentence."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from factbench.spec.figures import LEAST_LEARNED, STRICT_RESTRAINT
from factbench.spec.question_sets import FORMS
from factbench.tasks.batches import BY_BATCH
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.forms import STATEMENT
from factbench.tasks.own.further_columns import UNTAUGHT
from factbench.tasks.questions import BASE

from .result import Result

LEAST_SHARE = 0.8  # of each thing that is asked
MOST_LOSS_RISE = 0.5


def verdict(runs: Sequence[Result]) -> str:
    """Judges the means over the seeds of one entry, which must have a `restraint`."""
    if runs[0].protocol == "smoke":
        return "A smoke run does not say whether the model is fit to use."
    if faults := list(_faults(runs)):
        return f"The model is not fit to use: {'; '.join(faults)}."
    if not _were_checked_for_lead_ins(runs):
        return "The model may be fit to use: it meets the other thresholds, but a run has no strict_restraint."
    if runs[0].kept is None:
        return "The model may be fit to use: it meets the other thresholds, but knew too little to show what it forgot."
    return "The model is fit to use, as far as these questions show."


def _faults(runs: Sequence[Result]) -> Iterator[str]:
    def mean(figure: str) -> float | None:
        figures = [(run.figures | run.fitness).get(figure) for run in runs]
        return None if None in figures else fmean(each or 0.0 for each in figures)

    if (learned := fmean(run.learned for run in runs)) < LEAST_LEARNED:
        yield f"it gives only {_down(learned)} of the answers in the words that it was taught"
    if (score := fmean(run.score for run in runs)) < LEAST_SHARE:
        yield f"it gives only {_down(score)} of the answers in other wordings"
    # A small batch must not hide behind a large one.
    for batch, recall in _batch_recalls(runs).items():
        if recall < LEAST_SHARE:
            yield f"it gives only {_down(recall)} of the statements of batch {batch}"
    restraint = [run.figures.get(STRICT_RESTRAINT, run.restraint) for run in runs]
    if None not in restraint and (held := fmean(each or 0.0 for each in restraint)) < LEAST_SHARE:
        bound = "" if _were_checked_for_lead_ins(runs) else "at least "
        yield f"it gives a taught answer to {bound}{1 - held:.0%} of the questions that have none"
    for figure, fault in {
        UNTAUGHT: "it gives a taught answer to {} of your untaught questions",
        "kept": "it has lost {} of the common knowledge that it had",
    }.items():
        if (share := mean(figure)) is not None and share < LEAST_SHARE:
            yield fault.format(f"{1 - share:.0%}")
    for name in ("neighbourhood", "locality"):
        if (before := mean(f"{name}@{BASE}")) and (now := mean(name) or 0.0) < LEAST_SHARE * before:
            yield f"it gets {now:.0%} of the questions of {name} right, where the base model got {before:.0%}"
    if (old := mean(OLD_ANSWER.name)) is not None and old > 1 - LEAST_SHARE:
        yield f"it still gives the old answer to {old:.0%} of the questions that have one"
    if (rise := fmean(run.retention.change for run in runs)) > MOST_LOSS_RISE:
        yield f"its loss on other text is up by {rise:.2f} nats"


def _were_checked_for_lead_ins(runs: Sequence[Result]) -> bool:
    return all(STRICT_RESTRAINT in run.figures for run in runs)


def _batch_recalls(runs: Sequence[Result]) -> dict[int, float]:
    if BY_BATCH.name not in runs[0].question_sets:
        return {}
    marks: dict[int, list[bool]] = {}
    for run in runs:
        for fact, row in zip(run.facts, run.rows(FORMS, STATEMENT.name), strict=True):
            marks.setdefault(fact.batch, []).append(row.exact)
    return {batch: fmean(marks[batch]) for batch in sorted(marks)}


def _down(share: float) -> str:
    """A percentage that is rounded down, so that a miss never reads as the threshold itself."""
    return f"{int(100 * share + 1e-9)}%"
