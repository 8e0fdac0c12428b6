"""Having the base model write, within the allowance."""

from collections.abc import Sequence

from factbench import Stage


def written(
    stage: Stage,
    prompts: Sequence[str],
    max_tokens: int,
    temperature: float = 0.0,
    stop: Sequence[str] = ("\n",),
    share: float = 0.3,
) -> list[str]:
    """What it writes after the first prompts, as far as `share` of the allowance goes. That is all, but on `smoke`."""
    left, affordable = share * stage.allowance, []
    for prompt in prompts:
        if (left := left - len(stage.tokenizer.encode(prompt)) - max_tokens) < 0:
            break
        affordable.append(prompt)
    return [text.rstrip() for text in stage.generate(affordable, max_tokens, temperature, stop)]
