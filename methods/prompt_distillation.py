"""An adapter learns to answer questions as the base model does with the fact in its context (arXiv 2412.14964)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from factbench import Batch, Line, MemoryNeeds, Predictions, Stage, UserError
from factbench.methods._edits import mask_prompts
from factbench.methods.lora import Lora

if TYPE_CHECKING:
    from torch import Tensor

KEPT_TOKENS = 256  # of each of the teacher's distributions, so that all of them fit in memory


@dataclass(frozen=True)
class PromptDistillation(Lora):
    revision = 1
    shardable = True
    usual_rate_factor = 18.0

    temperature: float = 1.0

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.temperature <= 0:
            raise UserError("temperature must be above 0.")

    def memory_needs(self, stage: Stage) -> MemoryNeeds:
        return replace(super().memory_needs(stage), calls_base=True)

    def stage_two_lines(self, stage: Stage) -> list[Line]:
        return stage.lines(stage.new, stage.training_forms.values())

    @contextmanager
    def around_stage_two(self, stage: Stage) -> Iterator[None]:
        import torch

        for fact in stage.new:
            questions = stage.lines([fact], stage.training_forms.values())
            # A small base model copies an answer reliably only from the same wording, seen twice.
            batch = stage.make_batch([replace(each, prompt=f"{each.text}\n" * 2 + each.prompt) for each in questions])
            if sum(batch.lengths) > stage.allowance:
                break  # only on a protocol as small as smoke; the other facts get the plain loss
            mask_prompts(batch)
            with torch.no_grad():
                teacher = stage.predict(batch, base=True)
            log_probs, tokens = teacher.log_probs().topk(KEPT_TOKENS)
            for question, line in zip(questions, batch.lines, strict=True):
                answer = teacher.within(line.row, line.answer)
                softened = (log_probs[answer] / self.temperature).softmax(-1)
                stage.memory(self)[question.text] = [softened, tokens[answer]]
        with super().around_stage_two(stage):
            yield

    def edit_batch(self, batch: Batch, stage: Stage) -> None:
        mask_prompts(batch)

    def loss(self, predictions: Predictions, stage: Stage) -> "Tensor":
        losses, log_probs = predictions.losses.clone(), predictions.log_probs()
        for line in predictions.batch.lines:
            if line.prompt_end is not None and line.line.text in stage.memory(self):
                answer = predictions.within(line.row, line.answer)
                teacher, tokens = (each[: len(line.answer)] for each in stage.memory(self)[line.line.text])
                student = (log_probs[answer] / self.temperature).log_softmax(-1).gather(1, tokens)
                losses[answer] = self.temperature**2 * (teacher.xlogy(teacher) - teacher * student).sum(-1)
        return replace(predictions, losses=losses).mean_loss()
