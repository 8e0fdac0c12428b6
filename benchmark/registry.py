"""Finding methods: by file name in `methods/`, by path, or by entry point."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from . import methods
from .errors import MethodError, UserError, unknown
from .method import Method
from .sources import SHIPPED, local_modules, read_source, source_hash, summary

ENTRY_POINT_GROUP = "factbench.methods"


@dataclass(frozen=True)
class MethodSource:
    """Where a method's code is. None of it runs before `load`."""

    name: str
    file: Path
    module: str
    importable: bool = True  # False for a file named by its path
    attribute: str | None = None
    instance: Method | None = None  # given from Python, with its fields already set

    @cached_property
    def modules(self) -> dict[str, Path]:
        return local_modules(self.file, self.module)

    def texts(self) -> dict[str, str]:
        return {module: read_source(file) for module, file in self.modules.items()}

    def load(self) -> type[Method]:
        if self.instance is not None:
            return type(self.instance)
        with blaming(self.modules.values()):
            module = importlib.import_module(self.module) if self.importable else self._run_file()
        if self.attribute:
            found = [getattr(module, self.attribute, None)]
        else:
            found = [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]
        classes = {each for each in found if inspect.isclass(each) and issubclass(each, Method)}
        leaves = [each for each in classes if not any(each in other.__mro__[1:] for other in classes)]
        if len(leaves) != 1:
            raise UserError(f"{self.file} must define one subclass of factbench.Method, and it has {len(leaves)}.")
        if self.importable:
            self.check_fresh(leaves[0])
        return leaves[0]

    def check_fresh(self, method: type[Method]) -> None:
        """The id is of the files' text, so that text must be what runs."""
        if source_hash(method._sources) != source_hash(self.texts()):
            raise UserError(
                f"{self.file.name}, or a module that it uses, was edited after it was imported.\n"
                "Reload it or restart Python, or name the method by its path, which always reads it anew."
            )

    def _run_file(self) -> ModuleType:
        """Runs today's text of the file and its helpers, whatever an earlier import left behind."""
        helpers = [name for name in self.modules if name != self.module and not name.startswith("factbench.")]
        for name in helpers:
            sys.modules.pop(name, None)
            Path(importlib.util.cache_from_source(str(self.modules[name]))).unlink(missing_ok=True)
        module = ModuleType(f"factbench_method_{self.module}")
        module.__file__ = str(self.file)
        sys.modules[module.__name__] = module
        sys.path.insert(0, str(self.file.parent))
        importlib.invalidate_caches()
        try:
            exec(compile(read_source(self.file), self.file, "exec", dont_inherit=True), vars(module))
            for name in helpers:  # a hook may import one later, when the folder is off the path
                importlib.import_module(name)
        finally:
            sys.path.remove(str(self.file.parent))
        return module


def shipped_methods() -> dict[str, Path]:
    return {file.stem: file for file in sorted(SHIPPED.glob("[!_]*.py"))}


def plugin_methods() -> dict[str, EntryPoint]:
    shipped = shipped_methods()
    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP) if point.name not in shipped}


def method_summaries() -> dict[str, str]:
    """Each method's name and one line about it. No plugin is imported, so a broken one does no harm."""
    shipped = {name: summary(file) for name, file in shipped_methods().items()}
    plugins = {name: point.dist.name if point.dist else point.module for name, point in plugin_methods().items()}
    return shipped | {name: f"From the package {package}." for name, package in plugins.items()}


def find_parts(method: str | Path | Method) -> list[MethodSource]:
    """The parts of `a+b`, or the one method that is named or given."""
    if isinstance(method, Method):
        return [_from_instance(method)]
    text = str(method)
    parts = [text] if Path(text).is_file() else [part.strip() for part in text.split("+")]
    return [_find(part) for part in parts]


@contextmanager
def blaming(files: Iterable[Path]) -> Iterator[None]:
    """Turns an exception that passed through one of the files into a message that points at the line."""
    names = {str(file) for file in files}
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in names]
        if not frames:
            raise
        where = f"{frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}"
        raise MethodError(f"{where}\n{type(error).__name__}: {error}") from error


def _find(text: str) -> MethodSource:
    if text.lower().endswith(".py"):
        file = Path(text).expanduser().resolve()
        if not file.is_file():
            raise UserError(f"There is no method file {text}.")
        if file.parent != SHIPPED.resolve():
            return MethodSource(file.stem, file, file.stem.replace(".", "_"), importable=False)
        text = file.stem
    shipped = shipped_methods()
    if text in shipped:
        return MethodSource(text, shipped[text], f"{methods.__name__}.{text}")
    plugins = plugin_methods()
    if text in plugins:
        return _from_entry_point(plugins[text])
    if Path(f"{text}.py").is_file():
        raise UserError(f"Unknown method {text!r}. To run the file of that name, write {text}.py.")
    raise unknown("method", text, [*shipped, *plugins], "See `factbench list methods`, or give a path to a .py file")


def _from_entry_point(point: EntryPoint) -> MethodSource:
    try:
        spec = importlib.util.find_spec(point.module)
    except Exception as error:  # finding a submodule runs its package's __init__
        raise MethodError(f"The plugin '{point.name}' is broken: {type(error).__name__}: {error}") from error
    if spec is None or spec.origin is None:
        raise MethodError(f"The plugin '{point.name}' is broken: there is no module {point.module}.")
    return MethodSource(point.name, Path(spec.origin), point.module, attribute=point.attr)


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
    is_shipped = module.startswith(f"{methods.__name__}.")
    name = Path(file).stem if is_shipped else type(method).__name__
    source = MethodSource(name, Path(file), module, attribute=type(method).__name__, instance=method)
    source.check_fresh(type(method))
    return source
