"""A fact file for a model that was taught before: the earlier facts and documents join it, as batches that are done."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from ..errors import some
from ..facts import Fact, bare_question
from ..forms import Excerpt
from .fact_file import FactFile, Key, described, taught_questions
from .further_columns import UNTAUGHT
from .mentions import SENTENCE_END
from .passages import with_facts_found_in

_MOST_NAMED = 20


def after(earlier: FactFile, file: FactFile) -> FactFile:
    """A fact of the file takes the place of an earlier one about the same subject and relation."""
    relations = {fact.relation.name.casefold(): fact.relation for fact in file.facts}
    before = {_question(fact): fact for fact in earlier.facts}
    file = with_facts_found_in(earlier.passages, file, [fact for fact in file.facts if _question(fact) not in before])
    again = {_question(fact) for fact in file.facts}
    changed = [fact for fact in file.facts if before.get(_question(fact), fact).answer not in fact.answers]
    outdated = [was for fact in changed if (was := before[_question(fact)]).in_documents]
    # A page that is given again takes the place of its earlier text. Paragraphs of a SQuAD file share their titles.
    renewed = {each.subject for each in file.passages} - {"", *(each.title for each in file.sections)}
    read_again = {each.prompt for each in file.passages}
    whole = [each for each in earlier.passages if each.subject not in renewed and each.prompt not in read_again]
    others = [fact for fact in earlier.facts if _question(fact) not in again]
    stale = [fact for fact in others if fact.in_documents and not _is_stated(fact, [*whole, *file.passages])]
    dropped = {each: _outdated_sentences(each, outdated, earlier.excerpts) for each in whole}
    passages = [mended for each in whole if (mended := _without(each, dropped[each])).prompt]
    now_taught = taught_questions(file.facts)
    staying = [
        replace(
            fact.with_wordings(fact.wordings, but=now_taught),
            relation=relations.get(fact.relation.name.casefold(), fact.relation),
            # One that went with a dropped sentence is taught by itself from now on.
            in_documents=fact.in_documents and _is_stated(fact, [*passages, *file.passages]),
        )
        for fact in others
        if fact not in stale
    ]
    done = {each.batch for each in staying + passages}
    start = max(done, default=-1) + 1

    def later(fact: Fact) -> Fact:
        was = before.get(_question(fact), fact)
        replaced = was.old_answers if was.answer in fact.answers else was.answers + was.old_answers
        inherited = was.with_wordings(was.wordings, but=now_taught).wordings
        return replace(fact, batch=start + fact.batch).replacing(replaced).with_wordings(fact.wordings + inherited)

    def moved(facts: Sequence[Fact]) -> tuple[Fact, ...]:
        return tuple(replace(fact, batch=start + fact.batch) for fact in facts)

    facts = (*staying, *map(later, file.facts))
    taught = taught_questions(facts)
    paraphrases = {
        key: tuple(each for each in own if bare_question(each) not in taught)
        for key, own in (earlier.paraphrases | file.paraphrases).items()
    }
    untaught = {each.prompt: each for source in (earlier, file) for each in source.questions.get(UNTAUGHT, ())}
    questions = file.questions | {
        UNTAUGHT: [each for prompt, each in untaught.items() if bare_question(prompt) not in taught]
    }
    remarks = {
        "Superseded": list(map(described, changed)),
        "No longer taught, since they give a superseded answer": [
            repr(each) for own in dropped.values() for each in own
        ],
        "Documents that take the place of their earlier text": sorted(
            renewed & {each.subject for each in earlier.passages}
        ),
        "No longer asked, since their document has changed": list(map(described, stale)),
    }
    notes = [f"The model was taught before. Facts that are asked again, and count: {len(staying):,}."]
    notes += [f"Passages that are taught again: {len(passages):,}."] * bool(passages)
    notes += [f"{remark}: {some(about, _MOST_NAMED)}." for remark, about in remarks.items() if about]
    return replace(
        file,
        facts=facts,
        superseded=moved(file.superseded),
        passages=(*passages, *moved(file.passages)),
        excerpts=earlier.excerpts | file.excerpts,
        paraphrases={key: own for key, own in paraphrases.items() if own},
        questions={name: each for name, each in questions.items() if each},
        earlier_batches=len(done),
        notes=(*file.notes, *notes),
    ).renumbered()


def _outdated_sentences(passage: Fact, outdated: Sequence[Fact], excerpts: Mapping[Key, Excerpt]) -> list[str]:
    """Those in which a fact was found that is now superseded. They would undo the correction."""
    text, found = passage.prompt, []
    for excerpt in (excerpts[fact.key] for fact in outdated if fact.key in excerpts):
        # Its start is not compared, since an earlier correction may have taken a sentence out of that.
        lead = SENTENCE_END.split(excerpt.prompt)[-1]
        if excerpt.prompt.startswith(passage.subject):
            pattern = rf"{re.escape(lead)}\s*{re.escape(excerpt.answer)}"
            ends = [0, *(each.end() for each in SENTENCE_END.finditer(text)), len(text)]
            for place in (each.end() - 1 for each in re.finditer(pattern, text)):
                found += [text[start:stop].strip() for start, stop in pairwise(ends) if start <= place < stop]
    return found


def _without(passage: Fact, sentences: Sequence[str]) -> Fact:
    text = passage.prompt
    for sentence in sentences:
        text = text.replace(f"{sentence} ", "").replace(sentence, "")
    return replace(passage, prompt=text.strip())


def _is_stated(fact: Fact, passages: Sequence[Fact]) -> bool:
    return any(answer in each.prompt for each in passages for answer in fact.answers)


def _question(fact: Fact) -> Key:
    """The fact's subject and relation without case, since another file may use other capitals."""
    subject, relation = fact.key
    return subject.casefold(), relation
