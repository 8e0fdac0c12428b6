"""The runs of one request, in this process. It imports torch only when there is work to do."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from factbench.records.result import Result
from factbench.records.store import Store
from factbench.support.cache import Cache
from factbench.support.errors import memory_advice
from factbench.support.progress import Reporter

from .request import Request
from .saving import check_destination

if TYPE_CHECKING:
    from factbench.training.process_group import ShardedGroup

    from .runner import Runner

Slot = tuple[int, int]  # the method's place in the request, and the seed
Elsewhere = Callable[[], list[Result]]  # does all of a request in other processes


def run_request(
    request: Request,
    out: str | Path,
    quiet: bool,
    device: str | None = None,
    save_model: str | Path | None = None,
    force: bool = False,
    lm_eval: Sequence[str | Path] = (),
    lm_eval_limit: int | None = None,
    save_adapter: str | Path | None = None,
    *,
    group: "ShardedGroup | None" = None,
    elsewhere: Elsewhere | None = None,
) -> list[Result]:
    store, cache = Store(Path(out)), Cache(Reporter(quiet))
    slots = list(product(range(len(request.methods)), request.seeds))
    results = {} if force or save_model or save_adapter or lm_eval else dict(remembered(request, store, cache))
    if elsewhere and len(results) < len(slots):
        return elsewhere()
    for note in request.setup.notes:
        cache.reporter.note(note)
    if results:
        cache.reporter.note(
            f"{len(results)} of {len(slots)} answered from the records in {out}; --force runs them again."
        )
    if waiting := [slot for slot in slots if slot not in results]:
        names = ["+".join(part.name for part in parts) for parts in request.methods]
        folders = _destinations(names, waiting, Path(save_model), "--save-model") if save_model else {}
        adapters = _destinations(names, waiting, Path(save_adapter), "--save-adapter") if save_adapter else {}
        recipes = request.recipes()
        runner = make_runner(request, store, cache, device, group)
        plans = {(index, seed): runner.experiment.plan(recipes[index], seed) for index, seed in waiting}
        store.check_writable()
        if save_adapter:
            from .adapter_saving import check_adapter

            for plan in plans.values():
                check_adapter(plan)
        if lm_eval:
            from factbench.scoring.abilities import Abilities

            before = runner.experiment.original[0] if request.setup.base else runner.experiment.base
            runner.abilities = Abilities(lm_eval, lm_eval_limit, before, quiet)
        # Taken now: a file that is edited during the run must not be remembered as having given its result.
        keys = {(index, seed): request.note_key(request.methods[index], seed) for index, seed in waiting}
        from .announcement import announce

        announce(runner.experiment, list(plans.values()), runner.group, cache.reporter.note)
        for slot, key in keys.items():
            with memory_advice():
                if slot in adapters:
                    results[slot] = runner.run_for_adapter(plans.pop(slot), adapters[slot], force, folders.get(slot))
                else:
                    results[slot] = runner.run(plans.pop(slot), force, folders.get(slot))
            if key:
                cache.remember(key, [results[slot].id, results[slot].settings.execution])
    return [results[slot] for slot in slots]


def train_shared_phases(request: Request, out: str, quiet: bool, group: "ShardedGroup | None" = None) -> list[Result]:
    """Puts them into the cache, for the runs that share them. It makes no record."""
    runner = make_runner(request, Store(Path(out)), Cache(Reporter(quiet)), None, group)
    plan = runner.experiment.plan(request.recipes()[0], request.seeds[0])
    with memory_advice():
        runner.training(plan).model_after([phase for phase in plan.phases if not phase.teaches_new])
    return []


def remembered(request: Request, store: Store, cache: Cache) -> Iterator[tuple[Slot, Result]]:
    for (index, parts), seed in product(enumerate(request.methods), request.seeds):
        key = request.note_key(parts, seed)
        if not key or not (noted := cache.recall(key)):
            continue
        run_id, execution = noted
        # A curve is not in the id, so another folder may hold the same run without one.
        if (result := store.get(run_id)) and result.settings.execution == execution:
            yield (index, seed), result


def make_runner(
    request: Request, store: Store, cache: Cache, device: str | None = None, group: "ShardedGroup | None" = None
) -> "Runner":
    request.fixed_settings()  # a mistake in them should not wait for torch's import

    from factbench.hardware.devices import choose_device

    from .runner import Runner

    if group:
        return Runner(request.experiment(group.device), store, cache, group=group)
    return Runner(request.experiment(choose_device(device)), store, cache)


def _destinations(names: list[str], slots: list[Slot], save_to: Path, flag: str) -> dict[Slot, Path]:
    folders = {}
    for index, seed in slots:
        name = names[index] if names.count(names[index]) == 1 else f"{names[index]}-{index + 1}"
        folders[index, seed] = save_to if len(slots) == 1 else save_to / f"{name}-seed{seed}"
        check_destination(folders[index, seed], flag)
    return folders
