"""What a saved model's record says of the facts that it was taught, and of the model that it came from."""

from pathlib import Path

from factbench.spec.question_sets import FORMS
from factbench.tasks.facts import Fact
from factbench.tasks.forms import STATEMENT
from factbench.tasks.own.further_columns import UNTAUGHT
from factbench.tasks.own.wording import recorded_relation
from factbench.tasks.questions import END

from .fields import EarlierFact, History, Lineage, ScoredFact
from .result import Result
from .store import RECORD_FILE, read_result


def saved_record(folder: Path | None) -> Result | None:
    """The record in a folder from `--save-model`."""
    return read_result(folder / RECORD_FILE) if folder and (folder / RECORD_FILE).is_file() else None


def taught_facts(saved: Result) -> list[Fact]:
    """The facts of its run, and of the runs before it. A built-in task's do not join a user's earlier ones."""
    earlier = [_fact(each, each.prompt) for each in saved.history.facts] if saved.history else []
    if saved.reference or earlier:
        return earlier
    asked = zip(saved.facts, saved.rows(FORMS, STATEMENT.name), strict=True)
    return [_fact(each, row.prompt) for each, row in asked]


def _fact(each: ScoredFact, prompt: str) -> Fact:
    relation = recorded_relation(each.relation)
    own = "" if prompt == STATEMENT.prompt(Fact(each.subject, relation, "")) else prompt
    fact = Fact(each.subject, relation, each.answer, tuple(each.aliases), own, batch=each.batch)
    return fact.replacing(each.old_answers)


def untaught_prompts(saved: Result) -> list[str]:
    """The user's questions that had to get no taught answer."""
    own = [row.prompt for row in saved.table if (row.set, row.moment) == (UNTAUGHT, END)]
    return list(dict.fromkeys([*(saved.history.untaught if saved.history else ()), *own]))


def origin(saved: Result) -> tuple[Lineage, str]:
    """The lineage of a run on this saved model, and the hash of the original model's weights."""
    if saved.history:
        return saved.history.lineage.model_copy(update={"parent": saved.id}), saved.history.original_weights
    if saved.lineage and saved.inputs.original_weights:
        return saved.lineage.model_copy(update={"parent": saved.id}), saved.inputs.original_weights
    return Lineage(parent=saved.id, original=saved.model, checkpoint=saved.checkpoint), saved.inputs.weights


def history_of(saved: Result) -> History:
    """What a run on this saved model has to pass on, if it does not ask about those facts itself."""
    facts = [EarlierFact.model_validate(fact.row("earlier")) for fact in taught_facts(saved)]
    lineage, weights = origin(saved)
    return History(facts=facts, untaught=untaught_prompts(saved), lineage=lineage, original_weights=weights)
