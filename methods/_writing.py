"""Having the base model write, within the allowance."""

import math
from collections.abc import Sequence
from typing import Literal

from factbench import Stage


def context_length(stage: Stage) -> float:
    return getattr(stage.model.config.get_text_config(), "max_position_embeddings", math.inf)


def written(
    stage: Stage,
    prompts: Sequence[str],
    max_tokens: int,
    temperature: float = 0.0,
    stop: Sequence[str] = ("\n",),
    share: float = 0.3,
    role: Literal["user", "assistant"] | None = None,
) -> list[str]:
    """What it writes after the first prompts, as far as `share` of the allowance goes.

    After a prompt that is too long for the model, it is nothing.
    """
    left, chosen = share * stage.allowance, list[str | None]()
    context = context_length(stage)
    for prompt in prompts:
        size = len(stage.tokenizer.encode(prompt, verbose=False)) + max_tokens
        if size <= context and (left := left - size) < 0:
            break
        chosen.append(prompt if size <= context else None)
    texts = iter(stage.generate(list(filter(None, chosen)), max_tokens, temperature, stop, role))
    return [next(texts).rstrip() if prompt else "" for prompt in chosen]


def note_shortfall(stage: Stage, what: str, made: int, wanted: int) -> None:
    if made < wanted:
        stage.note(f"the allowance has room for only {made:,} of {wanted:,} {what}. A larger budget gives more.")
