"""What a method's settings mean: the comment beside each field, read without running the method."""

import ast
import io
import re
import tokenize
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files

from factbench.records.fields import MethodText
from factbench.support.progress import printable

from .method_files import BUILT_IN

_LONGEST = 200
_FOR_A_LINTER = re.compile(r"#\s*(noqa|type:|fmt:|pragma).*")


def field_comments(text: MethodText, part: str, fields: Collection[str]) -> dict[str, str]:
    """The comment of each of a part's `fields`, which is empty if it has none."""
    module, _, class_name = text.parts.get(part, "").partition(":")
    # The stored source says what a field meant when it ran. Today's may explain one that had no comment then.
    stored = _of_method(text.modules, module, class_name, fields)
    today = _of_method({}, BUILT_IN + part, "", fields) if module.startswith(BUILT_IN) else {}
    return {name: stored.get(name) or today.get(name, "") for name in fields}


def _of_method(modules: Mapping[str, str], module: str, class_name: str, fields: Collection[str]) -> dict[str, str]:
    """Where the class is not named, it is the last of those that have most of the fields."""
    tree, _ = _parsed(_source(modules, module))
    names = [class_name] if class_name else [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
    classes = [_of_class(modules, module, name, set()) for name in reversed(names)]
    return max(classes, key=lambda comments: len(comments.keys() & fields), default={})


def _of_class(modules: Mapping[str, str], module: str, name: str, seen: set[tuple[str, str]]) -> dict[str, str]:
    """A field that is declared again with no comment keeps its parent's."""
    if (module, name) in seen:
        return {}
    seen.add((module, name))
    tree, comments = _parsed(_source(modules, module))
    found: dict[str, str] = {}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                if name == (alias.asname or alias.name):
                    found = _of_class(modules, node.module, alias.name, seen)
        if isinstance(node, ast.ClassDef) and node.name == name:
            for base in node.bases:
                found = _of_class(modules, module, ast.unparse(base), seen) | found
            for field in node.body:
                if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
                    beside = comments.get(field.lineno) or comments.get(field.end_lineno or 0)
                    found[field.target.id] = beside or found.get(field.target.id, "")
    return found


def _source(modules: Mapping[str, str], module: str) -> str:
    name = module.removeprefix(BUILT_IN)
    if module in modules or name == module or not name.isidentifier():
        return modules.get(module, "")
    installed = files(BUILT_IN.rstrip(".")) / f"{name}.py"
    return installed.read_text(encoding="utf-8") if installed.is_file() else ""


@cache
def _parsed(source: str) -> tuple[ast.Module, dict[int, str]]:
    """The tree, and the comment of each line."""
    try:
        tree, tokens = ast.parse(source), list(tokenize.generate_tokens(io.StringIO(source).readline))
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError):
        return ast.parse(""), {}
    comments = {each.start[0]: _FOR_A_LINTER.sub("", each.string) for each in tokens if each.type == tokenize.COMMENT}
    return tree, {line: printable(text.lstrip("#:").strip()[:_LONGEST]) for line, text in comments.items()}
