import json

from factbench import list_facts
from factbench.models import DEFAULT_MODEL
from factbench.progress import Reporter
from factbench.settings import parse_assignments

from . import options


def command(
    task: options.Task = "capitals",
    model: options.Model = DEFAULT_MODEL,
    protocol: options.Protocol = "quick",
    settings: options.Settings = None,
) -> None:
    """Print a task's facts as JSON Lines. Answers depend on the model's tokenizer."""
    rows = list_facts(task, model=model, protocol=protocol, settings=parse_assignments(settings or []))
    Reporter().note(f"The facts for {model}. Except on `natural`, another tokenizer gives other answers: see --model.")
    for row in rows:
        print(json.dumps(row, ensure_ascii=False))
