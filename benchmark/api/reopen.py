"""Rebuilding a run's facts and model from its record or its saved folder."""

import tempfile
from pathlib import Path

import torch

from factbench.leaderboard.commands import Paths
from factbench.model.language_model import LanguageModel
from factbench.model.pretrained import load_model
from factbench.plugins.task_registry import has_facts_of
from factbench.records.result import Result
from factbench.run.experiment import Experiment
from factbench.run.setup import make_setup
from factbench.spec.protocol import Execution, Protocol
from factbench.spec.question_sets import FORMS
from factbench.support.cache import Cache
from factbench.support.errors import UserError
from factbench.training.phases import load_final_weights

from .rerun import check_rerunnable, train_again


def experiment_of(result: Result, paths: Paths, device: torch.device) -> Experiment:
    model, facts = str(paths.model), paths.facts or result.settings.facts_file
    if facts and not Path(facts).is_file():
        raise UserError(f"The run's facts were in a file called {facts}. Say where that is with --facts.")
    task = None if facts else str(paths.task or result.task)
    setup = make_setup(
        model, task, result.protocol, facts=facts, documents=paths.documents or result.settings.documents, chat=False
    )
    # A probe trains nothing, so it has no use for the filler.
    protocol = Protocol.from_record(result.settings.protocol | {"corpus": "bundled"})
    experiment = Experiment(setup, protocol, Execution(), device)
    if not has_facts_of(result, experiment.task, experiment.world):
        raise UserError(f"The task and the tokenizer of {model} give other facts than the run had.")
    return experiment


def trained_model(experiment: Experiment, result: Result, file: Path, cache: Cache, paths: Paths) -> LanguageModel:
    """The run's final model, from the cache or else trained again."""
    lm = experiment.base.load()
    if lm.weights_hash() != result.inputs.weights:
        raise UserError(f"{paths.model} does not have the weights that the run started from. Name those with --model.")
    if result.reference:
        return lm
    if load_final_weights(lm, cache, result.training_id, result.environment.arithmetic or "fp32"):
        return lm
    del lm
    check_rerunnable(result)
    cache.reporter.note("The run's weights are not in the cache, so its stored source trains them again.")
    with tempfile.TemporaryDirectory() as scratch:
        more = ["--device", str(experiment.base.device), "--save-model", str(Path(scratch, "model"))]
        # Only its weights are wanted, so the file of `--questions` need not be at hand.
        plain = result.model_copy(update={"settings": result.settings.model_copy(update={"questions_file": None})})
        (again,) = train_again(plain, file.parent, [result.seed], paths, more, cache.folder, quiet=False)
        if again.training_id != result.training_id:
            raise UserError("That was another run than the record's. Check --filler, --task and --model.")
        if again.rows(FORMS) != result.rows(FORMS):
            cache.reporter.note("They answer otherwise than the record.")
        return load_model(Path(scratch, "model"), experiment.base.encoder, experiment.base.device)
