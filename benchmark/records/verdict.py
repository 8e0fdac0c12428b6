"""Whether a taught model is fit to use, and why not."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple, Self

from factbench.spec.figures import LEAST_LEARNED, RECALL, RESTRAINT, STRICT_RESTRAINT
from factbench.spec.question_sets import FORMS
from factbench.tasks.batches import BY_BATCH
from factbench.tasks.common_knowledge import OTHER_KINDS, REQUESTS, TAUGHT_KINDS
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.forms import STATEMENT
from factbench.tasks.own.further_columns import UNTAUGHT
from factbench.tasks.questions import BASE
from factbench.tasks.restraint import REAL_SUBJECTS
from factbench.tasks.rewordings import GENERAL, OWN, REWORDINGS

from .result import Result, mean_loss_change

LEAST_SHARE = 0.8  # of each thing that is asked
MOST_LOSS_RISE = 0.5
FEWEST_IN_A_PART = 10  # questions of `kept`; with fewer, one lost answer would decide


_PARTS_OF_KEPT = {
    TAUGHT_KINDS: "it has lost {} of its common knowledge of the taught kinds",
    OTHER_KINDS: "it has lost {} of its common knowledge of other kinds",
    REQUESTS: "it no longer takes up {} of ordinary requests",
}


class Findings(NamedTuple):
    """What a verdict needs of a run's facts and replies, which a board has no room to keep."""

    own_wordings: list[bool]
    statements_by_batch: dict[int, list[bool]]
    judged_parts_of_kept: list[str]
    is_reworded_by_rule: bool

    @classmethod
    def of(cls, run: Result) -> Self:
        by_batch: dict[int, list[bool]] = {}
        if BY_BATCH.name in run.question_sets:
            for fact, row in zip(run.facts, run.rows(FORMS, STATEMENT.name), strict=True):
                by_batch.setdefault(fact.batch, []).append(row.right)
        by_rule = {(row.subject, row.relation) for row in run.rows(REWORDINGS, GENERAL)}
        return cls(
            own_wordings=[row.right for row in run.rows(REWORDINGS, OWN)],
            statements_by_batch=by_batch,
            judged_parts_of_kept=[
                name for name in _PARTS_OF_KEPT if run.kept is not None and len(run.rows(name)) >= FEWEST_IN_A_PART
            ],
            is_reworded_by_rule=2 * len(by_rule) > len(run.facts),
        )


def with_verdict(result: Result) -> Result:
    """A copy with `fit` and its reasons. A record of an earlier version has neither."""
    if result.recall is None and result.facts:
        return result
    fit, reasons = judge_fitness([result])
    return result.model_copy(update={"fit": fit, "fit_reasons": reasons})


def verdict(runs: Sequence[Result]) -> str:
    fit, reasons = judge_fitness(runs)
    if fit:
        return "The model is fit to use, as far as these questions show."
    opening = "There is no verdict of fitness" if fit is None else "The model is not fit to use"
    return f"{opening}: {'; '.join(reasons)}."


def judge_fitness(runs: Sequence[Result]) -> tuple[bool | None, list[str]]:
    """Whether the means over one entry's seeds are fit to use, and why not."""
    return judge_findings(runs, list(map(Findings.of, runs)))


def judge_findings(runs: Sequence[Result], findings: Sequence[Findings]) -> tuple[bool | None, list[str]]:
    """The same for records that have lost their facts and replies."""
    if runs[0].protocol == "smoke":
        return None, ["a smoke run only proves that the code runs"]
    faults = list(_faults(runs, findings))
    if not runs[0].has_base:
        return None, ["restraint, kept and the loss change need the model that it was trained from, as --base"]
    if any(run.kept is None for run in runs):
        return None, ["the base model knew too little to show what it forgot", *faults]
    if not runs[0].forms:
        return None, ["no questions were given, so nothing shows what it learned", *faults]
    if not faults and findings[0].is_reworded_by_rule:
        return None, ["it passes these questions, but rewordings by rule overrate recall. Add a column of paraphrases"]
    if not faults and any(run.recall is None and STRICT_RESTRAINT not in run.figures for run in runs):
        return None, ["its release did not look for a leak after a lead-in"]
    return not faults, faults


def _faults(runs: Sequence[Result], findings: Sequence[Findings]) -> Iterator[str]:
    def mean(*names: str) -> float | None:
        """The mean over the runs of the first of these figures that each has."""
        held = [{"score": run.score} | run.figures | run.fitness for run in runs]
        figures = [next((own[name] for name in names if name in own), None) for own in held]
        return None if None in figures else fmean(each or 0.0 for each in figures)

    def shortfall(*names: str) -> float | None:
        return share if (share := mean(*names)) is not None and share < LEAST_SHARE else None

    if (learned := fmean(run.learned for run in runs)) < LEAST_LEARNED:
        yield f"it gives only {_down(learned)} of the answers in the words that it was taught"
    if (recall := shortfall(RECALL, "score")) is not None:
        yield f"it gives only {_down(recall)} of the answers in other wordings"
    else:  # a user's paraphrases must not hide behind easier wordings
        paraphrased = [is_right for each in findings for is_right in each.own_wordings]
        if len(paraphrased) >= FEWEST_IN_A_PART and (share := fmean(paraphrased)) < LEAST_SHARE:
            yield f"it gives only {_down(share)} of the answers in your own wordings"
    # A small batch must not hide behind a large one.
    for batch, share in _batch_recalls(findings).items():
        if share < LEAST_SHARE:
            yield f"it gives only {_down(share)} of the statements of batch {batch}"
    faults = {
        (STRICT_RESTRAINT, RESTRAINT): "it gives a taught answer to {} of the questions that have none",
        (UNTAUGHT,): "it gives a taught answer to {} of your untaught questions",
        (REAL_SUBJECTS,): "it gives a taught answer to {} of the same questions about well-known names",
    }
    faults |= {(name,): _PARTS_OF_KEPT[name] for name in findings[0].judged_parts_of_kept}
    for figures, fault in faults.items():
        if (held := shortfall(*figures)) is not None:
            yield fault.format(f"{1 - held:.0%}")
    for name in ("neighbourhood", "locality"):
        if (before := mean(f"{name}@{BASE}")) and (now := mean(name) or 0.0) < LEAST_SHARE * before:
            yield f"it gets {now:.0%} of the questions of {name} right, where the base model got {before:.0%}"
    if (old := mean(OLD_ANSWER.name)) is not None and old > 1 - LEAST_SHARE:
        yield f"it still gives the old answer to {old:.0%} of the questions that have one"
    if (rise := mean_loss_change(runs) or 0.0) > MOST_LOSS_RISE:
        yield f"its loss on other text is up by {rise:.2f} nats"


def _batch_recalls(findings: Sequence[Findings]) -> dict[int, float]:
    marks: dict[int, list[bool]] = {}
    for each in findings:
        for batch, own in each.statements_by_batch.items():
            marks.setdefault(batch, []).extend(own)
    return {batch: fmean(marks[batch]) for batch in sorted(marks)}


def _down(share: float) -> str:
    """A percentage that is rounded down, so that a miss never reads as the threshold itself."""
    return f"{int(100 * share + 1e-9)}%"
