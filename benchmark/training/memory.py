"""How much memory a run needs on each device, and whether it is there."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from factbench.forward.decoding import MAX_CACHED_LOGITS, MAX_NODES
from factbench.hardware.kernels import MAX_PACKED_WEIGHTS
from factbench.model.structure import find_blocks, find_linear_layers, linear_weight
from factbench.spec.protocol import Execution, Protocol
from factbench.support.errors import UserError

MEMORY_VARIABLE = "FACTBENCH_MEMORY_GB"

TRIAL_TOKENS = 256  # in the trial of the mixed path
TRIAL_SAMPLE = 2**25  # of the gradient's entries; two whole ones would take more memory than training an adapter

_LIBRARY_BYTES = 600_000_000  # Python and torch, or a GPU's workspaces
_WITH_HOLES = 1.3  # a CPU keeps freed blocks between updates, and the next may not fit them; as measured on Linux


@dataclass(frozen=True)
class Footprint:
    """What one phase holds beside the model. The first three are numbers of weights."""

    trained: int = 0  # each has a gradient and AdamW's two moments
    added: int = 0  # an adapter's, which are among the trained
    copied: int = 0  # for passes through the base model, or by the method
    calls_base: bool = False
    first_block: int = 0  # the lowest that the gradient reaches
    is_divided: bool = False  # whether several processes each take a share of an update's rows


def needed_memory(
    skeleton: Any, protocol: Protocol, execution: Execution, phases: list[Footprint], device: str, processes: int = 1
) -> int:
    """The peak of one process, in bytes: the model, and the largest of the things that take turns beside it."""
    shape, is_mixed = _Shape(skeleton), execution.precision != "fp32"
    packed = min(MAX_PACKED_WEIGHTS, skeleton.num_parameters())
    scoring = 4 * (MAX_NODES * shape.keys_and_values + 2 * MAX_CACHED_LOGITS * shape.vocabulary + packed)
    trial = shape.pass_bytes(TRIAL_TOKENS, shape.depth) + 8 * TRIAL_SAMPLE + 6 * shape.head
    training = max(
        (_training_bytes(shape, protocol, execution, each, is_mixed, processes) for each in phases), default=0
    )
    if device == "cpu":
        training = int(_WITH_HOLES * training)
    beside = max(scoring, trial if phases and is_mixed else 0, training)
    return _LIBRARY_BYTES + 4 * skeleton.num_parameters() + beside


def free_memory(device: torch.device, neighbours: int = 1) -> float:
    """What one process can have, of `neighbours` on this machine, unless the user has said."""
    if text := os.environ.get(MEMORY_VARIABLE):
        with suppress(ValueError):
            if float(text) > 0:
                return float(text) * 1e9
        raise UserError(f"{MEMORY_VARIABLE} must be a number of gigabytes, such as 80, or inf, not {text!r}.")
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, which psutil does not see
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free / neighbours


class _Shape:
    def __init__(self, skeleton: Any) -> None:
        layers, head = find_linear_layers(skeleton), skeleton.get_output_embeddings().weight
        self.depth, self.head, (self.vocabulary, width) = len(find_blocks(skeleton)), head.numel(), head.shape
        # For each token, a block keeps about what its linear layers read and write.
        self.block_states = sum(sum(each.weight.shape) for each in layers.into_attention + layers.others) // self.depth
        projected = sum(len(linear_weight(each)) for each in layers.into_attention)
        self.keys_and_values = max(0, projected - self.depth * width)

    def pass_bytes(self, tokens: int, blocks: int) -> int:
        return 4 * tokens * (blocks * self.block_states + 3 * self.vocabulary)


def _training_bytes(
    shape: _Shape, protocol: Protocol, execution: Execution, phase: Footprint, is_mixed: bool, processes: int
) -> int:
    tokens = min(protocol.update_tokens, (execution.micro_batch or protocol.update_tokens) * protocol.piece_tokens)
    if phase.is_divided:
        tokens = min(tokens, max(protocol.piece_tokens, math.ceil(protocol.update_tokens / processes)))
    passes = shape.pass_bytes(tokens, 2 if execution.gradient_checkpointing else shape.depth - phase.first_block)
    passes += 16 * tokens * shape.vocabulary if phase.calls_base else 0
    state = 4 * (phase.added + phase.copied) + 12 * phase.trained
    own = phase.trained - phase.added
    if processes == 1:
        return passes + state + (2 * (shape.head + own) if is_mixed else 0)
    # A block is gathered, with its gradient and a buffer for each, while the next is on its way.
    gathered = 20 * phase.trained // shape.depth + (24 * shape.head if protocol.train_embeddings and own else 0)
    elsewhere = 16 * phase.trained * (processes - 1) // processes
    return passes + state - elsewhere + gathered + (2 * shape.head if is_mixed else 0)
