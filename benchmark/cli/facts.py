from factbench import list_facts
from factbench.model.source import DEFAULT_MODEL
from factbench.plugins.settings import parse_assignments
from factbench.support.progress import Reporter

from . import options
from .terminal import print_json


def command(
    task: options.Task = None,
    facts: options.Facts = None,
    documents: options.Documents = None,
    model: options.Model = DEFAULT_MODEL,
    protocol: options.Protocol = "quick",
    settings: options.Settings = None,
    benchmark: options.Benchmark = None,
) -> None:
    """Print a task's facts, or what was understood of a file of yours, as JSON Lines."""
    changes = parse_assignments(settings or [])
    rows = list_facts(
        task, facts=facts, documents=documents, model=model, protocol=protocol, settings=changes, benchmark=benchmark
    )
    if not (facts or documents):
        Reporter().note(f"The facts for {model}. On some tasks another tokenizer gives others: see --model.")
    for row in rows:
        print_json(row)
