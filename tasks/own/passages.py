"""A user's documents, cut into passages that each fit an update, with the facts located in them.

Each passage starts with its headings or its file's name, so that "Its CEO is" still has a subject.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import UserError, some
from ..facts import Fact
from ..forms import Excerpt
from .document_files import read_sections
from .fact_file import FactFile, Key, described
from .mentions import SENTENCE_END, Index, Mention
from .sections import Section

# In bytes, since no tokenizer makes more tokens than that, and so every model gets the same passages.
PASSAGE_BYTES, _TITLE_BYTES = 340, 100
MOST_PASSAGE_TOKENS = 352  # with those that a tokenizer puts in front
_MOST_NAMED = 50


def with_documents(file: FactFile, path: Path | None, fact_file: Path | None) -> FactFile:
    """A copy with the passages of its own documents and those in `path`. A fact that they state is only asked."""
    if len(file.batch_sizes) > 1:
        raise UserError(
            "Documents are taught all at once, and the facts have a column batch.\n"
            "Remove it, or teach each batch's documents to the model that was saved after the one before."
        )
    sections, notes = read_sections(path, fact_file) if path else ([], [])
    sections += file.sections
    mentions = _mentions(Index(sections), file.facts, file.contexts)
    spans = [list(_spans(section)) for section in sections]
    passages = [
        Fact.of_passage(_opening(section, span.start) + section.text[span.start : span.stop], section.title)
        for at, section in enumerate(sections)
        if not _is_taught_as_title(section, sections[at + 1 : at + 2])
        for span in spans[at]
    ]
    read = replace(
        file,
        facts=tuple(replace(fact, in_documents=fact in mentions) for fact in file.facts),
        passages=tuple(dict.fromkeys(passages)),
        excerpts={
            fact.key: _excerpt(fact, sections[at.section], spans[at.section], at) for fact, at in mentions.items()
        },
    )
    count = len({each.document for each in sections})
    return replace(read, notes=(*file.notes, *notes, *_notes(read, count, mentions)))


def with_facts_found_in(passages: Sequence[Fact], file: FactFile, wanted: Sequence[Fact]) -> FactFile:
    """A copy in which those of `wanted` that the passages of an earlier batch plainly state are only asked."""
    if not passages:
        return file
    sections = [Section(each.subject, each.subject, each.prompt.removeprefix(f"{each.subject}\n")) for each in passages]
    mentions = _mentions(Index(sections), [fact for fact in wanted if not fact.in_documents], {})
    found = {fact: at for fact, at in mentions.items() if not at.is_doubtful}
    excerpts = {
        fact.key: _excerpt(fact, sections[at.section], [range(len(sections[at.section].text))], at)
        for fact, at in found.items()
    }
    return replace(
        file,
        facts=tuple(replace(fact, in_documents=fact.in_documents or fact in found) for fact in file.facts),
        excerpts=file.excerpts | excerpts,
        notes=(*file.notes, *[f"Only asked, since an earlier document states them: {len(found):,}."] * bool(found)),
    )


def _mentions(index: Index, facts: Sequence[Fact], contexts: Mapping[Key, Section]) -> dict[Fact, Mention]:
    facts = [fact for fact in facts if not (fact.wordings or fact.is_declined)]  # those are there to be taught
    found = (
        index.locate_answer(fact, contexts.get(fact.key)) if fact.is_question else index.locate(fact) for fact in facts
    )
    return {fact: mention for fact, mention in zip(facts, found, strict=True) if mention}


def _is_taught_as_title(section: Section, following: list[Section]) -> bool:
    titles = [each.title for each in following if len(each.title.encode()) <= _TITLE_BYTES]
    return section.is_heading and any(f": {title}".endswith(f": {section.text}") for title in titles)


def _opening(section: Section, start: int) -> str:
    """What stands before the text of a passage: its title and, in the middle of a table, the table's header."""
    title, row = _shortened(section.title, _TITLE_BYTES), section.row_at(start)
    return "".join(f"{line}\n" for line in (title, row and row.columns) if line)


def _spans(section: Section) -> Iterator[range]:
    """Each ends with a sentence or a row if it can, else at a space. What will be asked has no part in that."""
    text, start = section.text, 0
    while start < len(text):
        room = PASSAGE_BYTES - len(_opening(section, start).encode())
        stop = start + len(_shortened(text[start : start + room], room))
        if stop < len(text):
            ends = [each.start() for each in SENTENCE_END.finditer(text, start + 1, stop + 1)]
            anywhere = range(start + 1, stop + 1)
            choices = [*anywhere, *(at for at in anywhere if text[at] == " "), *ends]
            choices += [at for at in ends if not section.row_at(at)]
            stop = next((at for at in reversed(choices) if at <= stop), stop)
        yield range(start, stop)
        start = stop + text[stop : stop + 1].isspace()


def _excerpt(fact: Fact, section: Section, spans: list[range], mention: Mention) -> Excerpt:
    """The passage that holds the answer, with the next if the answer runs on into that."""
    first, last = (
        spans[bisect_right(spans, at, key=lambda each: each.start) - 1] for at in (mention.start, mention.stop - 1)
    )
    text, span = section.text, range(first.start, last.stop)
    before = _opening(section, span.start) + text[span.start : mention.start]
    prompt, answer, after = before.rstrip(), text[mention.start : mention.stop], text[mention.stop : span.stop]
    return Excerpt(prompt, answer, fact.subject, after, leading_space=False, gap=before[len(prompt) :])


def _shortened(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _notes(file: FactFile, count: int, mentions: dict[Fact, Mention]) -> Iterator[str]:
    def named(facts: list[Fact]) -> str:
        return some([f"{described(fact)} ({file.places[fact.key]})" for fact in facts], _MOST_NAMED)

    yield f"Documents taught: {count:,}. Passages: {len(file.passages):,}."
    if not file.facts:
        yield "With no --facts nothing is asked about them, so nothing shows whether they were learned."
    elif mentions:
        yield f"Facts that they state, which are only asked: {len(mentions):,}."
    if further := [fact for fact in file.facts if not fact.in_documents]:
        yield f"Taught beside the documents, since none states them as they are spelt: {named(further)}."
    if doubtful := [fact for fact, mention in mentions.items() if mention.is_doubtful]:
        yield (
            "Asked but doubtful, since the text seems to deny the answer, or to name it only in passing: "
            f"{named(doubtful)}."
        )
    prompts = {fact: file.excerpts[fact.key].prompt.casefold() for fact in mentions if not fact.is_question}
    if apart := [fact for fact, prompt in prompts.items() if fact.subject.casefold() not in prompt]:
        yield f"Hard to learn, since the subject does not stand before the answer in its passage: {named(apart)}."
