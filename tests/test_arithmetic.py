"""The mixed path and oneDNN's products against plain fp32, and how a run chooses between them."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import peft
import pytest
import torch
from tiny import FAMILIES, load_lm, save_tiny_model

import factbench
from factbench.data.corpus import make_batch
from factbench.forward.passes import cheapest_pass
from factbench.forward.prediction import predict
from factbench.hardware import kernels
from factbench.model.adapters import merged_adapter
from factbench.tasks.facts import CAPITAL, Fact
from factbench.tasks.forms import TRAINING_FORMS
from factbench.tokens.tree import TokenRow
from factbench.training import head_loss, precision
from factbench.training.arithmetic import Arithmetic
from factbench.training.compiling import compiled_blocks
from factbench.training.precision import Numerics, Reference, trial_batch

MIXED = Numerics("bf16", "fused")
DOWNLOAD = """
from factbench.model.source import find_model
source = find_model("pythia-70m")
source.fetch_weights(folder := source.describe())
print(folder)
"""


@pytest.fixture(scope="session")
def pythia():
    online = os.environ | {"HF_HUB_OFFLINE": "0"}
    done = subprocess.run([sys.executable, "-c", DOWNLOAD], env=online, capture_output=True, text=True)
    if done.returncode:
        assert "from the hub" in done.stderr
        pytest.skip("the hub is out of reach, so there are no real weights")
    return Path(done.stdout.strip())


@pytest.fixture(scope="session")
def large_logits(tmp_path_factory):
    """Like a small Pythia, it has logits near 1,000 and keys with a large part in common."""
    folder = save_tiny_model(tmp_path_factory.mktemp("model") / "large-logits", "gpt_neox")
    lm = load_lm(folder)
    with torch.no_grad():
        lm.model.gpt_neox.final_layer_norm.bias += 3
        lm.head.weight += 10
        for block in lm.blocks:
            block.attention.query_key_value.bias.view(4, 3, 8)[:, 1, 2:] += 1000
    lm.model.save_pretrained(folder)
    return folder


@pytest.fixture(params=[pytest.param("pythia", marks=pytest.mark.slow), "large_logits"])
def touchy(request):
    return load_lm(request.getfixturevalue(request.param))


@pytest.fixture
def onednn(monkeypatch):
    """Its products on any CPU, and for the smallest weights."""
    monkeypatch.setattr(kernels, "_USES_ONEDNN", hasattr(torch.ops.mkldnn, "_linear_pointwise"))
    monkeypatch.setattr(kernels, "_MIN_WEIGHTS", 1)


@pytest.fixture
def bf16_hardware(monkeypatch):
    return lambda has: monkeypatch.setattr(precision, "has_fast_bf16", lambda device: has)


def shifted_lines(lm):
    facts = [Fact(name, CAPITAL, town) for name, town in [("Zorvia", "Balvik"), ("Zorbeth", "Kin"), ("Ura", "Pexok")]]
    lines = [form.line(fact) for form in TRAINING_FORMS for fact in facts]
    batch = make_batch(lm.encoder.encode_lines(lines), lm.encoder.padding)
    vector = 0.3 * torch.randn(lm.model.config.hidden_size, generator=torch.Generator().manual_seed(0))
    for line in batch.lines[::2]:
        batch.shift(line, 0, vector)
    return batch


def gradient(lm, batch, context):
    weights = [weight for weight in lm.model.parameters() if weight.requires_grad]
    with context:
        found = torch.autograd.grad(predict(lm, batch)[0].mean_loss(), weights)
    return torch.cat([each.flatten() for each in found])


def cosine(first, second):
    return float(torch.cosine_similarity(first.double(), second.double(), dim=0))


def test_the_mixed_path_is_right_where_autocast_is_wrong(touchy):
    batch = trial_batch(touchy)
    found = Reference(touchy, batch).agreement(MIXED)
    assert found.cosine >= 0.99 and 0 < abs(found.loss_gap) <= 0.01
    touchy.head.requires_grad_(False)
    touchy.model.get_input_embeddings().requires_grad_(False)
    with torch.autocast("cpu"):
        loss = predict(touchy, batch.rows(0, 1))[0].mean_loss()
    assert Reference(touchy, batch.rows(0, 1)).agreement_of(loss).cosine < 0.9


@pytest.mark.parametrize("adapter", [None, {}, {"use_dora": True}], ids=["full", "lora", "dora"])
def test_the_mixed_path_is_right_with_shifts_and_adapters(touchy, adapter):
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules="all-linear", **adapter or {})
    with nullcontext() if adapter is None else merged_adapter(touchy.model, config):
        found = Reference(touchy, shifted_lines(touchy)).agreement(MIXED)
    assert found.cosine >= 0.99 and 0 < abs(found.loss_gap) <= 0.01


@pytest.mark.slow
def test_onednns_products_give_the_plain_gradient_on_real_weights(pythia, onednn):
    lm = load_lm(pythia)
    batch = shifted_lines(lm)
    fast, plain = gradient(lm, batch, Arithmetic(lm, False).applied()), gradient(lm, batch, nullcontext())
    assert (fast - plain).norm() < 0.01 * plain.norm()


@pytest.mark.parametrize("is_mixed", [False, True])
def test_each_weight_gets_its_gradient_in_each_family(tiny, family, is_mixed, onednn):
    lm = load_lm(tiny(family))
    batch, sizes = shifted_lines(lm), [weight.numel() for weight in lm.model.parameters()]
    fast, plain = gradient(lm, batch, Arithmetic(lm, is_mixed).applied()), gradient(lm, batch, nullcontext())
    for found, expected in zip(fast.split(sizes), plain.split(sizes), strict=True):
        assert (found - expected).norm() <= (0.05 if is_mixed else 1e-4) * expected.norm() + 1e-6
    assert not any("forward" in vars(module) for module in lm.model.modules())


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("gpt_neox", {"query_key_value"}),
        ("gpt2", {"c_attn"}),
        ("phi3", {"qkv_proj"}),
        *((family, {"q_proj", "k_proj", "v_proj"}) for family in FAMILIES if family.startswith(("qwen", "llama"))),
    ],
)
def test_the_layers_that_feed_attention_are_found_without_their_names(tiny, family, names):
    lm = load_lm(tiny(family, **{"pad_token_id": 0} if family == "phi3" else {}))
    found = [name for name, module in lm.model.named_modules() if module in lm.linear_layers.into_attention]
    assert {name.rpartition(".")[2] for name in found} == names


def test_the_centred_head_gives_the_logits_themselves(large_logits):
    """So a soft cap, or a method that reads them, sees no difference."""
    lm = load_lm(large_logits)
    inputs = 3 + torch.randn(1, 9, 32, generator=torch.Generator().manual_seed(0))
    expected = lm.head(inputs)
    with Arithmetic(lm, True, head_is_fixed=True).applied():
        assert expected.mean() > 900 and 0 < (lm.head(inputs) - expected).abs().max() < 0.05


def test_emulated_bf16_gives_the_gradient_of_torchs_own(large_logits, monkeypatch):
    lm, found = load_lm(large_logits), []
    for has in (False, True):
        monkeypatch.setattr(kernels, "has_fast_bf16", lambda device, has=has: has)
        found.append(gradient(lm, shifted_lines(lm), Arithmetic(lm, True).applied()))
    assert cosine(*found) > 0.9999


def test_a_loss_may_take_the_gradient_of_a_gradient(tiny):
    lm, found = load_lm(tiny()), []
    lm.model.set_attn_implementation("eager")
    tokens = trial_batch(lm).tokens
    for context in (Arithmetic(lm, True).applied(), nullcontext()):
        with context:
            first = torch.autograd.grad(lm.model(tokens, labels=tokens).loss, lm.model.parameters(), create_graph=True)
            second = torch.autograd.grad(sum(each.square().sum() for each in first), lm.model.parameters())
        found.append(torch.cat([each.flatten() for each in second]))
    assert cosine(*found) > 0.999


@pytest.mark.parametrize(
    ("asked", "has_bf16", "expected", "said"),
    [
        ("auto", True, "bf16", "cosine of"),
        ("auto", False, "fp32", "gains nothing from bf16"),
        ("bf16", False, "bf16", "precision=fp32 would be faster"),
        ("fp32", True, "fp32", ""),
    ],
)
def test_a_record_names_the_arithmetic_that_was_chosen(run, bf16_hardware, capsys, asked, has_bf16, expected, said):
    bf16_hardware(has_bf16)
    result = run(settings={"precision": asked}, quiet=False)
    assert result.environment.arithmetic == expected
    assert result.environment.kernels and said in capsys.readouterr().err


def test_a_model_that_fails_the_check_is_never_trained_in_bf16(run, large_logits, bf16_hardware, monkeypatch, capsys):
    bf16_hardware(True)
    monkeypatch.setattr(precision.Arithmetic, "applied", lambda self: torch.autocast("cpu", enabled=self._is_mixed))
    monkeypatch.setattr("factbench.model.language_model.LanguageModel.has_plain_head", lambda self: False)
    with pytest.raises(factbench.UserError, match="precision=fp32"):
        run(model=large_logits, settings={"precision": "bf16"})
    assert run(model=large_logits, settings={"precision": "auto"}, quiet=False).environment.arithmetic == "fp32"
    assert "mixed bf16 is wrong on this model" in capsys.readouterr().err


def test_weights_of_one_arithmetic_never_serve_the_other(run, bf16_hardware, updates):
    for has_bf16 in (True, False):
        bf16_hardware(has_bf16)
        run(settings={"precision": "auto"}, out=f"out{has_bf16}")
    assert len(updates) == 16


def test_the_test_and_the_curve_stay_in_fp32(run, tmp_path):
    settings = {"precision": "bf16", "curve_every": 4, "gradient_checkpointing": True}
    result = run("residual_shift+lora", settings=settings, save_model=tmp_path / "saved")
    again = run("untrained", tmp_path / "saved")
    assert again.rows("forms") == result.rows("forms") and again.retention.after == result.retention.after
    assert result.diagnostics.curve[0].exact["list"] == result.forms["list"].exact


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_hook_may_change_a_layers_output_in_place(tiny, onednn, is_mixed):
    lm = load_lm(tiny())
    for layer in (*lm.linear_layers.into_attention, *lm.linear_layers.others, lm.head):
        layer.register_forward_hook(lambda module, arguments, output: output.mul_(0.9))
    batch = shifted_lines(lm)
    assert cosine(gradient(lm, batch, Arithmetic(lm, is_mixed).applied()), gradient(lm, batch, nullcontext())) > 0.999


def test_a_mixed_layer_compiles_as_one_graph(tiny):
    lm, inputs = load_lm(tiny()), torch.ones(1, 3, 32, requires_grad=True)
    with Arithmetic(lm, True).applied():
        mlp = lm.blocks[0].mlp
        torch.testing.assert_close(torch.compile(mlp, fullgraph=True, backend="aot_eager")(inputs), mlp(inputs))


def test_compiled_blocks_take_the_kernel_of_attention_that_is_chosen_now(tiny, monkeypatch):
    compile_, is_fused, tags = torch.compile, [], set()
    monkeypatch.setattr(torch, "compile", lambda forward: compile_(forward, backend="aot_eager"))
    lm = load_lm(tiny())
    for kernel in ("fused", "math"):
        with Numerics("fp32", kernel).applied(), compiled_blocks(lm):
            tags.add(torch.compiler.config.cache_key_tag)
            predict(lm, trial_batch(lm))
            with torch.profiler.profile() as profile:
                predict(lm, trial_batch(lm))
        is_fused.append(any("flash" in event.name for event in profile.events()))
    assert is_fused == [True, False] and len(tags) == 2


def test_a_compiler_that_loses_the_gradient_is_refused(run, monkeypatch, updates):
    monkeypatch.setattr(torch, "compile", lambda forward: forward)
    assert run(settings={"compile": True, "precision": "bf16"}) and updates
    updates.clear()

    def losing(forward):
        return lambda states, **options: states + (change := forward(states, **options) - states).detach() + 0 * change

    monkeypatch.setattr(torch, "compile", losing)
    with pytest.raises(factbench.UserError, match="without compile=true"):
        run(settings={"compile": True, "precision": "fp32"}, force=True)
    assert not updates


class OwnPass(factbench.Method):
    def loss(self, predictions, stage):
        assert not any("forward" in vars(module) for module in stage.model.modules())
        tokens = torch.tensor([[5, 6, 7]])
        return predictions.mean_loss() + stage.model(tokens, labels=tokens, use_cache=False).loss


def test_a_methods_own_pass_is_plain_even_when_it_runs_again_for_its_gradient(run):
    settings = {"precision": "bf16", "stage_two_rate": 1e-2}
    plain = run(OwnPass(), settings=settings)
    assert run(OwnPass(), settings=settings | {"gradient_checkpointing": True}, force=True).table == plain.table


def test_only_the_first_token_of_each_row_is_spared_the_rounding(tiny):
    lm, inputs = load_lm(tiny()), torch.randn(2, 3, 32, generator=torch.Generator().manual_seed(0))
    layer = lm.linear_layers.others[0]
    with Arithmetic(lm, True).applied():
        mixed = layer(inputs)
    assert ((mixed - layer(inputs)).abs().amax(-1) < 1e-5).tolist() == [[True, False, False]] * 2


def test_the_first_token_of_every_line_in_a_tree_is_spared_too(tiny):
    """As in Qwen, whatever token comes first has huge states."""
    lm, errors = load_lm(tiny("qwen2")), []
    layer, batch = lm.linear_layers.others[0], shifted_lines(lm)

    def note_error(module, arguments, output):
        errors.append((output - torch.nn.functional.linear(arguments[0], module.weight)).abs().amax(-1))

    with layer.register_forward_hook(note_error), Arithmetic(lm, True).applied():
        forward = cheapest_pass(lm, [TokenRow(tuple(row[:4])) for row in batch.tokens.tolist()])
        forward.logits([0])
    is_first = forward.inputs["position_ids"] == 0
    assert is_first.sum() > 2 and (errors[0] < 1e-6).equal(is_first)


@pytest.mark.parametrize("seed", range(4))
def test_the_fused_head_and_loss_equal_the_plain_ones(tiny, family, seed, monkeypatch):
    monkeypatch.setattr(head_loss, "_CPU_BLOCK", 2000)  # several blocks, and a short last one
    lm, rng = load_lm(tiny(family), double=True), torch.Generator().manual_seed(seed)
    if seed % 2:
        lm.head.bias = torch.nn.Parameter(torch.randn(len(lm.head.weight), generator=rng).double())
    batch = shifted_lines(lm)
    batch.weights *= torch.randint(4, batch.weights.shape, generator=rng)
    fused, plain = Arithmetic(lm, False).mean_loss(batch)[0], predict(lm, batch)[0].mean_loss()
    assert lm.has_plain_head() and "HeadLoss" in fused.grad_fn.name()
    found, expected = (torch.autograd.grad(3 * loss, list(lm.model.parameters())) for loss in (fused, plain))
    torch.testing.assert_close([fused, *found], [plain, *expected], atol=1e-9, rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "config"), [("gemma2", {"final_logit_softcapping": 30.0}), ("granite", {"logits_scaling": 1.01})]
)
def test_a_head_whose_logits_are_rescaled_is_not_fused(tiny, family, config):
    lm = load_lm(tiny(family, **config))
    batch = shifted_lines(lm)
    assert not lm.has_plain_head() and Arithmetic(lm, False).mean_loss(batch)[0] == predict(lm, batch)[0].mean_loss()


@pytest.mark.slow
def test_the_fused_head_is_right_on_real_weights_when_they_are_trained(pythia):
    lm = load_lm(pythia)
    lm.model.requires_grad_(False)
    lm.head.requires_grad_(True)
    assert Reference(lm, trial_batch(lm)).agreement(MIXED).cosine > 0.9995


def test_a_weights_gradient_over_many_rows_is_the_plain_product(onednn):
    gradient, inputs = (torch.randn(600, size, generator=torch.Generator().manual_seed(size)) for size in (130, 120))
    torch.testing.assert_close(kernels.weight_gradient(gradient, inputs), gradient.T @ inputs, atol=1e-3, rtol=0)


@pytest.fixture
def faulty_fused_attention(monkeypatch):
    """Like the memory-efficient kernel on Pythia, it is right going forward. Gives the kernel of each training call."""
    attend, used = torch.nn.functional.scaled_dot_product_attention, []

    def attention(query, *rest, **options):
        is_fused = torch.backends.cuda.mem_efficient_sdp_enabled()
        if query.requires_grad:
            used.append("fused" if is_fused else "math")
        return attend(1.5 * query - 0.5 * query.detach() if is_fused else query, *rest, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
    return used


@pytest.mark.parametrize("asked", ["fp32", "bf16"])
def test_an_attention_kernel_with_a_wrong_gradient_is_not_used(run, faulty_fused_attention, updates, capsys, asked):
    result = run(settings={"precision": asked}, quiet=False)
    assert (result.environment.attention, result.environment.arithmetic) == ("math", asked)
    assert set(faulty_fused_attention[-2 * len(updates) :]) == {"math"} and "plain attention" in capsys.readouterr().err


def test_a_callers_tf32_reaches_no_pass_and_is_put_back(run, monkeypatch):
    seen, attend = set(), torch.nn.functional.scaled_dot_product_attention

    def attention(*arguments, **options):
        seen.add(kernels.allows_tf32())
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
    torch.set_float32_matmul_precision("high")
    try:
        environment = run("residual_shift").environment
        assert torch.get_float32_matmul_precision() == "high" and kernels.allows_tf32()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {False} and (environment.tf32, environment.attention) == (False, "fused")
