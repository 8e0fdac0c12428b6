"""`factbench.evaluate`. It imports torch only when there is work to do."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .cache import Cache
from .progress import Reporter
from .record import Result
from .request import MethodLike, Request, make_request
from .saving import check_destination
from .store import DEFAULT_FOLDER, Store

if TYPE_CHECKING:
    from .plan import Plan
    from .runner import Runner

Run = tuple[int, int]  # the method's place in the request, and the seed


def evaluate(
    method: MethodLike | Sequence[MethodLike],
    model: str | Path,
    *,
    task: str = "capitals",
    protocol: str = "quick",
    seeds: Sequence[int] = (0,),
    settings: Mapping[str, Any] | None = None,
    filler: str | Path | None = None,
    save_model: str | Path | None = None,
    device: str | None = None,
    out: str | Path = DEFAULT_FOLDER,
    force: bool = False,
    quiet: bool = False,
) -> list[Result]:
    """Trains and tests each method with each seed, and returns the records, which are also stored in `out`.

    The arguments are those of `factbench eval`; `settings` is its `--set`. A mistake raises `UserError`.
    """
    request = make_request(method, model, task, protocol, seeds, settings, filler)
    reporter = Reporter(quiet)
    store, cache = Store(Path(out)), Cache(reporter)
    runs = list(product(range(len(request.methods)), request.seeds))
    results = {} if force or save_model else dict(remembered(request, runs, store, cache))
    if results:
        reporter.note(f"{len(results)} of {len(runs)} answered from the records in {out}; --force runs them again.")
    if waiting := [run for run in runs if run not in results]:
        save_to = Path(save_model) if save_model else None
        results |= dict(_run(request, waiting, store, cache, device, force, save_to))
    return [results[run] for run in runs]


def train_stage_one(
    method: str,
    model: str,
    seed: int,
    *,
    task: str,
    protocol: str,
    settings: Any,
    filler: str | None,
    out: str,
    quiet: bool,
) -> None:
    """Puts a run's stage one into the cache, for the runs that share it."""
    request = make_request(method, model, task, protocol, [seed], settings, filler)
    runner, plans = _prepare(request, [(0, seed)], Store(Path(out)), Cache(Reporter(quiet)), None)
    runner.stage_one(plans[0, seed])


def remembered(request: Request, runs: list[Run], store: Store, cache: Cache) -> Iterator[tuple[Run, Result]]:
    for index, seed in runs:
        key = request.note_key(request.methods[index], seed)
        if key and (run_id := cache.recall(key)) and (result := store.get(run_id)):
            yield (index, seed), result


def _run(
    request: Request, runs: list[Run], store: Store, cache: Cache, device: str | None, force: bool, save_to: Path | None
) -> Iterator[tuple[Run, Result]]:
    folders: dict[Run, Path] = {}
    if save_to:
        for index, seed in runs:
            name = "+".join(part.name for part in request.methods[index])
            folders[index, seed] = save_to if len(runs) == 1 else save_to / f"{name}-seed{seed}"
            check_destination(folders[index, seed])
    runner, plans = _prepare(request, runs, store, cache, device)
    # Taken now: a file that is edited during the run must not be remembered as having given its result.
    keys = {(index, seed): request.note_key(request.methods[index], seed) for index, seed in runs}
    runner.announce(list(plans.values()))
    for run in runs:
        result = runner.run(plans.pop(run), force, folders.get(run))
        if key := keys[run]:
            cache.remember(key, result.id)
        yield run, result


def _prepare(
    request: Request, runs: list[Run], store: Store, cache: Cache, device: str | None
) -> tuple["Runner", dict[Run, "Plan"]]:
    protocol, execution, recipes = request.resolve()

    from .devices import choose_device
    from .experiment import Experiment
    from .plan import Plan
    from .runner import Runner

    experiment = Experiment(request, protocol, execution, choose_device(device))
    plans = {(index, seed): Plan(experiment, recipes[index], seed) for index, seed in runs}
    store.check_writable()
    return Runner(experiment, store, cache, cache.reporter), plans
