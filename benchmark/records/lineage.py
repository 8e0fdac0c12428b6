"""What a saved model's record says of the facts that it was taught, and of the model that it came from."""

from pathlib import Path

from factbench.spec.question_sets import FORMS
from factbench.tasks.facts import Fact
from factbench.tasks.forms import STATEMENT
from factbench.tasks.own.further_columns import UNTAUGHT
from factbench.tasks.own.wording import recorded_relation

from .fields import Lineage
from .result import Result
from .store import RECORD_FILE, read_result


def saved_record(folder: Path | None) -> Result | None:
    """The record in a folder from `--save-model`."""
    return read_result(folder / RECORD_FILE) if folder and (folder / RECORD_FILE).is_file() else None


def taught_facts(saved: Result) -> list[Fact]:
    """Its scored facts, which include those of the runs before it."""
    if saved.reference:
        return []
    facts = []
    for each, asked in zip(saved.facts, saved.rows(FORMS, STATEMENT.name), strict=True):
        relation, aliases = recorded_relation(each.relation), tuple(each.aliases)
        own = "" if asked.prompt == STATEMENT.prompt(Fact(each.subject, relation, "")) else asked.prompt
        fact = Fact(each.subject, relation, each.answer, aliases, own, batch=each.batch)
        facts.append(fact.replacing(each.old_answers))
    return facts


def untaught_prompts(saved: Result) -> list[str]:
    """The user's questions that had to get no taught answer."""
    return [row.prompt for row in saved.rows(UNTAUGHT)]


def origin(saved: Result) -> tuple[Lineage, str]:
    """The lineage of a run on this saved model, and the hash of the original model's weights."""
    if saved.lineage and saved.inputs.original_weights:
        return saved.lineage.model_copy(update={"parent": saved.id}), saved.inputs.original_weights
    return Lineage(parent=saved.id, original=saved.model, checkpoint=saved.checkpoint), saved.inputs.weights
