"""A fact file for a model that was taught before: the earlier facts join it, as batches that are done."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import some
from ..facts import Fact
from ..forms import STATEMENT
from ..questions import Question
from .fact_file import FactFile, Key
from .further_columns import UNTAUGHT


def after(earlier: Sequence[Fact], untaught: Sequence[str], file: FactFile) -> FactFile:
    """A fact of the file takes the place of an earlier one about the same subject and relation."""
    relations = {fact.relation.name.casefold(): fact.relation for fact in file.facts}
    before = {_question(fact): fact for fact in earlier}
    again = {_question(fact) for fact in file.facts}
    staying = [
        replace(fact, relation=relations.get(fact.relation.name.casefold(), fact.relation))
        for fact in earlier
        if _question(fact) not in again
    ]
    start = max((fact.batch for fact in staying), default=-1) + 1

    def later(fact: Fact) -> Fact:
        was = before.get(_question(fact), fact)
        replaced = was.old_answers if was.answer in fact.answers else was.answers + was.old_answers
        return replace(fact, batch=start + fact.batch).replacing(replaced)

    taught = {STATEMENT.prompt(fact) for fact in (*staying, *file.facts)}
    prompts = dict.fromkeys([*untaught, *(each.prompt for each in file.questions.get(UNTAUGHT, ()))])
    still_untaught = [Question(prompt) for prompt in prompts if prompt not in taught]
    questions = file.questions | {UNTAUGHT: still_untaught}
    notes = [f"The model was taught before. Its {len(staying):,} other facts are asked again, and count in the score."]
    changed = [fact for fact in file.facts if before.get(_question(fact), fact).answer not in fact.answers]
    if changed:
        notes.append(f"Superseded: {some([f'the {fact.relation.noun} of {fact.subject}' for fact in changed])}.")
    return replace(
        file,
        facts=(*staying, *map(later, file.facts)),
        superseded=tuple(replace(fact, batch=start + fact.batch) for fact in file.superseded),
        questions={name: each for name, each in questions.items() if each},
        earlier_batches=len({fact.batch for fact in staying}),
        notes=(*file.notes, *notes),
    ).renumbered()


def _question(fact: Fact) -> Key:
    """The fact's subject and relation without case, since another file may use other capitals."""
    return fact.subject.casefold(), fact.relation.name.casefold()
