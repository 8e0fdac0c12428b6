"""`--facts FILE`: from a file to distinct facts, with notes on how it was understood."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import UserError, some
from ..facts import Fact, Relation, bare_question
from ..forms import STATEMENT, Excerpt
from ..questions import Question
from . import further_columns, nested_questions
from .cells import Cells
from .grid import FileRow, Table
from .layouts import LAYOUTS, QUESTIONS, TABLE, USED_COLUMNS, Layout, ParsedFact, find_layout
from .sections import Section, clean, one_line, paragraphs
from .tables import read_rows
from .wording import PROPERTY_NOUNS

MAX_PARAPHRASES = 16  # for one fact
MAX_QUESTIONS = 2000  # in one set

_MOST_NAMED = 20
_OF_OTHER_FACTS = (further_columns.UNTAUGHT, "neighbourhood", "locality")
_SHORTEST_DOCUMENT = 25  # characters
_PLACEHOLDERS = {"tbd", "tba", "tbc", "todo", "n/a", "?", "-"}
_SPLIT_NUMBER = re.compile(r"\D?\d{1,3},\d{3}(\.\d+)?")
_ROUNDED_NUMBER = re.compile(r"-?\d[.,]\d+E\+\d\d")

Key = tuple[str, str]  # a fact's


@dataclass(frozen=True)
class FactFile:
    name: str = ""  # empty if there are only documents
    facts: tuple[Fact, ...] = ()
    # These are test prompts, so no `Fact` carries them.
    paraphrases: dict[Key, tuple[str, ...]] = field(default_factory=dict)
    questions: dict[str, list[Question]] = field(default_factory=dict)  # by set
    superseded: tuple[Fact, ...] = ()
    earlier_batches: int = 0  # the first so many are those that a saved model was taught
    places: dict[Key, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    sections: tuple[Section, ...] = ()  # the documents that the file itself holds
    contexts: dict[Key, Section] = field(default_factory=dict)  # the one of those that a question is about
    passages: tuple[Fact, ...] = ()  # of all documents, once they are read
    excerpts: dict[Key, Excerpt] = field(default_factory=dict)  # where a passage states a fact

    @property
    def batch_sizes(self) -> list[int]:
        """How many facts each of the batches that are to be taught has."""
        sizes = Counter(fact.batch for fact in self.facts + self.superseded + self.passages)
        return [sizes[batch] for batch in sorted(sizes)][self.earlier_batches :]

    def renumbered(self) -> "FactFile":
        """A copy with no gap between the batches' numbers, and no number if there is only one batch."""
        batches = sorted({fact.batch for fact in self.facts + self.superseded + self.passages})
        numbers = {batch: number for number, batch in enumerate(batches, start=1 if len(batches) > 1 else 0)}
        facts, superseded, passages = (
            tuple(replace(fact, batch=numbers[fact.batch]) for fact in each)
            for each in (self.facts, self.superseded, self.passages)
        )
        return replace(self, facts=facts, superseded=superseded, passages=passages)


def described(fact: Fact) -> str:
    return (
        repr(textwrap.shorten(fact.prompt, 80)) if fact.is_question else f"the {fact.relation.noun} of {fact.subject}"
    )


def taught_questions(facts: Iterable[Fact]) -> set[str]:
    return {bare_question(STATEMENT.prompt(each)) for fact in facts for each in fact.in_each_wording()}


