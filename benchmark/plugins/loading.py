"""Code that is named by a path or an entry point: a method, a task or question sets."""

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
from typing import Any, Self

from factbench.support.errors import MethodError, UserError, is_out_of_memory

from .source_code import declared_data, has_revision, local_modules, read_source


@dataclass(frozen=True)
class Plugin:
    """Where the code is. None of it runs before `load_module`."""

    name: str
    file: Path
    module: str
    importable: bool = True  # False for a file named by its path
    attribute: str | None = None

    @classmethod
    def from_path(cls, text: str, kind: str) -> Self:
        file = Path(text).expanduser().resolve()
        if not file.is_file():
            raise UserError(f"There is no {kind} file {text}.")
        return cls(file.stem, file, file.stem.replace(".", "_"), importable=False)

    @classmethod
    def from_entry_point(cls, point: EntryPoint) -> Self:
        try:
            spec = importlib.util.find_spec(point.module)
        except Exception as error:  # finding a submodule runs its package's __init__
            raise MethodError(f"The plugin '{point.name}' is broken: {type(error).__name__}: {error}") from error
        if spec is None or spec.origin is None:
            raise MethodError(f"The plugin '{point.name}' is broken: there is no module {point.module}.")
        return cls(point.name, Path(spec.origin), point.module, attribute=point.attr)

    @cached_property
    def modules(self) -> dict[str, Path]:
        return local_modules(self.file, self.module)

    def texts(self) -> dict[str, str]:
        return {module: read_source(file) for module, file in self.modules.items() if not has_revision(module)}

    def data(self) -> dict[str, bytes]:
        own = (declared_data(file, module) for module, file in self.modules.items() if not has_revision(module))
        return {name: contents for each in own for name, contents in each.items()}

    def load_module(self) -> ModuleType:
        with blaming(self.modules.values()):
            return importlib.import_module(self.module) if self.importable else self._run_file()

    def load_class(self, base: type) -> Any:
        module = self.load_module()
        if self.attribute:
            found = [getattr(module, self.attribute, None)]
        else:
            found = [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]
        classes = {each for each in found if inspect.isclass(each) and issubclass(each, base)}
        leaves = [each for each in classes if not any(each in other.__mro__[1:] for other in classes)]
        if len(leaves) != 1:
            raise UserError(f"{self.file} must define one subclass of factbench.{base.__name__}, not {len(leaves)}.")
        return leaves[0]

    def _run_file(self) -> ModuleType:
        """Runs today's text of the file and its helpers, whatever an earlier import left behind."""
        helpers = [name for name in self.modules if name != self.module and not name.startswith("factbench.")]
        for name in helpers:
            sys.modules.pop(name, None)
            Path(importlib.util.cache_from_source(str(self.modules[name]))).unlink(missing_ok=True)
        module = ModuleType(f"factbench_plugin_{self.module}")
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


def installed(group: str, taken: Iterable[str]) -> dict[str, EntryPoint]:
    """A group's entry points, by name. A plugin cannot take a shipped name."""
    return {point.name: point for point in entry_points(group=group) if point.name not in set(taken)}


def package_summary(point: EntryPoint) -> str:
    """Describes a plugin without importing it, so that a broken one does no harm."""
    return f"From the package {point.dist.name if point.dist else point.module}."


@contextmanager
def blaming(files: Iterable[Path]) -> Iterator[None]:
    """Turns an exception that passed through one of the files into a message that points at the line."""
    names = {str(file) for file in files}
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in names]
        if not frames or is_out_of_memory(error):
            raise
        where = f"{frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}"
        raise MethodError(f"{where}\n{type(error).__name__}: {error}") from error
