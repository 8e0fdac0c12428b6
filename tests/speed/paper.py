"""One `paper` update of factbench beside the paper's own loop, on random weights of a real model's shape."""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import median
from types import SimpleNamespace
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from factbench.data.corpus import make_batch
from factbench.hardware.devices import working_seconds
from factbench.hardware.heap import release_memory, reusing_memory
from factbench.hardware.resources import matmul_rate, peak_memory, synchronize
from factbench.model.language_model import LanguageModel
from factbench.model.optimizer import adamw
from factbench.run.estimates import token_operations
from factbench.spec.presets import PROTOCOLS
from factbench.spec.protocol import Execution
from factbench.tokens.encoding import TokenSequence
from factbench.training.precision import Numerics
from factbench.training.trainer import Trainer

PAPER = PROTOCOLS["paper"]
WARM_UP = 2
PLAIN = "the paper's loop"

# family, width, MLP width, blocks, heads, vocabulary, and the rest
SHAPES: dict[str, tuple[str, int, int, int, int, int, dict[str, Any]]] = {
    "pythia-70m": ("gpt_neox", 512, 2048, 6, 8, 50304, {}),
    "pythia-410m": ("gpt_neox", 1024, 4096, 24, 16, 50304, {}),
    "qwen2.5-1.5b": ("qwen2", 1536, 8960, 28, 12, 151936, {"num_key_value_heads": 2, "tie_word_embeddings": True}),
    "tiny": ("gpt_neox", 16, 32, 2, 2, 64, {}),
}


def random_model(shape: str, device: torch.device) -> Any:
    family, *sizes, rest = SHAPES[shape]
    names = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "vocab_size"
    config = AutoConfig.for_model(family, **dict(zip(names, sizes, strict=True)), **rest)
    with device:
        return AutoModelForCausalLM.from_config(config).eval()


def time_updates(update: Callable[[torch.Tensor], object], model: Any, count: int) -> float:
    def draw() -> torch.Tensor:
        return torch.randint(model.config.vocab_size, (PAPER.pieces, PAPER.piece_tokens))

    for _ in range(WARM_UP):
        update(draw())
    synchronize(model.device)
    started = working_seconds(model.device)
    for _ in range(count):
        update(draw())
    synchronize(model.device)
    return (working_seconds(model.device) - started) / count


def papers_loop(shape: str, device: torch.device, count: int) -> float:
    """fp32, four micro-batches of two, unfused attention and the default AdamW."""
    model = random_model(shape, device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=PAPER.stage_two_rate, weight_decay=PAPER.weight_decay)

    def update(tokens: torch.Tensor) -> None:
        for part in tokens.to(device).split(2):
            (model(part, labels=part).loss / 4).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), PAPER.clip_norm)
        optimizer.step()
        optimizer.zero_grad()

    with Numerics("fp32", "math").applied():
        return time_updates(update, model, count)


def our_loop(shape: str, device: torch.device, count: int, numerics: Numerics, compiled: bool = False) -> float:
    encoder: Any = SimpleNamespace(padding=0)
    lm = LanguageModel(random_model(shape, device), encoder)
    optimizer = adamw(lm.model, PAPER.stage_two_rate, PAPER.weight_decay)
    trainer = Trainer(lm, optimizer, PAPER, Execution(compile=compiled), is_mixed=numerics.is_mixed)

    def update(tokens: torch.Tensor) -> None:
        trainer.update(make_batch([TokenSequence(tuple(row)) for row in tokens.tolist()], 0), 0)

    with numerics.applied(), trainer.training_mode(), reusing_memory(device):
        return time_updates(update, lm.model, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["pythia-410m", "qwen2.5-1.5b"])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--updates", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="time compile=true as well")
    options = parser.parse_args()
    device = options.device
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("this machine has no GPU; `--device cpu --shapes tiny` only exercises the code")
    variants = {"fp32": (Numerics("fp32", "fused"), False), "mixed": (Numerics("bf16", "fused"), False)}
    if device.type == "cuda":  # where a model may fail the trial of the fused kernel
        variants["mixed, math attention"] = Numerics("bf16", "math"), False
    if options.compile:
        variants |= {f"{name}, compiled": (each, True) for name, (each, _) in variants.items() if each.is_mixed}
    for shape in options.shapes:
        compare(shape, device, variants, options.updates, options.rounds)


def compare(shape: str, device: torch.device, variants: dict[str, Any], count: int, rounds: int) -> None:
    loops = {PLAIN: partial(papers_loop, shape, device, count)}
    loops |= {name: partial(our_loop, shape, device, count, *variant) for name, variant in variants.items()}
    seconds, shares, peaks, rates = defaultdict(list), defaultdict(list), {}, defaultdict(list)
    operations = PAPER.update_tokens * token_operations(random_model(shape, torch.device("meta")), True)
    for _, (name, loop) in product(range(rounds), loops.items()):
        release_memory()
        with peak_memory(device) as peak:
            seconds[name].append(loop())
            peaks[name] = peak()
        # Measured again each time, since a shared machine's speed drifts.
        dtype = torch.bfloat16 if "mixed" in name else torch.float32
        rates[dtype].append(matmul_rate.__wrapped__(device, dtype))
        shares[name].append(operations / seconds[name][-1] / rates[dtype][-1])
    print(f"{shape}; matrix rate in GFLOP/s:", *(f"{median(own) / 1e9:,.0f} in {kind}" for kind, own in rates.items()))
    print(f"  {'an update of paper':33}{'ms':>9}{'ratio':>7}{'peak GB':>9}{'of the rate':>13}")
    for name, times in seconds.items():
        took, ratio = 1000 * median(times), median(seconds[PLAIN]) / median(times)
        print(f"  {name:33}{took:9.1f}{ratio:7.2f}{peaks[name] / 1e9:9.1f}{median(shares[name]):13.0%}", flush=True)


if __name__ == "__main__":
    main()
