"""A method's source: its file and the local modules that it imports, found without running any of it."""

import ast
import hashlib
import importlib.resources
import io
import sys
import tokenize
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path, PurePosixPath

from factbench.support.errors import UserError
from factbench.support.hashing import digest

METHODS = "factbench.methods"
MAX_DATA_BYTES = 100_000_000
SHIPPED = Path(str(importlib.resources.files(METHODS)))


def has_revision(module: str) -> bool:
    """Whether it is a file in `methods/` that declares a revision, by which it is known in place of its text."""
    file = SHIPPED / f"{module.removeprefix(f'{METHODS}.')}.py"
    return module.startswith(f"{METHODS}.") and file.is_file() and "\n    revision = " in read_source(file)


def local_modules(file: Path, module: str) -> dict[str, Path]:
    """`file`, which imports as `module`, and the modules that it uses from its own folder or from `methods/`."""
    depth = module.count(".") + (file.name == "__init__.py")
    root = file.parents[depth]
    # The neighbours of a package, or of an installed module, are libraries and not its own code.
    package = module.partition(".")[0] if depth or root.name == "site-packages" else None
    found, waiting = {}, [(module, file)]
    while waiting:
        name, path = waiting.pop()
        if name not in found:
            found[name] = path
            # A revision covers a method's helpers, and not the methods that it builds on.
            imports = filter(has_revision, _imports(path, name)) if has_revision(name) else _imports(path, name)
            places = ((each, _locate(each, root, package)) for each in imports)
            waiting += [(each, place) for each, place in places if place]
    return found


def imported_sources(module: str) -> dict[str, str]:
    """The text of a module and its local modules when each was imported, which an editor may change later."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or not Path(file).is_file():
        return {}
    texts = {}
    for name, path in local_modules(Path(file), module).items():
        if has_revision(name):
            continue
        # A reload makes a new spec, and so forgets the text.
        notes = getattr(getattr(sys.modules.get(name), "__spec__", None), "__dict__", {})
        texts[name] = notes.setdefault("factbench_text", read_source(path))
    return texts


def read_source(file: Path) -> str:
    try:
        with tokenize.open(file) as stream:
            return stream.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        raise UserError(f"Cannot read {file}: {error}") from error


def source_hash(
    sources: Mapping[str, str], revisions: Mapping[str, int] | None = None, data: Mapping[str, bytes] | None = None
) -> str:
    """The hash of modules' texts or revisions, and of data files. Comments, docstrings and blank lines do not count."""
    files = {f"/{name}": hashlib.sha256(contents).hexdigest() for name, contents in (data or {}).items()}
    return digest({**{name: _without_comments(text) for name, text in sources.items()}, **(revisions or {}), **files})


def declared_data(file: Path, module: str) -> dict[str, bytes]:
    """The files that a module's classes name in `data_files`, by their path from the top of its package."""
    package = _package(file, module)
    found = {}
    for name in _declared_names(file):
        if name.is_absolute() or ".." in name.parts or name.suffix == ".py" or str(name) == "index.json":
            raise UserError(
                f"{file.name} declares {name}. A data file lies in its folder, and is no .py file or index.json."
            )
        if not (place := file.parent / name).is_file():
            raise UserError(f"{file.name} declares the data file {name}, and there is no {place}.")
        if place.stat().st_size > MAX_DATA_BYTES:
            raise UserError(f"The data file {place} is over {MAX_DATA_BYTES / 1e6:g} MB, which is the limit.")
        found[str(PurePosixPath(*package, name))] = place.read_bytes()
    return found


def _declared_names(file: Path) -> Iterator[PurePosixPath]:
    for node in (each for kind in ast.walk(_parse(file)) if isinstance(kind, ast.ClassDef) for each in kind.body):
        match node:
            case ast.Assign([ast.Name("data_files")], value) | ast.AnnAssign(
                ast.Name("data_files"), _, ast.expr() as value
            ):
                names = value.elts if isinstance(value, ast.Tuple | ast.List) else [value]
                for each in names:
                    if not (isinstance(each, ast.Constant) and isinstance(each.value, str)):
                        raise UserError(f"{file}:{node.lineno}: write each name in data_files out in quotes.")
                    yield PurePosixPath(each.value)


def summary(file: Path) -> str:
    """The first line of the file's docstring."""
    return (ast.get_docstring(_parse(file)) or "").partition("\n")[0]


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(read_source(file))
    except SyntaxError as error:
        raise UserError(f"{file}:{error.lineno}: {(error.text or '').strip()}\nSyntaxError: {error.msg}") from error


def _package(file: Path, module: str) -> list[str]:
    return module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]


def _imports(file: Path, module: str) -> Iterator[str]:
    package = _package(file, module)
    for node in ast.walk(_parse(file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = []
            if isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                base += node.module.split(".") if node.module else []
            for alias in node.names:
                parts = base + alias.name.split(".")
                yield from (".".join(parts[: length + 1]) for length in range(len(parts)))


def _locate(module: str, root: Path, package: str | None) -> Path | None:
    top = module.partition(".")[0]
    if module.startswith(f"{METHODS}."):
        stem = SHIPPED / module.removeprefix(f"{METHODS}.")
    elif top != "factbench" and package in (None, top):
        stem = root.joinpath(*module.split("."))
    else:
        return None
    return next((file for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")) if file.is_file()), None)


@cache
def _without_comments(text: str) -> list[str]:
    """Works on the text itself, since trees and tokens differ between versions of Python."""
    lines: list[str | None] = [*text.split("\n"), ""]
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type in (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE):
            row, column = token.start
            lines[row - 1] = (lines[row - 1] or "")[:column].rstrip() or None
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Expr(ast.Constant(str()), end_lineno=int(last), end_col_offset=int(end)):
                before = (lines[node.lineno - 1] or "").encode()[: node.col_offset]
                after = (lines[last - 1] or "").encode()[end:]
                if not (before + after).strip():
                    lines[node.lineno - 1 : last] = [None] * (last - node.lineno + 1)
    kept = [line for line in lines if line is not None]
    while kept and not kept[-1].strip():
        kept.pop()
    return kept
