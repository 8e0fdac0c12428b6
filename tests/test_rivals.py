"""The methods that aim at locality, each against a plain statement of what it should do."""

import pytest
import torch
from tiny import method_hooks

from factbench import UserError
from factbench.data.corpus import make_batch
from factbench.forward.activations import last_states
from factbench.forward.prediction import predict
from factbench.methods import crisp_edit
from factbench.methods.alpha_edit import AlphaEdit
from factbench.tokens.tree import TokenRow


def moments(features, seed):
    samples = torch.randn(40, features, generator=torch.Generator().manual_seed(seed), dtype=torch.double)
    return samples.T @ samples


def test_rate_scales_the_rate_of_the_method_that_it_joins(plan):
    made, rates = plan("residual_shift", rate_factor=4, stage_two_rate=0.01), []
    method_hooks(made, made.base.load()).run(lambda optimizer: rates.append(optimizer.param_groups[0]["lr"]))
    assert rates == pytest.approx([0.04])


def test_kl_replay_holds_the_filler_to_the_base_model_whatever_is_done_to_the_lines(plan):
    made = plan("corrupted_inputs+kl_replay", kl_weight=2)
    lm, base, batch = made.base.load(), made.base.load(), make_batch(made.streams["stage_two"].updates[0], 0)
    lm.blocks[0].mlp.dense_4h_to_h.weight.data.mul_(0.5)
    two = method_hooks(made, lm)

    def train(optimizer):
        two.hooks.edit_batch(batch)
        with two.meter.paused():
            predictions = predict(lm, batch)[0]
            wanted, found = (each.model(batch.tokens[-2:, :15]).logits.log_softmax(-1) for each in (base, lm))
        total = predictions.losses[:-30].sum() + 2 * (wanted.exp() * (wanted - found)).sum()
        torch.testing.assert_close(two.hooks.loss(predictions), total / len(predictions.losses))

    two.run(train)
    assert (made.audit.track, two.meter.gradient_tokens) == ("statements", 0)


@pytest.mark.parametrize("preservation", [0, 2])
def test_alpha_edits_change_is_the_closed_form_with_a_projection_matrix(preservation):
    keys, wanted = moments(12, 0)[:5], moments(5, 1)[:, :3]
    others, filler = moments(12, 2), moments(12, 3)
    change = AlphaEdit(closed=0.25, ridge=0.1, preservation=preservation).solve(keys, others, filler, wanted)
    strongest = torch.linalg.svd(filler).U[:, :3]
    projection = torch.eye(12) - strongest @ strongest.T
    ridge = 0.1 * (keys @ projection).square().sum(1).mean() * torch.eye(12)
    left = projection @ (keys.T @ keys + preservation * others) + ridge
    torch.testing.assert_close(change, torch.linalg.solve(left, projection @ keys.T @ wanted))
    assert (strongest.T @ change).abs().max() < 1e-9 < change.abs().max()


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_alpha_edit_moves_each_subjects_state_to_its_target(plan, family, monkeypatch):
    made = plan("alpha_edit", family, blocks=[0, 1], ridge=1e-7, preservation=0, stage_one_updates=60)
    lm, changes = made.base.load(), torch.randn(8, 32, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(type(made.recipe.parts["alpha_edit"]), "_changes", lambda *arguments: changes)
    heads = list(map(TokenRow, lm.encoder.encode([f"The capital of {fact.subject}" for fact in made.stage.new])))
    before = last_states(lm, heads, [1])[0]
    method_hooks(made, lm).run(None)
    torch.testing.assert_close(last_states(lm, heads, [1])[0], before + changes, atol=0.01, rtol=0)
    assert made.audit.track == "statements"


@pytest.mark.parametrize("energy", [0.01, 0.6, 0.999])
def test_crisp_edits_projector_equals_that_of_the_whole_kronecker_product(energy):
    rows, columns, gradient = moments(4, 0), moments(6, 1), moments(6, 2)[:4]
    vectors, values, _ = torch.linalg.svd(torch.kron(rows, columns))
    count = next(count for count in range(1, 25) if values[:count].sum() >= energy * values.sum())
    expected = gradient.flatten() - vectors[:, :count] @ vectors[:, :count].T @ gradient.flatten()
    torch.testing.assert_close(crisp_edit.Projector.of(rows, columns, energy).project(gradient).flatten(), expected)


def test_crisp_edits_moments_are_of_the_gradient_at_a_down_projections_output(plan, monkeypatch):
    made = plan("statement_only")
    lm, stage, outputs = made.base.load(), made.stage, []
    stage.model, stage._meter = lm.model.requires_grad_(False), method_hooks(made, lm).meter
    lines = crisp_edit._filler_lines(stage, 200)
    monkeypatch.setattr(crisp_edit, "_filler_lines", lambda *arguments: lines)
    monkeypatch.setattr(torch.Tensor, "multinomial", lambda chances, count: chances.argmin(1, keepdim=True))
    (found,) = crisp_edit.gradient_moments(stage, [0], 200)
    assert stage._meter.gradient_tokens == 0
    lm.model.requires_grad_(True)
    stage.down_projection(0).register_forward_hook(lambda module, inputs, output: outputs.append(output))
    expected = 0
    for tokens in lm.encoder.encode([line.text for line in lines]):
        loss = lm.model(torch.tensor([tokens[:-1]])).logits.log_softmax(-1).amin(-1).sum()
        gradients = torch.autograd.grad(loss, outputs.pop())[0][0, 1:]
        expected += gradients.T @ gradients
    torch.testing.assert_close(found.float(), expected, rtol=1e-3, atol=1e-3 * float(expected.max()))


@pytest.mark.parametrize("family", ["gpt_neox", "gpt2"])
def test_crisp_edit_steps_only_its_down_projections_and_on_a_smaller_gradient(plan, family):
    made = plan("crisp_edit", family, blocks=[0])
    lm = made.base.load()
    weight = made.stage.down_projection(0).weight

    def train(optimizer):
        (trained,) = (each for each in lm.model.parameters() if each.requires_grad)
        assert trained is made.stage.down_projection(0).weight and trained.shape == weight.shape
        trained.grad = (whole := torch.randn_like(trained)).clone()
        optimizer.step()
        removed = whole - trained.grad
        assert removed.norm() > 0.01 and abs((removed * trained.grad).sum()) < 1e-3

    method_hooks(made, lm).run(train)


@pytest.mark.parametrize(
    ("method", "setting"),
    [("kl_replay", "kl_weight"), ("alpha_edit", "closed"), ("crisp_edit", "energy")],
)
def test_a_value_out_of_range_is_refused(plan, method, setting):
    with pytest.raises(UserError, match=setting):
        plan(method, **{setting: -1})
