"""What a run holds in memory and in the cache, and its estimate. tests/speed/memory.py measures real peaks."""

import sys
import weakref
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import torch
from tiny import RATES, load_lm, make_tokenizer, method_hooks
from transformers import AutoConfig

from factbench import MemoryNeeds, Method, UserError, read_result
from factbench.forward.prediction import predict
from factbench.leaderboard.folders import SHIPPED
from factbench.methods.lora import Lora
from factbench.model import pretrained
from factbench.run.estimates import check_memory, estimate_memory, footprints
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.spec.protocol import Execution
from factbench.spec.version import VERSION
from factbench.support.cache import Cache
from factbench.support.progress import Reporter
from factbench.training.arithmetic import Arithmetic
from factbench.training.cached_tensors import load_entry, save_entry
from factbench.training.memory import Footprint, needed_memory
from factbench.training.phases import Training
from factbench.training.precision import Numerics, Reference, trial_batch
from factbench.training.trainer import Trainer

FROM_THE_BASE = RATES | {"stage_one_updates": 0}
QWEN_7B = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "tie_word_embeddings": False,
}
PYTHIA_410M = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "vocab_size": 50304,
}
ENTERED = []


@dataclass(frozen=True)
class Halving(Lora):
    @contextmanager
    def around_stage_two(self, stage):
        with super().around_stage_two(stage):
            yield
        stage.down_projection(0).weight.data *= 0.5


class LastBlock(Method):
    adapter = True

    @contextmanager
    def around_stage_two(self, stage):
        ENTERED.append(stage.model.device.type)
        stage.model.requires_grad_(False)
        stage.blocks[-1].requires_grad_(True)
        yield


class DeclaredLastBlock(LastBlock):
    def memory_needs(self, stage):
        trained = sum(weight.numel() for weight in stage.blocks[-1].parameters())
        return MemoryNeeds(trained=trained, first_block=len(stage.blocks) - 1)


class Afterwards(Method):
    @contextmanager
    def around_stage_two(self, stage):
        ENTERED[:] = [None]
        yield
        ENTERED.append("trained")


def final_entry(tmp_path):
    (file,) = tmp_path.glob("cache/weights/final-*")
    return file.stem, load_entry(Cache(Reporter(True)), file.stem)


def trained_model(plan):
    """With no test after it."""
    return Training(plan, Execution(), Numerics(), "id", Cache(Reporter(True)), None).model_after(plan.phases)


def described(folder, family, **shape):
    AutoConfig.for_model(family, **shape).save_pretrained(folder)
    make_tokenizer("bpe").save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "method", ["statement_only", "residual_shift+dora", "prompt_distillation", "one_layer", "crisp_edit"]
)
def test_the_estimate_counts_the_weights_that_are_then_trained(plan, monkeypatch, method):
    held, update = {}, Trainer.update

    def counting(self, batch, index):
        held[self] = sum(each.numel() for group in self.optimizer.param_groups for each in group["params"])
        return update(self, batch, index)

    monkeypatch.setattr(Trainer, "update", counting)
    made = plan(method, stage_one_updates=1)
    trained_model(made)
    assert [phase.trained for phase in footprints(made)] == list(held.values())


def test_qwen_7b_fits_40_gb_under_an_adapter_and_not_80_without(tmp_path):
    methods = ["lora", "subject_anchor+lora", "five_form+lora"]
    request = make_request(methods, make_setup(described(tmp_path / "qwen", "qwen2", **QWEN_7B), "profiles"))
    experiment = request.experiment(torch.device("cpu"))
    assert experiment.base.skeleton.num_parameters() == 7_615_616_512
    plans = [experiment.plan(each, 0) for each in request.recipes()]
    needs = [estimate_memory(each, experiment.execution, "cuda") / 1e9 for each in plans]
    assert all(33 < each < 40 for each in needs[:2]) and needs[2] > 109


def test_the_estimate_is_near_the_peaks_of_the_shipped_runs_on_a_cpu(tmp_path):
    model = described(tmp_path / "pythia", "gpt_neox", **PYTHIA_410M)
    # Its tokenizer is too small for `capitals`, which has the same stages and updates.
    request = make_request(["statement_only", "five_form", "pair_anchor"], make_setup(model, "natural"))
    experiment = request.experiment(torch.device("cpu"))
    for recipe in request.recipes():
        runs = map(read_result, SHIPPED.glob(f"{recipe.name}--pythia-410m--*"))
        peaks = [run.cost.peak_memory_bytes for run in runs if (run.benchmark, run.task) == (VERSION, "capitals")]
        estimate = estimate_memory(experiment.plan(recipe, 0), experiment.execution, "cpu")
        assert len(peaks) == 5 and peaks == pytest.approx([estimate] * 5, rel=0.1)


