"""Resolving a model's name to a folder of files. Nothing here imports torch."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from factbench.support.errors import UserError, unknown
from factbench.support.hashing import digest

_HUB_IDS = [
    *(f"EleutherAI/pythia-{size}" for size in ("70m", "160m", "410m", "1b", "1.4b", "2.8b", "6.9b", "12b")),
    *(f"Qwen/Qwen2.5-{size}" for size in ("0.5B", "1.5B", "3B", "7B")),
    *(f"Qwen/Qwen3-{size}-Base" for size in ("0.6B", "1.7B", "4B")),
    *(f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M", "360M", "1.7B")),
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "Qwen/Qwen2.5-0.5B-Instruct",
    *(f"meta-llama/Llama-3.2-{size}" for size in ("1B", "3B")),
    "openai-community/gpt2",
]
SHORT_NAMES = {hub_id.partition("/")[2].lower(): hub_id for hub_id in _HUB_IDS}
DEFAULT_MODEL = "pythia-70m"  # where a verb needs just any model

_DESCRIPTION_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in the order in which transformers looks for them
_MODEL_SUFFIXES = {".safetensors", ".bin", ".json", ".txt", ".model"}
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")


@dataclass(frozen=True)
class ModelSource:
    name: str  # what records and boards call it
    hub_id: str | None = None
    revision: str | None = None
    folder: Path | None = None
    adapts: "ModelSource | None" = None  # the model whose weights it changes, if the folder holds a peft adapter

    @property
    def notes(self) -> list[str]:
        """A warning, if it is an adapter that names another model than the one that it is put on."""
        if not (self.adapts and self.folder):
            return []
        with suppress(ValueError, AttributeError):  # which peft then reports
            named = json.loads((self.folder / "adapter_config.json").read_bytes()).get("base_model_name_or_path") or ""
            own = self.adapts.hub_id or self.adapts.name
            if named and Path(own).name.lower() not in named.lower():
                return [f"Warning: the adapter says that it was trained on {named}, and --base is {own}."]
        return []

    def describe(self) -> Path:
        """A folder with the configuration and the tokenizer, though not yet the weights."""
        if self.adapts:
            return self.adapts.describe()
        return self.folder or self._download(_DESCRIPTION_FILES, self.revision)

    def has_weights(self, described: Path) -> bool:
        return self.adapts.has_weights(described) if self.adapts else bool(self.folder or _held_weights(described))

    def fetch_weights(self, described: Path) -> None:
        """Adds the weights of the same commit to the folder from `describe`, in one format only."""
        if self.adapts:
            self.adapts.fetch_weights(described)
        for files in _weight_layouts(described):
            if not self.has_weights(described):
                self._download(files, described.name)

    def repeats_main(self, described: Path) -> bool:
        """Whether the weights under a branch's or a tag's name are main's. False if the hub does not answer."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        def contents(name: str, revision: str) -> str | None:
            return get_hf_file_metadata(hf_hub_url(str(self.hub_id), name, revision=revision)).etag

        if not self.revision or described.name.startswith(self.revision):
            return False
        files = _held_weights(described)
        with suppress(Exception):
            return bool(files) and all(contents(name, described.name) == contents(name, "main") for name in files)
        return False

    def commit(self, described: Path) -> str | None:
        return None if self.folder else described.name

    def stamp(self) -> str | None:
        """Changes when the files on this machine do. It reads no weights and asks no hub."""
        if self.folder:
            own = (file for file in sorted(self.folder.resolve().iterdir()) if file.suffix in _MODEL_SUFFIXES)
            files = ((file, file.stat()) for file in own if file.is_file())
            return digest([(str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in files])
        from huggingface_hub import try_to_load_from_cache

        config = try_to_load_from_cache(str(self.hub_id), "config.json", revision=self.revision)
        return Path(config).parent.name if isinstance(config, str) else None

    def _download(self, patterns: list[str], revision: str | None) -> Path:
        from huggingface_hub import errors, snapshot_download

        try:
            return Path(
                snapshot_download(str(self.hub_id), revision=revision, allow_patterns=patterns, ignore_patterns="*/*")
            )
        except errors.RevisionNotFoundError as error:
            raise UserError(f"{self.hub_id} has no revision {revision!r}. See its branches on the hub.") from error
        except Exception as error:  # the HTTP client and the Xet client have error classes of their own
            raise UserError(
                f"Cannot get {self.hub_id} at revision {revision or 'main'} from the hub ({type(error).__name__}).\n"
                "Check the name, the network and the free disk, run `hf auth login` for a gated model, "
                "or give a folder."
            ) from error


def _weight_layouts(folder: Path) -> Iterator[list[str]]:
    """Each set of files that would serve. A repository may hold more, such as `consolidated.safetensors`."""
    named = json.loads((folder / "config.json").read_bytes()).get("transformers_weights")
    for name in [named.removesuffix(".index.json")] if named else _WEIGHT_FILES:
        yield [name]
        if (index := folder / f"{name}.index.json").is_file():
            try:
                shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
            except (ValueError, LookupError, TypeError) as error:
                raise UserError(f"The model's {index.name} is damaged. Try another revision.") from error
            yield shards


def _held_weights(folder: Path) -> list[str]:
    return next((files for files in _weight_layouts(folder) if all((folder / name).is_file() for name in files)), [])


def find_model(text: str, base: ModelSource | None = None) -> ModelSource:
    """A short name, a hub id or a folder; the first two may end in `@revision`. With `base`, also an adapter."""
    location, _, revision = text.partition("@")
    folder = Path(text).expanduser()
    if text and folder.is_dir() and location.lower() not in SHORT_NAMES:
        if (folder / "adapter_config.json").is_file() and not (folder / "config.json").is_file():
            if not base:
                raise UserError(f"The folder {text} holds only an adapter. To score it, give its model as --base.")
            return ModelSource(folder.resolve().name, folder=folder, adapts=base)
        if not (folder / "config.json").is_file():
            raise UserError(f"The folder {text} has no config.json. Give a folder that save_pretrained wrote.")
        return ModelSource(folder.resolve().name, folder=folder)
    if revision and location.lower() not in SHORT_NAMES and Path(location).is_dir():
        raise UserError(f"A folder has no revisions. Leave out '@{revision}'.")
    hub_id = SHORT_NAMES.get(location.lower(), location)
    if not _HUB_ID.fullmatch(hub_id):
        if "/" in location:
            raise UserError(f"There is no model folder {text}.")
        raise unknown("model", location, SHORT_NAMES, "See `factbench list models`, or give a hub id or a folder")
    name = next((short for short, known in SHORT_NAMES.items() if known.lower() == hub_id.lower()), hub_id)
    revision = "" if revision == "main" else revision
    return ModelSource(f"{name}@{revision}" if revision else name, SHORT_NAMES.get(name, hub_id), revision or None)


def configuration_hash(folder: Path) -> str:
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    return digest({key: value for key, value in config.items() if key not in ("_name_or_path", "transformers_version")})
