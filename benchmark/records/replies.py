"""A record's table of replies: a row for each time that a question was asked. JSON holds it by column."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, PlainSerializer, PlainValidator, TypeAdapter

from factbench.spec.question_sets import EXTRA_FORMS, FORMS, UNSEEN_FORMS
from factbench.support.hashing import digest
from factbench.tasks.questions import END

from .fields import SetInfo


class Reply(NamedTuple):
    set: str
    form: str
    moment: str  # `base`, `saved`, a phase's name or `end`
    prompt: str  # empty in records of release 0.1.0
    subject: str
    relation: str
    answers: tuple[str, ...]
    forbidden: tuple[str, ...]  # empty if the whole set forbids the same, which `SetInfo` then holds
    reply: str | None  # None where release 0.1.0 kept only the mark
    # From the model's probabilities, of first tokens or, where candidates share those, of whole answers:
    pool: bool | None = None
    nll: float | None = None
    margin: float | None = None
    # From marking:
    exact: bool = False  # by the paper's rule, on the start of the reply
    right: bool = False  # by the judge
    counts: bool = True  # False for the base model's screening, and for a question that it failed there

    @property
    def figure(self) -> str:
        """The name of the figure that it counts towards, such as `reverse` or `reverse@base`."""
        return _at(self.set, self.moment)

    @property
    def label(self) -> str:
        return _at(form_label(self.set, self.form), self.moment)

    def as_dict(self) -> dict[str, Any]:
        """What `show --json` prints."""
        answer, *aliases = self.answers or [""]
        row = {"form": self.label, "subject": self.subject, "relation": self.relation, "answer": answer}
        more = {"aliases": aliases, "forbidden": list(self.forbidden), "prompt": self.prompt}
        marked = {"reply": self.reply, "exact": self.exact, "right": self.right}
        return row | {key: each for key, each in more.items() if each} | marked


_COLUMN_TYPES: dict[str, TypeAdapter[list[Any]]] = {
    name: TypeAdapter(list[kind], config=ConfigDict(allow_inf_nan=False))  # type: ignore[valid-type]
    for name, kind in Reply.__annotations__.items()
}


def _from_columns(table: Any) -> list[Reply]:
    if isinstance(table, list) and all(type(row) is Reply for row in table):
        return table
    if not isinstance(table, dict) or not table.keys() >= _COLUMN_TYPES.keys():
        raise ValueError(f"it must have the columns {', '.join(_COLUMN_TYPES)}")
    columns = [kind.validate_python(table[name]) for name, kind in _COLUMN_TYPES.items()]
    if len(set(map(len, columns))) > 1:
        raise ValueError("its columns differ in length")
    return list(map(Reply._make, zip(*columns, strict=True)))


def _to_columns(rows: Sequence[Reply]) -> dict[str, list[Any]]:
    return {name: [row[at] for row in rows] for at, name in enumerate(Reply._fields)}


ReplyTable = Annotated[list[Reply], PlainValidator(_from_columns), PlainSerializer(_to_columns)]


def by_form(rows: Iterable[Reply]) -> dict[tuple[str, str, str], list[Reply]]:
    """The rows of each set, form and moment."""
    groups: dict[tuple[str, str, str], list[Reply]] = {}
    for key, adjacent in groupby(rows, itemgetter(0, 1, 2)):
        groups.setdefault(key, []).extend(adjacent)
    return groups


def counted_by_figure(rows: Iterable[Reply]) -> dict[str, list[Reply]]:
    """The rows that count, under their `figure`."""
    groups: dict[str, list[Reply]] = {}
    for own in by_form(row for row in rows if row.counts).values():
        groups.setdefault(own[0].figure, []).extend(own)
    return groups


def share_right(rows: Sequence[Reply]) -> float:
    return sum(row.right for row in rows) / len(rows)


def share_exact(rows: Sequence[Reply]) -> float:
    return sum(row.exact for row in rows) / len(rows)


def with_forbidden(rows: Iterable[Reply], sets: Mapping[str, SetInfo]) -> list[Reply]:
    """Gives each row the names that its whole set forbids."""
    return [row._replace(forbidden=names) if (names := sets[row.set].forbidden) else row for row in rows]


def questions_hash(questions: Iterable[Any]) -> str:
    """Hashes a list of `Question` objects, or the rows of their replies, to the same value."""
    shared: dict[tuple[str, ...], int] = {}  # many questions forbid the same long list
    listed = []
    for each in questions:
        forbidden = shared.setdefault(tuple(each.forbidden), len(shared))
        listed.append([each.form, each.prompt, each.subject, each.relation, each.answers, forbidden])
    return digest([listed, list(shared)])


def form_label(question_set: str, form: str) -> str:
    """What `show` and `export` call a form, such as `list`, `chat_list` or `never_taught`."""
    if question_set in (FORMS, UNSEEN_FORMS, EXTRA_FORMS):
        return form
    return f"{question_set}_{form}" if form else question_set


def _at(name: str, moment: str) -> str:
    return name if moment == END else f"{name}@{moment}"
