"""The figures that Jang, Kim and Lee report (arXiv 2610.03251). They are never mixed with measured ones."""

import csv
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from factbench.records.result import Result
from factbench.tasks.forms import TEST_FORMS

CITATION = "Jang, Kim and Lee (arXiv 2610.03251)"
PAPER_TITLE = "Learning a Fact Is Not Learning How to Retrieve It"
PAPER_URL = "https://arxiv.org/abs/2610.03251"
PAPER_FORMS = tuple(form.name for form in TEST_FORMS)


@dataclass(frozen=True)
class Reported:
    task: str
    model: str
    method: str  # with any changed fields, like `Result.label`
    percent: dict[str, float] = field(default_factory=dict)  # `exact`, by form
    seeds: dict[str, int] = field(default_factory=dict)

    @property
    def caveat(self) -> str:
        return "2,400 updates in stage two, twice the budget" if "lora" in self.method else ""


@cache
def all_reported() -> dict[tuple[str, str, str], Reported]:
    """The paper's figures by task, model and method."""
    found: dict[tuple[str, str, str], Reported] = {}
    with Path(__file__).with_name("reported.csv").open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream):
            key = row["task"], row["model"], row["method"]
            entry = found.setdefault(key, Reported(*key))
            entry.percent[row["form"]] = float(row["exact_percent"])
            entry.seeds[row["form"]] = int(row["seeds"])
    return found


def reported_for(result: Result) -> Reported | None:
    if result.checkpoint.hub_id is None:  # a folder may have any name
        return None
    label = " ".join(word for word in result.label.split() if not word.startswith("precision="))
    return all_reported().get((result.task, result.model, label))
