"""`--set log=...`: each update's loss, in TensorBoard or in Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import torch

from factbench.records.result import assignments
from factbench.records.store import safe_name
from factbench.spec.protocol import Phase
from factbench.support.errors import UserError

from .plan import Plan

Track = Callable[[int, torch.Tensor], None]  # takes the number of updates that are done, and the last one's loss


def check_tracker(name: str | None) -> None:
    if name and not find_spec(name):
        raise UserError(f"log={name} needs that package. In a clone of factbench, run: pip install '.[{name}]'")


@contextmanager
def tracker(name: str | None, plan: Plan, phase: Phase) -> Iterator[Track]:
    label = " ".join([plan.recipe.name, *assignments(plan.recipe.changed_fields())])
    title = "--".join(map(safe_name, (label, plan.base.source.name, f"seed{plan.seed}", phase.name)))
    if name == "tensorboard":
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(comment=f"--{title}") as writer:
            yield lambda done, loss: writer.add_scalar("loss", float(loss), done)
    elif name == "wandb":
        import wandb

        settings = {**plan.recipe.fields, "rate_factor": plan.rate_factor}
        with wandb.init(project="factbench", name=title, config=settings) as run:
            yield lambda done, loss: run.log({"loss": float(loss)}, step=done)
    else:
        yield lambda done, loss: None
