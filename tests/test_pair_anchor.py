"""Our own method for the tasks that `overall` ranks."""

from collections import Counter
from pathlib import Path

import pytest
import torch
from tiny import RATES, method_hooks

from factbench import UserError
from factbench.data.corpus import make_batch
from factbench.forward.prediction import predict
from factbench.methods._rehearsal import ANSWER_TOKENS

ALL_TRUE = {"other_relation": 0, "other_subject": 0, "rehearsal": 0}
BLOCKS = {"layout": "blocks", "line_tokens": 0, "copies": 2, "pieces": 2, "piece_tokens": 100}


@pytest.fixture
def edited(plan):
    """edited(...) gives a plan, and each of its lines with its batch and its prompt as the model reads it."""

    def edit(family="gpt_neox", **settings):
        made = plan("pair_anchor", family, **{"task": "profiles", "stage_two_updates": 30} | settings)
        two, found = method_hooks(made, made.base.load()), []

        def train(optimizer):
            for update in made.streams["stage_two"].updates:
                batch = make_batch(update, 0)
                lines = batch.lines
                two.hooks.edit_batch(batch)
                prompts = (batch.tokens[line.row, line.positions.start : line.answer.start] for line in lines)
                found.extend(zip(lines, [batch] * len(lines), map(made.base.encoder.decode, prompts), strict=True))

        two.run(train)
        assert (made.audit.track, made.audit.seen_forms) == ("statements", ["statement"])
        return made, found

    return edit


def noun(line):
    return line.line.prompt.split()[1]


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
def test_a_true_line_keeps_its_subject_relation_last_word_and_answer_in_any_order(edited, family):
    made, found = edited(family, **ALL_TRUE)
    for line, batch, prompt in found:
        assert line in batch.lines and line.line.subject in prompt and noun(line) in prompt.lower()
        assert torch.equal(batch.tokens[line.row, line.prompt_end :], batch.targets[line.row, line.prompt_end :])
        answer = made.base.encoder.decode(batch.targets[line.row][batch.weights[line.row] > 0])
        assert answer.strip() == f"{line.line.answer}."
    orders = Counter(prompt.index(line.line.subject) < prompt.lower().index(noun(line)) for line, _, prompt in found)
    assert min(orders[True], orders[False]) > len(found) / 5


@pytest.mark.parametrize("changed", ["other_relation", "other_subject"])
def test_a_contrast_changes_one_part_and_has_no_answer_and_the_same_shifts(edited, changed):
    made, found = edited(**ALL_TRUE | {changed: 0.6}, noise=0)
    shifted = {True: [], False: []}
    for line, batch, prompt in found:
        shifted[line in batch.lines].append(any(edit[:2] == (line.row, line.prompt_end) for edit in batch.edits))
        if line not in batch.lines:
            assert line.line.answer not in made.base.encoder.decode(batch.tokens[line.row])
            assert batch.weights[line.row].nonzero().tolist() == [[line.answer.start]]
            if changed == "other_subject":
                assert noun(line) in prompt.lower() and any(name in prompt for name in made.stage.other_subjects)
            else:
                assert line.line.subject in prompt and noun(line) not in prompt.lower()
    assert len(shifted[False]) > len(found) / 4
    assert [sum(each) / len(each) for each in shifted.values()] == pytest.approx([0.72, 0.72], abs=0.2)


def test_what_is_rehearsed_is_the_base_models_greedy_reply_about_no_taught_subject(edited):
    Path("facts.csv").write_text("subject,relation,answer\nUser,capital,Kin\nUrana,capital,Mar")
    made, found = edited(task=None, facts="facts.csv", spare_facts=0, **ALL_TRUE | {"rehearsal": 0.5})
    known, model = made.stage.memory(made.recipe.parts["pair_anchor"])["known"], made.base.load().model
    prompts = [made.base.encoder.decode(row[:-ANSWER_TOKENS]) for row in known]
    assert "The capital of Name is" in prompts and "The capital of User is" not in prompts
    for row in known:
        assert model(torch.tensor([row[:-1]])).logits[0, -ANSWER_TOKENS:].argmax(-1).tolist() == row[-ANSWER_TOKENS:]
    rehearsed = [batch.tokens[line.row, :5].tolist() for line, batch, _ in found if line not in batch.lines]
    assert rehearsed and all(tokens in [row[:5] for row in known] for tokens in rehearsed)


def test_a_facts_own_prompt_keeps_its_words_since_any_may_be_the_relation(edited):
    Path("facts.jsonl").write_text('{"subject": "Urana", "prompt": "Urana was known to it in", "target_new": "Kin"}')
    _, found = edited(task=None, facts="facts.jsonl", spare_facts=0, **ALL_TRUE, noise=1, shuffle=1)
    assert {prompt for _, _, prompt in found} == {"Urana was known to it in"}


def test_the_loss_is_cross_entropy_on_true_lines_and_divergence_from_the_shifted_base_model_elsewhere(plan):
    made = plan("pair_anchor", task="profiles", line_tokens=300, other_subject=0.3, rehearsal=0.2)
    lm, base, batch = made.base.load(), made.base.load(), make_batch(made.streams["stage_two"].updates[0], 0)
    lm.blocks[0].mlp.dense_4h_to_h.weight.data.mul_(0.5)
    two, lines = method_hooks(made, lm), len(batch.lines)

    def plain_log_probs(each, row):
        added = torch.zeros(1, batch.tokens.shape[1], 32)
        for at, position, edit in batch.edits:
            added[0, position] += edit.vector * (at == row)

        def add(module, inputs, output):
            return (output[0] + added, *output[1:]) if isinstance(output, tuple) else output + added

        with each.blocks[0].register_forward_hook(add):
            return each.model(batch.tokens[row : row + 1]).logits[0, :-1].log_softmax(-1)

    def train(optimizer):
        two.hooks.edit_batch(batch)
        true, total = {line.row for line in batch.lines}, 0
        assert 0 < len(true) < lines
        with two.meter.paused():
            predictions = predict(lm, batch)[0]
            for row in range(len(batch.lengths)):
                wanted, found = plain_log_probs(base, row), plain_log_probs(lm, row)
                if row in true:
                    losses = -found.gather(1, batch.targets[row, 1:, None])[:, 0]
                else:
                    losses = (wanted.exp() * (wanted - found)).sum(-1)
                total += losses @ batch.weights[row, 1:]
        torch.testing.assert_close(two.hooks.loss(predictions), total / batch.weights.sum())

    two.run(train)
    assert two.meter.gradient_tokens == 0


@pytest.mark.parametrize(
    ("method", "task", "settings"),
    [
        ("pair_anchor", "profiles", BLOCKS),
        ("pair_anchor", "documents", {"line_tokens": 200, "micro_batch": 1}),
        ("pair_anchor", "batches", {}),
    ],
)
def test_it_stays_on_its_track_and_in_its_budget_with_any_lines(run, tiny, method, task, settings):
    result = run(method, tiny("llama"), task=task, settings=RATES | settings)
    assert (result.track, result.cost.excess_training_tokens) == ("statements", 0)


def test_shares_that_leave_no_true_line_are_refused(plan):
    with pytest.raises(UserError, match="together under 1"):
        plan("pair_anchor", other_relation=0.5, other_subject=0.5)
