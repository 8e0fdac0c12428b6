"""Finding methods: by file name in `methods/`, by path, or by entry point."""

import sys
from dataclasses import dataclass
from pathlib import Path

from factbench.support.errors import UserError, unknown

from .loading import Plugin, installed, package_summary
from .method import Method
from .source_code import METHODS, SHIPPED, has_revision, source_hash, summary

ENTRY_POINT_GROUP = "factbench.methods"
_NOW_SETTINGS = {
    "rate": "leave it out, since --set rate_factor works with every method that descends",
    "replay": "leave it out, since earlier batches are taught again unless you give --set replay=false",
}


@dataclass(frozen=True)
class MethodSource(Plugin):
    instance: Method | None = None  # given from Python, with its fields already set

    @property
    def target(self) -> str:
        """Its `module` or `module:Class`."""
        return f"{self.module}:{self.attribute}" if self.attribute and not has_revision(self.module) else self.module

    def revisions(self) -> dict[str, int]:
        """The revision of each shipped method that it is or that it imports, by module."""
        return {module: shipped_revision(module) for module in self.modules if has_revision(module)}

    def load(self) -> type[Method]:
        if self.instance is not None:
            return type(self.instance)
        method = self.load_class(Method)
        if self.importable:
            self.check_fresh(method)
        return method

    def check_fresh(self, method: type[Method]) -> None:
        """Refuses a class whose files changed after its import, since the id would hash code that does not run."""
        if source_hash(method._sources) != source_hash(self.texts()):
            raise UserError(
                f"{self.file.name}, or a module that it uses, was edited after it was imported.\n"
                "Reload it or restart Python, or name the method by its path, which always reads it anew."
            )


def shipped_methods() -> dict[str, Path]:
    return {file.stem: file for file in sorted(SHIPPED.glob("[!_]*.py"))}


def shipped_revision(module: str) -> int:
    """The revision that is installed, or 0 if that method no longer ships."""
    name = module.removeprefix(f"{METHODS}.")
    return vars(_find(name).load())["revision"] if has_revision(module) else 0


def method_summaries() -> dict[str, str]:
    """Each method's name and one line about it."""
    shipped = {name: summary(file) for name, file in shipped_methods().items()}
    return shipped | {name: package_summary(point) for name, point in installed(ENTRY_POINT_GROUP, shipped).items()}


def find_parts(method: str | Path | Method) -> list[MethodSource]:
    """The parts of `a+b`, or the one method that is named or given."""
    if isinstance(method, Method):
        return [_from_instance(method)]
    text = str(method)
    parts = [text] if Path(text).is_file() else [part.strip() for part in text.split("+")]
    return [_find(part) for part in parts]


def _find(text: str) -> MethodSource:
    if text.lower().endswith(".py"):
        source = MethodSource.from_path(text, "method")
        if source.file.parent != SHIPPED.resolve():
            return source
        text = source.name
    shipped = shipped_methods()
    if text in shipped:
        return MethodSource(text, shipped[text], f"{METHODS}.{text}")
    plugins = installed(ENTRY_POINT_GROUP, shipped)
    if text in plugins:
        return MethodSource.from_entry_point(plugins[text])
    if text in _NOW_SETTINGS:
        raise UserError(f"There is no method {text!r}: {_NOW_SETTINGS[text]}.")
    if Path(f"{text}.py").is_file():
        raise UserError(f"Unknown method {text!r}. To run the file of that name, write {text}.py.")
    raise unknown("method", text, [*shipped, *plugins], "See `factbench list methods`, or give a path to a .py file")


def _from_instance(method: Method) -> MethodSource:
    module = type(method).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or not Path(file).is_file():
        raise UserError("A run's id includes the method's source, so define the method in a .py file.")
    if getattr(sys.modules[module], type(method).__qualname__, None) is not type(method):
        raise UserError(
            f"{type(method).__name__} is not a class at the top level of {Path(file).name} as it now stands, so its "
            "source does not say what it does.\nDefine it there, with fields for what varies."
        )
    is_shipped = module.startswith(f"{METHODS}.")
    name = Path(file).stem if is_shipped else type(method).__name__
    source = MethodSource(name, Path(file), module, attribute=type(method).__name__, instance=method)
    source.check_fresh(type(method))
    return source
