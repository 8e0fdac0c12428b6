"""After training, each linear layer keeps its change on the taught text, and loses it on the text that is held.

This is ridge regression, with no gradient. With T and H the second moments of a layer's inputs on the two, and a small
ridge r, a change D becomes a multiple of D (T + r) (T + r + trim H)⁻¹. Training moves a layer in many directions that
no fact needs, and those overwrite what the model only just knew: "Vilnius" becomes "Vilvholm".

It does nothing beside an adapter, which could not hold the result, or where the allowance cannot read the taught text.
Nor does it beside a user's questions: trimmed, the guide's FAQ model answered more of the untaught ones.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

from factbench import Example, Line, MemoryNeeds, Method, Stage, UserError
from factbench.methods._layers import trained_layers
from factbench.methods._neighbour_replies import further_neighbours
from factbench.methods._taught import is_held
from factbench.methods._writing import context_length

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Linear

RIDGE = 0.03  # times the mean second moment of the held text, so that a direction which neither text has is kept
TAUGHT_SHARE, FEWEST_TAUGHT = 0.3, 400  # of the examples' frequencies, and at least so many lines
HELD_EXAMPLES, FILLER_SENTENCES = 200, 30
PASS_TOKENS = 1024
HOST_COPIES = 3  # what it adds to a run's peak, in trained weights, as measured on Pythia-410m
FRAMING_TOKENS = 3  # by which the meter may count a line as longer than its text, as in chat

Sized = tuple[Line, int]  # with its tokens


@dataclass(frozen=True)
class Trimming(Method):
    revision = 1
    shardable = True  # it reads the weights only before and after training, when they are whole

    trim: float = 0.5  # the weight of a token of the held text, against one of the taught text

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.trim < 0:
            raise UserError("trim must be 0 or more.")

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        return replace(super().memory_needs(stage), host_copies=HOST_COPIES * self._trims(stage))

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        with super().around_stage_two(stage):
            if self.trim and stage.has_adapter:
                stage.note("nothing is trimmed beside an adapter.")
            layers = trained_layers(stage).values() if self._trims(stage) else ()
            before = {each: each.weight.detach().to("cpu", copy=True) for each in layers}
            yield
            if before and not stage.has_failed:
                self._trim(stage, before)

    def _trims(self, stage: Stage) -> bool:
        return bool(self.trim) and not stage.has_adapter and not any(fact.is_question for fact in stage.new)

    def _trim(self, stage: Stage, before: "dict[Linear, Tensor]") -> None:
        """The large matrices wait on the host, since those of a 7B model take over 60 GB."""
        held, taught = _sized(stage, _held_text(stage)), _sized(stage, _taught_text(stage))
        left = stage.allowance - sum(size + FRAMING_TOKENS for _, size in taught)
        stage.rng.shuffle(held)
        spent = accumulate(size + FRAMING_TOKENS for _, size in held)
        moments: dict[Linear, Tensor] = {}
        _add_moments(stage, [pair for pair, total in zip(held, spent, strict=True) if total <= left], before, moments)
        if not moments:
            stage.note("nothing is trimmed: the allowance has no room for it, or every trained layer is an expert.")
            return
        unwanted = {}
        for layer, on_held in moments.items():
            change, ridge = layer.weight.detach() - before[layer].to(layer.weight), RIDGE * on_held.diagonal().mean()
            unwanted[layer] = (change @ on_held.mul_(self.trim).to(change)).cpu()
            on_held.diagonal().add_(ridge)
        _add_moments(stage, taught, moments, moments)
        for layer, on_both in moments.items():
            weight = layer.weight.detach()
            start = before[layer].to(weight)
            weight.copy_(start + _trimmed(weight - start, unwanted[layer].to(weight), on_both.to(weight)))


def _trimmed(change: "Tensor", unwanted: "Tensor", on_both: "Tensor") -> "Tensor":
    """The regression shrinks the change on the taught text too, so it is scaled back up."""
    import torch

    wanted = change @ on_both - unwanted
    kept = torch.cholesky_solve(wanted.T, torch.linalg.cholesky(on_both)).T
    return kept * (wanted * change).sum() / (wanted * kept).sum() if change.any() else change


def _add_moments(stage: Stage, lines: list[Sized], layers: "Collection[Linear]", sums: "dict[Linear, Tensor]") -> None:
    from torch.nn.functional import normalize

    for some in _passes(lines):
        # Each token counts alike, or the first, whose state is huge, would be all.
        found = stage.summarised_inputs(some, layers, lambda inputs: normalize(inputs, dim=1))
        for layer in layers:
            if layer in found:  # an expert is not
                moments = (found[layer].T @ found[layer]).cpu()
                sums[layer] = sums[layer].add_(moments) if layer in sums else moments


def _taught_text(stage: Stage) -> list[Example]:
    """Every line, and examples at even steps of their frequencies, so that no fact is left out by chance."""
    taught = [each for each in stage.taught if not is_held(each)]
    total = sum(each.frequency for each in taught)
    share = max(TAUGHT_SHARE, FEWEST_TAUGHT / total)
    ends = [0, *accumulate(share * each.frequency for each in taught)]
    spans = zip(taught, ends, ends[1:], strict=False)
    return list(dict.fromkeys(each for each, start, end in spans if each.frequency >= 1 or int(end) > int(start)))


def _held_text(stage: Stage) -> list[Example]:
    rng, held = stage.rng, list(filter(is_held, stage.taught))
    found = rng.choices(held, [each.frequency for each in held], k=HELD_EXAMPLES) if held else []
    found += map(Example, rng.sample(stage.filler, min(FILLER_SENTENCES, len(stage.filler))))
    return found + further_neighbours(stage, held)


def _passes(lines: list[Sized]) -> list[list[Line]]:
    """Those that start alike share a pass."""
    passes, room = list[list[Line]](), 0
    for line, size in sorted(lines, key=lambda pair: pair[0].text):
        if size > room:
            passes.append([])
            room = PASS_TOKENS
        passes[-1].append(line)
        room -= size
    return passes


def _sized(stage: Stage, examples: list[Example]) -> list[Sized]:
    """Their lines. A very long one comes in pieces of plain text."""
    most, tokenizer, lines = int(min(context_length(stage), PASS_TOKENS)) // 2, stage.tokenizer, list[Sized]()
    for example in examples:
        tokens = tokenizer.encode(example.line.text, verbose=False)
        if len(tokens) <= most:
            lines.append((example.line, len(tokens)))
        else:
            pieces = [tokens[start : start + most] for start in range(0, len(tokens), most)]
            texts = tokenizer.batch_decode(pieces, skip_special_tokens=True)
            parts = [Example(text).line for text in texts if text.strip()]
            lines += [(line, len(tokenizer.encode(line.text))) for line in parts]
    return lines
