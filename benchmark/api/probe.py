"""`factbench.probe`."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from factbench.leaderboard.commands import Paths
from factbench.probes.report import ProbeReport
from factbench.records.saved_folder import is_saved_folder
from factbench.records.store import DEFAULT_FOLDER, Store, read_result
from factbench.support.cache import Cache
from factbench.support.errors import UserError, unknown
from factbench.support.progress import Reporter
from factbench.tasks.forms import STATEMENT, TEST_FORMS

PROBES = ("patch", "direction", "alignment")


def probe(
    run: str | Path,
    probes: Sequence[str] = PROBES,
    *,
    form: str = "list",
    layers: Sequence[int] | None = None,
    model: str | Path | None = None,
    task: str | Path | None = None,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    filler: str | Path | None = None,
    device: str | None = None,
    out: str | Path = DEFAULT_FOLDER,
    quiet: bool = False,
) -> ProbeReport:
    """Intervenes on a run's model, and writes a figure for each probe to `out`/figures.

    `run` is a record's file, the start of its id, or a folder from `--save-model`. A record names a model
    folder or a file without its path: `model`, `task`, `facts` and `filler` say where they are.
    """
    names = list(dict.fromkeys([probes] if isinstance(probes, str) else probes))
    if mistyped := [name for name in names if name not in PROBES]:
        raise unknown("probe", mistyped[0], PROBES)
    store, reporter, is_saved = Store(Path(out)), Reporter(quiet), Path(run).is_dir()
    if is_saved and not is_saved_folder(Path(run)):
        raise UserError(f"{run} is not from --save-model. Probe the run of `eval --method untrained --model {run}`.")
    result = read_result(file := store.locate(str(run)))
    if result.is_chat or not result.definition.has_forms:
        raise UserError(
            "The probes work on the eight forms in plain text, and this run was asked in chat or in its own questions."
        )
    targets = {each.name: each for each in TEST_FORMS if each != STATEMENT}
    if form not in targets:
        raise unknown("form", form, targets)
    if not (is_saved or model or result.checkpoint.hub_id or Path(result.model).is_dir()):
        raise UserError(f"The run's model was a folder called {result.model}. Say where that is with --model.")
    base = str(Path(run).resolve() if is_saved else model or result.model)
    store.check_writable()

    from factbench.hardware.devices import choose_device
    from factbench.probes import alignment, direction, patch
    from factbench.probes.figures import draw
    from factbench.probes.prober import Prober

    from .reopen import experiment_of, trained_model

    paths = Paths(base, filler, task, facts, documents=documents)
    experiment = experiment_of(result, paths, choose_device(device))
    has_spare = experiment.world.spare and experiment.protocol.teach_spare
    if "direction" in names and not (has_spare or experiment.world.unscored):
        problem = "`direction` chooses its layer on new facts that are not scored, and this run has none."
        if names == ["direction"]:
            raise UserError(problem)
        reporter.note(f"{problem} It is left out.")
        names.remove("direction")
    depth = experiment.base.depth
    layers = sorted(set(layers or range(1, depth + 1)))
    if layers[0] < 1 or layers[-1] > depth:
        raise UserError(f"This model's layers are 1 to {depth}: layer n is the output of block n - 1.")
    if not (early := sum(layer <= depth / 2 for layer in layers)):
        raise UserError(f"Include a layer up to {depth // 2}: later states hold the answer, so a patch only copies it.")
    lm = experiment.base.load() if is_saved else trained_model(experiment, result, file, Cache(reporter), paths)
    rounds = {"patch": 8 * len(layers) + 1, "direction": 2 * early + 8, "alignment": 0}
    total, done = sum(rounds[name] for name in names) + 8 * (2 * early + 1) + 1, count(1)
    reporter.note(f"Up to {total} rounds of {len(result.facts)} questions, over {len(layers)} layers (--layers).")
    with reporter.bar("probing", total) as advance:
        prober = Prober(experiment.evaluator, lm, layers, lambda: advance(next(done)))
        if len(prober.known) < 2 and names != ["alignment"]:
            raise UserError("The statement form gets fewer than two facts right, so there is nothing to recover.")
        functions = {"patch": patch.patch, "direction": direction.direction, "alignment": alignment.alignment}
        tables = [functions[name](prober, targets[form]) for name in names]
        diagnosis = list(patch.diagnose(prober))
    label = f"{result.label} on {result.model} ({result.task}, {result.protocol}), seed {result.seed}"
    figures = [store.folder / "figures" / f"{result.id}-{table.name}-{form}.png" for table in tables]
    for table, figure in zip(tables, figures, strict=True):
        draw(table, label, figure)
    return ProbeReport(
        run=result.id,
        label=label,
        facts=len(result.facts),
        facts_counted=len(prober.known),
        tables=tables,
        diagnosis_layers=prober.early_layers,
        diagnosis=diagnosis,
        figures=list(map(str, figures)),
    )
