"""The facts of `capitals`, each inside a short paragraph of its own."""

import random
from dataclasses import replace

from .capitals import Capitals
from .facts import Fact, Sizes, World
from .forms import Line
from .names import Tokenizer

_OPENINGS = (
    "The mountain road is open from May.",
    "Few atlases agree on the borders here.",
    "Our train arrived late in the evening.",
    "Trade has grown since the new bridge opened.",
    "The coast is wet and the interior dry.",
    "This chapter turns to the smaller states.",
    "Most visitors come for the lakes.",
    "An election was held last spring.",
    "Wool and timber are the main exports.",
    "I spent two winters in the region.",
    "The old kingdom broke up long ago.",
    "Three languages are spoken in the valleys.",
)
# Half hold the statement's words, as prose about a capital often does. None is another test form.
_CLAIMS = (
    "The capital of {} is",
    "Today the capital of {} is",
    "By law, the capital of {} is",
    "Now as then, the capital of {} is",
    "As its capital, {} chose",
    "The government of {} sits in its capital,",
    "Travellers to {} usually start in the capital,",
    "The republic of {} moved its capital to",
)
_CLOSINGS = (
    "The streets there are steep and narrow.",
    "A river runs through the old town.",
    "Its market is busiest on Fridays.",
    "Rents have risen in recent years.",
    "The walls were rebuilt after a fire.",
    "Snow is rare before December.",
    "It also has the only university.",
    "The rest of the country is thinly settled.",
    "Ferries leave from the harbour twice a day.",
    "We stayed for a week.",
    "Much of the centre is closed to cars.",
    "The census is taken every ten years.",
)


class Documents(Capitals):
    def world(self, sizes: Sizes, seed: int, tokenizer: Tokenizer) -> World:
        world = super().world(sizes, seed, tokenizer)
        scored, unscored = (
            tuple(replace(fact, in_documents=True) for fact in each) for each in (world.scored, world.unscored)
        )
        passages = tuple(map(Fact.of_passage, sorted(self.line(fact).text for fact in scored + unscored)))
        return replace(world, scored=scored, unscored=unscored, passages=passages)

    def line(self, fact: Fact) -> Line:
        if fact.is_passage:
            return super().line(fact)
        rng = random.Random(f"document {fact.subject}")
        prompt = f"{rng.choice(_OPENINGS)} {rng.choice(_CLAIMS).format(fact.subject)}"
        return Line(prompt, fact.answer, fact.subject, after=f" {rng.choice(_CLOSINGS)}")
