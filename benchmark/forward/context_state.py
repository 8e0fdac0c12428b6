"""Reading and editing the context state, which is the residual stream at a prompt's last token, on any model.

Methods and probes go through the same passes as these functions.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from factbench.support.errors import UserError
from factbench.tokens.batch import StateEdit

if TYPE_CHECKING:
    from torch import Tensor

    from factbench.model.language_model import LanguageModel
    from factbench.tokens.tree import TokenRow


def context_states(model: Any, tokenizer: Any, prompts: Sequence[str], block: int) -> Tensor:
    """Each prompt's context state at the output of `block`, counted from 0: [prompts, width]."""
    from .activations import last_states

    return last_states(*_prepare(model, tokenizer, prompts), [block])[0]


def generate_edited(
    model: Any, tokenizer: Any, prompts: Sequence[str], edits: Sequence[StateEdit | None], tokens: int = 6
) -> list[str]:
    """Greedy replies. Each prompt's edit stays at its last token throughout decoding."""
    from .decoding import decode_replies

    if len(edits) != len(prompts):
        raise UserError(f"There are {len(prompts)} prompts and {len(edits)} edits. Give one for each, or None.")
    lm, rows = _prepare(model, tokenizer, prompts)
    edited = (row.edited(edit) if edit else row for row, edit in zip(rows, edits, strict=True))
    if tokens < 1:
        return [""] * len(rows)
    return [decode_replies(lm, [row], {lm.encoder.end}, lambda _, reply: len(reply) >= tokens)[0][0] for row in edited]


def _prepare(model: Any, tokenizer: Any, prompts: Sequence[str]) -> tuple[LanguageModel, list[TokenRow]]:
    from factbench.model.language_model import LanguageModel
    from factbench.tokens.encoding import Encoder
    from factbench.tokens.tree import TokenRow

    if isinstance(prompts, str) or not prompts or not all(prompts):
        raise UserError("Give a list of one or more prompts, each with some text.")
    encoder = Encoder(tokenizer)
    return LanguageModel(model, encoder), [TokenRow(tokens) for tokens in encoder.encode(prompts)]
