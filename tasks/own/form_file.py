"""`--forms FILE`: a user's own test forms."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from string import Formatter
from typing import Any

from ..chat import CHAT_FORMS
from ..errors import UserError, reading
from ..forms import FIELDS, TEST_FORMS, Form
from ..unseen import UNSEEN_FORMS
from .cells import MAX_CHARACTERS, Cells, plain_spaces
from .grid import Table
from .tables import read_rows
from .wording import pattern_prompt

MAX_FORMS = 1000
MAX_BYTES = 1_000_000
PARAPHRASE = "paraphrase_{}"

_TAKEN = (
    {form.name for form in TEST_FORMS + UNSEEN_FORMS}
    | {f"chat_{form.name}" for form in CHAT_FORMS}
    | {"score", "unseen_score"}
)
_EXAMPLE = 'trivia: "Which {relation} does {subject} have?"'

Pairs = list[tuple[Any, Any]]


@dataclass(frozen=True)
class FormFile:
    name: str
    forms: tuple[Form, ...]
    notes: tuple[str, ...] = ()


def read_forms(file: Path) -> FormFile:
    with reading(file):
        if file.stat().st_size > MAX_BYTES:
            raise UserError(f"{file} is over {MAX_BYTES / 1e6:g} MB, the limit for a file of forms.")
        text = plain_spaces(file.read_text(encoding="utf-8-sig"))
    suffix = file.suffix.lower()
    notes: tuple[str, ...] = ()
    if suffix == ".jsonl":
        pairs, notes = _patterns(file)
    else:
        pairs = _json_pairs(file, text) if suffix == ".json" else _yaml_pairs(file, text)
    if not 0 < len(pairs) <= MAX_FORMS:
        raise UserError(f"{file} must map 1 to {MAX_FORMS:,} names to templates, such as {_EXAMPLE}")
    forms: dict[str, Form] = {}
    for name, template in pairs:
        name = str(name).strip()
        if problem := "is there twice. Keep one" if name in forms else _problem(name, template):
            raise UserError(f"{file}: the form {name!r} {problem}.")
        forms[name] = Form(name, template.rstrip())  # the space before the answer belongs to the answer's token
    return FormFile(file.name, tuple(forms.values()), notes)


def _problem(name: str, template: object) -> str | None:
    if not name or name.lower() in _TAKEN or re.fullmatch(PARAPHRASE.format(r"\d+"), name):
        return "has a name that is empty, or that factbench uses. Choose another"
    if not isinstance(template, str):
        return f"must be text in quotes, such as {_EXAMPLE}"
    if len(template) > MAX_CHARACTERS:
        return f"has over {MAX_CHARACTERS:,} characters, which is the limit"
    try:
        fields = [parts[1:] for parts in Formatter().parse(template) if parts[1] is not None]
    except ValueError:
        return "has a brace without its partner. Write {{ and }} for braces of its own"
    for field, style, conversion in fields:
        if field not in FIELDS or style or conversion:
            return (
                f"has a field that is not plain {{subject}} or {{relation}}: {{{field}{':…' * bool(style)}}}.\n"
                "A template ends where the answer starts. Write {{ and }} for braces of its own"
            )
    return None if any(field == "subject" for field, _, _ in fields) else "has no {subject}"


def _json_pairs(file: Path, text: str) -> Pairs:
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not valid JSON: {error}.") from error
    return list(pairs) if isinstance(pairs, tuple) else []


def _yaml_pairs(file: Path, text: str) -> Pairs:
    import yaml

    # Nodes, not values: `no` and `007` stay names, and a name that comes twice shows.
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1} ({mark.get_snippet(0).splitlines()[0].strip()!r})" if mark else ""
        raise UserError(f"{file}{where} is not valid YAML.\nPut each template in quotes: {_EXAMPLE}") from error
    if not isinstance(root, yaml.MappingNode) or not all(isinstance(name, yaml.ScalarNode) for name, _ in root.value):
        return []
    return [(name.value, template.value) for name, template in root.value]


def _patterns(file: Path) -> tuple[Pairs, tuple[str, ...]]:
    """ParaRel's patterns for one relation."""
    rows = read_rows(Table(file, lambda names: True, lambda names: {"pattern"}))
    prompts = [pattern_prompt(Cells(file, row).text("pattern")) for row in rows]
    pairs = [
        (f"pattern_{number}", prompt.replace("{", "{{").replace("}", "}}").replace("[X]", "{subject}"))
        for number, prompt in enumerate(prompts, start=1)
        if prompt
    ]
    return pairs, (f"{file.name}: {len(pairs)} of {len(prompts)} patterns end in [Y], and only those are asked.",)
