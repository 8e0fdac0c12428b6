"""Training on several processes, for real: FSDP2 over gloo, on loopback. Each launch costs many seconds."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch
import torch.distributed as dist
from tiny import RATES, load_lm
from torch.nn.utils import parameters_to_vector

import factbench
from factbench import Method, UserError
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.spec.protocol import Execution
from factbench.support.cache import Cache
from factbench.support.progress import Reporter
from factbench.training.phases import Training
from factbench.training.precision import Numerics
from factbench.training.process_group import ONE_PROCESS, ShardedGroup

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
SETTINGS = RATES | {"precision": "fp32", "stage_one_updates": 2, "scored_facts": 2}

READS = """
import torch
from factbench import Method

class Reads(Method):
    shardable = True

    def optimizer(self, stage):  # which shows a gradient of the wrong size, as AdamW would not
        return torch.optim.SGD(stage.model.parameters(), lr=0.05)

    def edit_batch(self, batch, stage):
        state = stage.context_states([batch.lines[0].line.prompt], 0)[0]
        batch.shift(batch.lines[-1], 0, state)
        if stage.update % 2:  # one process is left with no target
            batch.weights[1:] = 0
"""
DIES_ONCE = """
import os, signal
from pathlib import Path
from factbench import Method

class Dies(Method):
    shardable = True

    def edit_batch(self, batch, stage):
        if rank := os.environ.get("RANK"):
            import factbench.training.phase_trainer

            factbench.training.phase_trainer.CHECKPOINT_SECONDS = 0
            Path(f"pid{rank}").write_text(str(os.getpid()))
            if rank == "1" and stage.update == 2 and Path("armed").exists():
                Path("armed").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
