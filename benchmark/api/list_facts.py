"""`factbench.list_facts`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from factbench.model.source import DEFAULT_MODEL, find_model
from factbench.plugins.settings import route
from factbench.plugins.task_registry import TaskSource, find_task
from factbench.spec.presets import standard_protocol
from factbench.spec.protocol import Protocol
from factbench.spec.version import check_version
from factbench.support.progress import Reporter


def list_facts(
    task: str | Path | None = None,
    *,
    model: str | Path = DEFAULT_MODEL,
    protocol: str = "quick",
    settings: Mapping[str, Any] | None = None,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    benchmark: int | None = None,
    quiet: bool = False,
) -> list[dict[str, Any]]:
    """Each fact's subject, relation, answer and split, with any aliases, prompt and paraphrases of its own.

    Of the model, only the tokenizer is loaded. A file of `facts` needs no model, and gives its own facts alone,
    each with the passage in which it was found if there are `documents`.
    """
    check_version(benchmark)
    source, chosen = find_model(str(model)), find_task(task, facts, documents)
    sized = protocol_for(chosen, standard_protocol(protocol, chosen.name), settings or {})
    if own := chosen.own:
        Reporter(quiet).note("\n".join(own.notes))
        rows = [fact.row("scored") for fact in own.facts]
        for fact, row in zip(own.facts, rows, strict=True):
            if fact.key in own.paraphrases:
                row["paraphrases"] = list(own.paraphrases[fact.key])
            if fact.in_documents:
                row["passage"] = own.excerpts[fact.key].text
        return rows or [{"passage": each.prompt} for each in own.passages]

    from factbench.model.pretrained import load_encoder

    tokenizer = load_encoder(source.describe()).tokenizer
    return list(chosen.build(sized, tokenizer)[1].rows())


def protocol_for(task: TaskSource, standard: Protocol, settings: Mapping[str, Any]) -> Protocol:
    return task.protocol(standard, route(settings, {"protocol": Protocol.model_fields})["protocol"])
