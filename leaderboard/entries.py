"""Which runs belong together: an entry's seeds are averaged, and entries on one model may be ranked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from statistics import fmean

import numpy as np
import pandas as pd

from factbench.records.frame import ENTRY, entry_keys, results_frame
from factbench.records.result import Result, shared_track
from factbench.spec.figures import FITNESS, KEPT, OVERALL, RECALL, RESTRAINT, recall_part
from factbench.support.errors import UserError, unknown
from factbench.support.grouping import grouped
from factbench.support.progress import Reporter

from .estimates import Estimate, harmonic_mean_of, mean_of
from .folders import Note, Places, StoredRun, read_runs
from .intervals import Interval, Table, mean_interval, ratio_table, within_strata
from .tallies import BATCH_PREFIX, Tally

_SUBJECTS = "taught subjects"
_LEAST_IN_A_BATCH = 5  # with fewer subjects, too little is known of the variance within it


@dataclass
class Entry:
    """One method on one model. The three names tell it from every other entry that was read with it."""

    runs: dict[int, StoredRun]  # by seed, in order
    experiment: str = ""  # the task, protocol, filler and version
    model: str = ""  # the weights, and the facts and forms that they were asked
    method: str = ""  # the label and the source
    means: dict[str, float] = field(default_factory=dict)  # of the counted runs, by column of `results_frame`
    extends_shipped: bool = False
    is_earlier_revision: bool = False  # of its method or a part, than another entry of its benchmark version has

    @cached_property
    def first(self) -> StoredRun:
        return next(iter(self.runs.values()))

    @property
    def record(self) -> Result:
        return self.first.record

    @property
    def ranked_seeds(self) -> tuple[int, ...]:
        return self.record.definition.ranked_seeds

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.ranked_seeds) and all(seed in self.runs for seed in self.ranked_seeds)

    @cached_property
    def seeds(self) -> list[int]:
        """Those that a board counts. Further seeds must not move a ranked score."""
        return list(self.ranked_seeds if self.is_complete else self.runs)

    @cached_property
    def counted(self) -> list[StoredRun]:
        return [self.runs[seed] for seed in self.seeds]

    @property
    def track(self) -> str:
        return shared_track(run.record for run in self.counted)

    def rate_factors(self, seeds: Sequence[int] = ()) -> list[float]:
        """Those that its runs were trained with. Searches on two machines may have chosen two."""
        factors = {self.runs[seed].record.settings.rate_factor for seed in seeds or self.seeds}
        return sorted(factor for factor in factors if factor is not None)

    def table(self, forms: Sequence[str], seeds: Sequence[int] = ()) -> Table:
        """The mean over the forms for each unit of an interval, a fact or a subject: [seeds, units]."""
        right, asked = self._counts(forms, seeds or self.seeds)
        table = right / asked if np.ptp(asked) == 0 else ratio_table(right, np.broadcast_to(asked, right.shape))
        strata = self._strata(self._units)
        return table if strata is None else within_strata(table, strata)

    @property
    def fitness_figures(self) -> list[str]:
        """Those of `recall`, `restraint`, `kept` and `overall` that all its runs have."""
        records = [run.record for run in self.runs.values()]
        return [name for name in FITNESS if all(getattr(each, name) is not None for each in records)]

    @property
    def further_figures(self) -> dict[str, float]:
        """The mean of each that all its runs have."""
        names = [name for name in self.first.tallies if self.has_figure(name) and name not in self.record.averaged_sets]
        figures = {name: fmean(run.tallies[name].share for run in self.counted) for name in names}
        means = filter(self.has_figure, self.record.definition.means)
        return figures | {name: fmean(run.record.figures[name] for run in self.counted) for name in means}

    def has_figure(self, figure: str) -> bool:
        runs = self.runs.values()
        return figure in self.fitness_figures or all(
            figure in {*run.tallies, *run.record.definition.means} for run in runs
        )

    def interval(self, figure: str, seeds: Sequence[int] = ()) -> Interval:
        if forms := self.record.definition.headlines.get(figure):
            return mean_interval(self.table(forms, seeds))
        return self.estimate(figure, seeds).interval()

    def estimate(self, figure: str, seeds: Sequence[int] = ()) -> Estimate:
        """Estimates `score`, a figure of fitness or a further figure."""
        seeds, definition = seeds or self.seeds, self.record.definition
        tallies = [self.runs[seed].tallies for seed in seeds]
        means = {RECALL: tuple(map(recall_part, definition.recall_sets)), RESTRAINT: definition.restraint_sets}
        if figure == OVERALL:
            parts = dict.fromkeys([definition.recall_figure, *self.fitness_figures])
            return harmonic_mean_of([self.estimate(name, seeds) for name in parts if name != OVERALL])
        if figure == "score":
            right, asked = self._counts(definition.headlines[figure], seeds)
            return self._share_by_subject([Tally(self._units, each, list(asked)) for each in right])
        if names := (means | definition.means).get(figure):
            return mean_of([self.estimate(name, seeds) for name in names if self.has_figure(name)])
        if figure == KEPT:
            return Estimate.of_share([_joined(each, definition.kept_sets) for each in tallies], KEPT)
        own = [each[figure] for each in tallies]
        return self._share_by_subject(own) if set(own[0].units) <= set(self._units) else Estimate.of_share(own, figure)

    def _share_by_subject(self, tallies: Sequence[Tally]) -> Estimate:
        estimate = Estimate.of_share(tallies, _SUBJECTS)
        strata = self._strata(estimate.pulls[_SUBJECTS].index)
        return estimate if strata is None else estimate.stratified(_SUBJECTS, strata)

    def _strata(self, subjects: Iterable[str]) -> np.ndarray | None:
        """Each one's last batch, if those can be strata. What tells batches apart is no luck of the draw."""
        if not self._last_batches:
            return None
        strata = np.array([self._last_batches.get(subject, -1) for subject in subjects])
        return strata if np.unique(strata, return_counts=True)[1].min() >= _LEAST_IN_A_BATCH else None

    @cached_property
    def _last_batches(self) -> dict[str, int]:
        """Each subject's last batch. It is empty unless the facts were taught in turns."""
        taught = [tally.units for name, tally in self.first.tallies.items() if name.startswith(BATCH_PREFIX)]
        return {subject: number for number, units in enumerate(taught) for subject in units} if len(taught) > 1 else {}

    @cached_property
    def _units(self) -> list[str]:
        return list(dict.fromkeys(self.first.subjects))

    def _counts(self, forms: Sequence[str], seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Right answers, [seeds, units], and questions, [units]."""
        marks = "".join(self.runs[seed].marks[form] for seed in seeds for form in forms).encode()
        right = (np.frombuffer(marks, np.uint8) == ord("1")).reshape(len(seeds), len(forms), -1).sum(1)
        if self.record.definition.interval_unit == "fact":
            return right, np.full(right.shape[1], len(forms))
        places = pd.factorize(np.array(self.first.subjects, object))[0]
        return np.array([np.bincount(places, each) for each in right]), len(forms) * np.bincount(places)


def _joined(tallies: dict[str, Tally], names: Sequence[str]) -> Tally:
    columns = zip(*(tallies[name] for name in names if name in tallies), strict=True)
    return Tally(*(list(chain.from_iterable(column)) for column in columns))


def read_entries(folders: Places, quiet: bool) -> list[Entry]:
    def note(text: str) -> None:
        reporter.note(text.replace("\n", " "))

    reporter = Reporter(quiet)
    return gather(read_runs(folders, note), note)


def gather(runs: Iterable[StoredRun], note: Note) -> list[Entry]:
    """Groups runs into entries. Of two runs with one id, the earlier counts."""
    alike = grouped(runs, lambda run: entry_keys(run.record))
    entries = [entry for members in alike.values() for entry in _entries_of(members, note)]
    frame = runs_frame(entries)
    means = frame[frame["counted"]].groupby(ENTRY, sort=False).mean(numeric_only=True).to_dict("index")
    for entry, (names, figures) in zip(entries, means.items(), strict=True):
        (entry.experiment, entry.model, entry.method), entry.means = names, figures
    _mark_earlier_revisions(entries)
    return entries


def _mark_earlier_revisions(entries: Sequence[Entry]) -> None:
    for same_version in grouped(entries, lambda entry: entry.record.benchmark).values():
        latest = dict(sorted(pair for entry in same_version for pair in entry.record.revisions.items()))
        for entry in same_version:
            entry.is_earlier_revision = any(number < latest[name] for name, number in entry.record.revisions.items())


def runs_frame(entries: Sequence[Entry]) -> pd.DataFrame:
    """`results_frame` of the entries' runs, with whether each is `counted`."""
    pairs = [(entry, run) for entry in entries for run in entry.runs.values()]
    copies = ["extended" if entry.extends_shipped else "" for entry, _ in pairs]
    frame = results_frame([run.record for _, run in pairs], [run.shipped for _, run in pairs], copies)
    return frame.assign(counted=pd.Series([run.record.seed in entry.seeds for entry, run in pairs], dtype=bool))


def entries_by_row(entries: Iterable[Entry]) -> dict[tuple[str, str, str], Entry]:
    """The entries under their `Board.key`."""
    return {(entry.experiment, entry.model, entry.method): entry for entry in entries}


def narrowed(entries: list[Entry], **wanted: str | int | None) -> list[Entry]:
    names: dict[str, Callable[[Entry], list[str]]] = {
        "benchmark": lambda entry: [str(entry.record.benchmark)],
        "task": lambda entry: [entry.record.task],
        "protocol": lambda entry: [entry.record.protocol],
        "model": lambda entry: [entry.model, entry.record.model],
        "method": lambda entry: [entry.method, entry.record.label],
    }
    for kind, value in wanted.items():
        if value is not None and entries:
            name = str(value)
            known = sorted({each for entry in entries for each in names[kind](entry)})
            if name not in known and kind == "benchmark" and name in ("1", "2"):
                raise UserError(f"None of these results is of version {name}. Ours are at commit 7e0b073.")
            if name not in known:
                raise unknown(kind, name, known, f"There are results for: {', '.join(known[:20])}")
            entries = [entry for entry in entries if name in names[kind](entry)]
    return entries


def _entries_of(runs: list[StoredRun], note: Note) -> list[Entry]:
    """Makes an entry of alike runs. A user's seeds never change a shipped one, but make a second, local one."""
    kept: dict[int, StoredRun] = {}
    for run in runs:
        first = kept.setdefault(run.record.seed, run)
        differs = any(run.marks[form] != first.marks[form] for form in run.marks.keys() & first.marks.keys())
        if differs or run.record.retention != first.record.retention:
            note(f"Not counted: {run.file} is the same run as {first.file}, with other results.")
    kept = dict(sorted(kept.items()))
    shipped = Entry({seed: run for seed, run in kept.items() if run.shipped})
    if len(shipped.runs) in (0, len(kept)):
        return [Entry(kept)]
    if not shipped.is_complete:
        return [shipped, Entry({seed: replace(run, shipped=False) for seed, run in kept.items()}, extends_shipped=True)]
    for run in kept.values():
        if not run.shipped:
            note(f"Not counted: {run.file} would change a shipped entry. Name its folder to see it alone.")
    return [shipped]
