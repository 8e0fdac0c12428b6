"""The trainer's fast paths, each against a plain transformers loop, in float64."""

import copy
import random

import peft
import pytest
import torch
from tiny import load_lm

from factbench import UserError
from factbench.data.corpus import Stream, make_batch
from factbench.forward.activations import last_states
from factbench.forward.prediction import predict
from factbench.model.adapters import merged_adapter
from factbench.model.optimizer import adamw
from factbench.spec.presets import PROTOCOLS
from factbench.spec.protocol import Execution
from factbench.tasks.facts import CAPITAL, Fact
from factbench.tasks.forms import TRAINING_FORMS
from factbench.tokens.encoding import TokenSequence
from factbench.tokens.tree import TokenRow
from factbench.training.trainer import Hooks, Trainer

NO_DROPOUT = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
MISFITS = {
    "dropout": ("gpt2", {}),
    "rescaled logits": ("granite", {"logits_scaling": 4.0}),
    "sliding window": ("mistral", {"sliding_window": 4}),
}


def steady_lm(tiny, family):
    return load_lm(tiny(family, **(NO_DROPOUT if family == "gpt2" else {})), double=True)


def some_passages(lm, seed=0):
    """Lines of unequal length that share prefixes, some of them twice, and filler."""
    rng = random.Random(seed)
    facts = [Fact(name, CAPITAL, town) for name, town in [("Zorvia", "Balvik"), ("Zorbeth", "Kin"), ("Ura", "Pexok")]]
    lines = [rng.choice(TRAINING_FORMS[:3]).line(rng.choice(facts)) for _ in range(9)]
    return [*lm.encoder.encode_lines(lines), TokenSequence(tuple(rng.randrange(2, 200) for _ in range(7)))]


def some_batch(lm, seed=0, shifted=False):
    batch, rng = make_batch(some_passages(lm, seed), lm.encoder.padding), random.Random(seed)
    vectors = torch.randn(2, 32, generator=torch.Generator().manual_seed(seed), dtype=torch.float64).unbind()
    for line in batch.lines if shifted else ():
        if rng.random() < 0.7:
            batch.shift(line, rng.randrange(2), rng.choice(vectors))
    return batch


def plain_loss(lm, batch):
    def add(block):
        def hook(module, arguments, output):
            output = output.clone()
            for row, position, edit in batch.edits:
                output[row, position] += edit.vector * (edit.block == block)
            return output

        return hook

    handles = [block.register_forward_hook(add(index)) for index, block in enumerate(lm.blocks)]
    mask = torch.arange(batch.tokens.shape[1]) < torch.tensor(batch.lengths)[:, None]
    logits = lm.model(batch.tokens, attention_mask=mask.long()).logits
    for handle in handles:
        handle.remove()
    losses = torch.nn.functional.cross_entropy(logits[:, :-1].mT, batch.targets[:, 1:], reduction="none")
    return (losses * batch.weights[:, 1:]).sum() / batch.weights.sum()


def take_gradient(lm):
    gradient = torch.cat([weight.grad.flatten() for weight in lm.model.parameters() if weight.requires_grad])
    lm.model.zero_grad()
    return gradient


def trainer(lm, hooks=None, **execution):
    protocol = PROTOCOLS["smoke"].model_copy(update={"warmup_updates": 2})
    return Trainer(lm, adamw(lm.model, 1e-2, 0.01), protocol, Execution(**execution), hooks)


