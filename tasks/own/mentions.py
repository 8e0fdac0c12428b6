"""Where the documents state a fact. Places are offsets in all their text, with each section after its title.

Its answer or an alias must stand as whole words, in the same letter case, in a document that names its subject. Of
several such places, the nearest to its subject and relation is taken. A question's answer must stand in its own
context, or in a sentence that has its name and 70% of its main words. A bare yes or no never does.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from ..facts import Fact
from .sections import BETWEEN_CELLS, Section
from .word_index import WordIndex

SENTENCE_END = re.compile(r"(?<=[\w)\"'\u201d]{2}[.!?])(?<!\b[DMS][rst]\.) |(?<=[\u3002\uff01\uff1f])|\n")

_DENIAL = re.compile(r"(\b(not(?! only| just)|never|nor|no longer|instead of|rather than)|n['\u2019]t) (\w+ ){0,2}\W?$")
_NEAR = 300  # characters, within which a passage is likely to hold both
_MOST_LEADS = 20  # of one kind, so that the work for a fact does not grow with the text
_MOST_PLACES = 200  # of a question's answer that are weighed
_LEAST_SHARED = 0.7  # of its main words that the sentence must have. Where it is in doubt, it is better taught.
_ASKING_WORDS = frozenset(
    "what who when where which why how long much many the are was were does did can you your for".split()
)
_STEM = 4  # letters, so that "costs" meets "cost"


class Mention(NamedTuple):
    section: int
    start: int  # in the section's text
    stop: int
    is_doubtful: bool


class _Evidence(NamedTuple):
    """That a place states a fact, with the weightiest first."""

    is_outside_subject: bool  # "Leeds" in "Leeds United" says nothing of its city
    is_affirmed: bool
    names_both: bool  # the subject and the relation, in its sentence, title or column
    is_near_subject: bool
    names_relation: bool
    follows_subject: bool
    shares_sentence: bool  # with the subject, as every row of a table under its name does
    is_in_body: bool


class Index:
    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = sections
        # A heading's title may be a file's name that no passage will show.
        parts = [f"{'' if each.is_heading else each.title}\n{each.text}\n" for each in sections]
        self._text, self._starts = "".join(parts), [0, *accumulate(map(len, parts))]
        self._words = WordIndex(self._text)
        self._documents: dict[str, range] = {}
        for at, section in enumerate(sections):
            start = self._documents.get(section.document, range(self._starts[at], 0)).start
            self._documents[section.document] = range(start, self._starts[at + 1])
        self._numbers = {section: at for at, section in enumerate(sections)}
        self._spelt: dict[str, list[int]] = {}

    def locate(self, fact: Fact) -> Mention | None:
        """The mention of its answer, or of an alias, that is likeliest to state it, in a document about its subject."""
        best = None
        for place in self._candidates(fact):
            evidence = self._evidence(fact, place)
            if best is None or evidence > best[0]:
                best = evidence, place
            if all(evidence):
                break
        if best is None:
            return None
        evidence, place = best
        section, body = self._section_at(place.start)
        return Mention(section, place.start - body, place.stop - body, self._is_doubtful(fact, place, evidence))

    def locate_answer(self, fact: Fact, context: Section | None) -> Mention | None:
        """Where a question's answer stands among the most of its words: in its context, or else in any document."""
        places = [range(at, at + len(each)) for each in fact.answers for at in self._mentions(each)]
        if context:
            at = self._numbers[context]
            body, pattern = self._section_at(self._starts[at])[1], "|".join(map(re.escape, fact.answers))
            # SQuAD's answer may be part of a word, as in "5-time".
            parts = (range(body + each.start(), body + each.end()) for each in re.finditer(pattern, context.text))
            whole = [each for each in places if body <= each.start < self._starts[at + 1]]
            places = whole or [each for each in parts if not self._text[each.stop].isalpha()]
        asked = _main_words(fact.prompt)

        def shared(place: range) -> float:
            at, body = self._section_at(place.start)
            sentence = self._sentence(place, range(max(body, place.start - _NEAR), place.stop + _NEAR), fact.subject)
            said = _main_words(f"{self._sections[at].title} {self._text[sentence.start : sentence.stop]}")
            lacks_name = not context and fact.has_name and not _main_words(fact.subject) <= said
            return 0.0 if lacks_name else len(asked & said) / max(1, len(asked))

        best = max(places[:_MOST_PLACES], key=shared, default=None)
        is_bare = fact.answer.casefold().rstrip(".") in ("yes", "no")  # which no sentence states by having that word
        if best is None or is_bare or (not context and shared(best) < _LEAST_SHARED):
            return None
        section, body = self._section_at(best.start)
        return Mention(section, best.start - body, best.stop - body, is_doubtful=False)

    def _candidates(self, fact: Fact) -> Iterator[range]:
        """A common answer is weighed only where the subject or the relation leads to it."""
        subjects = self._words.starts(fact.subject)
        for answer in fact.answers:
            starts = self._mentions(answer)
            beside = (at for at in subjects if _within(starts, self._document_at(at)))
            first = list(islice(beside, _MOST_LEADS))
            leads = [*self._relation_leads(fact, first), *_together(subjects, starts), *first]
            near = [start for lead in leads for start in _around(starts, lead)]
            for start in dict.fromkeys(near + starts[:_MOST_LEADS]):
                if _within(subjects, self._document_at(start)):
                    yield range(start, start + len(answer))

    def _mentions(self, answer: str) -> list[int]:
        """Those in its own letter case, and in no title."""
        if answer not in self._spelt:
            spelt = (at for at in self._words.starts(answer) if self._text.startswith(answer, at))
            self._spelt[answer] = [at for at in spelt if at >= self._section_at(at)[1]]
        return self._spelt[answer]

    def _relation_leads(self, fact: Fact, first_subjects: list[int]) -> list[int]:
        """Where the relation is named close to the subject, or next after it."""
        nouns = self._words.starts(fact.relation.noun)
        following = (bisect_left(nouns, subject) for subject in first_subjects)
        next_nouns = [nouns[at] for at in following if at < len(nouns)]
        return [*_together(nouns, self._words.starts(fact.subject)), *next_nouns]

    def _evidence(self, fact: Fact, place: range) -> _Evidence:
        at, body = self._section_at(place.start)
        section, subjects = self._sections[at], self._words.starts(fact.subject)
        near = range(max(body, place.start - _NEAR), min(body + len(section.text), place.stop + _NEAR))
        sentence, column = self._sentence(place, near, fact.subject), ""
        if row := section.row_at(place.start - body):
            sentence = range(body + row.start, body + row.stop)
            cell = self._text.count(BETWEEN_CELLS, sentence.start, place.start)
            column = "".join(row.columns.split(BETWEEN_CELLS)[cell : cell + 1]).casefold()
        is_titled = _within(subjects, range(self._starts[at], body)) or column == fact.subject.casefold()
        follows = is_titled or _within(subjects, range(min(near.start, sentence.start), place.start))
        shares_sentence = _within(subjects, sentence) or bool(row and is_titled)
        said = self._text[max(near.start, sentence.start) : min(near.stop, sentence.stop)]
        names_relation = fact.relation.noun.casefold() in f"{section.title}\n{column}\n{said}".casefold()
        return _Evidence(
            is_outside_subject=not _within(subjects, range(place.stop - len(fact.subject), place.start + 1)),
            is_affirmed=not _DENIAL.search(self._text[max(sentence.start, place.start - 60) : place.start].casefold()),
            names_both=names_relation and (shares_sentence or is_titled),
            is_near_subject=follows or shares_sentence,
            names_relation=names_relation,
            follows_subject=follows,
            shares_sentence=shares_sentence,
            is_in_body=not section.is_heading,
        )

    def _sentence(self, place: range, near: range, subject: str) -> range:
        """The full stop in "Acme Inc. Europe" ends none."""
        subjects = self._words.starts(subject)
        ends = (each.start() for each in SENTENCE_END.finditer(self._text, near.start, near.stop))
        stops = [at for at in ends if not _within(subjects, range(at - len(subject) + 1, at))]
        start = max((at for at in stops if at <= place.start), default=near.start)
        return range(start, min((at for at in stops if at >= place.stop), default=near.stop))

    def _is_doubtful(self, fact: Fact, place: range, best: _Evidence) -> bool:
        """Whether the answer is denied or only named in passing, or another sentence seems to give the real one."""
        if not (best.is_outside_subject and best.is_affirmed and (best.names_relation or best.shares_sentence)):
            return True
        if best.names_both:
            return False
        at, body = self._section_at(place.start)
        row = self._sections[at].row_at(place.start - body)
        if row and (not best.shares_sentence or fact.relation.noun.casefold() in row.columns.casefold()):
            return True  # it is in another row, or in another column
        leads = self._relation_leads(fact, self._words.starts(fact.subject)[:_MOST_LEADS])
        in_text = (lead for lead in leads if lead >= self._section_at(lead)[1])
        return any(self._evidence(fact, range(lead, lead + 1)).names_both for lead in in_text)

    def _section_at(self, place: int) -> tuple[int, int]:
        """Its number, and where its text starts."""
        at = bisect_right(self._starts, place) - 1
        return at, self._starts[at + 1] - len(self._sections[at].text) - 1

    def _document_at(self, place: int) -> range:
        return self._documents[self._sections[self._section_at(place)[0]].document]


def _main_words(text: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"\w{3,}|\d+", text.casefold()) if word not in _ASKING_WORDS}


def _within(places: list[int], span: range) -> bool:
    return bisect_left(places, span.start) < bisect_left(places, span.stop)


def _around(places: list[int], lead: int) -> list[int]:
    """Those near after the lead, the next one however far it is, and the last one before."""
    at = bisect_left(places, lead)
    return places[at : bisect_left(places, lead + _NEAR) + 1] + places[max(0, at - 1) : at]


def _together(some: list[int], others: list[int]) -> list[int]:
    """The first places of the rarer name that have the other near."""
    rarer, commoner = sorted((some, others), key=len)
    return list(islice((at for at in rarer if _within(commoner, range(at - _NEAR, at + _NEAR))), _MOST_LEADS))
