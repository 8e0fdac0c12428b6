"""`--save-model`: a folder that plain transformers loads."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from factbench.records.model_card import model_card
from factbench.records.result import Result
from factbench.records.saved_folder import INNER_RECORD, STAMP_FILE, Stamp, read_stamp, record_file, record_place
from factbench.records.store import Store, read_result
from factbench.support.cache import Cache
from factbench.support.errors import UserError, first_line
from factbench.support.files import filling, holds, is_in_use, write_file
from factbench.support.hashing import digest

if TYPE_CHECKING:
    from factbench.model.language_model import LanguageModel

    from .experiment import Experiment

_CARD = "README.md"


def check_destination(folder: Path, flag: str = "--save-model") -> None:
    """Refuses a folder that holds anything but what factbench saved there with this flag."""
    has_adapter = holds(folder, "adapter_config.json")
    is_ours = holds(folder, STAMP_FILE) or holds(folder, INNER_RECORD)
    if is_in_use(folder) and not (is_ours and has_adapter == (flag == "--save-adapter")):
        raise UserError(f"{folder} is in use, and saving would overwrite it. Give {flag} a new folder.")
    for place in [folder.resolve().parent, *[folder] * folder.exists()]:  # the record goes beside the folder
        Store(place).check_writable(flag)


def holds_run(folder: Path, run_id: str) -> bool:
    """Whether this run is saved there already, with its record. Another run's model is refused, never replaced."""
    stamp, record = read_stamp(folder), record_file(folder)
    if (held := stamp.run if stamp else read_result(record).id if record else run_id) != run_id:
        raise UserError(f"{folder} holds the model of another run, {held}. Remove it or give a new folder.")
    return record is not None


def save_model(lm: "LanguageModel", experiment: "Experiment", result: Result, folder: Path, cache: Cache) -> None:
    config = experiment.base.generation_config()
    if (template := experiment.corpus.template) and template.end_of_turn not in experiment.base.stops:
        config.eos_token_id = [*experiment.base.stops, template.end_of_turn]  # `--chat` has taught it to end there
    lm.use_plain_generation()  # transformers refuses to save some settings that it loads
    with saving(result, folder, cache) as partial:
        lm.model.save_pretrained(partial)
        config.to_json_file(partial / "generation_config.json")
        lm.encoder.tokenizer.save_pretrained(partial)


@contextmanager
def saving(result: Result, folder: Path, cache: Cache, is_adapter: bool = False) -> Iterator[Path]:
    """Yields a folder for the weights, which reach `folder` together with their card, and their record beside it."""
    with cache.lock(f"save-{digest(str(folder.resolve()))}"):
        holds_run(folder, result.id)  # another run may have saved here while this one trained
        try:
            with filling(folder, last=STAMP_FILE) as partial:
                yield partial
                card = model_card(result, is_adapter)
                if not _has_users_card(folder):
                    (partial / _CARD).write_bytes(card.encode())
                (partial / STAMP_FILE).write_text(Stamp(run=result.id, card=digest(card)).model_dump_json())
                for file in partial.glob("*.safetensors"):  # which only their owner could read
                    shutil.copymode(partial / STAMP_FILE, file)
                write_file(record_place(folder, result.id), result.to_json().encode())
        except Exception as error:  # safetensors and tokenizers report a full disk in classes of their own
            raise UserError(
                f"Cannot save the model to {folder}: {first_line(error)}\nThe result is kept; run the command again."
            ) from error


def _has_users_card(folder: Path) -> bool:
    if not (stamp := read_stamp(folder)) or not (folder / _CARD).is_file():
        return False
    return digest((folder / _CARD).read_bytes().decode(errors="replace")) != stamp.card
