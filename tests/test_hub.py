"""Fetching a model, from a stand-in for the hub."""

import hashlib
import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

import huggingface_hub
import pytest
from tiny import load_lm, save_tiny_model

import factbench
from factbench.run.jobs import JobOutcome

MODEL = "someone/model"


@pytest.fixture
def hub(tmp_path, monkeypatch, tiny):
    """A branch is a folder in `hub.branches`, and its commit is its name backwards."""
    hub = SimpleNamespace(branches=tmp_path / "hub", fetched=[], cut=None)
    shutil.copytree(tiny(), hub.branches / "main")

    def branch(revision):
        return hub.branches / (revision if (hub.branches / revision).is_dir() else revision[::-1])

    def download(name, revision, allow_patterns, ignore_patterns):
        source = branch(revision or "main")
        (snapshot := tmp_path / "snapshots" / source.name[::-1]).mkdir(parents=True, exist_ok=True)
        for file in source.iterdir():
            if any(fnmatch(file.name, each) for each in allow_patterns) and not (snapshot / file.name).exists():
                if hub.cut and file.suffix == ".safetensors":
                    raise hub.cut
                hub.fetched.append(file.name)
                shutil.copy(file, snapshot)
        return snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda name, file, revision: branch(revision) / file)
    monkeypatch.setattr(
        huggingface_hub,
        "get_hf_file_metadata",
        lambda file: SimpleNamespace(etag=hashlib.sha256(file.read_bytes()).hexdigest()),
    )
    return hub


@pytest.mark.parametrize("is_sharded", [False, True])
def test_one_copy_of_the_weights_is_fetched(hub, run, is_sharded):
    main = hub.branches / "main"
    lm = load_lm(main)
    (main / "model.safetensors").rename(main / "consolidated.safetensors")
    lm.model.save_pretrained(main, max_shard_size="50KB" if is_sharded else "1GB")
    (main / "pytorch_model.bin").write_text("another copy")
    assert run("untrained", MODEL).inputs.weights == lm.weights_hash()
    weights = {name for name in hub.fetched if name.endswith((".safetensors", ".bin"))}
    assert weights == {file.name for file in main.glob("model*.safetensors")} and (len(weights) > 1) == is_sharded


def test_a_cut_download_is_a_short_message(hub, cli):
    hub.cut = type("RemoteProtocolError", (Exception,), {})("peer closed connection")
    code, _, err = cli("eval", "--method", "untrained", "--model", MODEL, "--protocol", "smoke")
    assert code == 2 and "RemoteProtocolError" in err and err.partition("error: ")[2].count("\n") == 2


@pytest.mark.parametrize("seed", [0, 1])
def test_a_revision_with_the_weights_of_main_gets_a_warning(hub, run, capsys, seed):
    save_tiny_model(hub.branches / "step1000", "gpt_neox", seed)
    run("untrained", f"{MODEL}@step1000", quiet=False)
    assert ("has the weights of the main branch" in capsys.readouterr().err) == (seed == 0)


def test_a_sweep_has_the_weights_before_it_launches_a_job(hub, monkeypatch):
    def launch(groups):
        assert "model.safetensors" in hub.fetched
        return [(job, JobOutcome(error="no network")) for group in groups for job in group]

    monkeypatch.setitem(factbench.sweep.__globals__, "_launcher", lambda *arguments: launch)
    (failure,) = factbench.sweep(["lora"], [MODEL], protocol="smoke", slurm={}, quiet=True).failures
    assert failure.error == "no network"
