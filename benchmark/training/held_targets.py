"""Examples whose target is the base model's own distribution."""

from dataclasses import replace

import torch

from factbench.data.corpus import make_batch
from factbench.plugins.meter import Meter
from factbench.tasks.examples import ExampleLine
from factbench.tokens.batch import PlacedLine, Predictions
from factbench.tokens.encoding import TokenSequence


def is_held(placed: PlacedLine) -> bool:
    return isinstance(placed.line, ExampleLine) and placed.line.example.target == "base"


def with_held_losses(predictions: Predictions, meter: Meter) -> Predictions:
    """A copy in which each such target's loss is the KL divergence from the base model.

    The base model reads an example by itself, after its context, and without any noise or shift.
    """
    if not (held := list(filter(is_held, predictions.batch.lines))):
        return predictions
    batch, encoder = predictions.batch.moved(torch.Tensor.cpu), meter.lm.encoder
    contexts = encoder.encode(list(map(_context, held)))
    is_chosen, rows, places = torch.zeros_like(batch.weights, dtype=torch.bool), [], []
    framing = 0
    for placed, context in sorted(zip(held, contexts, strict=True), key=lambda pair: _place(pair[0])):
        start = placed.positions.start
        if meter.template and placed.message is not None:  # the context opens the user's message
            context, start = meter.template.tokens(_context(placed) + placed.line.prompt), placed.answer.start
            framing += placed.framing
        offset = len(context) - start
        if targets := [at for at in placed.positions if batch.weights[placed.row, at] and at + offset]:
            is_chosen[placed.row, targets] = True
            own = batch.targets[placed.row, start : targets[-1] + 1]
            rows.append(TokenSequence(context + tuple(own.tolist())))
            places.append([at + offset for at in targets])
    if not rows:
        return predictions
    asked = make_batch(rows, encoder.padding)
    asked.weights.zero_()
    for row, own_places in enumerate(places):
        asked.weights[row, own_places] = 1
    wanted = meter.held_log_probs(asked, max(0, sum(asked.lengths) - framing))
    chosen, losses = is_chosen.to(wanted.device)[predictions.rows, predictions.positions], predictions.losses.clone()
    losses[chosen] = predictions.divergences(chosen, wanted)
    return replace(predictions, losses=losses)


def _context(placed: PlacedLine) -> str:
    return placed.line.example.context if isinstance(placed.line, ExampleLine) else ""


def _place(placed: PlacedLine) -> tuple[int, int]:
    return placed.row, placed.positions.start