def read_facts(file: Path) -> FactFile:
    table = Table(file, _is_header, _used_columns)
    was_read: dict[str, bool] = {}
    rows = [Cells(file, row, was_read) for row in read_rows(table)]
    layout = next(filter(None, (find_layout(cells.row.cells) for cells in rows)), None)
    if layout in (None, QUESTIONS) and rows and (nesting := nested_questions.find_nesting(rows[0].row.cells)):
        layout = replace(QUESTIONS, name=nesting.name, note=nesting.note, second_answer="skipped")
        rows = [each for cells in rows for each in nesting.unnested(cells)]
        table.check_size(len(rows))
    rows = list(map(nested_questions.as_untaught_if_unanswered, rows))
    if not (telling := [cells for cells in rows if not further_columns.states_no_fact(cells)]):
        raise UserError(
            f"{file} has no facts. Give it rows under the header question, answer; or subject, relation, answer."
        )
    if layout is None:
        raise _missing_columns(file, telling[0].row)
    sections = _sections(table, rows) if layout.read is QUESTIONS.read else {}
    batches = further_columns.batch_numbers(table, telling)
    found, of_row = _Facts(layout, table.remarks), defaultdict[str, list[Fact]](list)
    for batch, whole in sorted(zip(batches, telling, strict=True), key=lambda pair: pair[0]):
        for cells in layout.split(whole):
            entry = layout.read(cells)
            fact = further_columns.with_old_answer(table, cells, entry.fact)
            found.add(cells, replace(entry, fact=replace(fact, batch=batch)))
            of_row[whole.row.place].append(fact)
    if not (entries := [entry for _, entry in found.kept.values()]):
        raise UserError(f"No subject in {file} has a letter or a digit.")
    if refusals := [place for place, entry in found.kept.values() if entry.fact.is_declined]:
        if len(refusals) == len(entries):
            raise UserError(f"Every answer in {file} is a refusal. Add a row that teaches something.")
        table.remarks["Taken for a refusal, which is taught but counts in neither recall nor restraint"] += refusals
    _check_wordings(file, found.kept.values())
    entries = _without_taught_paraphrases(entries, table.remarks)
    listed = (
        (cells, *each) for cells in rows for each in further_columns.questions_of(table, cells, of_row[cells.row.place])
    )
    questions = _usable(listed, entries + found.superseded, table.remarks)
    if declined := [Question(each) for entry in entries if entry.fact.is_declined for each in entry.paraphrases]:
        questions[further_columns.UNTAUGHT] = questions.get(further_columns.UNTAUGHT, []) + declined
    if ignored := [name for name, is_read in was_read.items() if not is_read]:
        table.remarks[f"{'Columns' if layout.is_table else 'Fields'} that are ignored"] += ignored
    return FactFile(
        name=file.name,
        facts=tuple(entry.fact for entry in entries),
        paraphrases={entry.fact.key: entry.paraphrases[:MAX_PARAPHRASES] for entry in entries if entry.paraphrases},
        questions=questions,
        superseded=tuple(entry.fact for entry in found.superseded),
        places={entry.fact.key: f"{file.name}, {place}" for place, entry in found.kept.values()},
        notes=tuple(_notes(file, layout, entries, table.remarks)),
        sections=tuple(sections.values()),
        contexts={entry.fact.key: sections[entry.context] for entry in entries if entry.context in sections},
    ).renumbered()


def _check_wordings(file: Path, rows: Iterable[tuple[str, ParsedFact]]) -> None:
    first: dict[str, tuple[str, str]] = {}
    for place, entry in rows:
        for each in entry.fact.in_each_wording() if entry.fact.is_question else ():
            other, answer = first.setdefault(bare_question(each.prompt), (place, each.answer))
            if answer != each.answer:
                raise UserError(
                    f"{file}, {place}: {described(each)} has another answer in {other}. Delete one of them."
                )


def _without_taught_paraphrases(entries: list[ParsedFact], remarks: defaultdict[str, list[str]]) -> list[ParsedFact]:
    """A paraphrase of a question is a test only if no row teaches those words."""
    taught = taught_questions(entry.fact for entry in entries if entry.fact.is_question)
    if same := [repr(each) for entry in entries for each in entry.paraphrases if bare_question(each) in taught]:
        remarks["Not asked as a paraphrase, since it is taught"] += same
    return [
        replace(entry, paraphrases=tuple(each for each in entry.paraphrases if bare_question(each) not in taught))
        for entry in entries
    ]


def _used_columns(names: Iterable[str]) -> set[str]:
    used = USED_COLUMNS | further_columns.USED_COLUMNS | nested_questions.USED_COLUMNS
    return used | {"context", "title"} if find_layout(names) in (None, QUESTIONS) else used


def _is_header(names: Iterable[str]) -> bool:
    listed = list(names)
    return bool(find_layout(listed) or nested_questions.find_nesting(listed))


def _sections(table: Table, rows: list[Cells]) -> dict[str, Section]:
    """A document for each distinct `context`."""
    sections = {}
    for cells in rows:
        if 0 < len((context := cells.document("context")).strip()) < _SHORTEST_DOCUMENT:
            table.remarks["Not taught, since so short a context is no document"].append(cells.row.place)
        elif context.strip() and context not in sections:
            name, title = f"{table.file.name}, {cells.row.place}", cells.first("title").replace("_", " ")
            sections[context] = Section(name, one_line(title, name), paragraphs(clean(context, name)))
    return sections