def test_freed_memory_goes_back_before_a_method_works_on_the_trained_model(plan, monkeypatch, updates):
    monkeypatch.setattr("factbench.hardware.heap._trim", lambda: ENTERED.append(len(updates)))
    trained_model(plan(Afterwards(), **FROM_THE_BASE))
    assert ENTERED[ENTERED.index("trained") - 1] == len(updates) == 4


def test_an_own_method_is_estimated_from_what_it_declares_and_never_entered(run, monkeypatch, tmp_path):
    ENTERED.clear()
    monkeypatch.setenv("FACTBENCH_MEMORY_GB", "50")
    qwen = described(tmp_path / "qwen", "qwen2", **QWEN_7B)
    with pytest.raises(UserError, match=r"needs about 1\d\d\.\d GB.*\n.*declare its memory_needs"):
        run(LastBlock(), qwen, settings=FROM_THE_BASE)
    monkeypatch.setenv("FACTBENCH_MEMORY_GB", "1")
    with pytest.raises(UserError, match=r"needs about 3\d\.\d GB.*FACTBENCH_MEMORY_GB"):
        run(DeclaredLastBlock(), qwen, settings=FROM_THE_BASE)
    assert not ENTERED


def test_the_estimate_can_be_overridden(run, plan, monkeypatch):
    monkeypatch.setattr("factbench.run.estimates.needed_memory", lambda *_: 10**15)
    with pytest.raises(UserError, match=r"GB is free.*\n.*test alone"):
        run("untrained")
    monkeypatch.setattr("factbench.run.estimates.needed_memory", lambda *given: 10**15 if given[3] else 1)
    with pytest.raises(UserError, match="Stage one trains every weight"):
        check_memory([plan("lora")], Execution())
    monkeypatch.setenv("FACTBENCH_MEMORY_GB", "lots")
    with pytest.raises(UserError, match="number of gigabytes"):
        run("untrained")
    monkeypatch.setenv("FACTBENCH_MEMORY_GB", "inf")
    assert check_memory([plan("lora")], Execution()) == 10**15


@pytest.mark.parametrize("method", ["subject_anchor+lora", "prompt_distillation"])
def test_under_an_adapter_one_copy_of_the_weights_is_in_memory_at_a_time(run, plan, monkeypatch, method):
    storages, counts = [], []

    class Watched(pretrained.LanguageModel):
        def __init__(self, model, encoder):
            super().__init__(model, encoder)
            storages.append(weakref.ref(self.linear_layers.others[0].weight.untyped_storage()))
            counts.append(len({storage.data_ptr() for each in storages if (storage := each()) is not None}))

    monkeypatch.setattr(pretrained, "LanguageModel", Watched)
    run(method, settings=FROM_THE_BASE | {"stage_two_updates": 8, "precision": "bf16"})
    assert len(counts) > 4 and set(counts) == {1}
    trained_model(plan("subject_anchor", **FROM_THE_BASE))
    assert max(counts) == 2  # full training does need the second


@pytest.mark.parametrize("method", ["lora", "pissa", "one_layer", "statement_only"])
def test_a_base_pass_gives_the_base_models_losses_whatever_the_method_did(plan, monkeypatch, method):
    made = plan(method, "qwen2")
    plain, lm = made.base.load(), made.base.load()
    batch = trial_batch(lm).rows(0, 1)
    expected, found = predict(plain, batch)[0].losses.detach(), []
    loads, load = [], made.base.load
    monkeypatch.setattr(made.base, "load", lambda: loads.append(1) or load())

    def train(optimizer):
        found.append(made.stage.predict(batch, base=True).losses)
        lm.model.train()
        found.append(made.stage.predict(batch, base=True).losses)
        for weight in optimizer.param_groups[0]["params"]:
            weight.data += 0.1
        found.append(made.stage.predict(batch, base=True).losses)
        assert bool(loads) == (method == "pissa")
        lm.blocks[0].input_layernorm.weight.data[3] += 0.5  # frozen under an adapter, and unseen by autograd
        found.append(made.stage.predict(batch, base=True).losses)

    method_hooks(made, lm).run(train)
    assert all(torch.equal(each, expected) for each in found) and not found[0].requires_grad


