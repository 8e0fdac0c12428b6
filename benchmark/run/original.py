"""Finding the model that a saved model came from, against which every later batch of facts is measured."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from factbench.model.pretrained import Pretrained
from factbench.model.source import ModelSource
from factbench.records.fields import Lineage, ModelIdentity
from factbench.records.lineage import origin
from factbench.records.result import Result
from factbench.support.cache import Cache
from factbench.support.errors import UserError
from factbench.support.progress import Reporter


def find_original(parent: Result, saved: Pretrained) -> tuple[Pretrained, Lineage]:
    """Finds the original model. Where it cannot be had, the saved model stands for it."""
    lineage, weights = origin(parent)
    for source in _candidates(lineage, weights, saved.folder):
        with suppress(UserError):
            if (found := Pretrained(source, False, saved.device)).hashes["weights"] == weights:
                return found, lineage
    return saved, Lineage(parent=parent.id, original=saved.source.name, checkpoint=identity(saved))


def identity(model: Pretrained) -> ModelIdentity:
    source = model.source
    return ModelIdentity(
        hub_id=source.hub_id, revision=source.commit(model.folder), parameters=model.skeleton.num_parameters()
    )


def remember_place(model: Pretrained, cache: Cache) -> None:
    """Notes in the cache where a model's folder is, since a record holds no paths."""
    if model.source.folder:
        cache.remember(f"place-{model.hashes['weights']}", str(model.source.folder.resolve()))


def _candidates(lineage: Lineage, weights: str, saved: Path) -> Iterator[ModelSource]:
    name, checkpoint = lineage.original, lineage.checkpoint
    if checkpoint.hub_id:
        yield ModelSource(name, checkpoint.hub_id, checkpoint.revision)
    remembered = Cache(Reporter(quiet=True)).recall(f"place-{weights}")
    for folder in (Path(remembered or name), saved.resolve().parent / name, Path(name)):
        if (folder / "config.json").is_file():
            yield ModelSource(name, folder=folder)
