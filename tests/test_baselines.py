"""The field's baselines, each against a plain statement of what it should do, and the passes that they rely on."""

from contextlib import contextmanager

import pytest
import torch
from tiny import method_hooks

from factbench import Line
from factbench.data.corpus import make_batch
from factbench.forward.activations import last_states
from factbench.support.errors import RuleError
from factbench.tokens.tree import TokenRow


@pytest.fixture
def stage_two(plan):
    """stage_two(method, ...) gives a plan, its model and its stage two, which has not started."""

    def make(method, **settings):
        made = plan(method, **settings)
        lm = made.base.load()
        return made, lm, method_hooks(made, lm)

    return make


def edited_batches(made, two):
    batches = [make_batch(update, 0) for update in made.streams["stage_two"].updates]
    two.run(lambda optimizer: [two.hooks.edit_batch(batch) for batch in batches])
    return batches


@contextmanager
def changed_weights(lm):
    before, changed = {name: weight.clone() for name, weight in lm.model.named_parameters()}, []
    yield changed
    changed += [name for name, weight in lm.model.named_parameters() if not torch.equal(weight, before[name])]


def test_module_inputs_and_predictions_equal_a_plain_pass_and_are_metered(stage_two, family):
    made, lm, two = stage_two("statement_only", family=family)
    stage, texts, seen = made.stage, ["The city of Ura", "The city is", "Name it"], []

    def work(optimizer):
        layer = stage.down_projection(1)
        found, losses = stage.module_inputs(texts, layer), stage.predict(stage.make_batch([Line(texts[1], "Bal", "")]))
        rows = [torch.tensor([lm.encoder.tokenizer.encode(text)]) for text in (*texts, "The city is Bal.")]
        assert two.meter.tokens == sum(row.numel() for row in rows)
        with layer.register_forward_hook(lambda module, inputs, output: seen.append((inputs[0][0], output))):
            loss = [lm.model(row, labels=row).loss for row in rows][-1]
        torch.testing.assert_close(found, [inputs for inputs, _ in seen[:3]], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(losses.mean_loss(), loss)
        assert found[0].shape[-1] > seen[0][1].shape[-1] == lm.model.config.hidden_size
        fact = made.corpus.world.scored[0]
        stage.predict(stage.make_batch([Line(f"About {fact.subject}:", fact.answer, "")]))

    with pytest.raises(RuleError, match="no weights yet"):
        stage.make_batch([])
    two.run(work)
    assert made.audit.track == "open"


@pytest.mark.parametrize("task", ["capitals", "documents"])
def test_answer_only_keeps_the_answers_and_the_filler_in_the_loss(stage_two, task):
    made, lm, two = stage_two("answer_only", task=task)
    for batch in edited_batches(made, two):
        for line in batch.lines:
            targets = lm.encoder.decode(batch.targets[line.row][batch.weights[line.row] > 0])
            # A passage has no answer, and all of it but its first token stays.
            whole = lm.encoder.decode(batch.targets[line.row, 1 : batch.lengths[line.row]])
            assert targets == (f" {line.line.answer}." if line.line.answer else whole)
        assert batch.weights[len(batch.lines) :].sum() == 2 * 15


def test_corruption_changes_a_fifth_of_what_is_read_and_no_target(stage_two):
    made, _, two = stage_two("corrupted_inputs", stage_two_updates=20)
    batches = edited_batches(made, two)
    changed = sum(int((batch.tokens != batch.targets).sum()) for batch in batches)
    assert changed / sum(len(line.positions) for batch in batches for line in batch.lines) == pytest.approx(
        0.2, abs=0.03
    )
    assert (made.audit.track, made.audit.seen_forms) == ("statements", ["statement"])


def test_one_layer_trains_one_matrix(stage_two):
    _, lm, two = stage_two("one_layer", block=1)

    def train(optimizer):
        lm.model(tokens := torch.tensor([[5, 6, 7]]), labels=tokens).loss.backward()
        optimizer.step()

    with changed_weights(lm) as changed:
        two.run(train)
    assert changed == ["gpt_neox.layers.1.mlp.dense_4h_to_h.weight"]


@pytest.mark.parametrize("family", ["gpt_neox", "gpt2", "qwen3"])
def test_memit_moves_each_subjects_state_to_its_target_through_its_layers_alone(stage_two, family, monkeypatch):
    made, lm, two = stage_two("memit", family=family, blocks=[0, 1], preservation=1e-6, stage_one_updates=60)
    memit, changes = made.recipe.parts["memit"], torch.randn(8, 32, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(type(memit), "_changes", lambda *arguments: changes)
    heads = [
        TokenRow(tokens) for tokens in lm.encoder.encode([f"The capital of {fact.subject}" for fact in made.stage.new])
    ]
    before = last_states(lm, heads, [1])[0]
    with changed_weights(lm) as changed:
        two.run(None)
    torch.testing.assert_close(last_states(lm, heads, [1])[0], before + changes, atol=0.01, rtol=0)
    edited = [id(made.stage.down_projection(block).weight) for block in (0, 1)]
    assert [id(lm.model.get_parameter(name)) for name in changed] == edited and made.audit.track == "statements"


def test_memits_targets_make_the_answers_likelier_and_stay_within_their_limits(stage_two):
    made, lm, two = stage_two("memit", stage_one_updates=60)
    stage, lines, losses = made.stage, made.stage.lines(made.stage.new), []
    stage.model, stage._meter = lm.model, two.meter
    changes = made.recipe.parts["memit"]._changes(stage, lines, 0, torch.full([8], 2.5), 10_000)
    for vectors in (0 * changes, changes):
        batch = stage.make_batch(lines)
        for line in batch.lines:
            batch.shift(line, 0, vectors[line.row], line.subject[-1])
        predictions = stage.predict(batch)
        losses.append(
            torch.stack([predictions.losses[predictions.within(each.row, each.answer)].sum() for each in batch.lines])
        )
    assert (losses[1] < losses[0]).all() and changes.norm(dim=1).max() <= 10.001
