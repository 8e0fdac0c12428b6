"""Whether an entry leaves its model fit to use, as `factbench show` judges it."""

from factbench.records.store import read_result
from factbench.records.verdict import judge_fitness
from factbench.tasks.batches import BY_BATCH

from .entries import Entry


def judged(entry: Entry) -> tuple[bool | None, list[str]]:
    if entry.record.is_reference_row:
        return None, ["a reference is not a method to use"]
    if not entry.record.definition.fitness_figures:
        return None, ["its version of the benchmark measured recall alone"]
    records = [run.record for run in entry.counted]
    # These have lost their replies, without which the judge sees no forgetting and no batches. Reading them is slow.
    if any(record.kept is not None or BY_BATCH.name in record.question_sets for record in records):
        records = [read_result(run.file) for run in entry.counted]
    return judge_fitness(records)
