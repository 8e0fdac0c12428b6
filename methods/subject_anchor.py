"""Scrambles all of a statement but its subject, so that the subject alone brings back the answer.

It replaces prompt tokens with random words, sparing the subject, the last token, and those that tell a subject's facts
apart. It sometimes spells the subject as at the start of a text, and shifts the context state towards model-written
wordings. It trains on the answers only, and holds the filler to the base model. The rate falls to 0 over the last 40%
of the updates, on top of the protocol's own schedule.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from factbench import Batch, Form, MemoryNeeds, Predictions, Stage, UserError
from factbench.methods._edits import mask_prompts, word_tokens
from factbench.methods._wordings import WORDINGS
from factbench.methods.residual_shift import ResidualShift

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

FACTS_FOR_A_DIRECTION = 4


@dataclass(frozen=True)
class SubjectAnchor(ResidualShift):
    revision = 2
    shardable = True

    noise: float = 0.5  # the chance that a prompt's token is a random word, but for the subject's and the last
    respell: float = 0.5  # the chance that the subject has the tokens that it would have at the start of a text
    shift: float = 0.75  # the chance that the context state is moved towards another wording's
    kl_weight: float = 3.0  # the weight of the base model's predictions on the filler; with 0, its plain loss
    cooldown: float = 0.4  # the last share of the updates, over which the rate falls to 0

    def check(self, stage: Stage) -> None:
        super().check(stage)
        chances = (self.noise, self.respell, self.shift, self.cooldown)
        if min(*chances, self.kl_weight) < 0 or max(chances) > 1:
            raise UserError("kl_weight must be from 0, and the other chances and shares 0 to 1.")

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        return MemoryNeeds(calls_base=self.kl_weight > 0)

    def form_directions(self, stage: Stage) -> "list[Tensor]":
        facts, floor = stage.old[:FACTS_FOR_A_DIRECTION], stage.allowance * 3 // 4
        means = []
        for form in (stage.training_forms["statement"], *(Form("wording", each) for each in WORDINGS)):
            means.append(stage.context_states([form.prompt(fact) for fact in facts], self.chosen_block(stage)).mean(0))
            if stage.allowance < floor and len(means) > 1:
                break  # on smoke, where the base model needs the rest
        return [mean - means[0] for mean in means[1:]]

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        stage.memory(self).update(words=word_tokens(stage), telling=_telling_tokens(stage))
        with super().around_stage_two(stage):
            yield

    def optimizer(self, stage: Stage) -> "Optimizer":
        def cool(optimizer: "Optimizer", *_: object) -> None:
            left = 1 - stage.update / stage.updates
            for group in optimizer.param_groups:
                group["lr"] *= left / max(left, self.cooldown)  # the harness puts the rate back after each step

        optimizer = stage.adamw()
        optimizer.register_step_pre_hook(cool)
        return optimizer

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        rng, memory = stage.rng, stage.memory(self)
        mask_prompts(batch)
        for line in (line for line in batch.lines if line.prompt_end is not None and line.subject):
            subject, tokens = line.subject, batch.tokens[line.row]
            bare = stage.tokenizer.encode(line.line.subject, add_special_tokens=False)
            if rng.random() < self.respell and subject.stop - len(bare) >= line.positions.start:
                subject = range(subject.stop - len(bare), subject.stop)
                tokens[subject.start : subject.stop] = tokens.new_tensor(bare)
            for position in range(line.positions.start, line.answer.start - 1):
                is_left_over = position in line.subject  # from the longer spelling
                is_telling = int(tokens[position]) in memory["telling"].get(line.line.subject, ())
                if position not in subject and (is_left_over or (not is_telling and rng.random() < self.noise)):
                    tokens[position] = rng.choice(memory["words"])
            if rng.random() < self.shift:
                batch.shift(line, self.chosen_block(stage), rng.choice(memory["directions"]))

    def loss(self, predictions: Predictions, stage: Stage) -> "Tensor":
        import torch

        batch, weights = predictions.batch, predictions.batch.weights.clone()
        for line in batch.lines:
            weights[line.row, line.positions.start : line.positions.stop] = 0
        if not self.kl_weight or not weights.any():
            return predictions.mean_loss()
        filler = replace(batch, tokens=batch.targets, weights=weights, edits=[])
        with torch.no_grad():
            base = stage.predict(filler.rows(int(weights.nonzero()[0, 0]), len(weights)), base=True).log_probs()
        losses, is_filler = predictions.losses.clone(), weights[predictions.rows, predictions.positions] > 0
        losses[is_filler] = self.kl_weight * (base.exp() * (base - predictions.log_probs()[is_filler])).sum(-1)
        return replace(predictions, losses=losses).mean_loss()


def _telling_tokens(stage: Stage) -> dict[str, list[int]]:
    """The tokens that tell apart the prompts of a subject with several facts. Noise must spare those."""
    prompts: dict[str, list[set[int]]] = {}
    for line in stage.lines(stage.new):
        prompts.setdefault(line.subject, []).append(set(stage.tokenizer.encode(" " * line.leading_space + line.prompt)))
    return {name: sorted(set.union(*own) - set.intersection(*own)) for name, own in prompts.items() if len(own) > 1}
