"""Words that the model takes for near in meaning, by its own embeddings."""

import re
from collections.abc import Iterable

from factbench import Stage
from factbench.methods._keywords import SKIPPED_WORDS

NEAREST, LOOKED_AT = 6, 24

_WORD = re.compile(r"\b(?:[a-z]{3,}|[A-Z]{2,})\b")


def near_words(stage: Stage, texts: Iterable[str]) -> dict[str, list[str]]:
    """For each main word of the texts that is one token, the nearest whole words."""
    import torch

    tokenizer = stage.tokenizer
    words = sorted({word for text in texts for word in _WORD.findall(text)} - SKIPPED_WORDS)
    doubled = {word: tokenizer.encode(f"{word} {word}", add_special_tokens=False) for word in words}
    tokens = {word: ids[-1] for word, ids in doubled.items() if tokenizer.decode(ids[-1:]).strip() == word}
    table = stage.model.get_input_embeddings().weight.detach()[: len(tokenizer)].float().cpu()
    table = torch.nn.functional.normalize(table - table.mean(0), dim=1)
    found = {}
    for word, token in tokens.items():
        nearest = (table @ table[token]).topk(min(LOOKED_AT, len(table))).indices.tolist()
        # Twice over, a whole word has a space in the middle.
        spelt = (text[0].lower() for each in nearest if len(text := tokenizer.decode([each, each]).split()) == 2)
        whole = (each for each in dict.fromkeys(spelt) if len(each) > 2 and each.isalpha())
        others = [each for each in whole if each != word.lower() and each not in SKIPPED_WORDS]
        found[word] = others[:NEAREST]
    return found
