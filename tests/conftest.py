"""Tiny random models of each family, with tokenizers trained here, so that no test needs a hub."""

import os

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each subprocess would compile factbench again
os.environ["OMP_NUM_THREADS"] = "1"  # tiny models only lose time to threads

import gc
import json
import shutil
from functools import cache

import pytest
from tiny import FAMILIES, make_chat_model, save_tiny_model

import factbench


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has a working folder and a cache of its own."""
    monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def frozen_imports():
    """Each run collects garbage, which need not walk torch and transformers every time."""
    gc.collect()
    gc.freeze()


_SHARED_NOTES = {}


@pytest.fixture
def shared_replies(monkeypatch):
    """Asking is half of a tiny run. Tests that are about something else share what the same weights replied."""
    from factbench.support.cache import Cache

    recall, remember = Cache.recall, Cache.remember

    def recall_shared(self, key):
        return json.loads(_SHARED_NOTES[key]) if key in _SHARED_NOTES else recall(self, key)

    def remember_shared(self, key, value):
        if key.startswith(("replies-", "loss-", "probabilities-", "trials-")):
            _SHARED_NOTES[key] = json.dumps(value)
        remember(self, key, value)

    monkeypatch.setattr(Cache, "recall", recall_shared)
    monkeypatch.setattr(Cache, "remember", remember_shared)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny(family, **config) gives the folder of a model."""

    @cache
    def folder(family="gpt_neox", **config):
        return save_tiny_model(tmp_path_factory.mktemp("model") / f"tiny-{family}", family, **config)

    return folder


@pytest.fixture
def chat_model(tiny, tmp_path):
    return make_chat_model(shutil.copytree(tiny("qwen2"), tmp_path / "chatty"))


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def run(tiny):
    """run(method, ...) gives the record of one smoke run on a tiny model."""

    def evaluate(method="statement_only", model=None, **options):
        options = {"protocol": "smoke", "quiet": True, "device": "cpu"} | options
        (result,) = factbench.evaluate(method, model or tiny(), **options)
        return result

    return evaluate


@pytest.fixture
def plan(tiny):
    """plan(method, **settings) gives a smoke run that is worked out and has not started."""
    import torch

    from factbench.run.request import make_request
    from factbench.run.setup import make_setup

    def make(method, family="gpt_neox", task=None, facts=None, **settings):
        request = make_request(method, make_setup(tiny(family), task, "smoke", facts=facts), [0], settings)
        return request.experiment(torch.device("cpu")).plan(*request.recipes(), 0)

    return make


@pytest.fixture
def cli(capsys, monkeypatch):
    """cli(*arguments) runs the command in this process, and gives its exit code, stdout and stderr."""
    from factbench.cli import main

    def invoke(*arguments):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["factbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return invoke


@pytest.fixture
def updates(monkeypatch):
    """A list that gains the index of each training update."""
    from factbench.training.trainer import Trainer

    done, update = [], Trainer.update

    def counted(self, batch, index):
        done.append(index)
        return update(self, batch, index)

    monkeypatch.setattr(Trainer, "update", counted)
    return done


@pytest.fixture
def taught(monkeypatch):
    """The text of each line that is trained on."""
    from factbench.training.trainer import Trainer

    lines, update = set(), Trainer.update

    def noting(self, batch, index):
        lines.update(placed.line.text for placed in batch.lines)
        return update(self, batch, index)

    monkeypatch.setattr(Trainer, "update", noting)
    return lines
