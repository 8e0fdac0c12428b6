"""What several methods do to a batch."""

import re

from factbench import Batch, Stage


def mask_prompts(batch: Batch) -> None:
    """The answers, their full stops and the filler stay in the loss."""
    for line in batch.lines:
        kept = range(line.answer.start, line.answer.stop + 1) if line.answer else range(0)
        batch.weights[line.row, [position for position in line.positions if position not in kept]] = 0


def word_tokens(stage: Stage) -> list[int]:
    """The tokens for noise. They can spell neither another form, as a colon would, nor a taught subject."""
    names = {word for fact in stage.new for word in re.findall(r"\w+", fact.subject.lower())}
    texts = stage.tokenizer.batch_decode([[token] for token in range(len(stage.tokenizer))])
    return [token for token, text in enumerate(texts) if text.strip().isalnum() and text.strip().lower() not in names]
