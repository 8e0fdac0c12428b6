"""`--save-adapter`: a folder that peft loads on the base model."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from factbench.records.result import Result
from factbench.scoring.evaluator import AskedModel
from factbench.support.cache import Cache
from factbench.support.errors import UserError
from factbench.training.plan import Plan

from .experiment import Experiment
from .saving import saving

_LOSS_TOLERANCE = 0.002


def check_adapter(plan: Plan) -> None:
    """Refuses a run whose model cannot be the base model and one adapter."""
    name = plan.recipe.name
    if not plan.recipe.has_adapter:
        raise UserError(f"{name} has no adapter to save. Join one, as in {name}+lora, or use --save-model.")
    if any(not phase.teaches_new for phase in plan.phases):
        raise UserError(
            f"{name} trains all weights in stage one, and an adapter cannot hold that.\n"
            "Give --set stage_one_updates=0, or use --save-model."
        )
    if len(plan.phases) > 1:
        raise UserError("Each batch has an adapter of its own, on top of those before it. Use --save-model.")


@contextmanager
def catching_adapter(plan: Plan) -> Iterator[Path]:
    """Yields the folder that holds the plan's adapter once stage two is trained."""
    with TemporaryDirectory(prefix="factbench-adapter-") as scratch:
        (stage,) = plan.stages.values()
        stage._adapter_folder = Path(scratch, "adapter")
        yield stage._adapter_folder


def save_adapter(caught: Path, experiment: Experiment, result: Result, folder: Path, cache: Cache) -> None:
    from peft import PeftConfig

    from factbench.model.adapters import add_saved_adapter

    lm = experiment.base.load()
    add_saved_adapter(lm.model, caught)
    if (
        abs(experiment.evaluator.held_out_loss(AskedModel.trained(lm, experiment.base), cache) - result.retention.after)
        > _LOSS_TOLERANCE
    ):
        raise UserError(
            f"{result.method} changed more than its adapter, which alone gives another model. Use --save-model.\n"
            "The result is kept."
        )
    config = PeftConfig.from_pretrained(str(caught))
    config.base_model_name_or_path = result.checkpoint.hub_id or result.model  # and not a folder of the hub's cache
    config.revision, config.task_type = result.checkpoint.revision, "CAUSAL_LM"
    with saving(result, folder, cache, is_adapter=True) as partial:
        config.save_pretrained(str(partial))
        shutil.move(caught / "adapter_model.safetensors", partial)
