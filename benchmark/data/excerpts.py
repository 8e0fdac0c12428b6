"""Joining the lines that are excerpts of documents into the sequences that are trained."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from factbench.support.grouping import grouped
from factbench.tasks.forms import Excerpt
from factbench.tokens.batch import PlacedLine
from factbench.tokens.encoding import Encoder, TokenSequence


def whole_documents(
    excerpts: Sequence[Excerpt], passages: Sequence[str], encoder: Encoder, continuing: bool
) -> list[TokenSequence]:
    """Encodes every passage equally often, so that which facts are asked does not change what is read."""
    if not excerpts:
        return []
    copies = Counter(excerpts)
    stating = {line.text for line in copies}
    others = [Excerpt(text, "", "", leading_space=False, gap="") for text in passages if text not in stating]
    by_text = grouped(encoder.encode_lines([*copies, *others], continuing), lambda each: each.lines[0].line.text)
    in_order = dict.fromkeys([*passages, *by_text])
    return [_joined(by_text[text]) for text in in_order] * max(copies.values())


def _joined(same_text: list[TokenSequence]) -> TokenSequence:
    """Lines do not overlap in a batch, so each takes the tokens up to the one after its answer."""
    lines = sorted((each.lines[0] for each in same_text), key=lambda line: line.answer.stop)
    whole, shared = lines[0].positions, list[PlacedLine]()
    for line in lines:
        start = shared[-1].positions.stop if shared else whole.start
        stop = whole.stop if line is lines[-1] else min(whole.stop, line.answer.stop + 1)
        shared.append(replace(line, positions=range(start, stop)))
    return TokenSequence(same_text[0].tokens, tuple(shared))
