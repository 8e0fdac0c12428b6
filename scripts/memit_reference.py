"""Where MEMIT loses facts on Pythia-70m, in a version that has the parts which `memit` leaves out.

    python scripts/memit_reference.py

It searches and takes its keys after prefixes too, with the KL term, the weight decay and the early stop, and it has no
allowance of tokens. It shares no arithmetic with `memit`. The facts are the calibration world's. It takes 20 minutes.
Unlike MEMIT's code, it takes KL(before, after) at the end of "X is a", and stops early on the answer's loss alone.
"""

import random
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from torch.nn.utils.rnn import pad_sequence

from factbench import Line
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.spec.protocol import CALIBRATION_WORLD

BLOCKS = (1, 2)  # those that `memit` chooses
STEPS, STEP_SIZE, KL_WEIGHT, DECAY, GOOD_LOSS = 25, 0.3, 0.0625, 0.5, 0.05
MAX_CHANGES = (4.0, 0.75)  # times the norm of the state: `memit`'s, and the paper's for GPT-J
PREFIXES = ("It was a long day. ", "Therefore, we went on. ")
PRESERVATIONS = (15000, 4000, 1000, 200)


@dataclass(frozen=True)
class Row:
    tokens: list[int]
    subject_end: int
    answer_start: int


class Editor:
    def __init__(self, model: Any, tokenizer: Any, filler: Sequence[str]) -> None:
        self.model, self.tokenizer = model.eval().requires_grad_(False), tokenizer
        self.layers = {block: model.gpt_neox.layers[block].mlp.dense_4h_to_h for block in BLOCKS}
        self.base = {block: layer.weight.clone() for block, layer in self.layers.items()}
        texts = [Row(tokenizer.encode(sentence)[:80], 0, 0) for sentence in filler]
        keys = [self.read([text])[0] for text in texts]
        stacked = {block: torch.cat([each[block][0, 1:] for each in keys]) for block in BLOCKS}
        self.moments = {block: (each.T @ each).double() / len(each) for block, each in stacked.items()}

    def rows(self, lines: Sequence[Line], prefix: str = "") -> list[Row]:
        def encode(text: str) -> list[int]:
            return self.tokenizer.encode(prefix + text)

        return [
            Row(
                encode(f"{line.prompt} {line.answer}"),
                len(encode("".join(line.prompt.rpartition(line.subject)[:2]))) - 1,
                len(encode(line.prompt)),
            )
            for line in lines
        ]

    def read(
        self, rows: list[Row], added: Tensor | None = None, only_at_subject: bool = False
    ) -> tuple[dict[int, Tensor], Tensor, Tensor]:
        """Each edited layer's inputs, the subjects' states after the last of them, and the final states."""
        keys, states, subjects = dict[int, Tensor](), list[Tensor](), _subjects(rows)

        def at_layer(layer: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            block = next(block for block in BLOCKS if self.layers[block] is layer)
            keys[block] = inputs[0]
            if only_at_subject:
                return (inputs[0] @ self.base[block].T + layer.bias).index_put(subjects, output[subjects])
            return output

        def at_block(block: Any, inputs: Any, output: Tensor) -> Tensor:
            states.append(output[subjects])
            return output if added is None else output.index_put(subjects, added, accumulate=True)

        with ExitStack() as hooks:
            for layer in self.layers.values():
                hooks.enter_context(layer.register_forward_hook(at_layer))
            hooks.enter_context(self.model.gpt_neox.layers[BLOCKS[-1]].register_forward_hook(at_block))
            tokens = pad_sequence([torch.tensor(row.tokens) for row in rows], batch_first=True)
            final = self.model.gpt_neox(tokens).last_hidden_state
        return keys, states[0], final

    def answers(self, rows: list[Row], **how: Any) -> list[tuple[Tensor, Tensor]]:
        """Each row's logits for its answer, and the answer."""
        final, wanted = self.read(rows, **how)[2], [torch.tensor(row.tokens[row.answer_start :]) for row in rows]
        states = torch.cat([final[at, row.answer_start - 1 : len(row.tokens) - 1] for at, row in enumerate(rows)])
        logits = self.model.get_output_embeddings()(states).split([len(each) for each in wanted])
        return list(zip(logits, wanted, strict=True))

    def percent_right(self, lines: Sequence[Line], **how: Any) -> int:
        found = self.answers(self.rows(lines), **how)
        return round(100 * sum(torch.equal(logits.argmax(-1), wanted) for logits, wanted in found) / len(found))

    def search(self, lines: Sequence[Line], max_change: float) -> Tensor:
        self.restore()
        contexts = [self.rows(lines, prefix) for prefix in ("", *PREFIXES)]
        essences = self.rows([replace(line, prompt=f"{line.subject} is", answer="a") for line in lines])

        def essence(added: Tensor | None) -> Tensor:
            final = self.read(essences, added)[2][range(len(lines)), [len(row.tokens) - 1 for row in essences]]
            return self.model.get_output_embeddings()(final).log_softmax(-1)

        states, before = self.read(contexts[0])[1], essence(None)
        norms, changes = states.norm(dim=1), torch.zeros_like(states, requires_grad=True)
        optimizer = torch.optim.Adam([changes], lr=STEP_SIZE * float(norms.mean()) / states.shape[1] ** 0.5)
        is_done = torch.zeros(len(lines), dtype=torch.bool)
        for _ in range(STEPS):
            total, earlier = torch.zeros(len(lines)), changes.detach().clone()
            for rows in contexts:
                losses = torch.stack([cross_entropy(*each) for each in self.answers(rows, added=changes)])
                (losses.sum() / len(contexts)).backward()
                total += losses.detach() / len(contexts)
            drift = (before.exp() * (before - essence(changes))).sum()
            (KL_WEIGHT * drift + DECAY * (changes.norm(dim=1) / norms**2).sum()).backward()
            optimizer.step()
            optimizer.zero_grad()
            changes.data *= (max_change * norms / changes.data.norm(dim=1)).clamp(max=1)[:, None]
            is_done |= total < GOOD_LOSS
            changes.data[is_done] = earlier[is_done]
        return changes.detach()

    def write(self, lines: Sequence[Line], changes: Tensor, preservation: float) -> None:
        self.restore()
        contexts = [self.rows(lines, prefix) for prefix in ("", *PREFIXES)]
        targets = self.read(contexts[0])[1] + changes
        for done, block in enumerate(BLOCKS):
            wanted = (targets - self.read(contexts[0])[1]).double() / (len(BLOCKS) - done)
            bare, *prefixed = (self.read(rows)[0][block][_subjects(rows)].double() for rows in contexts)
            keys = (bare + torch.stack(prefixed).mean(0)) / 2
            change = torch.linalg.solve(preservation * self.moments[block] + keys.T @ keys, keys.T @ wanted)
            self.layers[block].weight.add_(change.T.float())

    def key_cosines(self, lines: Sequence[Line]) -> tuple[float, float]:
        """The mean between two facts of one subject, and between two of different subjects."""
        self.restore()
        rows = self.rows(lines)
        keys = normalize(self.read(rows)[0][BLOCKS[-1]][_subjects(rows)])
        cosines, is_same = keys @ keys.T, torch.tensor([[a.subject == b.subject for a in lines] for b in lines])
        return float(cosines[is_same.triu(1)].mean()), float(cosines[~is_same].mean())

    def restore(self) -> None:
        for block, layer in self.layers.items():
            layer.weight.copy_(self.base[block])


def _subjects(rows: list[Row]) -> tuple[Tensor, Tensor]:
    return torch.arange(len(rows)), torch.tensor([row.subject_end for row in rows])


def report(editor: Editor, title: str, lines: Sequence[Line], changes: Tensor) -> None:
    editor.restore()
    print(f"{title}: {editor.percent_right(lines, added=changes)}% of {len(lines)} right with the targets patched in")
    for preservation in PRESERVATIONS:
        editor.write(lines, changes, preservation)
        right, confined = editor.percent_right(lines), editor.percent_right(lines, only_at_subject=True)
        print(f"  preservation {preservation}: {right}% once written, {confined}% if only the subject's end feels it")


def measure(task: str) -> None:
    settings = {"protocol.world_seed": CALIBRATION_WORLD}
    request = make_request("memit", make_setup("pythia-70m", task), [0], settings)
    plan = request.experiment(torch.device("cpu")).plan(request.recipes()[0], 0)
    editor = Editor(plan.base.load().model, plan.stage.tokenizer, plan.stage.filler)
    lines = plan.stage.lines(plan.stage.new)
    samples = {"all": list(range(len(lines)))}
    subjects = dict.fromkeys(line.subject for line in lines)
    if len(subjects) < len(lines):
        print("Cosine of keys: {:.2f} within a subject, {:.2f} between subjects".format(*editor.key_cosines(lines)))
        own = [[at for at, line in enumerate(lines) if line.subject == each] for each in subjects]
        rng = random.Random(0)
        samples["one fact for each subject"] = [rng.choice(each) for each in own]
        samples["as many facts, of few subjects"] = [at for each in own for at in each][: len(own)]
    for max_change in MAX_CHANGES:
        changes = editor.search(lines, max_change)
        for name, chosen in samples.items():
            report(editor, f"{task}, max_change {max_change}, {name}", [lines[at] for at in chosen], changes[chosen])


if __name__ == "__main__":
    measure("capitals")
    measure("profiles")
