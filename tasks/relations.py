"""Five relations in one run, scored for each."""

import random
from itertools import cycle

from .facts import BIRTH_YEAR, CAPITAL, CURRENCY, FOUNDER, POPULATION, RELATIONS, Fact, Sizes, World, split_world
from .names import POPULATIONS, YEARS, Tokenizer, invent_organisations, invent_people, invent_subjects, word_tokens
from .task import Task


class Relations(Task):
    def world(self, sizes: Sizes, seed: int, tokenizer: Tokenizer) -> World:
        count = sizes.old + sizes.new
        share = -(-max(count, sizes.candidates) // len(RELATIONS))
        words = word_tokens(3 * share, str(seed), tokenizer)
        rng = random.Random(f"relations {seed}")
        candidates = {
            CAPITAL: tuple(words[0::3]),
            CURRENCY: tuple(words[1::3]),
            POPULATION: tuple(rng.sample(POPULATIONS, len(POPULATIONS))),
            FOUNDER: tuple(words[2::3]),
            BIRTH_YEAR: tuple(rng.sample(YEARS, len(YEARS))),
        }
        # No subject has two facts, so that an old fact says nothing of a new one.
        names = invent_subjects(count, str(seed))
        subjects = {FOUNDER: invent_organisations(names, str(seed)), BIRTH_YEAR: invent_people(names, str(seed))}
        answers = {relation: cycle(options) for relation, options in candidates.items()}
        facts = [
            Fact(subjects.get(relation, names)[index], relation, next(answers[relation]))
            for index, relation in zip(range(count), cycle(RELATIONS))
        ]
        return split_world(facts, sizes, {relation.name: options for relation, options in candidates.items()})