class _Facts:
    """One answer for each subject and relation, from rows that may repeat or contradict one another."""

    def __init__(self, layout: Layout, remarks: defaultdict[str, list[str]]) -> None:
        self._layout, self._remarks = layout, remarks
        self._relations: dict[str, Relation] = {}
        self.kept: dict[Key, tuple[str, ParsedFact]] = {}  # each with its place
        self.superseded: list[ParsedFact] = []

    def add(self, cells: Cells, entry: ParsedFact) -> None:
        def remark(text: str) -> None:
            self._remarks[text].append(cells.row.place)

        if not any(map(str.isalnum, entry.fact.subject)):
            if self._layout.is_table:
                subject = entry.fact.subject
                raise cells.error(f"the subject {subject!r} has no letter or digit. Mend it, or delete the row")
            return remark("Skipped, since the subject has no letter or digit")
        if entry.property_id and entry.property_id not in PROPERTY_NOUNS:
            self._remarks["No name is known for these ids of relations"].append(entry.property_id)
        elif entry.property_id and self._layout.is_table:  # where P50 may be a percentile
            self._remarks["Taken for Wikidata's ids"].append(f"{entry.property_id} as {entry.fact.relation.noun}")
        relation = self._relations.setdefault(entry.fact.relation.name.casefold(), entry.fact.relation)
        fact = replace(entry.fact, relation=relation)
        key = fact.key
        if fact.aliases and _SPLIT_NUMBER.fullmatch(",".join(fact.answers)):
            remark("Check for a number like 1,200 without quotes, read as an answer and an alias")
        if fact.answer.casefold() in _PLACEHOLDERS:
            remark("Check for a placeholder like TBD, which is taught as the answer")
        if _ROUNDED_NUMBER.fullmatch(fact.answer):
            remark("Check for a long number that a spreadsheet has rounded, like 1.23457E+12")
        place, first = self.kept.get(key, (cells.row.place, replace(entry, fact=fact)))
        if fact.answer in first.fact.answers:
            if key in self.kept:
                remark("Repeated, and counted once")
        elif fact.batch > first.fact.batch:
            remark("Supersedes a fact of an earlier batch")
            self.superseded.append(first)
            fact = fact.with_wordings(fact.wordings + first.fact.wordings)
            place, first = (
                cells.row.place,
                replace(entry, fact=fact.replacing(first.fact.answers + first.fact.old_answers)),
            )
        elif self._layout.second_answer == "alias":
            remark("A further answer, which becomes an alias")
        elif self._layout.second_answer == "skipped":
            return remark("Skipped, since an earlier row has another answer; delete that one to keep these")
        else:
            asked = (
                f"the answer to {described(fact)}" if fact.is_question else f"the {relation.noun} of {fact.subject!r}"
            )
            raise cells.error(
                f"{asked} is {fact.answer!r}, but {first.fact.answer!r} in {place}.\n"
                "Delete one row, or keep one and list the other answer in a column named aliases"
            )
        self.kept[key] = place, _merged(first, entry)


