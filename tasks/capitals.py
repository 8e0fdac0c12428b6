"""Capitals of invented countries, each with a first token of its own."""

from .facts import CAPITAL, Fact, Sizes, World, split_world
from .names import Tokenizer, invent_subjects, invent_towns
from .task import Task


class Capitals(Task):
    def world(self, sizes: Sizes, seed: int, tokenizer: Tokenizer) -> World:
        count = sizes.old + sizes.new
        subjects = invent_subjects(count, str(seed))
        towns = invent_towns(max(count, sizes.candidates), str(seed), tokenizer)
        facts = [Fact(subject, CAPITAL, town) for subject, town in zip(subjects, towns, strict=False)]
        return split_world(facts, sizes, {CAPITAL.name: tuple(towns)})
