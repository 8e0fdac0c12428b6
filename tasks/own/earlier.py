"""A fact file for a model that was taught before: the earlier facts and documents join it, as batches that are done."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import some
from ..facts import Fact
from ..forms import STATEMENT
from .fact_file import FactFile, Key, described
from .further_columns import UNTAUGHT
from .mentions import SENTENCE_END
from .word_index import WordIndex


def after(earlier: FactFile, file: FactFile) -> FactFile:
    """A fact of the file takes the place of an earlier one about the same subject and relation."""
    relations = {fact.relation.name.casefold(): fact.relation for fact in file.facts}
    before = {_question(fact): fact for fact in earlier.facts}
    again = {_question(fact) for fact in file.facts}
    changed = [fact for fact in file.facts if before.get(_question(fact), fact).answer not in fact.answers]
    outdated = [was for fact in changed if (was := before[_question(fact)]).in_documents]
    read_again = {each.prompt for each in file.passages}
    mended = (_without(each, outdated) for each in earlier.passages if each.prompt not in read_again)
    passages = [each for each in mended if each.prompt]
    staying = [
        _as_now_taught(
            replace(fact, relation=relations.get(fact.relation.name.casefold(), fact.relation)),
            passages + list(file.passages),
        )
        for fact in earlier.facts
        if _question(fact) not in again
    ]
    done = {each.batch for each in staying + passages}
    start = max(done, default=-1) + 1

    def later(fact: Fact) -> Fact:
        was = before.get(_question(fact), fact)
        replaced = was.old_answers if was.answer in fact.answers else was.answers + was.old_answers
        return replace(fact, batch=start + fact.batch).replacing(replaced)

    def moved(facts: Sequence[Fact]) -> tuple[Fact, ...]:
        return tuple(replace(fact, batch=start + fact.batch) for fact in facts)

    taught = {STATEMENT.prompt(fact) for fact in (*staying, *file.facts)}
    untaught = {each.prompt: each for source in (earlier, file) for each in source.questions.get(UNTAUGHT, ())}
    questions = file.questions | {UNTAUGHT: [each for prompt, each in untaught.items() if prompt not in taught]}
    notes = [f"The model was taught before. Its {len(staying):,} other facts are asked again, and count in the score."]
    notes += [f"Superseded: {some(list(map(described, changed)))}."] * bool(changed)
    return replace(
        file,
        facts=(*staying, *map(later, file.facts)),
        superseded=moved(file.superseded),
        passages=(*passages, *moved(file.passages)),
        excerpts=earlier.excerpts | file.excerpts,
        paraphrases=earlier.paraphrases | file.paraphrases,
        questions={name: each for name, each in questions.items() if each},
        earlier_batches=len(done),
        notes=(*file.notes, *notes),
    ).renumbered()


def _without(passage: Fact, outdated: Sequence[Fact]) -> Fact:
    """The passage less the sentences that give a superseded answer, which would undo the correction."""
    text = passage.prompt
    for fact in (fact for fact in outdated if _names(passage.prompt, fact.subject) or not fact.has_name):
        for sentence in SENTENCE_END.split(text):
            if any(_names(sentence, answer) for answer in fact.answers):
                text = text.replace(f"{sentence} ", "").replace(sentence, "")
    return replace(passage, prompt=text.strip())


def _as_now_taught(fact: Fact, passages: Sequence[Fact]) -> Fact:
    """A fact that went with such a sentence is taught by itself from now on."""
    is_stated = fact.in_documents and any(answer in each.prompt for each in passages for answer in fact.answers)
    return replace(fact, in_documents=is_stated)


def _names(text: str, name: str) -> bool:
    return name.casefold() in text.casefold() and bool(WordIndex(text).starts(name))


def _question(fact: Fact) -> Key:
    """The fact's subject and relation without case, since another file may use other capitals."""
    return fact.subject.casefold(), fact.relation.name.casefold()
