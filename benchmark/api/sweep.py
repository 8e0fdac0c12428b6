"""`factbench.sweep`: methods x models x seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from factbench.records.result import Result
from factbench.records.store import DEFAULT_FOLDER, Store
from factbench.run.evaluation import remembered
from factbench.run.jobs import Job, JobOutcome
from factbench.run.processes import check_count
from factbench.run.request import Request, make_request
from factbench.run.setup import make_setup
from factbench.run.workers import run_locally
from factbench.spec.presets import RANKED_SEEDS
from factbench.support.cache import Cache
from factbench.support.errors import UserError
from factbench.support.progress import Reporter


@dataclass(frozen=True)
class Failure:
    method: str
    model: str
    seed: int
    error: str


@dataclass(frozen=True)
class Sweep:
    results: list[Result] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


def sweep(
    methods: Sequence[str | Path],
    models: Sequence[str | Path],
    *,
    task: str | Path | None = None,
    protocol: str = "quick",
    seeds: Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    forms: str | Path | None = None,
    questions: str | Path | None = None,
    benchmark: int | None = None,
    filler: str | Path | None = None,
    chat: bool | None = None,
    devices: Sequence[str] | None = None,
    processes: int = 1,
    slurm: Mapping[str, Any] | None = None,
    out: str | Path = DEFAULT_FOLDER,
    quiet: bool = False,
) -> Sweep:
    """Runs what `out` does not hold yet. A run that fails is listed in `failures`, and the others go on.

    `seeds` are by default those of a ranked entry. `slurm`, even if empty, holds options for sbatch.
    """
    method_names, model_names = _names(methods), _names(models)
    if not model_names:
        raise UserError("Name at least one model.")
    check_count(processes)
    seeds = RANKED_SEEDS.get(protocol, (0,)) if seeds is None else seeds
    files = {"task": task, "facts": facts, "forms": forms, "filler": filler, "questions": questions}
    files["documents"] = documents
    setup: dict[str, Any] = {name: path and str(path) for name, path in files.items()}
    setup |= {"protocol": protocol, "chat": chat, "benchmark": benchmark}
    requests = {name: make_request(method_names, make_setup(name, **setup), seeds, settings) for name in model_names}
    reporter, store = Reporter(quiet), Store(Path(out))
    cache = Cache(reporter)
    options = {"out": str(out), "quiet": quiet}
    swept = Sweep()
    waiting: dict[str, dict[Job, Request]] = defaultdict(dict)
    for model, whole in requests.items():
        for method, request in zip(method_names, whole.one_method_each(), strict=True):
            done = dict(remembered(request, store, cache))
            swept.results.extend(done.values())
            for seed in (seed for seed in request.seeds if (0, seed) not in done):
                job = Job(method, model, seed, request.settings, setup, options, processes=processes)
                waiting[model][job] = request
    total = len(swept.results) + sum(map(len, waiting.values()))
    reporter.note(f"{total} runs, of which {len(swept.results)} are done.")

    def finish(job: Job, outcome: JobOutcome) -> None:
        if result := outcome.run_id and store.get(outcome.run_id):
            swept.results.append(result)
        else:
            swept.failures.append(Failure(job.method, job.model, job.seed, outcome.error or "It left no record."))
        state = f"{_leading_figure(result)}run {result.id[:8]}" if result else "failed"
        reporter.note(f"[{len(swept.results) + len(swept.failures)}/{total}] {job}: {state}")

    if waiting:
        launch = _launcher(slurm, devices, processes, store, cache)
        store.check_writable()
        groups = [group for jobs in waiting.values() for group in _by_stage_one(jobs, finish, reporter)]
        for job, outcome in launch(groups):
            finish(job, outcome)
    swept.results.sort(key=lambda result: (result.model, result.label, result.seed))
    return swept


def _names(given: Sequence[str | Path]) -> list[str]:
    return [str(given)] if isinstance(given, str | Path) else list(dict.fromkeys(map(str, given)))


def _launcher(
    slurm: Mapping[str, Any] | None, devices: Sequence[str] | None, processes: int, store: Store, cache: Cache
) -> Callable[[list[list[Job]]], Iterator[tuple[Job, JobOutcome]]]:
    if slurm is None:
        from factbench.hardware.devices import worker_devices

        chosen = worker_devices(devices, processes)
        return lambda groups: run_locally(groups, chosen)
    if devices:
        raise UserError("On Slurm each job takes the device that it is given. Ask for one with --sbatch gres=gpu:1.")
    from factbench.run.slurm import Cluster

    return Cluster(slurm, store.folder / ".slurm", cache, processes).run


def _by_stage_one(
    jobs: Mapping[Job, Request], finish: Callable[[Job, JobOutcome], None], reporter: Reporter
) -> list[list[Job]]:
    """Groups one model's jobs by their stage one. A job that cannot even be planned fails here."""
    import torch

    first = next(iter(jobs.values()))
    recipes = {job: request.recipes()[0] for job, request in jobs.items()}  # a mistake here stops the sweep
    first.fixed_settings()
    groups: defaultdict[str, list[Job]] = defaultdict(list)
    try:
        experiment = first.experiment(torch.device("cpu"))
        first.setup.model.fetch_weights(experiment.base.folder)  # a cluster's nodes may have no network
    except UserError as error:
        for job in jobs:
            finish(job, JobOutcome(error=str(error)))
        return []
    for job, recipe in recipes.items():
        try:
            if job.processes > 1:
                recipe.check_shardable()
            groups[experiment.plan(recipe, job.seed).shared_work].append(job)
        except UserError as error:
            finish(job, JobOutcome(error=str(error)))
    count = sum(map(len, groups.values()))
    reporter.note(f"{first.setup.model.name}: {count} to run, from {len(groups)} different stage ones.")
    return list(groups.values())


def _leading_figure(result: Result) -> str:
    name = result.definition.ranked_by
    return "" if (figure := getattr(result, name)) is None else f"{name} {100 * figure:.1f}, "
