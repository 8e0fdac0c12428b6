"""`--set KEY=VALUE`: which method or protocol field a key means, and whether the value fits it."""

import dataclasses
import inspect
import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, PositiveFloat, TypeAdapter, ValidationError

from factbench.support.errors import UserError, unknown

from .method import Method

RATE_FACTOR, AUTO = "rate_factor", "auto"  # the run's own setting, which `--set` gives through a method's parts

Model = TypeVar("Model", bound=BaseModel)


def parse_assignments(assignments: Iterable[str], flag: str = "--set") -> dict[str, str]:
    settings: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise UserError(f"{flag} takes KEY=VALUE, not {assignment!r}.")
        if settings.setdefault(key, value) != value:
            raise UserError(f"{flag} gives {key} two values. Keep one.")
    return settings


def route(settings: Mapping[str, Any], owners: Mapping[str, Iterable[str]]) -> dict[str, dict[str, Any]]:
    """Gives each setting to every owner that has such a field; `owner.field` picks one."""
    routed: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for key, value in sorted(settings.items(), key=lambda item: "." in item[0]):  # so that `owner.field` wins
        wanted, _, field = key.rpartition(".")
        takers = [owner for owner, fields in owners.items() if field in fields and wanted in ("", owner)]
        if not takers:
            names = [field for fields in owners.values() for field in fields]
            if key in ("lr", "learning_rate"):
                raise UserError(f"Unknown setting {key!r}. {RATE_FACTOR} multiplies the learning rate of stage two.")
            if key == RATE_FACTOR:
                raise UserError(f"{key} would have no effect, since nothing here is trained by gradient descent.")
            raise unknown("setting", key, names, "`factbench list methods` and `list protocols` show the fields")
        if len(takers) > 1 and not {"protocol", "execution"}.isdisjoint(takers):
            raise UserError(f"'{key}' is ambiguous. Write {' or '.join(f'{owner}.{field}' for owner in takers)}.")
        for owner in takers:
            routed[owner][field] = value
    return routed


def changed_model(model: Model, changes: Mapping[str, Any]) -> Model:
    fields = type(model).model_fields
    values = {key: _parse(key, value, fields[key].annotation) for key, value in changes.items()}
    try:
        return type(model).model_validate(model.model_dump() | values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = f"{problem['loc'][0]}={problem['input']}" if problem["loc"] else "the protocol"
        raise UserError(f"Cannot set {key}: {problem['msg'].removeprefix('Value error, ')}.") from error


def parse_rate_factor(value: Any) -> float | Literal["auto"]:
    if str(value).lower() == AUTO:
        return "auto"
    return _parse(RATE_FACTOR, value, PositiveFloat)


def field_names(method: type[Method]) -> list[str]:
    return [field.name for field in dataclasses.fields(method)]


def build_method(method: type[Method], values: Mapping[str, Any]) -> Method:
    name = method.__name__
    if taken := [field for field in field_names(method) if field in vars(Method) and field != "budget"]:
        raise UserError(f"{name} has a field called {taken[0]}, a name that Method itself uses. Rename the field.")
    if RATE_FACTOR in field_names(method):
        raise UserError(
            f"{name} has a field called {RATE_FACTOR}, which is now the run's own setting.\n"
            f"Remove the field and its use. For another default, write `usual_{RATE_FACTOR} = ...`, with no type."
        )
    for each in (each for each in method.__mro__[:-1] if each is not Method):
        annotated = inspect.get_annotations(each)
        if "__dataclass_fields__" not in vars(each) and any("ClassVar" not in str(kind) for kind in annotated.values()):
            raise UserError(f"{each.__name__} has fields, so put @dataclass(frozen=True) above it.")
        for field in field_names(method):
            if field in vars(each) and field not in annotated:
                raise UserError(f"{each.__name__}.{field} has no effect without a type. Write `{field}: TYPE = ...`.")
    types = get_type_hints(method, include_extras=True)
    parsed = {key: _parse(key, value, types[key]) for key, value in values.items()}
    # A default of 1 and `--set` to 1, which gives 1.0, must give one id.
    defaults = {each.name: each.default for each in dataclasses.fields(method) if types[each.name] is float}
    parsed = {name: float(default) for name, default in defaults.items() if type(default) is int} | parsed
    try:
        return method(**parsed)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot make {name}: {error}") from error


def field_values(method: Method) -> dict[str, Any]:
    """The fields as JSON holds them."""
    try:
        return json.loads(json.dumps(dataclasses.asdict(method), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The fields of {type(method).__name__} go into the record, so they must be finite numbers, "
            "text, booleans, None or tuples of these."
        ) from error


def _parse(key: str, value: Any, annotation: Any) -> Any:
    """Converts a value to a field's type. Text may also be `none`, JSON, or a list with commas."""
    readings = [value]
    if isinstance(value, str):
        readings = [None] if value.lower() in ("none", "null") else []
        readings += [
            value,
            value.lower(),
            [item.strip(' "') for item in value.strip("[]").split(",") if item],
        ]
    adapter: TypeAdapter[Any] = TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
    problems = []
    for reading in readings:
        try:
            return adapter.validate_python(reading)
        except ValidationError as error:
            if reading == value:
                problems.append(error.errors()[0]["msg"])
    raise UserError(f"Cannot set {key}={value}: {problems[0]}.")
