"""What a saved model's record says of the facts that it was taught, and of the model that it came from."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from factbench.spec.question_sets import FORMS
from factbench.support.grouping import grouped
from factbench.tasks.diagnostics import AS_TAUGHT
from factbench.tasks.facts import Fact
from factbench.tasks.forms import STATEMENT, Excerpt
from factbench.tasks.own.fact_file import FactFile
from factbench.tasks.own.further_columns import UNTAUGHT
from factbench.tasks.own.wording import recorded_relation
from factbench.tasks.questions import END, Question
from factbench.tasks.rewordings import OWN, REWORDINGS

from .fields import EarlierFact, History, Lineage
from .result import Result
from .saved_folder import record_file
from .store import read_result


def saved_record(folder: Path | None) -> Result | None:
    """The record of a folder from `--save-model`."""
    return read_result(file) if folder and (file := record_file(folder)) else None


def taught_before(saved: Result) -> FactFile:
    """What its run and the runs before it taught, as if from one file."""
    history = history_of(saved)
    facts = [(_fact(each), each) for each in history.facts]
    return FactFile(
        facts=tuple(fact for fact, _ in facts),
        paraphrases={fact.key: tuple(each.paraphrases) for fact, each in facts if each.paraphrases},
        questions={UNTAUGHT: list(map(Question, history.untaught))},
        passages=tuple(Fact.of_passage(each.text, each.title, each.batch) for each in history.passages),
        excerpts={
            fact.key: Excerpt(each.before_answer, fact.answer, fact.subject)
            for fact, each in facts
            if each.before_answer
        },
    )


def _fact(each: EarlierFact) -> Fact:
    own = each.model_dump(include={"prompt", "batch", "is_question", "in_documents"})
    fact = Fact(each.subject, recorded_relation(each.relation), each.answer, tuple(each.aliases), **own)
    return replace(fact, wordings=tuple(each.wordings)).replacing(each.old_answers)


def origin(saved: Result) -> tuple[Lineage, str]:
    """The lineage of a run on this saved model, and the hash of the original model's weights."""
    if saved.history:
        return saved.history.lineage.model_copy(update={"parent": saved.id}), saved.history.original_weights
    if saved.lineage and saved.inputs.original_weights:
        return saved.lineage.model_copy(update={"parent": saved.id}), saved.inputs.original_weights
    return Lineage(parent=saved.id, original=saved.model, checkpoint=saved.checkpoint), saved.inputs.weights


def history_of(saved: Result) -> History:
    """What a run on this saved model has to pass on, if it does not ask about those facts itself."""
    lineage, weights = origin(saved)
    own = [row.prompt for row in saved.table if (row.set, row.moment) == (UNTAUGHT, END)]
    untaught = list(dict.fromkeys([*(saved.history.untaught if saved.history else ()), *own]))
    history = History(facts=[], untaught=untaught, lineage=lineage, original_weights=weights)
    # A built-in task's facts do not join a user's earlier ones.
    if saved.history and (saved.history.facts or saved.history.passages):
        return history.model_copy(update={"facts": saved.history.facts, "passages": saved.history.passages})
    if saved.reference:
        return history
    return history.model_copy(update={"facts": list(_earlier_facts(saved)), "passages": saved.passages})


def _earlier_facts(saved: Result) -> Iterator[EarlierFact]:
    """Its facts, with what their questions show of how each was worded."""
    asked = grouped(saved.table, lambda row: (row.subject, row.relation))
    for fact, statement in zip(saved.facts, saved.rows(FORMS, STATEMENT.name), strict=True):
        rows = asked[fact.subject, fact.relation]
        usual = STATEMENT.prompt(Fact(fact.subject, recorded_relation(fact.relation), "", in_chat=saved.is_chat))
        is_kept = fact.in_documents and bool(saved.passages)
        yield EarlierFact(
            **fact.model_dump(exclude={"in_documents"}),
            in_documents=is_kept,
            prompt="" if statement.prompt == usual and not fact.is_question else statement.prompt,
            paraphrases=[
                row.prompt
                for row in rows
                if (row.set, row.form) == (REWORDINGS, OWN) and row.prompt != statement.prompt
            ],
            before_answer=next((row.prompt for row in rows if row.set == AS_TAUGHT and is_kept), ""),
        )
