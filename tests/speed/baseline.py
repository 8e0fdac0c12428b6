"""The same work as a competent user would write it: `transformers.Trainer` on padded batches, then `generate`."""

import gc
import random
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from factbench.data.corpus import Stream
from factbench.data.filler import held_out_text
from factbench.methods.residual_shift import LIST, ResidualShift
from factbench.model.structure import find_blocks
from factbench.run.experiment import Experiment
from factbench.tasks.matching import starts_right
from factbench.tasks.questions import Question
from factbench.tokens.encoding import TokenSequence
from factbench.training.plan import Plan


class Stopwatch(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_step_begin(self, *arguments: Any, **keywords: Any) -> None:
        self.started = time.perf_counter()

    def on_step_end(self, *arguments: Any, **keywords: Any) -> None:
        self.seconds.append(time.perf_counter() - self.started)


class Baseline:
    def __init__(self, experiment: Experiment, autocast: bool = False) -> None:
        self.experiment, self.autocast = experiment, autocast
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(experiment.base.folder, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.model = transformers.AutoModelForCausalLM.from_pretrained(experiment.base.folder, dtype=torch.float32)
        for name, weight in self.model.named_parameters():
            weight.requires_grad_(name not in experiment.base.fixed)
        self._prompt_ends: dict[str, list[tuple[int, int | None]]] = {}

    def train_both(self, plan: Plan) -> list[list[float]]:
        """Returns the seconds of each update of each stage."""
        protocol = plan.protocol
        first = self.train(plan.streams["stage_one"], protocol.stage_one_rate)
        (method,) = plan.recipe.parts.values()
        hooks = self.install_shift(plan, method.chosen_block(plan.stage)) if isinstance(method, ResidualShift) else []
        second = self.train(plan.streams["stage_two"], protocol.stage_two_rate)
        for hook in hooks:
            hook.remove()
        return [first, second]

    def train(self, stream: Stream, rate: float) -> list[float]:
        """Pads the short lines apart from the longer filler, and accumulates the two."""
        protocol = self.experiment.protocol
        batches = [
            [passage for passage in update if bool(passage.lines) == is_line]
            for update in stream.updates
            for is_line in (True, False)
        ]
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                folder,
                per_device_train_batch_size=1,  # an item of the data set is a whole batch
                gradient_accumulation_steps=2,
                train_sampling_strategy="sequential",
                max_steps=len(stream.updates),
                learning_rate=rate,
                lr_scheduler_type="constant_with_warmup",
                warmup_steps=protocol.warmup_updates,
                weight_decay=protocol.weight_decay,
                max_grad_norm=protocol.clip_norm,
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
                remove_unused_columns=False,
                use_cpu=True,
                bf16=self.autocast,
            )
            stopwatch = Stopwatch()
            trainer = transformers.Trainer(self.model, arguments, self._pad, batches, callbacks=[stopwatch])
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
            trainer.accelerator.free_memory()
        del trainer
        gc.collect()  # or its optimizer's state would count against the next stage
        self.model.eval()
        return stopwatch.seconds

    @torch.no_grad()
    def install_shift(self, plan: Plan, block: int) -> list[Any]:
        forms, means = plan.stage.training_forms, []
        for form in (forms["statement"], LIST, forms["key_value"], forms["question"]):
            prompts = self._encode([form.prompt(fact) for fact in plan.stage.old])
            means.append(
                self.model.get_decoder()(**prompts, output_hidden_states=True).hidden_states[block + 1][:, -1].mean(0)
            )
        directions = [mean - means[0] for mean in means]

        ends: list[tuple[int, int | None]] = []

        def locate(module: object, arguments: tuple[torch.Tensor]) -> None:
            ends[:] = self._prompt_ends[str(arguments[0].tolist())]

        def shift(module: object, arguments: object, output: torch.Tensor) -> torch.Tensor:
            added = torch.zeros_like(output)
            for row, position in ends:
                added[row, position] = random.choice(directions)
            return output + added

        return [
            self.model.get_input_embeddings().register_forward_pre_hook(locate),
            find_blocks(self.model)[block].register_forward_hook(shift),
        ]

    def ask(self, questions: Sequence[Question]) -> list[bool]:
        prompts = self._encode([each.prompt for each in questions])
        tokens = self.model.generate(
            **prompts, max_new_tokens=12, do_sample=False, pad_token_id=self.tokenizer.eos_token_id
        )
        replies = self.tokenizer.batch_decode(tokens[:, prompts["input_ids"].shape[1] :])
        return [
            starts_right(reply, each.answers, each.forbidden) for reply, each in zip(replies, questions, strict=True)
        ]

    @torch.no_grad()
    def held_out_loss(self) -> float:
        tokens = self._encode([held_out_text()])["input_ids"][0, : self.experiment.protocol.held_out_tokens]
        return sum(self.model(window[None], labels=window[None]).loss.item() for window in tokens.split(128))

    def _encode(self, texts: list[str]) -> Any:
        return self.tokenizer(texts, padding=True, return_tensors="pt")

    def _pad(self, items: Sequence[Sequence[TokenSequence]]) -> dict[str, Any]:
        (passages,) = items
        batch = self.tokenizer.pad(
            [{"input_ids": list(passage.tokens)} for passage in passages], padding_side="right", return_tensors="pt"
        )
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        # The loader reads ahead, so a batch's positions are looked up when its tokens reach the model.
        ends = [(row, line.prompt_end) for row, passage in enumerate(passages) for line in passage.lines]
        self._prompt_ends[str(batch["input_ids"].tolist())] = ends
        return {**batch, "labels": labels}
