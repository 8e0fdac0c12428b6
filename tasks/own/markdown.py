"""Markdown as HTML, in which what only looks like markup stays as its author typed it.

So `2*3*4`, `__init__` and `List<String>` are taught as they stand.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from typing import Any

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..errors import UserError
from .word_index import is_spaced_letter

# A document may also open with a rule, so the first line must set a field.
_YAML = re.compile(r"\s*--- *\n((?: *(?:#.*)?\n)*[\"']?[\w.-]+[\"']? *:(?: .*)?\n(?:.*\n)*?)(?:---|\.\.\.) *$", re.M)
_TOML = re.compile(r"\s*\+\+\+ *\n((?:.*\n)*?)\+\+\+ *$", re.M)
_BARE_TAG = re.compile(r"<([\w-]+)[^=/]*>")
_NEVER_CLOSED = {"br", "hr", "wbr", "li", "p"}
_POWER = re.compile(r"(?<=\d)<sup>(?=[-\u2212\d])")


def split_front_matter(text: str, name: str) -> tuple[dict[str, Any], str]:
    try:
        if found := _YAML.match(text):
            return dict(yaml.load(found[1], yaml.BaseLoader)), text[found.end() :]
        if found := _TOML.match(text):
            return tomllib.loads(found[1]), text[found.end() :]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = getattr(error, "problem", error)
        raise UserError(f"{name} has front matter that is not valid: {problem}. Put its values in quotes.") from error
    return {}, text


def to_html(text: str) -> str:
    parser = _parser()
    tokens = parser.parse(text)
    for token in tokens:
        if token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)  # the number as typed, which may be a rank or a year
        elif token.children:
            _keep_as_typed(token.children)
    _keep_extra_cells(tokens, text.split("\n"))
    return _POWER.sub("^", parser.renderer.render(tokens, parser.options, {}))


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt().enable("table")


def _keep_as_typed(tokens: Sequence[Token]) -> None:
    """Turns a paragraph's false markup back into text."""
    closed = {token.content.strip("</> ").lower() for token in tokens if token.content.startswith("</")} | _NEVER_CLOSED
    opened: list[int] = []
    for at, token in enumerate(tokens):
        if token.type == "html_inline" and (tag := _BARE_TAG.fullmatch(token.content)) and tag[1].lower() not in closed:
            token.type = "text"  # List<String>, or <your name>
        elif token.type in ("em_open", "strong_open"):
            opened.append(at)
        elif token.type in ("em_close", "strong_close"):
            start = opened.pop()
            before = tokens[start - 1].content if start and tokens[start - 1].type == "text" else ""
            inside = "".join(each.content for each in tokens[start + 1 : at])
            if not _is_emphasis(token.markup, before[-1:], inside):
                for mark in (tokens[start], token):
                    mark.type, mark.content = "text", mark.markup


def _keep_extra_cells(tokens: Sequence[Token], lines: list[str]) -> None:
    """Markdown drops what a row has beyond its header's columns, as after a bar inside a cell."""
    typed, cells = list[str](), list[Token]()
    for token in tokens:
        if token.type == "tr_open" and token.map:
            typed, cells = re.split(r"(?<!\\)\|", lines[token.map[0]].strip(" \t>").removeprefix("|")), []
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and (extra := "|".join(typed[len(cells) :]).strip(" |")):
            cells[-1].children = [*(cells[-1].children or ()), Token("text", "", 0, content=f" | {extra}")]


def _is_emphasis(marks: str, before: str, inside: str) -> bool:
    if marks == "__":  # not __init__ or __FILE__
        return not re.fullmatch("[a-z0-9_]+|[A-Z0-9_]+", inside)
    is_product = is_spaced_letter(before) or before in (")", "]")  # 2*3*4, (a+b)*(c+d)*(e)
    is_glob = inside.endswith("/") or (marks == "*" and inside.startswith("."))  # src/*/*.py, *.md,*.txt
    return marks == "_" or not (is_product or is_glob)
