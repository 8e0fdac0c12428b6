"""`--lm-eval`: what teaching the facts costs a model on other tasks."""

import copy
import io
import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stderr
from pathlib import Path
from typing import Any

import lm_eval
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from factbench.model.language_model import LanguageModel
from factbench.model.pretrained import Pretrained
from factbench.records.fields import Ability, Change
from factbench.support.errors import UserError, first_line, unknown

_BATCH_SIZE = 8

Scores = dict[str, tuple[int | None, dict[str, float]]]  # for each task: its examples, and its metrics


class Abilities:
    """Making one loads the tasks' data, so that a wrong name or a missing data set shows before any training."""

    def __init__(self, tasks: Sequence[str | Path], limit: int | None, base: Pretrained, quiet: bool) -> None:
        logging.getLogger("lm_eval.models").setLevel(logging.ERROR)  # it warns of any model that is already loaded
        self._limit, self._base, self._quiet = limit, base, quiet
        self._before: Scores | None = None
        given = list(dict.fromkeys(map(str, tasks)))
        # A plain name is a task's even if a folder has it too; write ./name for the folder.
        paths = [each for each in given if Path(each).name != each or each.endswith((".yaml", ".yml"))]
        if missing := [each for each in paths if not Path(each).exists()]:
            raise UserError(f"There is no lm-eval task file or folder {missing[0]}.")
        names = [each for each in given if each not in paths]
        folders = [each for each in paths if Path(each).is_dir()]
        self._manager = TaskManager(include_path=list(folders), include_defaults=bool(names))
        if missing := [name for name in names if name not in self._manager.all_tasks]:
            advice = "Give a name from `lm_eval ls tasks`, a task's .yaml file, or a folder of them as ./FOLDER"
            raise unknown("lm-eval task", missing[0], self._manager.all_tasks, advice)
        self._tasks = [each for each in given if each not in folders]
        for folder in folders:
            if not (own := TaskManager(include_path=folder, include_defaults=False).all_subtasks):
                raise UserError(f"The folder {folder} holds no lm-eval task. Each is a .yaml file with a key `task`.")
            self._tasks += [name for name in own if name not in self._tasks]
        try:
            self._manager.load(self._tasks)
        except Exception as error:  # a task is anyone's code, and its data anywhere
            raise UserError(f"lm-eval cannot load {', '.join(given)}: {first_line(error)}") from error

    def score(self, lm: LanguageModel) -> Scores:
        lm.use_plain_generation()
        with redirect_stderr(io.StringIO()) if self._quiet else nullcontext():
            try:
                # A copy, since lm-eval gives the tokenizer a pad token.
                model = HFLM(lm.model, tokenizer=copy.deepcopy(lm.encoder.tokenizer), batch_size=_BATCH_SIZE)
                report = lm_eval.simple_evaluate(
                    model,
                    tasks=self._tasks,
                    task_manager=self._manager,
                    limit=self._limit,
                    bootstrap_iters=0,
                    log_samples=False,
                )
            except Exception as error:
                raise UserError(f"lm-eval failed: {type(error).__name__}: {first_line(error)}") from error
        return {
            task: (report["n-samples"].get(task, {}).get("effective"), metrics)
            for task, results in report["results"].items()
            if (metrics := _metrics(results))
        }

    def score_base(self) -> Scores:
        """Scores the base model once for each command. It is not cached, since a task's files may change."""
        if self._before is None:
            self._before = self.score(self._base.load())
        return self._before

    def changes(self, lm: LanguageModel) -> dict[str, Ability]:
        abilities = {}
        for task, (examples, after) in self.score(lm).items():
            _, earlier = self.score_base().get(task, (None, {}))
            pairs = {name: (earlier[name], value) for name, value in after.items() if name in earlier}
            metrics = {name: Change(before=old, after=new, change=new - old) for name, (old, new) in pairs.items()}
            abilities[task] = Ability(examples=examples, metrics=metrics)
        return abilities


def _metrics(results: dict[str, Any]) -> dict[str, float]:
    """lm-eval names each `metric,filter`."""
    return {
        name.removesuffix(",none"): float(value)
        for name, value in results.items()
        if "," in name and "_stderr," not in name and isinstance(value, int | float) and math.isfinite(value)
    }
