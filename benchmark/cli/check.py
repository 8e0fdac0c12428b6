from typing import Annotated

import typer

from factbench import check
from factbench.model.source import DEFAULT_MODEL
from factbench.plugins.settings import parse_assignments

from . import options
from .terminal import print_table

_TRAINS_MORE = "YES, so it is not ranked: make extra passes under torch.no_grad()"


def command(
    method: Annotated[str, typer.Argument(help="A name, a .py file, or parts joined by +.")],
    model: options.Model = DEFAULT_MODEL,
    task: options.Task = None,
    settings: options.Settings = None,
    device: Annotated[str, typer.Option(help="Some GPU kernels are not repeatable, whatever the method.")] = "cpu",
) -> None:
    """Try a method on the smoke protocol: its track, forms, budget and repeatability."""
    checked = check(method, model=model, task=task, settings=parse_assignments(settings or []), device=device)
    result, tokens = checked.result, checked.result.cost.tokens
    stage_two = sum(count for name, count in tokens.items() if name not in ("stage_one", "extra", "held"))
    track = result.track + (f" ({result.track_reason})" if result.track_reason else "")
    rows = [
        ["hooks", ", ".join(checked.hooks) or "none"],
        ["track", "none: a reference row" if result.reference else track],
        ["test forms seen", ", ".join(result.seen_forms) or "none"],
        ["training budget", f"{tokens['stage_one']:,} tokens in stage one, {stage_two:,} in stage two"],
        ["extra passes", f"{tokens['extra']:,} of {checked.allowance:,} tokens allowed"],
        ["base model's passes", f"{tokens.get('held', 0):,} tokens for targets, which count only in the cost"],
        ["trains more", _TRAINS_MORE if result.cost.excess_training_tokens else "no"],
        ["repeatable", "yes" if checked.repeatable else "NO: draw from stage.rng, and do not loop over a set"],
    ]
    print_table(["smoke", result.label], rows, text_columns=2)
    if not checked.repeatable:
        raise typer.Exit(1)