"""
# Stand-ins for Slurm's commands: the queue runs its one job, and srun starts a task on each of two nodes.
SLURM = {
    "sbatch": 'for script; do :; done; cp "$script" job.sh; echo "Submitted batch job 1"',
    "squeue": "SLURM_JOB_ID=1 SLURM_NTASKS=2 SLURM_JOB_NUM_NODES=2 SLURM_JOB_NODELIST=127.0.0.1 sh job.sh > log 2>&1",
    "srun": 'shift 6; for task in 0 1; do SLURM_PROCID=$task SLURM_NODEID=$task SLURM_LOCALID=0 "$@" & done; wait',
    "sacct": "",
}


def error(found, expected, base):
    """Against the size of what training changed."""
    found, expected, base = (parameters_to_vector(lm.model.parameters()).detach() for lm in (found, expected, base))
    return float((found - expected).norm() / (expected - base).norm())


def replies(result):
    return [row.reply for row in result.rows("forms") + result.rows("unseen_forms")]


@pytest.mark.slow
def test_two_processes_give_the_weights_replies_and_record_of_one(tiny, monkeypatch, tmp_path):
    Path("reads.py").write_text(READS)
    methods = ["reads.py", "residual_shift+lora_plus", "kl_replay+mlps+whitening+trimming", "subject_anchor"]
    model = tiny("qwen2", intermediate_size=63)  # its embeddings are tied, and its shards uneven
    settings = SETTINGS | {"train_embeddings": True, "micro_batch": 3, "clip_norm": 1000.0, "curve_every": 3}
    results = {}
    for count in (1, 2):
        monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / f"cache{count}"))
        options = {"out": f"out{count}", "save_model": f"saved{count}", "processes": count}
        results[count] = factbench.evaluate(
            methods, model, protocol="smoke", settings=settings, device="cpu", **options
        )
    assert len(list(Path("out2").glob("*.json"))) == len(methods)
    monkeypatch.setattr("factbench.run.launcher.start_processes", None)  # a finished run needs none
    again = factbench.evaluate(methods, model, protocol="smoke", settings=settings, **options | {"save_model": None})
    assert again == results[2]
    for one, two in zip(results[1], results[2], strict=True):
        alone, shared = (load_lm(Path(f"saved{count}", f"{one.method}-seed0")) for count in (1, 2))
        assert error(shared, alone, load_lm(model)) < 1e-3
        assert (one.id, one.cost.tokens, one.track, replies(one)) == (two.id, two.cost.tokens, two.track, replies(two))
        assert one.diagnostics.curve == two.diagnostics.curve != []
        assert two.settings.execution == one.settings.execution | {"processes": 2}


@pytest.mark.slow
def test_a_killed_process_ends_the_run_which_goes_on_across_two_nodes(cli, run, tiny, monkeypatch, tmp_path):
    Path("dies.py").write_text(DIES_ONCE)
    Path("armed").touch()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    model = tiny("llama")  # GPT-NeoX has biases whose gradient is only rounding, which AdamW would magnify
    arguments = ["--model", model, *"--method dies.py --protocol smoke --processes 2".split()]
    arguments += [f"--set={key}={value}" for key, value in SETTINGS.items()]
    command = [sys.executable, "-m", "factbench", "eval", *arguments, "--device", "cpu"]
    ended = subprocess.run(command, capture_output=True, text=True)
    *_, before, cause, advice = ended.stderr.splitlines()
    assert (ended.returncode, ended.stdout, before) == (2, "", "dies, seed 0")
    assert "Process 2 of 2 was killed by signal 9" in cause and "same command" in advice
    assert not list(Path().glob("results/*.json"))
    assert not any(psutil.pid_exists(int(Path(f"pid{rank}").read_text())) for rank in (0, 1))

    Path("bin").mkdir()
    for name, text in SLURM.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{text}\n")
        Path("bin", name).chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("MASTER_PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("factbench.run.slurm.POLL_SECONDS", 0)
    assert cli("sweep", *arguments, "--sbatch", "nodes=2")[0] == 0
    assert all(option in Path("job.sh").read_text() for option in ("--nodes=2", "--ntasks-per-node=1"))
    assert Path("log").read_text().count("Going on with stage two from update 2") == 1

    resumed = run("dies.py", model, settings=SETTINGS, save_model="resumed")
    monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / "another"))
    unbroken = run("dies.py", model, settings=SETTINGS, save_model="unbroken", out="alone")
    assert resumed.settings.execution["processes"] == 2 and replies(resumed) == replies(unbroken)
    assert error(load_lm("resumed"), load_lm("unbroken"), load_lm(model)) < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval --method five_form+memit --processes 2", "memit cannot be sharded"),
        ("eval --method lora --processes 0", "from 1 on"),
        ("eval --method lora --processes 2 --device cuda:1", "CUDA_VISIBLE_DEVICES"),
        ("eval --method lora --processes 999 --device cuda", "a GPU of its own"),
        ("sweep --method lora --processes 2 --device cpu,cpu", "cuda or cpu"),
    ],
)
def test_a_mistake_is_refused_before_any_process_starts(cli, tiny, monkeypatch, arguments, message):
    monkeypatch.setattr("factbench.run.launcher.start_processes", None)
    code, out, err = cli(*arguments.split(), "--model", tiny(), "--protocol", "smoke")
    assert (code, out) == (2, "") and message in err and len(err.splitlines()) <= 2


def test_under_torchrun_the_count_must_be_the_launchers(run, monkeypatch, capsys):
    monkeypatch.setenv("WORLD_SIZE", "8")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(UserError, match="Give --processes 8"):
        run(processes=4)
    run("untrained", quiet=False)  # a program may give each process runs of its own
    assert "works alone" in capsys.readouterr().err


def is_refused(method, model):
    try:
        make_request(method, make_setup(model)).recipes()[0].check_shardable()
    except UserError:
        return True
    return False


def test_of_the_shipped_methods_only_the_editors_are_refused(tiny):
    names = {each["name"] for each in factbench.catalog("methods")["methods"]}
    assert {name for name in names if is_refused(name, tiny())} == names & {
        "memit",
        "alpha_edit",
        "crisp_edit",
    }


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        ("class Own(Method):\n def stage_two_lines(self, stage): pass", False),
        ("class Own(Method):\n def loss(self, predictions, stage): pass", True),
        ("class Own(Method):\n shardable = True\n def loss(self, predictions, stage): pass", False),
        ("class Own(Method):\n shardable = False", True),
        ("class Own(Lora):\n def options(self): return {}", False),
        ("class Own(Lora):\n def optimizer(self, stage): pass", True),
        ("class Own(Method):\n shardable = True\n def replace_stage_two(self, stage): pass", True),
    ],
)
def test_a_hook_that_sees_weights_is_sharded_only_if_its_class_says_that_it_can_be(tiny, code, refused):
    Path("own.py").write_text(f"from factbench import Method\nfrom factbench.methods.lora import Lora\n{code}")
    assert is_refused("own.py", tiny()) == refused


class KeepsWeight(Method):
    shardable = True

    @contextmanager
    def around_stage_two(self, stage):
        stage.memory(self)["weight"] = stage.down_projection(0).weight
        yield

    def edit_batch(self, batch, stage):
        if stage.memory(self)["weight"].grad is not None:
            batch.weights *= 2


class KeepsView(Method):
    shardable = True

    @contextmanager
    def around_stage_two(self, stage):
        stage.memory(self)["view"] = stage.down_projection(0).weight.data
        yield


class MasksGradient(Method):
    shardable = True

    @contextmanager
    def around_stage_two(self, stage):
        stage.down_projection(0).weight.register_hook(torch.sign)
        yield


class Unfreezes(Method):
    shardable = True

    @contextmanager
    def around_stage_two(self, stage):
        stage.blocks[0].requires_grad_(False)
        yield

    def optimizer(self, stage):
        stage.blocks[0].requires_grad_(True)
        return stage.adamw()


@pytest.fixture
def trained(plan, monkeypatch, tmp_path):
    """trained(method, is_sharded) gives the model after stage two. A group of one shards it like any other."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    dist.init_process_group("gloo", f"file://{tmp_path / 'rendezvous'}", world_size=1, rank=0)

    def train(method, is_sharded, family="gpt_neox", arithmetic="fp32", **execution):
        made = plan(method, family, stage_one_updates=0, stage_two_rate=1e-3)
        group = ShardedGroup(torch.device("cpu"), 1) if is_sharded else ONE_PROCESS
        cache = Cache(Reporter(True))
        return Training(
            made, Execution(**execution), Numerics(arithmetic), "id", cache, None, True, group=group
        ).model_after(made.phases)

    yield train
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("method", "family", "options"),
    [
        ("residual_shift", "llama", {"arithmetic": "bf16", "gradient_checkpointing": True}),
        ("subject_anchor+dora", "qwen3", {}),
        ("pair_anchor", "llama", {}),
        ("one_layer", "gpt2", {}),
        ("pissa", "gpt_neox", {}),
    ],
)
def test_sharding_and_gathering_change_no_methods_training(trained, tiny, method, family, options, monkeypatch):
    monkeypatch.setattr(
        "factbench.model.language_model.LanguageModel.has_plain_head", lambda self: False
    )  # as if sharded
    plain, sharded = (trained(method, is_sharded, family, **options) for is_sharded in (False, True))
    assert error(sharded, plain, load_lm(tiny(family))) < (0.02 if options else 1e-3)


@pytest.mark.parametrize("method", [KeepsWeight(), KeepsView(), MasksGradient(), Unfreezes()])
def test_what_sharding_would_silently_skip_stops_the_run(trained, method):
    with pytest.raises(UserError, match="cannot be sharded"):
        trained(method, is_sharded=True)
