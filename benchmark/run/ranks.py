"""One of several processes. The first does the run as a single one would, and the others help it to train."""

import atexit
import gc
import os
import re
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache

import torch
import torch.distributed as dist

from factbench.hardware.devices import process_devices
from factbench.hardware.heap import release_memory
from factbench.records.result import Result
from factbench.support.cache import Cache
from factbench.support.errors import PEER_LOST, UserError, memory_advice
from factbench.support.progress import Reporter
from factbench.training.phases import Training, recipe_digest
from factbench.training.plan import Plan
from factbench.training.process_group import ShardedGroup

from .launcher import MEETING_VARIABLE
from .request import Request

_COLLECTIVE_TIME = timedelta(minutes=30)
_UNALIKE = (
    "The processes differ in their method, settings or updates.\n"
    "Give each the same command and files, and see whether `factbench check` finds the method repeatable."
)
_LOST = re.compile("(closed|reset) by peer|Broken pipe|remote process exited", re.IGNORECASE)


def take_part(request: Request, device: str | None, work: Callable[..., list[Result]]) -> list[Result]:
    """Joins the group, then does the run or helps to train it. Only the main process returns results."""
    group = _join(device)
    try:
        if not group.is_main:
            with memory_advice():
                _follow(request, group)
            return []
        try:
            return work(group=group)
        finally:
            if not group.is_working:
                group.broadcast(None)
    except (RuntimeError, UserError) as error:
        if _LOST.search(str(error)):
            raise UserError(PEER_LOST) from error
        raise


def _join(name: str | None) -> ShardedGroup:
    rank = int(os.environ["LOCAL_RANK"])
    neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", rank + 1))
    device = process_devices(name, neighbours)[rank]
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group(
            "nccl" if device.type == "cuda" else "gloo",
            os.environ.get(MEETING_VARIABLE, "env://"),
            timeout=_COLLECTIVE_TIME,
            world_size=int(os.environ["WORLD_SIZE"]),
            rank=int(os.environ["RANK"]),
        )
        gc.freeze()  # or each release of memory would walk all of torch's modules
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return ShardedGroup(device, neighbours)


def _follow(request: Request, group: ShardedGroup) -> None:
    if not (order := group.next_order()):
        return
    # Only now, so that a user's mistake is the main process's to tell.
    experiment = request.experiment(group.device)
    recipes = {recipe_digest(recipe): recipe for recipe in request.recipes()}
    cache, ask_curve = Cache(Reporter(quiet=True)), experiment.curve.ask

    @lru_cache(1)  # a run's phases share one
    def plan_of(recipe: str, seed: int, rate_factor: float | None, is_trial: bool) -> Plan:
        plan = (experiment.calibration if is_trial else experiment).plan(recipes[recipe], seed)
        if rate_factor:
            plan.set_rate(rate_factor)
        return plan

    while order:
        if order.recipe not in recipes:
            raise UserError(_UNALIKE)
        plan = plan_of(order.recipe, order.seed, order.rate_factor, order.is_trial)
        training = Training(plan, experiment.execution, order.numerics, "", cache, ask_curve, group=group)
        if training.work_digest(order.phase) != order.work:
            raise UserError(_UNALIKE)
        training.log = order.log
        training.train_phase(experiment.base.load(), order.phase, checkpoint_key="")
        release_memory()
        order = group.next_order()
