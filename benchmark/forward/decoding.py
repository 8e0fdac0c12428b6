"""Decoding, which computes no prefix twice."""

from collections.abc import Callable, Container, Sequence

import torch
from transformers import DynamicCache

from factbench.model.language_model import LanguageModel
from factbench.tokens.encoding import Tokens
from factbench.tokens.tree import TokenRow, Tree, longest

from .passes import padded_pass, tree_pass

# A long search starts afresh here, before attention over old nodes outweighs the rest.
MAX_NODES = 4096
MAX_CACHED_LOGITS = 384  # rows of logits


class Decoder:
    """Keeps every token that it has read in one tree, with its keys and values cached."""

    def __init__(self, lm: LanguageModel) -> None:
        self._lm = lm
        self._tree = Tree()
        self._cache = DynamicCache()
        self._fresh_nodes = (
            0  # after the last start. Rows that alone pass the limit must not be read anew at each step.
        )

    @torch.inference_mode()
    def next_logits(self, rows: Sequence[TokenRow]) -> torch.Tensor:
        """[rows, vocabulary]"""
        if not self._lm.takes_tree(longest(rows)):
            forward = padded_pass(self._lm, rows)
            return forward.logits(forward.ends(rows))
        start = len(self._tree)
        ends = [self._tree.add(row)[-1] - start for row in rows]
        # A row that was read before has cached keys but no logits.
        if min(ends) < 0 or (start and len(self._tree) > max(MAX_NODES, 2 * self._fresh_nodes)):
            self._tree, self._cache = Tree(), DynamicCache()
            return Decoder.next_logits(self, rows)
        self._fresh_nodes = self._fresh_nodes if start else len(self._tree)
        return tree_pass(self._lm, self._tree, [], start).logits(ends, self._cache)


class LogitCachingDecoder(Decoder):
    """Keeps the logits too, up to a limit. A search for the right answer mostly retraces the reply."""

    def __init__(self, lm: LanguageModel) -> None:
        super().__init__(lm)
        self._logits: dict[TokenRow, torch.Tensor] = {}

    @torch.inference_mode()
    def next_logits(self, rows: Sequence[TokenRow]) -> torch.Tensor:
        new = list(dict.fromkeys(row for row in rows if row not in self._logits))
        found = dict(zip(new, super().next_logits(new), strict=True)) if new else {}
        if len(self._logits) < MAX_CACHED_LOGITS:
            self._logits |= found
        return torch.stack([found[row] if row in found else self._logits[row] for row in rows])


def rows_in_a_pass(prompts: Sequence[TokenRow], most: int) -> int:
    """Fewer if they are long, as after a passage, since a tree's mask grows with the square of its nodes."""
    return max(1, min(most, MAX_NODES * len(prompts) // max(1, sum(len(each.tokens) for each in prompts))))


def decode_replies(
    lm: LanguageModel,
    prompts: Sequence[TokenRow],
    stops: Container[int | None],
    is_done: Callable[[int, Tokens], bool],
    decoder: Decoder | None = None,
    choose: Callable[[torch.Tensor], torch.Tensor] = lambda logits: logits.argmax(-1),
) -> tuple[list[str], torch.Tensor]:
    """The replies, and the logits of their first tokens. No checkpoint's generation settings can reach this loop.

    A reply ends before a token in `stops`, or when `is_done`, which takes its index and its tokens.
    `choose` gives a token for each row of logits, and is greedy by default.
    """
    decoder, live = decoder or Decoder(lm), list(range(len(prompts)))
    generated: list[Tokens] = [()] * len(prompts)
    first_logits = logits = decoder.next_logits(prompts)
    while True:
        going_on = [(at, token) for at, token in zip(live, choose(logits).tolist(), strict=True) if token not in stops]
        for at, token in going_on:
            generated[at] += (token,)
        live = [at for at, _ in going_on if not is_done(at, generated[at])]
        if not live:
            return [lm.encoder.decode(tokens) for tokens in generated], first_logits
        logits = decoder.next_logits([prompts[at].extended(*generated[at]) for at in live])
