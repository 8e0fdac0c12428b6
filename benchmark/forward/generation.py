"""Text that a model writes for a method."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch

from factbench.hardware.kernels import packed_weights
from factbench.model.language_model import LanguageModel
from factbench.tokens.encoding import Tokens
from factbench.tokens.tree import TokenRow

from .decoding import decode_replies

_PROMPTS_IN_A_PASS = 48


class Sampling(NamedTuple):
    max_tokens: int
    temperature: float  # 0 is greedy
    stop: tuple[str, ...]
    seed: int


def continuations(
    lm: LanguageModel, prompts: Sequence[Tokens], sampling: Sampling, ends: Collection[int | None]
) -> list[str]:
    """What follows each prompt, up to and with the first of `sampling.stop`, or up to a token of `ends`."""
    generator = torch.Generator().manual_seed(sampling.seed)

    def choose(logits: torch.Tensor) -> torch.Tensor:
        logits = logits[:, : len(lm.encoder.tokenizer)]  # a model may have rows that stand for no text
        if not sampling.temperature:
            return logits.argmax(-1)
        return torch.multinomial((logits / sampling.temperature).softmax(-1).cpu(), 1, generator=generator)[:, 0]

    def is_done(_: int, tokens: Tokens) -> bool:
        return len(tokens) >= sampling.max_tokens or any(each in lm.encoder.decode(tokens) for each in sampling.stop)

    texts: list[str] = []
    with packed_weights(lm.model):
        for start in range(0, len(prompts), _PROMPTS_IN_A_PASS):
            rows = [TokenRow(each) for each in prompts[start : start + _PROMPTS_IN_A_PASS]]
            texts += decode_replies(lm, rows, ends, is_done, choose=choose)[0]
    return [_up_to(text, sampling.stop) for text in texts]


def _up_to(text: str, stops: Sequence[str]) -> str:
    return text[: min((text.index(each) + len(each) for each in stops if each in text), default=None)]
