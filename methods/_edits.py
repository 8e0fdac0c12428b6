"""What several methods do to a batch."""

import re
import unicodedata

from factbench import Batch, Stage


def mask_prompts(batch: Batch) -> None:
    """The answers, their full stops, the filler and a document's passages stay in the loss."""
    for line in (line for line in batch.lines if line.line.answer):
        kept = range(line.answer.start, line.answer.stop + 1) if line.answer else range(0)
        batch.weights[line.row, [position for position in line.positions if position not in kept]] = 0


def word_tokens(stage: Stage) -> list[int]:
    """The tokens for noise: words in the scripts of the taught text, but for those of a taught subject."""
    names = {word for fact in stage.new for word in re.findall(r"\w+", fact.subject.lower())}
    scripts = _scripts("".join(line.text for line in stage.lines(stage.new)))
    count = min(len(stage.tokenizer), stage.model.get_input_embeddings().num_embeddings)
    words = enumerate(text.strip() for text in stage.tokenizer.batch_decode([[token] for token in range(count)]))
    return [
        token for token, word in words if word.isalnum() and word.lower() not in names and _scripts(word) <= scripts
    ]


def _scripts(text: str) -> set[str]:
    """Such as ASCII, LATIN for an accented letter, or CJK."""
    return {"ASCII" if each.isascii() else unicodedata.name(each, "").partition(" ")[0] for each in set(text)}
