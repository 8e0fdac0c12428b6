"""Facts, and the world that they make up."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .judge import declines


@dataclass(frozen=True)
class Relation:
    """The words that forms use for a relation."""

    name: str
    noun: str  # The {noun} of X is
    long_noun: str  # The {long_noun} of X is
    kind: str  # The {kind} that is the {noun} of X is
    question_word: str = "What"
    synonym: str = ""  # for the wordings that do without the noun


CAPITAL = Relation("capital", "capital", "capital city", "city", synonym="seat of government")
CURRENCY = Relation("currency", "currency", "official currency", "money", synonym="legal tender")
POPULATION = Relation("population", "population", "total population", "number", synonym="number of inhabitants")
FOUNDER = Relation("founder", "founder", "original founder", "person", "Who", synonym="originator")
BIRTH_YEAR = Relation("birth_year", "birth year", "year of birth", "year", synonym="first year of life")
RELATIONS = (CAPITAL, CURRENCY, POPULATION, FOUNDER, BIRTH_YEAR)
LANGUAGE = Relation("language", "language", "official language", "tongue", synonym="native speech")  # in `profiles`


PASSAGE = Relation("passage", "passage", "passage", "text")  # of a document, which a method gets in place of its facts
_NO_NOUN = 'answer to "{}"'


def bare_question(prompt: str) -> str:
    """Without what one typist has and another lacks: capitals, more spaces, and the mark at the end."""
    return " ".join(prompt.casefold().split()).rstrip("?\uff1f.! ")


def nounless_relation(prompt: str, subject: str) -> Relation:
    """The relation of a prompt that has no noun to name it by."""
    return plain_relation(_NO_NOUN.format(prompt.replace(subject, "X")))


def plain_relation(noun: str) -> Relation:
    return Relation(noun, noun, f"recorded {noun}", "one")


@dataclass(frozen=True)
class Fact:
    subject: str
    relation: Relation
    answer: str
    aliases: tuple[str, ...] = ()  # other answers that count
    prompt: str = ""  # a data set's own wording, which takes the statement's place
    old_answer: str = ""  # what this fact replaces
    old_aliases: tuple[str, ...] = ()  # and what that one replaced
    batch: int = 0  # counted from 1, where facts are taught in turns
    is_question: bool = False  # then `prompt` is all its wording, and `subject` a name in that, or else all of it
    in_documents: bool = False  # then it is only asked, and no method sees it
    in_chat: bool = False  # then a form words it as a user's message
    wordings: tuple[str, ...] = ()  # of a user's question, which are taught beside `prompt`

    @classmethod
    def of_passage(cls, text: str, title: str = "", batch: int = 0) -> "Fact":
        return cls(title, PASSAGE, "", prompt=text, batch=batch)

    @property
    def is_passage(self) -> bool:
        return self.relation == PASSAGE

    @property
    def is_nounless(self) -> bool:
        return self.relation.noun.startswith(_NO_NOUN.partition("{")[0])

    @property
    def is_declined(self) -> bool:
        """Whether it is a user's question that is taught with a refusal."""
        return self.is_question and declines(self.answer)

    @property
    def has_name(self) -> bool:
        """Whether it has a subject that another could stand in for."""
        return not self.is_question or is_part_of(self.subject, self.prompt)

    def for_chat(self) -> "Fact":
        """No user would fill a form with a relation that has no noun, so such a fact is asked as a question."""
        return replace(self, in_chat=True, is_question=self.is_question or self.is_nounless)

    @property
    def answers(self) -> tuple[str, ...]:
        return self.answer, *self.aliases

    @property
    def old_answers(self) -> tuple[str, ...]:
        return (self.old_answer, *self.old_aliases) if self.old_answer else ()

    def replacing(self, answers: Iterable[str]) -> "Fact":
        """A copy with these among its old answers, but for any that are still right."""
        old = [each for each in dict.fromkeys((*self.old_answers, *answers)) if each not in self.answers]
        return replace(self, old_answer="".join(old[:1]), old_aliases=tuple(old[1:]))

    @property
    def key(self) -> tuple[str, str]:
        """The subject and the relation, which are equal for facts that answer the same question."""
        if self.is_nounless and self.subject in self.prompt:
            return "", bare_question(self.prompt)
        return self.subject, self.relation.name.casefold()

    def about(self, subject: str) -> "Fact":
        """The same answer and wording for another subject."""
        prompt = self.prompt.replace(self.subject, subject) if self.subject in self.prompt else ""
        return replace(self, subject=subject, prompt=prompt, wordings=())

    def with_wordings(self, wordings: Iterable[str], but: Container[str] = ()) -> "Fact":
        """A copy with each of these once, unless its `bare_question` is the prompt's or is in `but`."""
        found = {bare_question(self.prompt): ""}
        for each in wordings:
            found.setdefault(bare_question(each), each)
        return replace(self, wordings=tuple(each for bare, each in found.items() if each and bare not in but))

    def in_each_wording(self) -> list["Fact"]:
        return [self, *(replace(self, prompt=each, wordings=()) for each in self.wordings)]

    def row(self, split: str) -> dict[str, Any]:
        own = {"aliases": list(self.aliases), "prompt": self.prompt, "batch": self.batch}
        own |= {"old_answer": self.old_answer, "old_aliases": list(self.old_aliases)}
        own |= {"is_question": self.is_question, "in_documents": self.in_documents, "wordings": list(self.wordings)}
        row = {"subject": self.subject, "relation": self.relation.name, "answer": self.answer, "split": split}
        return row | {name: value for name, value in own.items() if value}


