"""How much memory and time a run will take, and refusing one that would not fit."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from factbench.hardware.kernels import has_fast_bf16
from factbench.hardware.resources import matmul_rate
from factbench.model.structure import fixed_weights, has_dropout
from factbench.spec.protocol import Execution, Phase
from factbench.support.errors import MEMORY_ADVICE, UserError
from factbench.training.memory import MEMORY_VARIABLE, Footprint, free_memory, needed_memory
from factbench.training.plan import Plan

_SHARE_OF_PEAK = 0.75  # of the matrix-product rate, as training reaches it
_WITH_TEMPLATE = 1.3  # the tokens of an update in chat, against its budget
_BETWEEN_PRODUCTS = 15_000  # operations that take as long as the rest of a block, for a token and a unit of width
_SHARE_IN_BF16 = 0.9  # of the mixed path's operations
_WRITTEN_TOKENS = 40_000  # as measured for `recommended`
# Seconds for which a GPU waits on its host, as measured beside an H100.
_LAUNCHING_AN_UPDATE, _LAUNCHING_A_TOKEN = 4e-3, 1.5e-5  # for each block
_LOADING_A_WEIGHT = 1.4e-8  # a run loads its model four times, and hashes it three times

Work = Collection[tuple[Plan, Phase]]  # the phases to train


def token_operations(skeleton: Any, train_embeddings: bool | None = None) -> int:
    """Matrix operations for one token: forward only or, given `train_embeddings`, with the backward pass."""
    head = skeleton.get_output_embeddings().weight.numel()
    fixed = fixed_weights(skeleton, train_embeddings=False)
    body = sum(weight.numel() for name, weight in skeleton.named_parameters() if name not in fixed)
    if train_embeddings is None:
        return 2 * (body + head)
    return 6 * body + (6 if train_embeddings else 4) * head


def count_updates(work: Work) -> int:
    return sum(len(plan.streams[phase.name].updates) for plan, phase in work)


def _trained_tokens(plan: Plan, phase: Phase) -> int:
    protocol = plan.protocol if phase.teaches_new else plan.corpus.protocol  # a method's budget leaves stage one alone
    return len(plan.streams[phase.name].updates) * protocol.update_tokens


def tokens_for_examples(plan: Plan, runs: int = 1) -> int:
    """Roughly what the base model writes and reads for a method's examples. Runs of one plan share the writing."""
    if not plan.recipe.overriders("examples"):
        return 0
    return _WRITTEN_TOKENS + runs * sum(_trained_tokens(plan, phase) for phase in plan.phases if phase.teaches_new)


def estimate_seconds(plan: Plan, execution: Execution, work: Work, read: int, runs: int) -> float:
    """The time of that training, and of reading so many tokens to ask the questions, in all of the runs."""
    skeleton, protocol, device = plan.base.skeleton, plan.protocol, plan.base.device
    is_mixed = execution.precision != "fp32" and has_fast_bf16(device)
    tokens = sum(_trained_tokens(*each) for each in work) * (_WITH_TEMPLATE if plan.corpus.template else 1)
    between = _BETWEEN_PRODUCTS * plan.base.width * plan.base.depth
    operations = tokens * (token_operations(skeleton, protocol.train_embeddings) + between)
    in_bf16 = _SHARE_IN_BF16 * operations if is_mixed else 0
    seconds = (operations - in_bf16 + read * token_operations(skeleton)) / matmul_rate(device, torch.float32)
    seconds += in_bf16 / matmul_rate(device, torch.bfloat16) if is_mixed else 0
    if device.type != "cuda":
        return seconds / _SHARE_OF_PEAK
    launching = plan.base.depth * (count_updates(work) * _LAUNCHING_AN_UPDATE + read * _LAUNCHING_A_TOKEN)
    return max(seconds / _SHARE_OF_PEAK, launching) + runs * _LOADING_A_WEIGHT * skeleton.num_parameters()


def footprints(plan: Plan, processes: int = 1) -> list[Footprint]:
    """What each phase holds, from what the method declares."""
    skeleton, recipe, needs = plan.base.skeleton, plan.recipe, plan.recipe.memory_needs(plan.stage)
    allowed = sum(each.numel() for name, each in skeleton.named_parameters() if name not in plan.base.fixed)
    plain = Footprint(allowed, is_divided=not has_dropout(skeleton))
    moving = 0 if recipe.overriders("replace_stage_two") else allowed if needs.trained is None else needs.trained
    is_divided = plain.is_divided and not (recipe.overriders("loss") or recipe.overriders("examples"))
    own = Footprint(moving + needs.added, needs.added, 0, needs.calls_base, needs.first_block, is_divided)
    found, has_earlier_batch = [], len(plan.corpus.world.batches) > plan.protocol.batches
    on_host = own.trained * needs.host_copies if plan.base.device.type == "cpu" else 0
    for index, phase in enumerate(plan.phases):
        needs_whole_copy = index > 0 or has_earlier_batch or needs.rewrites_base or (processes > 1 and moving)
        copied = skeleton.num_parameters() if needs_whole_copy else moving
        found.append(replace(own, copied=copied * needs.calls_base + on_host) if phase.teaches_new else plain)
    return found


def estimate_memory(plan: Plan, execution: Execution, device: str, processes: int = 1) -> int:
    """The bytes that each process needs, on a device of that type."""
    if device == "cuda" and processes == 1:  # there the trainer splits an update by itself
        execution = execution.model_copy(update={"micro_batch": 1})
    return needed_memory(plan.base.skeleton, plan.protocol, execution, footprints(plan, processes), device, processes)


def check_memory(plans: list[Plan], execution: Execution, processes: int = 1, neighbours: int = 1) -> int:
    """Returns the most that one of the plans needs. `neighbours` is how many processes this machine has."""
    device = plans[0].base.device
    free = free_memory(device, neighbours)
    needed = max(estimate_memory(plan, execution, device.type, processes) for plan in plans)
    if needed > free:
        each = f" for each of {processes} processes" if processes > 1 else ""
        raise UserError(
            f"This run needs about {needed / 1e9:.1f} GB of memory on {device}{each}, and {free / 1e9:.1f} GB is free "
            f"({MEMORY_VARIABLE}=inf tries anyway).\n{_advice(plans, execution, free)}"
        )
    return needed


def _advice(plans: list[Plan], execution: Execution, free: float) -> str:
    base = plans[0].base
    if (least := needed_memory(base.skeleton, plans[0].protocol, execution, [], base.device.type)) > free:
        return f"The test alone needs {least / 1e9:.1f} GB on one device, whatever the method. Use a smaller model."
    for recipe in (plan.recipe for plan in plans):
        if recipe.has_adapter and not recipe.overriders("memory_needs"):
            return f"{recipe.name} is taken to train every weight. If it trains fewer, declare its memory_needs."
    has_adapter = all(plan.recipe.has_adapter for plan in plans)
    if has_adapter and any(not phase.teaches_new for plan in plans for phase in plan.phases):
        return "Stage one trains every weight, adapter or not. Give --set stage_one_updates=0, or --processes N."
    return MEMORY_ADVICE
