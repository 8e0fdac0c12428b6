"""An entry's settings, each with what it means."""

from typing import Any

from factbench.records.fields import MethodText
from factbench.records.result import assignments
from factbench.support.errors import UserError

from ..entries import Entry
from ..field_comments import field_comments
from ..method_files import read_method, source_place

# These belong to the run, so no method's file explains them.
_OF_THE_RUN = {
    "rate_factor": "multiplies the learning rate at which the new facts are taught",
    "precision": "the format of the numbers in training; fp32 rounds less than bf16",
}


def explained_settings(entry: Entry) -> list[dict[str, Any]]:
    """Each as `--set` takes it. Those that are `named` stand in the entry's name."""
    settings, text = entry.record.settings, _method_text(entry)
    named, found = settings.changed_method | settings.changed_run, []

    def add(values: dict[str, Any], meanings: dict[str, str], owner: str = "") -> None:
        for name, value in values.items():
            is_named = name in named or f"{owner}.{name}" in named
            setting = {"text": assignments({name: value})[0], "meaning": meanings.get(name, ""), "named": is_named}
            if setting not in found:
                found.append(setting)

    for part, fields in settings.method.items():
        add(fields, field_comments(text, part, fields) | _OF_THE_RUN, part)
    used = {} if settings.rate_factor is None else {"rate_factor": settings.rate_factor}
    searched = {"rate_factor": f"{_OF_THE_RUN['rate_factor']}; a search chose it"} if entry.record.rate_search else {}
    add(settings.changed_run | used, _OF_THE_RUN | searched)
    return found


def _method_text(entry: Entry) -> MethodText:
    try:
        return read_method(source_place(entry.first.file.parent, entry.record.inputs.method_source))
    except UserError:  # a board needs no source
        return MethodText(parts={}, modules={})
