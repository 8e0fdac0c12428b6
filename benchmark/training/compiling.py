"""`compile=true`."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from factbench.model.language_model import LanguageModel


@contextmanager
def compiled_blocks(lm: LanguageModel) -> Iterator[None]:
    """Compiles only each `forward`: hooks come and go with each batch, and would cause recompilation."""
    from torch._dynamo import config as dynamo_config
    from torch.compiler import config as compiler_config

    # Neither the graphs in memory nor those on disk know which kernel of attention was allowed when they were made.
    torch.compiler.reset()
    tag = f"{compiler_config.cache_key_tag} fused={torch.backends.cuda.mem_efficient_sdp_enabled()}"
    for block in lm.blocks:
        block.forward = torch.compile(block.forward)
    try:
        with (
            compiler_config.patch(cache_key_tag=tag),  # type: ignore[attr-defined]
            # All blocks share a graph, which would otherwise ignore a hook that a method has put inside one of them.
            dynamo_config.patch(skip_nnmodule_hook_guards=False),
        ):
            yield
    finally:
        for block in lm.blocks:
            del block.forward
