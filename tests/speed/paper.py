"""One `paper` update of factbench beside the paper's own loop, on random weights of a real model's shape."""

import argparse
import gc
import time
from collections.abc import Callable
from statistics import median
from types import SimpleNamespace
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from factbench.data.corpus import make_batch
from factbench.hardware.resources import matmul_rate, peak_memory, synchronize
from factbench.model.language_model import LanguageModel
from factbench.model.optimizer import adamw
from factbench.run.estimates import token_operations
from factbench.spec.presets import PROTOCOLS
from factbench.spec.protocol import Execution
from factbench.tokens.encoding import TokenSequence
from factbench.training.trainer import Trainer

PAPER = PROTOCOLS["paper"]
WARM_UP = 3

# family, width, MLP width, blocks, heads, vocabulary, and the rest
SHAPES: dict[str, tuple[str, int, int, int, int, int, dict[str, Any]]] = {
    "pythia-410m": ("gpt_neox", 1024, 4096, 24, 16, 50304, {}),
    "qwen2.5-1.5b": ("qwen2", 1536, 8960, 28, 12, 151936, {"num_key_value_heads": 2, "tie_word_embeddings": True}),
    "tiny": ("gpt_neox", 16, 32, 2, 2, 64, {}),
}


def random_model(shape: str, device: torch.device, attention: str) -> Any:
    family, *sizes, rest = SHAPES[shape]
    names = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "vocab_size"
    config = AutoConfig.for_model(family, **dict(zip(names, sizes, strict=True)), **rest)
    with device:
        return AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


def time_updates(update: Callable[[torch.Tensor], object], model: Any, count: int) -> float:
    def draw() -> torch.Tensor:
        return torch.randint(model.config.vocab_size, (PAPER.pieces, PAPER.piece_tokens))

    for _ in range(WARM_UP):
        update(draw())
    synchronize(model.device)
    started = time.perf_counter()
    for _ in range(count):
        update(draw())
    synchronize(model.device)
    return (time.perf_counter() - started) / count


def papers_loop(shape: str, device: torch.device, count: int) -> float:
    """fp32, four micro-batches of two, unfused attention and the default AdamW."""
    model = random_model(shape, device, "eager").train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=PAPER.stage_two_rate, weight_decay=PAPER.weight_decay)

    def update(tokens: torch.Tensor) -> None:
        for part in tokens.to(device).split(2):
            (model(part, labels=part).loss / 4).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), PAPER.clip_norm)
        optimizer.step()
        optimizer.zero_grad()

    return time_updates(update, model, count)


def our_loop(shape: str, device: torch.device, count: int, compiled: bool) -> float:
    encoder: Any = SimpleNamespace(padding=0)
    lm = LanguageModel(random_model(shape, device, "sdpa"), encoder)
    optimizer = adamw(lm.model, PAPER.stage_two_rate, PAPER.weight_decay)
    trainer = Trainer(lm, optimizer, PAPER, Execution(compile=compiled), is_mixed=True)

    def update(tokens: torch.Tensor) -> None:
        trainer.update(make_batch([TokenSequence(tuple(row)) for row in tokens.tolist()], 0), 0)

    with trainer.training_mode():
        return time_updates(update, lm.model, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["pythia-410m", "qwen2.5-1.5b"])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--updates", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    device = options.device
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("this machine has no GPU; `--device cpu --shapes tiny` only exercises the code")
    loops: dict[str, Callable[[str], float]] = {
        "the paper's loop": lambda shape: papers_loop(shape, device, options.updates),
        "factbench": lambda shape: our_loop(shape, device, options.updates, compiled=False),
    }
    if not options.no_compile:
        loops["factbench, compile=true"] = lambda shape: our_loop(shape, device, options.updates, compiled=True)
    rate = matmul_rate(device, torch.bfloat16)
    for shape in options.shapes:
        seconds: dict[str, list[float]] = {name: [] for name in loops}
        peaks = {}
        for _ in range(options.rounds):
            for name, loop in loops.items():
                gc.collect()
                with peak_memory(device) as peak:
                    seconds[name].append(loop(shape))
                    peaks[name] = peak()
        operations = PAPER.update_tokens * token_operations(random_model(shape, torch.device("meta"), "sdpa"), True)
        print(f"{shape}: ms an update, times the paper's loop, peak GB, share of {rate / 1e12:.3g} bf16 TFLOP/s")
        for name, times in seconds.items():
            ratio, share = median(seconds["the paper's loop"]) / median(times), operations / median(times) / rate
            print(f"  {name:26}{1000 * median(times):8.1f}{ratio:7.2f}{peaks[name] / 1e9:7.1f}{share:6.0%}")


if __name__ == "__main__":
    main()
