"""The model that a run starts from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from factbench.support.errors import UserError, first_line, is_out_of_memory
from factbench.support.hashing import digest
from factbench.tokens.encoding import Encoder

from .language_model import LanguageModel
from .source import ModelSource, configuration_hash
from .structure import find_blocks, fixed_weights
from .weights import Weights, checksum, hashes_of, with_weights, without_weights


class Pretrained:
    """Making one loads no weights."""

    def __init__(self, source: ModelSource, train_embeddings: bool, device: torch.device) -> None:
        self.source, self.device = source, device
        self.folder = source.describe()
        self.skeleton = load_skeleton(self.folder)
        self.depth = len(find_blocks(self.skeleton))
        self.context: float = getattr(self.skeleton.config.get_text_config(), "max_position_embeddings", float("inf"))
        self.fixed = fixed_weights(self.skeleton, train_embeddings)
        self.encoder = load_encoder(self.folder, len(self.skeleton.get_input_embeddings().weight))
        self._stamp = source.stamp()
        self._shell: Any = None  # the model as it loads, less its weights
        self._checksums: Weights = {}

    def load(self) -> LanguageModel:
        """A clean copy."""
        self.source.fetch_weights(self.folder)
        self._check_files()
        lm = load_model(self.folder, self.encoder, self.device)
        if self.source.adapts and self.source.folder:
            from .adapters import add_saved_adapter

            add_saved_adapter(lm.model, self.source.folder)
            lm = LanguageModel(lm.model.eval(), self.encoder)
        if self._shell is None:
            self._shell = without_weights(lm.model)
            self._checksums = {name: checksum(weight) for name, weight in lm.model.named_parameters()}
        return self._ready(lm)

    def assemble(self, weights: Weights) -> LanguageModel:
        """Clean modules around these tensors, at no cost in memory. The model must have been loaded before."""
        self._check_files()
        return self._ready(LanguageModel(with_weights(self._shell, weights), self.encoder))

    def has_checksum(self, name: str, weight: torch.Tensor) -> bool:
        """Whether it looks like the loaded weight of that name."""
        is_alike = name in self._checksums and weight.dtype == torch.float32 and weight.device.type == self.device.type
        return is_alike and checksum(weight).equal(self._checksums[name])

    def generation_config(self) -> transformers.GenerationConfig:
        if (self.folder / "generation_config.json").is_file():
            return transformers.GenerationConfig.from_pretrained(self.folder)
        return transformers.GenerationConfig.from_model_config(self.skeleton.config)

    @cached_property
    def stops(self) -> list[int]:
        """The tokens at which its own `generate` ends."""
        given = self.generation_config().eos_token_id
        return [given] if isinstance(given, int) else list(given or ())

    @property
    def width(self) -> int:
        return self.skeleton.config.get_text_config().hidden_size

    @cached_property
    def tensor_hashes(self) -> dict[str, str]:
        return hashes_of(dict(self.load().model.named_parameters()))

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {
            "weights": digest(list(self.tensor_hashes.values())),
            "model_config_file": configuration_hash(self.folder),
            "tokenizer": self.encoder.digest,
        }

    def _check_files(self) -> None:
        if self.source.folder and self.source.stamp() != self._stamp:
            raise UserError(f"The files in {self.folder} changed during the run. Run it on a copy that stays as it is.")

    def _ready(self, lm: LanguageModel) -> LanguageModel:
        for name, weight in lm.model.named_parameters():
            weight.requires_grad_(name not in self.fixed)
        return lm


def load_model(folder: Path, encoder: Encoder, device: torch.device) -> LanguageModel:
    # Straight onto a GPU, or each process would first hold the whole model in the host's memory.
    placement = {"device_map": device} if device.type == "cuda" else {}
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()  # a run loads the model several times
    try:
        # fp32 whatever the checkpoint holds: Pythia's fp16 overflows in training. Kernels from the hub would make
        # a result depend on code that no record names.
        with _unmapped(folder):
            model, report = transformers.AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32, use_kernels=False, output_loading_info=True, **placement
            )
    except Exception as error:  # each file format has error classes of its own
        if is_out_of_memory(error):
            raise
        raise UserError(f"Cannot load the model's weights: {first_line(error)}") from error
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()
    if report["missing_keys"]:
        raise UserError(f"The checkpoint lacks weights that its model needs, such as {min(report['missing_keys'])}.")
    return LanguageModel(model.to(device).eval(), encoder)


@contextmanager
def _unmapped(folder: Path) -> Iterator[None]:
    """Has a half-precision file read and not mapped, since a mapped one stays resident beside its fp32 copy."""
    loader = transformers.modeling_utils
    usual = loader.safe_open

    def reading(*arguments: Any, **options: Any) -> Any:
        return usual(*arguments, **options | ({"backend": "pread"} if "backend" in options else {}))

    if transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).dtype in (
        torch.float16,
        torch.bfloat16,
    ):
        loader.safe_open = reading
    try:
        yield
    finally:
        loader.safe_open = usual


def load_encoder(folder: Path, model_rows: float = math.inf) -> Encoder:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        return Encoder(tokenizer, model_rows)
    except Exception as error:
        raise UserError(
            f"Cannot load the model's tokenizer: {first_line(error)}\nSave the tokenizer beside the weights."
        ) from error


def load_skeleton(folder: Path) -> Any:
    """The model's structure without its weights."""
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        with torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(config)
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"This is no causal language model that transformers knows: {first_line(error)}") from error