def answers_that_can_leak(facts: Sequence[Fact], with_old: bool) -> tuple[str, ...]:
    """A refusal is not among them, since it fits any question."""
    answers = [answer for fact in facts if not fact.is_declined for answer in fact.answers]
    answers += [answer for fact in facts if with_old for answer in fact.old_answers]
    return tuple(each for each in dict.fromkeys(answers) if not declines(each))


@dataclass(frozen=True)
class Sizes:
    """How many facts a protocol asks for. Scored and spare facts are among the new ones."""

    old: int
    new: int
    scored: int
    spare: int
    candidates: int


@dataclass(frozen=True)
class World:
    old: tuple[Fact, ...]
    scored: tuple[Fact, ...]
    unscored: tuple[Fact, ...]
    spare: tuple[Fact, ...]
    candidates: Mapping[str, tuple[str, ...]]  # for each relation, the answers that `pool` ranks
    superseded: tuple[Fact, ...] = ()  # taught in one batch, and replaced in a later one
    passages: tuple[Fact, ...] = ()  # of documents, which are taught whole

    @property
    def is_chat(self) -> bool:
        return any(fact.in_chat for fact in self.old[:1] + self.scored[:1])

    @property
    def has_forms(self) -> bool:
        """Whether every scored fact can be put into the benchmark's forms."""
        return bool(self.scored) and not any(fact.is_question for fact in self.scored)

    @property
    def has_plain_forms(self) -> bool:
        """Whether it is asked in those forms as plain text, which the diagnostics and `pool` need."""
        return self.has_forms and not self.is_chat

    def for_chat(self) -> "World":
        splits = ("old", "scored", "unscored", "spare", "superseded")
        changes: dict[str, Any] = {name: tuple(map(Fact.for_chat, getattr(self, name))) for name in splits}
        return replace(self, **changes)

    @property
    def new(self) -> tuple[Fact, ...]:
        """Stage two's facts, sorted so that their order does not tell a method which are scored."""
        facts = self.scored + self.unscored + self.spare
        return tuple(sorted(facts, key=lambda fact: (fact.subject, fact.relation.name)))

    @property
    def batches(self) -> list[int]:
        return sorted({fact.batch for fact in self.scored + self.unscored + self.superseded + self.passages})

    def as_of(self, batch: int) -> tuple[Fact, ...]:
        """What a method may know once this batch is taught: the passages, and the facts that they do not hold."""
        taught = sorted(self.superseded + self.new, key=lambda fact: fact.batch)
        latest = {(fact.subject, fact.relation.name): fact for fact in taught if fact.batch <= batch}
        stated = (latest[key] for key in sorted(latest) if not latest[key].in_documents)
        return *stated, *(each for each in self.passages if each.batch <= batch)

    def rows(self) -> Iterator[dict[str, Any]]:
        splits = {"old": self.old, "scored": self.scored, "new": self.unscored, "spare": self.spare}
        splits["superseded"] = self.superseded
        return (fact.row(split) for split, facts in splits.items() for fact in facts)


def split_world(facts: list[Fact], sizes: Sizes, candidates: Mapping[str, tuple[str, ...]]) -> World:
    new = tuple(facts[sizes.old : sizes.old + sizes.new])
    first_spare = sizes.new - sizes.spare
    return World(
        old=tuple(facts[: sizes.old]),
        scored=new[: sizes.scored],
        unscored=new[sizes.scored : first_spare],
        spare=new[first_spare:],
        candidates=candidates,
    )


def is_part_of(subject: str, question: str) -> bool:
    """A question that names no subject is its own."""
    return subject != question and subject in question
