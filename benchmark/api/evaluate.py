"""`factbench.evaluate`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from factbench.records.result import Result
from factbench.records.store import DEFAULT_FOLDER
from factbench.run.evaluation import run_request
from factbench.run.processes import run_on
from factbench.run.request import MethodLike, make_request
from factbench.run.setup import make_setup
from factbench.support.errors import UserError

DEFAULT_METHOD = "recommended"


def evaluate(
    method: MethodLike | Sequence[MethodLike] | None,
    model: str | Path,
    *,
    base: str | Path | None = None,
    task: str | Path | None = None,
    protocol: str = "quick",
    seeds: Sequence[int] = (0,),
    settings: Mapping[str, Any] | None = None,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    forms: str | Path | None = None,
    questions: str | Path | None = None,
    benchmark: int | None = None,
    filler: str | Path | None = None,
    chat: bool | None = None,
    lm_eval: str | Path | Sequence[str | Path] = (),
    lm_eval_limit: int | None = None,
    save_model: str | Path | None = None,
    save_adapter: str | Path | None = None,
    device: str | None = None,
    processes: int = 1,
    out: str | Path = DEFAULT_FOLDER,
    force: bool = False,
    quiet: bool = False,
) -> list[Result]:
    """Trains and tests each method with each seed, and returns the records, which are also stored in `out`.

    The arguments are those of `factbench eval`; `settings` is its `--set`, and the task is `capitals` unless
    `task`, `facts` or `documents` is given. With the last two, a `method` of None is `recommended`. A mistake raises
    `UserError`. Under torchrun, only the first process gets the records.
    """
    again = partial(evaluate, **locals())
    files = {"facts": facts, "documents": documents, "forms": forms, "questions": questions, "filler": filler}
    setup = make_setup(model, task, protocol, **files, chat=chat, benchmark=benchmark, base=base)
    if method is None and not setup.task.own:
        raise UserError(f"Give a --method. Only for your own facts or documents is there a default, {DEFAULT_METHOD}.")
    request = make_request(DEFAULT_METHOD if method is None else method, setup, seeds, settings)
    others = [lm_eval] if isinstance(lm_eval, str | Path) else list(lm_eval)
    if lm_eval_limit is not None and (lm_eval_limit < 1 or not others):
        raise UserError("--lm-eval-limit takes a number of examples above 0, and needs --lm-eval.")
    if save_model and save_adapter and Path(save_model).resolve() == Path(save_adapter).resolve():
        raise UserError("--save-model and --save-adapter each need a folder of their own.")
    work = partial(run_request, request, out, quiet, device, save_model, force, others, lm_eval_limit, save_adapter)
    return run_on(processes, request, device, work, again)
