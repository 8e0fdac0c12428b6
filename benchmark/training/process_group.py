"""The processes that train one model. The first is the main one: it alone asks questions and uses the cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from factbench.model.language_model import LanguageModel
from factbench.model.optimizer import optimized_weights

T = TypeVar("T")
State = dict[str, Any]

_WAIT_FOR_MAIN = timedelta(days=7)  # the others wait while it scores, saves, or waits for a lock


class ProcessGroup:
    """One process by itself."""

    size, rank, on_this_machine = 1, 0, 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """The main process's value, in every process."""
        return value

    def done_once(self, work: Callable[[], T]) -> T:
        """What the main process makes of the work, in every process."""
        return cast(T, self.broadcast(work() if self.is_main else None))

    @contextmanager
    def working_on(self, lm: LanguageModel, order: object) -> Iterator[None]:
        """The main process sends the order for one phase, and the weights that it starts from."""
        yield

    @contextmanager
    def sharding(self, lm: LanguageModel) -> Iterator[None]:
        yield

    def check(self, lm: LanguageModel, optimizer: torch.optim.Optimizer) -> None:
        """Refuses to step a tensor that the processes would not keep alike."""

    def gathered(self, state: State) -> State:
        """A checkpoint with whole tensors for the main process, so that any number of processes can go on from it."""
        return state

    def scattered(self, saved: State | None, optimizer: torch.optim.Optimizer) -> State | None:
        """The main process's checkpoint, with this process's shards."""
        return saved


ONE_PROCESS = ProcessGroup()


class ShardedGroup(ProcessGroup):
    """The default process group. Its libraries are imported late, since they would slow the start of every run."""

    def __init__(self, device: torch.device, on_this_machine: int) -> None:
        from torch.distributed.device_mesh import init_device_mesh

        self.size, self.rank, self.on_this_machine = dist.get_world_size(), dist.get_rank(), on_this_machine
        self.device = device
        self.is_working = False
        self._mesh = init_device_mesh(device.type, (self.size,))
        self._messages = dist.new_group(backend="gloo", timeout=_WAIT_FOR_MAIN)

    def broadcast(self, value: T) -> T:
        box = [value]
        dist.broadcast_object_list(box, src=0, group=self._messages)
        return box[0]

    def next_order(self) -> Any:
        """Waits for the main process. None means that it has finished."""
        return self.broadcast(None)

    @contextmanager
    def working_on(self, lm: LanguageModel, order: object) -> Iterator[None]:
        self.is_working = True
        if self.is_main:  # the others had it before they loaded the model
            self.broadcast(order)
        dist.barrier(self._messages)
        for weight in lm.model.parameters():
            if weight.requires_grad:
                dist.broadcast(weight.detach(), src=0)
        yield
        self.is_working = False

    @contextmanager
    def sharding(self, lm: LanguageModel) -> Iterator[None]:
        from .sharding import sharded

        with sharded(lm, self._mesh):
            yield

    def check(self, lm: LanguageModel, optimizer: torch.optim.Optimizer) -> None:
        from .sharding import check_trained_weights

        check_trained_weights(lm, optimized_weights(optimizer))

    def gathered(self, state: State) -> State:
        from torch.distributed.tensor import DTensor

        return tree_map_only(DTensor, lambda each: each.full_tensor().to("cpu" if self.is_main else "meta"), state)

    def scattered(self, saved: State | None, optimizer: torch.optim.Optimizer) -> State | None:
        from torch.distributed.tensor import Shard, distribute_tensor

        def large(state: State) -> list[Any]:
            return [state["weights"], state["optimizer"]["state"]]

        def replaced(state: State, weights: list[Any], moments: State) -> State:
            return state | {"weights": weights, "optimizer": state["optimizer"] | {"state": moments}}

        def shard(shape: Any, whole: Any) -> Any:
            if not getattr(shape, "is_meta", False):
                return shape
            source = whole.to(self.device) if self.is_main else torch.empty_like(shape, device=self.device)
            return distribute_tensor(source, self._mesh, [Shard(0)])

        shapes = saved and tree_map_only(torch.Tensor, lambda x: x.to("meta") if x.ndim else x, large(saved))
        if not (outline := self.broadcast(saved and replaced(saved, *shapes or ()))):
            return None
        leaves, layout = tree_flatten(large(outline))
        shards, moments = tree_unflatten(map(shard, leaves, tree_leaves(large(saved or outline))), layout)
        own = zip(shards, optimized_weights(optimizer), strict=True)
        return replaced(
            outline, [each if weight.requires_grad else each.full_tensor() for each, weight in own], moments
        )
