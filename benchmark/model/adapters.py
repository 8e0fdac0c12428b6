"""peft adapters, with the checks that peft leaves out."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import peft
from transformers.pytorch_utils import Conv1D

from factbench.support.errors import RuleError, UserError, first_line, is_out_of_memory, unknown


@contextmanager
def merged_adapter(model: Any, config: Any, save_to: Path | None = None) -> Iterator[Any]:
    """Adds an adapter, and merges it on exit. With `save_to`, it is first written there."""
    if getattr(model, "peft_config", None):
        raise RuleError("The model already has an adapter, and two cannot be joined.")
    config = copy.deepcopy(config)  # peft rewrites the one that it is given
    if not isinstance(config.target_modules, str | None):
        check_targets(model, config.target_modules)
    if hasattr(config, "fan_in_fan_out"):
        config.fan_in_fan_out = any(isinstance(module, Conv1D) for module in model.modules())
    wrapped = peft.get_peft_model(model, config)
    with _saving(wrapped, save_to) if save_to else nullcontext():
        yield wrapped
    wrapped.merge_and_unload()


@contextmanager
def _saving(wrapped: Any, folder: Path) -> Iterator[None]:
    config, start = wrapped.active_peft_config, None
    # Such a start is taken out of the model's weights, so an adapter for the true weights has to hold it too.
    if str(how := getattr(config, "init_lora_weights", "")).startswith(("pissa", "olora")):
        config.init_lora_weights = True
        wrapped.save_pretrained(start := str(folder.with_name("start")), save_embedding_layers=False)
        config.init_lora_weights = how
    yield
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # peft advises the very conversion it makes
        wrapped.save_pretrained(
            str(folder), save_embedding_layers=False, path_initial_model_for_weight_conversion=start
        )


def add_saved_adapter(model: Any, folder: Path) -> None:
    """Loads a saved adapter into the model and merges it, as a user of the folder would."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")  # or it would score a part of the adapter
            peft.PeftModel.from_pretrained(model, str(folder)).merge_and_unload()
    except (OSError, ValueError, RuntimeError, AttributeError, KeyError, TypeError, UserWarning) as error:
        if is_out_of_memory(error):
            raise
        raise UserError(f"Cannot merge the adapter in {folder} into its base model: {first_line(error)}") from error


def check_targets(model: Any, targets: set[str]) -> None:
    """peft skips a wrong name without a word as long as another one matches."""
    names = [name for name, module in model.named_modules() if getattr(module, "weight", None) is not None]
    for target in sorted(targets):
        if not any(name == target or name.endswith(f".{target}") for name in names):
            raise unknown("adapter target", target, sorted({name.rpartition(".")[2] for name in names}))
