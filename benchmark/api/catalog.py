"""`factbench.catalog`: what can be named on the command line."""

from collections.abc import Callable
from typing import Any

from factbench.model.source import SHORT_NAMES
from factbench.plugins.method_registry import find_parts, method_summaries, shipped_methods
from factbench.plugins.settings import field_values
from factbench.plugins.task_registry import task_summaries
from factbench.spec.presets import PROTOCOLS, SUMMARIES
from factbench.spec.version import check_version
from factbench.support.errors import unknown

Listing = dict[str, Any]


def catalog(kind: str | None = None, *, benchmark: int | None = None) -> dict[str, list[Listing]]:
    """Lists the entries of each kind, or just of `kind`: a `name`, a `summary` and any `fields`."""
    if kind is not None and kind not in _KINDS:
        raise unknown("list", kind, _KINDS)
    check_version(benchmark)
    return {name: entries() for name, entries in _KINDS.items() if kind in (None, name)}


def _methods() -> list[Listing]:
    # A plugin's fields are left out: reading them would run its code, which may be slow or broken.
    fields = {name: {"fields": field_values(find_parts(name)[0].load()())} for name in shipped_methods()}
    return [{"name": name, "summary": text} | fields.get(name, {}) for name, text in method_summaries().items()]


_KINDS: dict[str, Callable[[], list[Listing]]] = {
    "methods": _methods,
    "tasks": lambda: [{"name": name, "summary": text} for name, text in task_summaries().items()],
    "models": lambda: [{"name": name, "summary": hub_id} for name, hub_id in SHORT_NAMES.items()],
    "protocols": lambda: [
        {"name": name, "summary": SUMMARIES[name], "fields": protocol.model_dump(mode="json")}
        for name, protocol in PROTOCOLS.items()
    ],
}