def assert_equals_plain(lm, batch, hooks=None, **execution):
    fast = trainer(lm, hooks, **execution)
    with fast.training_mode():
        torch.manual_seed(0)
        loss, gradient = fast.backward(batch), take_gradient(lm)
    lm.model.train()
    torch.manual_seed(0)
    expected = plain_loss(lm, batch)
    expected.backward()
    # The families' norms and rotary tables round to fp32 inside, whatever the weights are.
    torch.testing.assert_close(loss, expected.detach(), rtol=1e-6, atol=1e-6)
    torch.testing.assert_close(gradient, take_gradient(lm), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_with_shifts_gives_the_plain_loss_and_gradient(tiny, family, seed):
    lm = steady_lm(tiny, family)
    batch = some_batch(lm, seed, shifted=seed > 0)
    lm.model.train()
    assert predict(lm, batch)[1].inputs["input_ids"].numel() < 0.8 * sum(batch.lengths)
    assert_equals_plain(lm, batch)


@pytest.mark.parametrize("micro_batch", [1, 3, 7])
def test_any_micro_batch_gives_the_same_gradient(tiny, micro_batch):
    lm = steady_lm(tiny, "gpt_neox")
    assert_equals_plain(lm, some_batch(lm, shifted=True), micro_batch=micro_batch)


def test_masked_and_corrupted_lines_give_the_plain_gradient(tiny):
    lm = steady_lm(tiny, "qwen2")
    batch = some_batch(lm, shifted=True)
    for line in batch.lines[::2]:
        batch.weights[line.row] = 0
        batch.weights[line.row, line.answer] = 2.5
        batch.tokens[line.row, line.subject.start] = 9
    batch.weights[1] = 0
    assert_equals_plain(lm, batch, micro_batch=1)
    assert_equals_plain(lm, batch)


def test_a_loss_over_whole_distributions_gives_the_plain_gradient(tiny):
    def loss(predictions):
        targets = predictions.batch.targets[predictions.rows, predictions.positions]
        return torch.nn.functional.nll_loss(predictions.log_probs(), targets)

    lm = steady_lm(tiny, "llama")
    assert_equals_plain(lm, some_batch(lm, shifted=True), Hooks(loss=loss), micro_batch=4)


def test_gradient_checkpointing_keeps_the_shifts(tiny, family):
    lm = steady_lm(tiny, family)
    lm.model.get_input_embeddings().requires_grad_(False)
    assert_equals_plain(lm, some_batch(lm, shifted=True), gradient_checkpointing=True)


def test_compiled_blocks_give_the_plain_gradient(tiny, monkeypatch):
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda forward: compile_(forward, backend="aot_eager"))
    lm = steady_lm(tiny, "gpt_neox")
    assert_equals_plain(lm, some_batch(lm, shifted=True), compile=True)
    with lm.blocks[1].mlp.register_forward_hook(lambda module, arguments, output: 3 * output):
        assert_equals_plain(lm, some_batch(lm), compile=True)


@pytest.mark.parametrize("options", [{}, {"use_dora": True}])
def test_a_tree_with_an_adapter_gives_the_plain_gradient(tiny, family, options):
    lm = steady_lm(tiny, family)
    with merged_adapter(lm.model, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, **options)):
        assert not lm.is_altered()
        assert_equals_plain(lm.__class__(lm.model.double().eval(), lm.encoder), some_batch(lm, shifted=True))


def test_a_methods_own_hook_sees_the_batchs_shape(tiny):
    lm = steady_lm(tiny, "gpt_neox")
    batch = some_batch(lm)
    scale = torch.rand(*batch.tokens.shape, 1, generator=torch.Generator().manual_seed(0))
    lm.blocks[0].register_forward_hook(lambda module, arguments, output: output * scale)
    assert_equals_plain(lm, batch)


@pytest.mark.parametrize("misfit", MISFITS)
def test_a_model_that_a_fast_path_does_not_fit_stays_correct(tiny, misfit):
    family, config = MISFITS[misfit]
    lm = load_lm(tiny(family, **config), double=True)
    batch = some_batch(lm, shifted=True)
    if misfit == "dropout":  # with one more column, so that both loops draw masks of one shape
        lm.blocks[0].register_forward_hook(lambda module, arguments, output: None)
    assert_equals_plain(lm, batch)


def test_dropout_keeps_lines_apart_in_training_only(tiny):
    lm = load_lm(tiny("gpt2"))
    assert lm.takes_tree(10)
    lm.model.train()
    assert len(predict(lm, some_batch(lm))[1].inputs["input_ids"]) == 10


def test_a_model_that_ignores_positions_is_not_given_trees(tiny):
    lm = load_lm(tiny("gpt2"))
    lm.model.register_forward_pre_hook(lambda _, args, given: (args, given | {"position_ids": None}), with_kwargs=True)
    assert not type(lm)(lm.model, lm.encoder).takes_tree(10)


def test_fused_clipped_updates_equal_the_plain_optimizer(tiny):
    lm = load_lm(tiny("llama"))
    plain = type(lm)(copy.deepcopy(lm.model), lm.encoder)
    fast = trainer(lm)
    optimizer = torch.optim.AdamW(plain.model.parameters(), weight_decay=0.01, foreach=False)
    for index, rate in enumerate([5e-3, 1e-2, 1e-2]):
        fast.update(some_batch(lm, index), index)
        optimizer.param_groups[0]["lr"] = rate
        plain_loss(plain, some_batch(lm, index)).backward()
        assert torch.nn.utils.clip_grad_norm_(plain.model.parameters(), 1.0) > 1
        optimizer.step()
        optimizer.zero_grad()
    for weight, expected in zip(lm.model.parameters(), plain.model.parameters(), strict=True):
        torch.testing.assert_close(weight, expected, rtol=0, atol=1e-3)
        # Adam's step hides the gradient's scale, and its moments do not.
        moments = fast.optimizer.state[weight]["exp_avg"], optimizer.state[expected]["exp_avg"]
        torch.testing.assert_close(*moments, rtol=1e-2, atol=1e-5)


