"""`--save-model`: a folder that plain transformers loads."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from factbench.records.model_card import model_card
from factbench.records.result import Result
from factbench.records.store import RECORD_FILE, Store, read_result
from factbench.support.cache import Cache
from factbench.support.errors import UserError, first_line
from factbench.support.files import filling, holds, is_in_use
from factbench.support.hashing import digest

if TYPE_CHECKING:
    from factbench.model.language_model import LanguageModel


def check_destination(folder: Path, flag: str = "--save-model") -> None:
    """Refuses a folder that holds anything but what factbench saved there with this flag."""
    has_adapter = holds(folder, "adapter_config.json")
    if is_in_use(folder) and not (holds(folder, RECORD_FILE) and has_adapter == (flag == "--save-adapter")):
        raise UserError(f"{folder} is in use, and saving would overwrite it. Give {flag} a new folder.")
    Store(folder if folder.exists() else folder.resolve().parent).check_writable(flag)


def holds_run(folder: Path, run_id: str) -> bool:
    """Whether this run is saved there already. Another run's model is refused, never replaced."""
    if not (folder / RECORD_FILE).is_file():
        return False
    if (held := read_result(folder / RECORD_FILE)).id != run_id:
        raise UserError(f"{folder} holds the model of another run, {held.id}. Remove it or give a new folder.")
    return True


def save_model(lm: "LanguageModel", result: Result, folder: Path, cache: Cache) -> None:
    lm.use_plain_generation()
    with saving(result, folder, cache) as partial:
        lm.model.save_pretrained(partial)
        lm.encoder.tokenizer.save_pretrained(partial)


@contextmanager
def saving(result: Result, folder: Path, cache: Cache, is_adapter: bool = False) -> Iterator[Path]:
    """Yields a folder for the weights, which reach `folder` together with their record and their card."""
    with cache.lock(f"save-{digest(str(folder.resolve()))}"):
        holds_run(folder, result.id)  # another run may have saved here while this one trained
        try:
            with filling(folder, last=RECORD_FILE) as partial:
                yield partial
                (partial / RECORD_FILE).write_text(result.to_json(), encoding="utf-8")
                (partial / "README.md").write_text(model_card(result, is_adapter), encoding="utf-8")
                for file in partial.glob("*.safetensors"):  # which only their owner could read
                    shutil.copymode(partial / RECORD_FILE, file)
        except Exception as error:  # safetensors and tokenizers report a full disk in classes of their own
            raise UserError(
                f"Cannot save the model to {folder}: {first_line(error)}\nThe result is kept; run the command again."
            ) from error
