"""`pool`: how the right answer stands among all of a relation's candidates."""

import heapq
import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from factbench.forward.decoding import Decoder
from factbench.support.hashing import digest
from factbench.tasks.facts import Fact
from factbench.tasks.forms import ended
from factbench.tokens.encoding import Encoder, Tokens
from factbench.tokens.tree import TokenRow


class PoolRank(NamedTuple):
    is_first: bool
    nll: float
    margin: float | None


# Yields prefixes of answers, is sent the log-probabilities of the token after each, and returns the answer's rank.
Search = Generator[list[Tokens], torch.Tensor, PoolRank]
Rival = tuple[float, Tokens]  # a log-probability, and the prefix or the answer that has it

_MAX_ROWS = 64  # in one pass
_MAX_WIDTH = 32  # of one search's step


class Pool:
    def __init__(self, encoder: Encoder, candidates: Sequence[str]) -> None:
        # With its full stop, `12` cannot win just by being shorter than `123`. One that still begins another, as `3.`
        # does `3.5.`, is no rival: nothing could beat it.
        encoded = encoder.encode(list(map(ended, candidates)), continuing=True)
        self._tokens = dict(zip(candidates, encoded, strict=True))
        children: dict[Tokens, dict[int, None]] = {}
        for tokens in self._tokens.values():
            for length, token in enumerate(tokens):
                children.setdefault(tokens[:length], {})[token] = None
        self._children = {prefix: np.array(list(tokens)) for prefix, tokens in children.items()}
        self._firsts = torch.from_numpy(self._children[()])
        self.digest = digest(self._tokens)
        self.prefixes = len(children)  # the most that one search reads
        # Qwen's numbers start with a bare space, which says nothing even if only one candidate is a number.
        are_blank = (not encoder.decode([token]).strip() for token in children[()])
        self.first_tokens_differ = len(self._firsts) == len(self._tokens) and not any(are_blank)

    def first_token_rank(self, fact: Fact, log_probs: torch.Tensor, with_margin: bool) -> PoolRank:
        right, own = self._tokens[fact.answer][0], torch.tensor([tokens[0] for tokens in self._own(fact)])
        margin = log_probs[right] - log_probs[self._firsts[~torch.isin(self._firsts, own)]].max()
        return PoolRank(bool(margin > 0), -float(log_probs[right]), float(margin) if with_margin else None)

    def search(self, fact: Fact, with_margin: bool, favourites: dict["Pool", Rival]) -> Search:
        """Whether the whole answer leads the best wrong one and, `with_margin`, by how much.

        A prefix is at least as likely as anything that continues it, so one that is already behind is dropped.
        A model that has not learned the facts prefers much the same answer for all, so the searches of one form
        share the likeliest that they have met in `favourites`, and try it first.
        """
        right, own = self._tokens[fact.answer], self._own(fact)
        _, favourite = favourites.get(self, (0.0, right))
        is_rival = favourite not in self._children and all(favourite[: len(each)] != each for each in own)
        paths = [right, favourite] if is_rival else [right]
        scores: dict[Tokens, float] = {(): 0.0}
        branches = []
        for prefix in dict.fromkeys(path[:length] for path in paths for length in range(len(path))):
            if not with_margin and scores[prefix] < scores.get(right, -math.inf):
                break
            (log_probs,) = yield [prefix]
            branches.append(self._extend(prefix, scores[prefix], log_probs))
            for step in (path[: len(prefix) + 1] for path in paths if path[: len(prefix)] == prefix):
                scores[step] = scores[prefix] + float(log_probs[step[-1]])
        score = scores[right]
        best: Rival = (-math.inf if with_margin else math.nextafter(score, -math.inf), ())
        if is_rival and favourite in scores:
            best = max(best, (scores[favourite], favourite))
        rivals: list[Iterator[Rival]] = [heapq.merge(*branches, reverse=True)]
        read = 0
        while rivals and (with_margin or best[0] < score):
            # The longer a search has run, the more it reads at once, so that it does not take a pass for each prefix.
            opened: list[Rival] = []
            while rivals and len(opened) < min(_MAX_WIDTH, 1 + read // 4):
                so_far, prefix = next(rivals[-1], (-math.inf, ()))
                if so_far <= best[0]:
                    rivals.pop()
                elif prefix in own or prefix in scores:
                    continue
                elif prefix in self._children:
                    opened.append((so_far, prefix))
                else:
                    best = so_far, prefix
            if opened and (with_margin or best[0] < score):
                rows = yield [prefix for _, prefix in opened]
                extended = [
                    self._extend(prefix, so_far, row) for (so_far, prefix), row in zip(opened, rows, strict=True)
                ]
                rivals += reversed(extended)
                read += len(opened)
        favourites[self] = max(best, (score, right), favourites.get(self, best))
        return PoolRank(best[0] < score, -score, score - best[0] if with_margin else None)

    def _own(self, fact: Fact) -> set[Tokens]:
        """The tokens of the fact's answer and aliases, which are no rivals even if they are another's answer."""
        return {self._tokens[answer] for answer in fact.answers if answer in self._tokens}

    def _extend(self, prefix: Tokens, score: float, log_probs: torch.Tensor) -> Iterator[Rival]:
        """The likeliest comes first, so the search dives to a good rival, and seldom looks at the rest."""
        tokens = self._children[prefix]
        steps = log_probs.numpy()[tokens]
        return ((score + float(steps[at]), (*prefix, int(tokens[at]))) for at in np.argsort(-steps))


def whole_answer_ranks(decoder: Decoder, prompts: Sequence[TokenRow], searches: Sequence[Search]) -> list[PoolRank]:
    """Runs the searches in turn, as many to a pass as it holds."""
    ranks = {}
    waiting = deque((index, next(search)) for index, search in enumerate(searches))
    while waiting:
        turns, rows = [], list[TokenRow]()
        while waiting and len(rows) < _MAX_ROWS:
            index, prefixes = waiting.popleft()
            turns.append((index, slice(len(rows), len(rows) + len(prefixes))))
            rows += [prompts[index].extended(*prefix) for prefix in prefixes]
        log_probs = decoder.next_logits(rows).log_softmax(-1).cpu()
        for index, own in turns:
            try:
                waiting.append((index, searches[index].send(log_probs[own])))
            except StopIteration as finished:
                ranks[index] = finished.value
    return [ranks[index] for index in range(len(searches))]
