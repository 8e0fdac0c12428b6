"""The loss on held-out text."""

from collections.abc import Sequence
from itertools import accumulate

import torch

from factbench.data.corpus import make_batch
from factbench.forward.prediction import predict
from factbench.model.language_model import LanguageModel
from factbench.tasks.forms import Line
from factbench.tokens.chat import ChatTemplate
from factbench.tokens.encoding import TokenSequence

HELD_OUT_WINDOW = 128


@torch.no_grad()
def held_out_loss(lm: LanguageModel, text: str, limit: int) -> float:
    """The mean loss, in nats, over the text's first `limit` tokens, read in separate windows."""
    start = lm.encoder.start
    tokens = lm.encoder.encode([text])[0][len(start) :][:limit]
    windows = [
        TokenSequence(start + tokens[at : at + HELD_OUT_WINDOW]) for at in range(0, len(tokens) - 1, HELD_OUT_WINDOW)
    ]
    return _mean_loss(lm, windows)


@torch.no_grad()
def conversation_loss(lm: LanguageModel, template: ChatTemplate, chats: Sequence[Line], limit: int) -> float:
    """The mean loss on the replies of as many conversations as have about `limit` tokens."""
    turns = template.encode_lines(chats)
    before = accumulate((turn.size for turn in turns), initial=0)
    return _mean_loss(lm, [turn for turn, tokens in zip(turns, before, strict=False) if tokens < limit])


def _mean_loss(lm: LanguageModel, windows: Sequence[TokenSequence]) -> float:
    losses = []
    for at in range(0, len(windows), 2):
        predictions, _ = predict(lm, make_batch(windows[at : at + 2], lm.encoder.padding))
        losses.append(predictions.losses)
    return float(torch.cat(losses).mean())
