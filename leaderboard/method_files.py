"""A method's stored source: one `.source` file as `eval` leaves it, or the readable folder that `submit` makes."""

import ast
import io
import json
import tokenize
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path, PurePosixPath

from factbench.records.fields import MethodText
from factbench.support.errors import UserError
from factbench.support.progress import printable

FOLDER = "sources"
INDEX = "index.json"
BUILT_IN = "factbench.methods."
# What `verify` knows of the shipped methods without running them. A test holds these to the methods' runs.
REFERENCES = {f"{BUILT_IN}{name}" for name in ("untrained", "in_context", "retrieval")}
ALWAYS_OPEN = {f"{BUILT_IN}{name}" for name in ("rewrite_all", "reversed_training")}

_LONGEST_DESCRIPTION = 200


def source_place(folder: Path, source_hash: str) -> Path:
    """Where the source is, for the records in `folder`."""
    readable = folder / FOLDER / source_hash
    return readable if readable.is_dir() else readable.with_suffix(".source")


def read_method(place: Path) -> MethodText:
    try:
        if not place.is_dir():
            text = MethodText.model_validate_json(place.read_bytes())
            list(readable_files(text))  # which checks its names
            return text
        index = json.loads((place / INDEX).read_bytes())
        names = MethodText(parts=index["parts"], modules=dict.fromkeys(index["modules"], ""))
        modules = {module: _read(place / file) for module, file in module_files(names).items()}
        data = {name: (place / _data_path(name)).read_bytes() for name in index.get("data", ())}
        return MethodText(parts=names.parts, modules=modules, revisions=index.get("revisions", {}), data=data)
    except OSError as error:
        raise UserError(f"Cannot read the method's source {error.filename}: {error.strerror}.") from error
    except (ValueError, TypeError, LookupError, SyntaxError, RecursionError) as error:
        raise UserError(f"The method's source {place} is damaged.") from error


def description(text: MethodText, part: str) -> str:
    """The first line of the docstring of a part's class or file, read without running it."""
    module, _, class_name = text.parts.get(part, "").partition(":")
    installed = files(BUILT_IN.rstrip(".")) / f"{part}.py"
    is_shipped = module.startswith(BUILT_IN) and part.isidentifier() and installed.is_file()
    try:
        tree = ast.parse(installed.read_bytes() if is_shipped else text.modules.get(module, ""))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ""
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == class_name]
    docstring = (classes and ast.get_docstring(classes[0])) or ast.get_docstring(tree) or ""
    return printable(docstring.partition("\n")[0][:_LONGEST_DESCRIPTION])


def readable_files(text: MethodText) -> Iterator[tuple[PurePosixPath, bytes]]:
    """The contents of a readable folder."""
    for module, file in module_files(text).items():
        source = text.modules[module]
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source.encode()).readline)
        yield file, source.encode(encoding)
    yield from ((_data_path(name), contents) for name, contents in text.data.items())
    index = {"parts": text.parts, "modules": sorted(text.modules), "revisions": text.revisions}
    index |= {"data": sorted(text.data)} if text.data else {}
    yield PurePosixPath(INDEX), f"{json.dumps(index, indent=2, sort_keys=True)}\n".encode()


def module_files(text: MethodText) -> dict[str, PurePosixPath]:
    """Each module's path in a readable folder. A name that would lead out of it raises ValueError."""
    stems = {module: part for part, module in text.parts.items() if is_file_part(part, module)}
    paths = {}
    for module in text.modules:
        steps = [stems[module]] if module in stems else module.split(".")
        if any(not step.isprintable() or not step.strip(".") or set(step) & set("/\\:") for step in steps):
            raise ValueError(f"{module!r} is not a module's name")
        if any(other.startswith(f"{module}.") for other in text.modules):
            steps.append("__init__")
        paths[module] = PurePosixPath(*steps[:-1], f"{steps[-1]}.py")
    return paths


def is_file_part(part: str, target: str) -> bool:
    """Whether the part was named by its path, as opposed to being built in, a plugin or a class."""
    return target == part.replace(".", "_")


def _data_path(name: str) -> PurePosixPath:
    """Python would import a data file that is named like a module."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or set(name) & set("\\:") or path.suffix == ".py" or name == INDEX:
        raise ValueError(f"{name!r} is not a data file's name")
    return path


def _read(file: Path) -> str:
    with tokenize.open(file) as stream:
        return stream.read()