@pytest.mark.parametrize(
    ("method", "family", "whole", "factored"),
    [("lora", "gpt2", 0, 8), ("rslora", "qwen2", 0, 14), (Halving(), "gpt_neox", 1, 7), ("one_layer", "llama", 1, 0)]
    + [(name, "gpt_neox", 8, 0) for name in ("dora", "pissa")],
)
def test_the_cache_holds_what_changed_and_gives_the_same_model(
    plan, tmp_path, updates, method, family, whole, factored
):
    made = plan(method, family, **FROM_THE_BASE)
    trained, cached = (trained_model(made).weights_hash() for _ in range(2))
    assert len(updates) == 4 and trained == cached != made.base.hashes["weights"]
    _, entry = final_entry(tmp_path)
    assert (len(entry["weights"]), len(entry["factors"])) == (whole, factored)


def test_factors_that_do_not_give_the_trained_weights_are_not_used(plan, tmp_path, updates):
    trained = trained_model(plan("lora", **FROM_THE_BASE)).weights_hash()
    key, entry = final_entry(tmp_path)
    next(iter(entry["factors"].values()))[0].add_(1e-3)
    save_entry(Cache(Reporter(True)), key, entry)
    assert trained_model(plan("lora", **FROM_THE_BASE)).weights_hash() == trained and len(updates) == 8


def test_rounding_a_weight_again_gives_the_same_gradient_and_keeps_no_copy(tiny):
    lm, gradients, copies = load_lm(tiny()), [], []
    for is_lean in (False, True):
        saved = []
        with (
            torch.autograd.graph.saved_tensors_hooks(lambda each, saved=saved: saved.append(each) or each, lambda x: x),
            Arithmetic(lm, is_mixed=True, is_lean=is_lean).applied(),
        ):
            loss = predict(lm, trial_batch(lm))[0].mean_loss()
        gradients.append(torch.autograd.grad(loss, list(lm.model.parameters())))
        copies.append(sum(each.dtype == torch.bfloat16 for each in saved))
    assert all(map(torch.equal, *gradients)) and copies == [7, 1]  # the head's stays


def test_a_sample_of_the_gradient_shows_what_the_whole_does(tiny):
    lm = load_lm(tiny())
    batch = trial_batch(lm).rows(0, 1)
    whole, sampled = (1 - Reference(lm, batch, each).agreement(Numerics("bf16")).cosine for each in (10**9, 10_000))
    assert whole != sampled == pytest.approx(whole, rel=0.3)


def test_a_half_precision_checkpoint_loads_its_exact_values(tiny):
    whole, half = (load_lm(tiny(dtype=dtype)).model for dtype in ("float32", "float16"))
    assert all(torch.equal(a.half().float(), b) for a, b in zip(whole.parameters(), half.parameters(), strict=True))


def test_processes_share_an_updates_states_unless_the_method_has_its_own_loss(plan):
    assert [each.is_divided for each in footprints(plan("residual_shift"), processes=4)] == [True, True]
    assert [each.is_divided for each in footprints(plan("kl_replay"), processes=4)] == [True, False]
    made = plan("statement_only")
    long_updates = made.protocol.model_copy(update={"pieces": 10**6})
    whole, shared = (
        needed_memory(made.base.skeleton, long_updates, Execution(), [phase], "cuda", 4)
        for phase in (Footprint(), Footprint(is_divided=True))
    )
    assert shared == pytest.approx(whole / 4, rel=0.05)


def test_a_phase_over_the_caches_cap_is_trained_once_and_held_only_until_its_record(run, updates, monkeypatch):
    monkeypatch.setenv("FACTBENCH_CACHE_GB", "0")
    with monkeypatch.context() as patch:
        patch.setattr("factbench.run.runner.make_record", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            run(task="batches")
    trained = len(updates)
    assert trained == run(task="batches").settings.protocol["stage_two_updates"] == len(updates)
    assert not Cache(Reporter(True)).keys("")


def test_a_checkpoint_survives_the_settings_that_save_memory(run, updates, monkeypatch):
    monkeypatch.setattr("factbench.training.phase_trainer.CHECKPOINT_SECONDS", 0)
    update = Trainer.update
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "update", lambda self, batch, at: sys.exit() if at == 2 else update(self, batch, at))
        with pytest.raises(SystemExit):
            run(task="profiles")
    run(task="profiles", settings={"micro_batch": 1, "gradient_checkpointing": True})
    assert updates == [0, 1, 2, 3]
