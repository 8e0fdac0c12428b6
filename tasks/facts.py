"""Facts, and the world that they make up."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any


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
        return self.subject, self.relation.name.casefold()

    def about(self, subject: str) -> "Fact":
        """The same answer and wording for another subject."""
        prompt = self.prompt.replace(self.subject, subject) if self.subject in self.prompt else ""
        return replace(self, subject=subject, prompt=prompt)

    def row(self, split: str) -> dict[str, Any]:
        own = {"aliases": list(self.aliases), "prompt": self.prompt, "batch": self.batch}
        own |= {"old_answer": self.old_answer, "old_aliases": list(self.old_aliases)}
        row = {"subject": self.subject, "relation": self.relation.name, "answer": self.answer, "split": split}
        return row | {name: value for name, value in own.items() if value}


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

    @property
    def new(self) -> tuple[Fact, ...]:
        """Stage two's facts, sorted so that their order does not tell a method which are scored."""
        facts = self.scored + self.unscored + self.spare
        return tuple(sorted(facts, key=lambda fact: (fact.subject, fact.relation.name)))

    @property
    def batches(self) -> list[int]:
        return sorted({fact.batch for fact in self.scored + self.unscored + self.superseded})

    def as_of(self, batch: int) -> tuple[Fact, ...]:
        """The new facts that hold once this batch is taught."""
        taught = sorted(self.superseded + self.new, key=lambda fact: fact.batch)
        latest = {(fact.subject, fact.relation.name): fact for fact in taught if fact.batch <= batch}
        return tuple(latest[key] for key in sorted(latest))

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
