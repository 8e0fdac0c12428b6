"""The runs that a command asks for: methods, seeds and settings on one setup. It imports no torch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from factbench.data.filler import read_filler
from factbench.plugins.method import Method
from factbench.plugins.method_registry import MethodSource, find_parts
from factbench.plugins.recipe import Recipe, descends
from factbench.plugins.settings import RATE_FACTOR, changed_model, field_names, route
from factbench.plugins.source_code import source_hash
from factbench.spec.protocol import Execution, Protocol
from factbench.support.errors import UserError
from factbench.support.hashing import digest

from .setup import Setup

if TYPE_CHECKING:
    import torch

    from .experiment import Experiment

MethodLike = str | Path | Method
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Request:
    methods: tuple[tuple[MethodSource, ...], ...]  # the parts of each
    setup: Setup
    seeds: tuple[int, ...]
    settings: Mapping[str, Any]

    def experiment(self, device: "torch.device") -> "Experiment":
        from .experiment import Experiment

        return Experiment(self.setup, *self.fixed_settings(), device)

    def recipes(self) -> list[Recipe]:
        """Runs the methods' modules, and gives each its settings."""
        routed = self._route()
        return [Recipe(parts, routed) for parts in self.methods]

    def fixed_settings(self) -> tuple[Protocol, Execution]:
        routed = self._route()
        protocol = self.setup.task.protocol(self.setup.standard_protocol, routed.get("protocol", {}))
        return protocol, changed_model(Execution(), routed.get("execution", {}))

    def one_method_each(self) -> list["Request"]:
        """A request for each method, with only the settings that apply to it."""
        return [replace(self, methods=(parts,), settings=self.settings_for(parts)) for parts in self.methods]

    def settings_for(self, parts: Sequence[MethodSource]) -> dict[str, Any]:
        """Those of the protocol, of the execution and of these parts."""
        routed = self._route()
        owners = routed.keys() & {"protocol", "execution", *(part.name for part in parts)}
        return {f"{owner}.{key}": value for owner in owners for key, value in routed[owner].items()}

    def _route(self) -> dict[str, dict[str, Any]]:
        if not self.settings:
            return {}
        owners = {"protocol": list(Protocol.model_fields), "execution": list(Execution.model_fields)}
        for parts in self.methods:
            loaded = {source.name: source.load() for source in parts}
            for name, method in loaded.items():
                owners[name] = owners.get(name, []) + field_names(method) + [RATE_FACTOR] * descends(loaded.values())
        return route(self.settings, owners)

    @cached_property
    def _own_files(self) -> str:
        return digest(repr((self.setup.task.own, self.setup.task.documents, self.setup.forms, self.setup.chat)))

    def note_key(self, parts: Sequence[MethodSource], seed: int) -> str | None:
        """Stands for all that decides a run's id, so that the id can be remembered instead of worked out."""
        setup, stamp = self.setup, self.setup.model.stamp()
        if stamp is None or setup.task.plugin or setup.questions:  # their code may read any file
            return None
        if setup.parent or setup.base:  # its original model may be found next time, or be another
            return None
        method = [(part.name, part.attribute, repr(part.instance), part.texts(), part.revisions()) for part in parts]
        data = [source_hash({}, data=part.data()) for part in parts]
        filler = setup.filler and (setup.filler.name, read_filler(setup.filler))
        settings = {key: repr(value) for key, value in self.settings.items()}
        asked = [method, data, setup.model.name, stamp, setup.task.name, setup.protocol, seed, settings, filler]
        return f"run-{digest([asked, self._own_files, _harness_hash()])}"


def make_request(
    method: MethodLike | Sequence[MethodLike],
    setup: Setup,
    seeds: Sequence[int] = (0,),
    settings: Mapping[str, Any] | None = None,
) -> Request:
    methods = [method] if isinstance(method, MethodLike) else list(dict.fromkeys(method))
    if not methods:
        raise UserError("Name at least one method.")
    given = list(seeds) if isinstance(seeds, Iterable) else []
    if not given or not all(isinstance(seed, Integral) and 0 <= seed <= MAX_SEED for seed in given):
        raise UserError(f"Give a list of one or more seeds, each a whole number from 0 to {MAX_SEED}.")
    if setup.base and set(given) != {0}:
        raise UserError("A model that was trained elsewhere is one run, whatever the seed. Leave out --seeds.")
    parts = tuple(tuple(find_parts(each)) for each in methods)
    return Request(parts, setup, tuple(dict.fromkeys(map(int, given))), dict(settings or {}))


@cache
def _harness_hash() -> str:
    """Any edit to the harness makes it work ids out anew."""
    folders = Path(__file__).parents[1], Path(str(files("factbench.tasks")))
    found = {file for folder in folders for pattern in ("*.py", "*.txt") for file in folder.rglob(pattern)}
    return digest([file.read_text(encoding="utf-8") for file in sorted(found)])
