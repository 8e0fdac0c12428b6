"""`factbench.list_facts`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .models import DEFAULT_MODEL, find_model
from .protocols import Protocol, find_protocol
from .settings import changed_model, route
from .task_registry import find_task


def list_facts(
    task: str = "capitals",
    *,
    model: str | Path = DEFAULT_MODEL,
    protocol: str = "quick",
    settings: Mapping[str, Any] | None = None,
) -> list[dict[str, str]]:
    """Each fact's subject, relation, answer and split. Of the model, only the tokenizer is loaded."""
    chosen, source = find_task(task), find_model(str(model))
    changes = route(settings or {}, {"protocol": Protocol.model_fields})["protocol"]
    sized = changed_model(find_protocol(protocol), changes)

    from .language_model import load_encoder

    tokenizer = load_encoder(source.describe()).tokenizer
    return list(chosen.build(sized, tokenizer)[1].rows())
