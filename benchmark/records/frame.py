"""Runs as one table, in which runs share their names only if their figures may be averaged."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from factbench.spec.figures import FITNESS
from factbench.spec.version import VERSION
from factbench.support.hashing import digest
from factbench.tasks import OWN_FACTS

from .result import Result

ENTRY = ["experiment", "model", "method"]  # the runs of one entry differ only in their seed

_TAG_LENGTH = 6
_MODEL_INPUTS = {"weights", "model_config_file", "tokenizer", "original_weights", "facts", "scored_facts"}
_MODEL_INPUTS |= {"held_out", "question_sets", "built_in_questions", "decoding", "chat"}


def results_frame(results: Sequence[Result], shipped: Sequence[bool] = (), copies: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each run, in order. Runs whose `copies` differ are in different entries, however alike they are."""
    frame = pd.DataFrame([_row(result) for result in results], columns=None if results else [*ENTRY, "seed"])
    frame["shipped"] = pd.Series(shipped or [False] * len(results), dtype=bool)
    keys = pd.DataFrame(map(entry_keys, results), columns=ENTRY)
    if copies:
        keys["method"] += list(copies)
    frame["experiment"] = _unique_names(frame["experiment"], keys["experiment"], frame["shipped"])
    for _, board in frame.groupby("experiment"):
        for column in ("model", "method"):
            frame.loc[board.index, column] = _unique_names(board[column], keys[column][board.index], board["shipped"])
    return frame


def distinct_runs(results: Sequence[Result]) -> pd.DataFrame:
    """`results_frame` without the runs that are there twice. The index is a run's place in `results`."""
    return results_frame(results).drop_duplicates([*ENTRY, "seed"]).drop(columns="shipped")


def entry_keys(result: Result) -> tuple[str, str, str]:
    """What each of the three names of an entry stands for."""
    inputs, settings = result.inputs, result.settings
    own_facts = result.task == OWN_FACTS and inputs.scored_facts
    protocol = sorted(settings.protocol.items())
    definition = result.definition.model_dump(exclude={"means"})  # a further figure may be in some runs only
    experiment = result.task, result.protocol, protocol, own_facts, inputs.filler, result.benchmark, definition
    # A model that was trained elsewhere stands among the methods of its base.
    of_base = {**result.base.hashes, "original_weights": None} if result.base else {}
    hashes = inputs.model_dump(include=_MODEL_INPUTS) | of_base
    model = _model_name(result), hashes, settings.protocol.get("scored_facts")
    own = [result.label, inputs.method_source, settings.method, result.caveat, *[inputs.weights] * bool(result.base)]
    method = json.dumps(own, sort_keys=True)
    return repr((*experiment, *sorted(inputs.question_sets or ()))), repr(model), method


def _model_name(result: Result) -> str:
    return result.base.name if result.base else result.model


def _row(result: Result) -> dict[str, Any]:
    version, cost, retention = result.inputs.benchmark_version, result.cost, result.retention
    seconds = sum(spent for name, spent in cost.seconds.items() if name != "scoring")
    older = "" if version == VERSION else f", benchmark version {version}"
    return {
        "experiment": f"{result.task_label}, {result.protocol_label}{older}",
        "model": _model_name(result),
        "method": result.label,
        "seed": result.seed,
        "id": result.id,
        "benchmark": version,
        "task": result.task,
        "protocol": result.protocol,
        "track": result.track,
        "arithmetic": result.environment.arithmetic or result.settings.protocol.get("precision"),
        **{name: getattr(result, name) for name in result.definition.headlines},
        **{name: result.fitness.get(name, math.nan) for name in FITNESS},
        "learned": result.learned,
        "loss_after": retention.after,
        "loss_change": math.nan if retention.change is None else retention.change,
        "budget": math.nan if result.external else cost.budget,
        "tokens": math.nan if result.external else sum(cost.tokens.values()),
        "seconds": math.nan if result.external else seconds,
        **{f"forms.{name}": form.exact for name, form in result.forms.items()},
        **{f"pool.{name}": form.pool for name, form in result.forms.items() if form.pool is not None},
        **{f"figures.{name}": figure for name, figure in result.figures.items()},
    }


def _unique_names(names: pd.Series, keys: pd.Series, shipped: pd.Series) -> pd.Series:
    """A name that stands for several keys gets a tag, except on the one that ships, if only one does."""
    things = (
        pd.DataFrame({"name": names, "ships": shipped}).groupby(keys, sort=False).agg({"name": "first", "ships": "any"})
    )
    namesakes = things.groupby("name")["ships"]
    is_plain = (namesakes.transform("size") == 1) | (things["ships"] & (namesakes.transform("sum") == 1))
    unique = things["name"].where(is_plain, things["name"] + [f" #{digest(key)[:_TAG_LENGTH]}" for key in things.index])
    while (is_taken := unique.duplicated()).any():  # a name may be written to look like a tagged one
        unique[is_taken] += "'"
    return keys.map(unique)