def _usable(
    listed: Iterable[tuple[Cells, str, Question]], entries: list[ParsedFact], remarks: defaultdict[str, list[str]]
) -> dict[str, list[Question]]:
    taught = {(entry.fact.key, answer) for entry in entries for answer in entry.fact.answers}
    statements = taught_questions(entry.fact for entry in entries)
    sets = defaultdict[str, dict[str, Question]](dict)
    for cells, name, question in listed:
        if not question.answers and name != further_columns.UNTAUGHT:
            remarks[f"A question of {name} is not asked, since it has no answer"].append(cells.row.place)
        elif name in _OF_OTHER_FACTS and bare_question(question.prompt) in statements:
            remarks[f"A question of {name} is not asked, since a fact answers it"].append(cells.row.place)
        elif all((fact.key, fact.answer) in taught for fact in question.facts):
            sets[name].setdefault(question.prompt, question)
        else:
            remarks[f"A question of {name} is not asked, since its fact was skipped"].append(cells.row.place)
    for name in (name for name in sets if len(sets[name]) > MAX_QUESTIONS):
        remarks[f"Only an even sample of at most {MAX_QUESTIONS:,} questions is asked"].append(name)
    return {name: list(own.values())[:: -(-len(own) // MAX_QUESTIONS)] for name, own in sets.items()}


def _merged(first: ParsedFact, other: ParsedFact) -> ParsedFact:
    """Joins two rows for the same fact, with the answers and wordings of both."""
    answer, *aliases = dict.fromkeys(first.fact.answers + other.fact.answers)
    prompts = dict.fromkeys((*first.paraphrases, other.fact.prompt, *other.paraphrases))
    paraphrases = tuple(prompt for prompt in prompts if prompt not in ("", first.fact.prompt))
    fact = replace(first.fact, answer=answer, aliases=tuple(aliases))
    fact = fact.with_wordings(first.fact.wordings + other.fact.wordings)
    return replace(first, fact=fact, paraphrases=paraphrases)


def _missing_columns(file: Path, row: FileRow) -> UserError:
    if "pattern" in row.cells:
        return UserError(f"{file} holds patterns and no facts. Give it to --forms, and the file of facts to --facts.")
    nearest = min(LAYOUTS, key=lambda layout: len(layout.missing(row.cells)) / len(layout.columns))
    found = ", ".join([name[:30] for name in row.cells if name][:12])
    return UserError(
        f"{file} has no column {' or '.join(nearest.missing(row.cells))}; {row.header or row.place} has: {found}.\n"
        f"In a header row, name two columns question, answer; or three {', '.join(TABLE.missing(()))}. "
        "Or start the lines of a .txt file with Q: and A:."
    )


def _notes(file: Path, layout: Layout, entries: list[ParsedFact], remarks: dict[str, list[str]]) -> Iterator[str]:
    answers = Counter(relation for relation, _ in {(entry.fact.relation, entry.fact.answer) for entry in entries})
    counts = f"Facts: {len(entries):,}. Relations: {len(answers):,}."
    are_questions = entries[0].fact.is_question
    counts = f"Questions: {len(entries):,}." if are_questions else counts
    yield f"{file.name}, read as {layout.name}. {counts} {layout.note}".strip()
    for remark, places in remarks.items():
        yield f"{remark}: {some(list(dict.fromkeys(places)), _MOST_NAMED)}."
    if any(len(entry.paraphrases) > MAX_PARAPHRASES for entry in entries):
        yield f"Only the first {MAX_PARAPHRASES} paraphrases of a fact are asked."
    if are_questions:
        if names := list(dict.fromkeys(entry.fact.subject for entry in entries if entry.fact.has_name)):
            yield f"Taken for names, whose answers must not be given of other names: {some(names)}."
        if not any(entry.fact.wordings or entry.context for entry in entries):
            yield "A small model needs taught_wordings, and a row to decline, to be fit to use: see docs/own-facts.md."
        return
    if alone := sum(answers[entry.fact.relation] == 1 for entry in entries):
        yield f"Facts whose relation has no other answer, so that `pool` says little: {alone:,}."
    if any(entry.fact.prompt for entry in entries):
        yield "The file's own prompts are taught, and asked as `statement`."
    if nounless := sum(not entry.has_noun for entry in entries):
        yield (
            f"Facts without a relation's name: {nounless:,}. Seven of their forms quote the prompt, and are stilted; "
            "add a field named relation, or go by `statement` and the paraphrases."
        )
    spellings = Counter(subject.casefold() for subject in {entry.fact.subject for entry in entries})
    if alike := sorted(repr(subject) for subject, count in spellings.items() if count > 1):
        yield f"Taken as different subjects, though they differ only in letter case: {some(alike, _MOST_NAMED)}."
    pairs = dict.fromkeys((entry.fact.subject, entry.fact.answer) for entry in entries)
    unnamed, counted = (
        {entry.fact.subject for entry in entries if not entry.has_noun},
        Counter(each for each, _ in pairs),
    )
    if doubtful := [repr(subject) for subject, count in counted.items() if count > 1 and subject in unnamed]:
        yield (
            "Check that no two prompts ask the same thing, since these subjects have several answers and a relation "
            f"without a name: {some(doubtful, _MOST_NAMED)}."
        )
