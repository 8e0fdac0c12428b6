"""Drawing a phase's lines and examples, so that each gets an even share of its tokens."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence

from factbench.tokens.encoding import TokenSequence

Examples = Sequence[tuple[TokenSequence, float]]  # each with its frequency


class LineSampler:
    """Lines without end. What one `take` leaves of its tokens goes to the next, so the total is matched."""

    def __init__(self, lines: Sequence[TokenSequence], rng: random.Random, examples: Examples = ()) -> None:
        self._passages = _epochs(Counter(lines), examples, rng)
        self._next = next(self._passages)
        self._credit = 0

    def take(self, tokens: int) -> list[TokenSequence]:
        self._credit += tokens
        taken = []
        while self._next.cost <= self._credit:
            taken.append(self._next)
            self._credit -= self._next.cost
            self._next = next(self._passages)
        return taken


def _epochs(lines: Counter[TokenSequence], examples: Examples, rng: random.Random) -> Iterator[TokenSequence]:
    if examples and not lines:  # then only the frequencies' ratios matter, and an epoch may as well hold each once
        total = sum(frequency for _, frequency in examples)
        examples = [(each, frequency * len(examples) / total) for each, frequency in examples]
    # A line's copies are spaced through an epoch, so an unfinished epoch treats all lines alike.
    while True:
        copies = lines + _drawn(examples, rng) if examples else lines
        times = [((copy + rng.random()) / count, each) for each, count in copies.items() for copy in range(count)]
        yield from (passage for _, passage in sorted(times, key=lambda pair: pair[0]))


def _drawn(examples: Examples, rng: random.Random) -> Counter[TokenSequence]:
    """A systematic sample: each run of neighbours, such as one fact's wordings, gets its share to within one."""
    drawn, reached = Counter[TokenSequence](), rng.random()
    for example, frequency in examples:
        if count := math.floor(reached + frequency) - math.floor(reached):
            drawn[example] += count
        reached += frequency
    return drawn
