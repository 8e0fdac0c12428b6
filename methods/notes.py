"""The base model restates what each passage says as short facts, which are taught beside it.

A note is "The R of S is A", and is taught if R, S and A all stand whole in its sentence. So one that swaps S and A gets
through. A sentence with a word such as "not", "was" or "if" gets none.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from factbench import Example, Fact, Method, Relation, Stage, UserError
from factbench.methods._sentences import titled_sentences
from factbench.methods._taught import ANY_KIND
from factbench.methods._writing import written

TEMPERATURES = (0.0, 0.8)  # a sentence gets a second try if its note does not stand in it

# Model-written, and about no relation that a task teaches or asks for.
_WORKED = """\
Text: After long talks, Renfield United named Ilse Marrow as its coach.
Note: The coach of Renfield United is Ilse Marrow.

Text: Readers of Winter Lamps often ask about its author, Tomas Brel.
Note: The author of Winter Lamps is Tomas Brel.

Text: For years now the editor of Harbour Weekly is Nadia Voss.
Note: The editor of Harbour Weekly is Nadia Voss.

Text: As its supplier, Kestrel Works picked Dunlin.
Note: The supplier of Kestrel Works is Dunlin.

Text: The council of Ombria meets at its station, Felsby.
Note: The station of Ombria is Felsby.

Text: {}
Note: The"""
_NOTE_TOKENS = 24
_NOTE = re.compile(r" (.+?) of (.+?) is (.+)\.")
_OF_THE_TITLE = re.compile(r"(?:Its (.+?)|The ((?:[a-z]+|[A-Z]+)(?: [a-z]+)?)) (is .+)")
_APPOSITION = re.compile(r"\b(?:its|their|the) ([a-z]+), ([A-Z][\w-]*(?: [A-Z][\w-]*)*)\.$")
_NAMES_SOMETHING = re.compile(r"\s[A-Z\d]")
# A note says what is so now, and a small model drops these words.
_HEDGED = re.compile(
    r"(?i)\b(not?|never|neither|cannot|\w+n['\u2019]t|was|were|former(ly)?|previous(ly)?|once|until|used to"
    r"|ex|replac\w+|succeed\w+|if|unless|(?-i:may)|might|would|will|deputy|vice|acting)\b|\?"
)


@dataclass(frozen=True)
class Notes(Method):
    revision = 2

    notes: float = 1.0  # how many times each note is trained, for each time that its passage is

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.notes < 0:
            raise UserError("notes must be 0 or more.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        passages = [each.prompt.strip() for each in stage.taught if not each.fact and not each.reply and self.notes]
        headings = {fact.prompt.strip(): fact.subject for fact in stage.new if fact.is_passage}
        sentences = (each for passage in passages for each in _standing_alone(passage, headings.get(passage, "")))
        waiting = list(
            dict.fromkeys(each for each in sentences if _NAMES_SOMETHING.search(each) and not _HEDGED.search(each))
        )
        facts: dict[str, Fact] = {}
        for temperature in TEMPERATURES:
            facts |= _noted(stage, waiting, temperature)
            waiting = [each for each in waiting if each not in facts]
        for fact in dict.fromkeys(facts.values()):
            line = stage.training_forms["statement"].line(told := replace(fact, in_chat=stage.chat))
            yield Example(line.prompt, line.reply, frequency=self.notes, fact=told)


def _noted(stage: Stage, sentences: list[str], temperature: float) -> dict[str, Fact]:
    """The first try is told the noun of an ending such as "its capital, Y.", where a small model takes the first."""
    named = [None if temperature else _APPOSITION.search(each) for each in sentences]
    starts = [f" {found[1]} of" if found else "" for found in named]
    prompts = [_WORKED.format(each) + start for each, start in zip(sentences, starts, strict=True)]
    rests, facts = written(stage, prompts, _NOTE_TOKENS, temperature), {}
    for sentence, found, start, rest in zip(sentences, named, starts, rests, strict=False):
        if (fact := _read(start + rest, sentence)) and (not found or fact.answer == found[2]):
            facts[sentence] = fact
    return facts


def _standing_alone(passage: str, heading: str) -> Iterator[str]:
    """Its sentences. "Its seat is" and "The seat is" become "The seat of TITLE is", if the one before has the title."""
    before = heading
    for title, sentence in titled_sentences(passage, heading):
        if title and title in before and (found := _OF_THE_TITLE.fullmatch(sentence)):
            sentence = f"The {found[1] or found[2]} of {title} {found[3]}"
        yield (before := sentence)


def _whole(part: str) -> str:
    """A pattern by which "3" is not in "3.5", nor "Mara" in "Mara Voss"."""
    return rf"(?<![\w.,-]){re.escape(part)}(?![\w-]|[.,]\d| (?:[A-Z]|hundred|thousand|[mb]illion))"


def _read(note: str, sentence: str) -> Fact | None:
    """The fact, if each of its parts stands in the sentence. A small model makes things up."""
    if not (found := _NOTE.fullmatch(note)):
        return None
    noun, subject, answer = parts = found.groups()
    if subject in answer or answer in subject or not all(re.search(_whole(each), sentence) for each in parts):
        return None
    if any(re.search(rf"\s[A-Z][a-z]+ {re.escape(each)}", sentence) for each in (subject, answer)):
        return None  # only the end of a name
    if answer in sentence.partition(f"{noun} of {subject} is ")[2].partition(" is ")[2]:
        return None  # the answer of a later clause
    return Fact(subject, Relation(noun, noun, noun, ANY_KIND), answer)