def test_a_shift_changes_exactly_one_position_of_each_chosen_line(tiny, family):
    lm = steady_lm(tiny, family)
    batch = make_batch(some_passages(lm)[:3], lm.encoder.padding)
    outputs = []
    lm.blocks[0].register_forward_hook(lambda module, arguments, output: outputs.append(output))
    predict(lm, batch)
    for line in batch.lines[::2]:
        batch.shift(line, 0, torch.ones(32))
    predict(lm, batch)
    changed = (outputs[1] != outputs[0]).any(-1).nonzero().tolist()
    assert changed == [[line.row, line.prompt_end] for line in batch.lines[::2]]


def test_context_states_are_the_hidden_states_at_the_last_token(tiny, family):
    lm = steady_lm(tiny, family)
    rows = [TokenRow(passage.tokens) for passage in some_passages(lm)]
    expected = [lm.model(torch.tensor([row.tokens]), output_hidden_states=True).hidden_states[1][0, -1] for row in rows]
    torch.testing.assert_close(last_states(lm, rows, [0])[0], torch.stack(expected), rtol=1e-5, atol=1e-6)


def test_an_update_that_does_not_fit_is_split(tiny):
    def loss(predictions):
        if len(predictions.batch.lengths) > 3:
            raise torch.OutOfMemoryError
        return predictions.mean_loss()

    lm = steady_lm(tiny, "gpt_neox")
    expected, split = plain_loss(lm, some_batch(lm)).detach(), trainer(lm, Hooks(loss=loss))
    torch.testing.assert_close(split.update(some_batch(lm), 0), expected)
    assert split.micro_batch == 3


@pytest.mark.parametrize("execution", [{"gradient_checkpointing": True}, {"compile": True}, {"micro_batch": 3}])
def test_the_mixed_path_joins_each_way_of_executing(tiny, execution, monkeypatch):
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda forward: compile_(forward, backend="aot_eager"))
    lm = load_lm(tiny("qwen3"))
    batch = some_batch(lm, shifted=True)
    plain_loss(lm, batch).backward()
    expected = take_gradient(lm)
    mixed = Trainer(lm, adamw(lm.model, 1e-2, 0.01), PROTOCOLS["smoke"], Execution(**execution), is_mixed=True)
    with mixed.training_mode():
        mixed.backward(batch)
    assert 1e-4 < (take_gradient(lm) - expected).norm() / expected.norm() < 0.03
    assert {weight.dtype for weight in lm.model.parameters()} == {torch.float32}


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize("width", [8, 256])
def test_an_update_never_reads_a_value_from_the_device(tiny, family, width, is_mixed):
    """On the meta device any such read raises, as it would make a GPU wait."""
    lm = steady_lm(tiny, family)
    lm.model.to("meta").float().train()
    batch = make_batch([TokenSequence(tuple(range(row, row + width))) for row in range(8)], 0)
    batch.edits = some_batch(lm, shifted=True).edits[:1] if width > 8 else []
    optimizer = torch.optim.AdamW(lm.model.parameters(), capturable=False, foreach=False)
    loss = Trainer(lm, optimizer, PROTOCOLS["smoke"], Execution(), is_mixed=is_mixed).update(batch, 0)
    assert loss.is_meta and optimizer.state


def test_a_loss_that_is_not_finite_stops_training(tiny):
    lm = load_lm(tiny())
    broken = trainer(lm, Hooks(loss=lambda predictions: predictions.mean_loss() * float("nan")))
    with pytest.raises(UserError, match="not finite"):
        next(broken.train(Stream([some_passages(lm)] * 2), lambda index: None))


@pytest.mark.parametrize("family", ["qwen2", "gpt_neox"])
def test_attention_in_blocks_equals_padded_rows(tiny, family, monkeypatch):
    import random

    from factbench.data.corpus import make_batch
    from factbench.forward import tree_attention
    from factbench.forward.decoding import Decoder
    from factbench.forward.prediction import predict
    from factbench.tokens.encoding import TokenSequence
    from factbench.tokens.tree import TokenRow

    rng, made, blocks = random.Random(0), [], tree_attention._BlockAttention
    monkeypatch.setattr(tree_attention, "LEAST_WIDTH", 0)
    monkeypatch.setattr(tree_attention, "_BlockAttention", lambda *given: made.append(1) or blocks(*given))
    rows = [(5, 6, 7, *rng.choices(range(10, 200), k=rng.randint(3, 20))) for _ in range(37)]

    def outcome(reads_trees):
        lm = load_lm(tiny(family), double=True)
        lm._reads_trees = reads_trees
        predict(lm, make_batch(list(map(TokenSequence, rows)), 0))[0].mean_loss().backward()
        decoder = Decoder(lm)
        logits = [decoder.next_logits([TokenRow(row + more) for row in rows]) for more in ((), (9,))]
        return [*logits, *(weight.grad for weight in lm.model.parameters())]

    torch.testing.assert_close(outcome(True), outcome(False), rtol=1e-4, atol=1e-6)
    assert len(made) == 2  # both whole trees; one more token for each row gains nothing
