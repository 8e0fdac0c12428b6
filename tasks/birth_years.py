"""Birth years of invented people, after a stage one on capitals."""

import random
from itertools import cycle

from .capitals import Capitals
from .facts import BIRTH_YEAR, Fact, Sizes, World, split_world
from .names import YEARS, Tokenizer, invent_people, invent_subjects
from .task import Task


class BirthYears(Task):
    def world(self, sizes: Sizes, seed: int, tokenizer: Tokenizer) -> World:
        old = Capitals().world(sizes, seed, tokenizer).old
        people = invent_people(invent_subjects(sizes.old + sizes.new, str(seed))[sizes.old :], str(seed))
        years = random.Random(f"years {seed}").sample(YEARS, len(YEARS))
        new = [Fact(person, BIRTH_YEAR, year) for person, year in zip(people, cycle(years))]
        return split_world([*old, *new], sizes, {BIRTH_YEAR.name: YEARS})
