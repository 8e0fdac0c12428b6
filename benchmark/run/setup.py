"""What a run is about, whatever its method: the model, the task and the questions. It imports no torch."""

from dataclasses import dataclass
from pathlib import Path

from factbench.model.source import ModelSource, find_model
from factbench.plugins.loading import Plugin
from factbench.plugins.task_registry import TaskSource, find_task
from factbench.records.lineage import saved_record
from factbench.records.result import Result
from factbench.records.saved_folder import missing_record
from factbench.spec.presets import standard_protocol
from factbench.spec.protocol import Protocol
from factbench.spec.version import check_version
from factbench.tasks.own.form_file import FormFile, read_forms


@dataclass(frozen=True)
class Setup:
    model: ModelSource
    task: TaskSource
    protocol: str
    filler: Path | None
    forms: FormFile | None = None
    chat: bool | None = None  # with None, the model and the task decide
    questions: Plugin | None = None
    saved: Result | None = None  # the model's record, if factbench saved it
    base: ModelSource | None = None  # what the model started from, if it was trained elsewhere

    @property
    def parent(self) -> Result | None:
        """That record, if the model is now taught a further batch of a user's facts."""
        return self.saved if self.task.own else None

    @property
    def notes(self) -> list[str]:
        """How the user's files were understood."""
        notes = [note for file in (self.task.own, self.forms, self.model) if file for note in file.notes]
        if self.task.own and self.model.folder and (problem := missing_record(self.model.folder)):
            notes.append(f"Warning: {problem}. Without it, what the model was taught is neither kept nor checked.")
        return notes

    @property
    def standard_protocol(self) -> Protocol:
        return standard_protocol(self.protocol, self.task.name)


def make_setup(
    model: str | Path,
    task: str | Path | None = None,
    protocol: str = "quick",
    *,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    forms: str | Path | None = None,
    questions: str | Path | None = None,
    filler: str | Path | None = None,
    chat: bool | None = None,
    benchmark: int | None = None,
    base: str | Path | None = None,
) -> Setup:
    check_version(benchmark)
    standard_protocol(protocol)
    origin = None if base is None else find_model(str(base))
    source = find_model(str(model), origin)
    saved = None if origin else saved_record(source.folder)
    return Setup(
        model=source,
        task=find_task(task, facts, documents, saved),
        protocol=protocol,
        filler=None if filler is None else Path(filler),
        forms=None if forms is None else read_forms(Path(forms)),
        chat=chat,
        questions=None if questions is None else Plugin.from_path(str(questions), "question"),
        saved=saved,
        base=origin,
    )
