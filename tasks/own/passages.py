"""A user's documents, cut into passages that each fit an update, with the facts located in them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import UserError, some
from ..facts import Fact
from ..forms import Excerpt
from .document_files import read_sections
from .fact_file import FactFile, Key
from .mentions import SENTENCE_END, Index, Mention
from .sections import Section

# In bytes, since no tokenizer makes more tokens than that, and so every model gets the same passages.
PASSAGE_BYTES, _TITLE_BYTES = 340, 100
MOST_PASSAGE_TOKENS = 352  # with those that a tokenizer puts in front
_MOST_NAMED = 50


@dataclass(frozen=True)
class Documents:
    name: str
    passages: tuple[str, ...]
    excerpts: dict[Key, Excerpt]


def read_documents(path: Path, fact_file: Path, file: FactFile) -> tuple[Documents, FactFile]:
    """The documents, and the file with only the facts that they can teach."""
    if len(file.batch_sizes) > 1:
        raise UserError(
            "Documents are taught all at once, and the facts have a column batch.\n"
            "Remove it, or teach each batch's documents to the model that was saved after the one before."
        )
    sections, notes = read_sections(path, fact_file)
    index = Index(sections)
    mentions = {fact: mention for fact in file.facts if (mention := index.locate(fact))}
    if not mentions:
        problem = f"No document in {path} has a fact of {file.name}. Spell its names as the documents do."
        raise UserError("\n".join([problem, *notes]))
    by_section: defaultdict[int, dict[Fact, Mention]] = defaultdict(dict)
    for fact, mention in mentions.items():
        by_section[mention.section][fact] = mention
    passages, excerpts = [], {}
    for at, section in enumerate(sections):
        if not by_section[at] and _is_taught_as_title(section, sections[at + 1 : at + 2]):
            continue
        spans = list(_spans(section, by_section[at].values()))
        passages += [_opening(section, span.start) + section.text[span.start : span.stop] for span in spans]
        for fact, mention in by_section[at].items():
            span = spans[bisect_right(spans, mention.start, key=lambda each: each.start) - 1]
            if mention.stop > span.stop:
                raise UserError(f"{file.places[fact.key]}: the answer is too long for one passage. Shorten it.")
            excerpts[fact.key] = _excerpt(fact, section, span, mention)
    documents = Documents(path.resolve().name, tuple(dict.fromkeys(passages)), excerpts)
    notes += _notes(documents, len({each.document for each in sections}), file, mentions)
    return documents, replace(file, facts=tuple(mentions), notes=(*file.notes, *notes))


def _is_taught_as_title(section: Section, following: list[Section]) -> bool:
    titles = [each.title for each in following if len(each.title.encode()) <= _TITLE_BYTES]
    return section.is_heading and any(f": {title}".endswith(f": {section.text}") for title in titles)


def _opening(section: Section, start: int) -> str:
    """What stands before the text of a passage: its title and, in the middle of a table, the table's header."""
    title, row = _shortened(section.title, _TITLE_BYTES), section.row_at(start)
    return f"{title}\n{row.columns}\n" if row and row.columns else f"{title}\n"


def _spans(section: Section, mentions: Iterable[Mention]) -> Iterator[range]:
    """Each ends with a sentence or a row if it can, else at a space, and not inside an answer."""
    text, start = section.text, 0
    inside = {at for each in mentions for at in range(each.start + 1, each.stop)}
    while start < len(text):
        room = PASSAGE_BYTES - len(_opening(section, start).encode())
        stop = start + len(_shortened(text[start : start + room], room))
        if stop < len(text):
            ends = [each.start() for each in SENTENCE_END.finditer(text, start + 1, stop + 1)]
            anywhere = range(start + 1, stop + 1)
            choices = [*anywhere, *(at for at in anywhere if text[at] == " "), *ends]
            choices += [at for at in ends if not section.row_at(at)]
            stop = next((at for at in reversed(choices) if at <= stop and at not in inside), stop)
        yield range(start, stop)
        start = stop + text[stop : stop + 1].isspace()


def _excerpt(fact: Fact, section: Section, span: range, mention: Mention) -> Excerpt:
    text = section.text
    before = _opening(section, span.start) + text[span.start : mention.start]
    prompt, answer, after = before.rstrip(), text[mention.start : mention.stop], text[mention.stop : span.stop]
    return Excerpt(prompt, answer, fact.subject, after, leading_space=False, gap=before[len(prompt) :])


def _shortened(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _notes(documents: Documents, count: int, file: FactFile, mentions: dict[Fact, Mention]) -> Iterator[str]:
    def named(facts: list[Fact]) -> str:
        names = [f"the {fact.relation.noun} of {fact.subject} ({file.places[fact.key]})" for fact in facts]
        return some(names, _MOST_NAMED)

    stating = len({each.text for each in documents.excerpts.values()})
    yield (
        f"{documents.name}. Documents taught: {count:,}. Passages: {len(documents.passages):,}. "
        f"The facts are only asked; {len(mentions):,} were found, in {stating:,} of the passages."
    )
    if missing := [fact for fact in file.facts if fact not in mentions]:
        yield f"Not asked, since no document has both the subject and the answer as they are spelt: {named(missing)}."
    if doubtful := [fact for fact, mention in mentions.items() if mention.is_doubtful]:
        yield (
            "Asked but doubtful, since the text seems to deny the answer, or to name it only in passing: "
            f"{named(doubtful)}."
        )
    prompts = {fact: documents.excerpts[fact.key].prompt.casefold() for fact in mentions}
    if apart := [fact for fact, prompt in prompts.items() if fact.subject.casefold() not in prompt]:
        yield f"Hard to learn, since the subject does not stand before the answer in its passage: {named(apart)}."
