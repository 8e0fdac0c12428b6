"""Our own method, and that it keeps away from the test's wordings."""

import re
from pathlib import Path

import pytest
import torch
from tiny import RATES, method_hooks

from factbench.data.corpus import make_batch
from factbench.forward.prediction import predict
from factbench.methods._wordings import WORDINGS
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.unseen import UNSEEN_FORMS


def words(template):
    return re.findall(r"\{\w+\}|'s|\w+|\S", template.lower().replace("{long_relation}", "{relation} {kind}"))


def edits(form, wording, anywhere):
    """The fewest words to add, drop or change to make the form into the wording or, if `anywhere`, a stretch of it."""
    row = [0 if anywhere else at for at in range(len(wording) + 1)]
    for done, word in enumerate(form, start=1):
        above, row = row, [done]
        for at, other in enumerate(wording):
            row.append(min(above[at + 1] + 1, row[at] + 1, above[at] + (word != other)))
    return min(row) if anywhere else row[-1]


@pytest.mark.parametrize("form", TEST_FORMS[1:] + UNSEEN_FORMS, ids=lambda form: form.name)
def test_no_wording_is_a_near_copy_of_a_test_form(form):
    own = words(form.template)
    assert edits(own, ["note", *own[:-1], "?"], True) == 1
    assert all(edits(own, words(each), True) >= 2 and edits(own, words(each), False) >= 3 for each in WORDINGS)


@pytest.mark.parametrize("form", UNSEEN_FORMS, ids=lambda form: form.name)
def test_no_wording_has_the_ending_or_a_telling_word_of_the_second_bank(form):
    own = words(form.template)
    telling = set(filter(str.isalpha, own)) - set("the its as to a on and has with for by that we which so".split())
    assert all(words(each)[-1] != own[-1] and telling.isdisjoint(words(each)) for each in WORDINGS)


@pytest.mark.parametrize("respell", [0, 1])
def test_only_the_subject_the_last_prompt_token_and_the_answer_are_left(plan, respell):
    made = plan("subject_anchor", noise=1, shift=1, respell=respell)
    lm, batch = made.base.load(), make_batch(made.streams["stage_two"].updates[0], 0)
    two = method_hooks(made, lm)
    two.run(lambda optimizer: two.hooks.edit_batch(batch))
    for line in batch.lines:
        kept = lm.encoder.tokenizer.encode(("" if respell else " ") + f"{line.line.subject} is {line.line.answer}.")
        kept = kept[1:] if lm.encoder.decode(kept[:1]) == " " else kept  # a space may be a token of its own
        noise = slice(0, line.positions.stop - len(kept))
        assert batch.tokens[line.row, noise.stop : line.positions.stop].tolist() == kept
        assert (batch.tokens[line.row, noise] != batch.targets[line.row, noise]).sum() > noise.stop / 2
    assert [(row, at) for row, at, _ in batch.edits] == [(line.row, line.prompt_end) for line in batch.lines]
    assert (made.audit.track, made.audit.seen_forms) == ("statements", ["statement"])


def test_noise_spares_the_words_that_tell_a_subjects_facts_apart(plan):
    Path("facts.csv").write_text("subject,relation,answer\nBal,city,Kin\nBal,capital,Mar")
    made = plan("subject_anchor", facts="facts.csv", noise=1, respell=0, spare_facts=0)
    lm, batch = made.base.load(), make_batch(made.streams["stage_two"].updates[0], 0)
    two = method_hooks(made, lm)
    two.run(lambda optimizer: two.hooks.edit_batch(batch))
    assert {lm.encoder.decode(batch.tokens[line.row, 1:2]) for line in batch.lines} == {" city", " capital"}
    assert (batch.tokens[:, 0] != batch.targets[:, 0]).sum() > len(batch.lines) / 2


def test_the_filler_is_held_to_the_base_model_and_the_rate_cools(plan):
    made = plan("subject_anchor", kl_weight=2, cooldown=0.5, stage_two_rate=0.01)
    lm, base, batch = made.base.load(), made.base.load(), make_batch(made.streams["stage_two"].updates[0], 0)
    lm.blocks[0].mlp.dense_4h_to_h.weight.data.mul_(0.5)
    two, rates = method_hooks(made, lm), []

    def train(optimizer):
        two.hooks.edit_batch(batch)
        spent, filler = two.meter.tokens, batch.tokens[-2:, :15]
        with two.meter.paused():
            predictions = predict(lm, batch)[0]
            wanted, found = (each.model(filler).logits.log_softmax(-1) for each in (base, lm))
        total = predictions.losses[:-30].sum() + 2 * (wanted.exp() * (wanted - found)).sum()
        torch.testing.assert_close(two.hooks.loss(predictions), total / len(predictions.losses))
        assert two.meter.tokens == spent + 2 * 16
        optimizer.register_step_pre_hook(lambda *_: rates.append(optimizer.param_groups[0]["lr"]))
        for made.stage.update in (2, 3):
            optimizer.step()

    two.run(train)
    assert rates == pytest.approx([0.01, 0.005])


@pytest.mark.parametrize("method", ["subject_anchor", "memit"])
@pytest.mark.parametrize(
    "layout", [{}, {"layout": "blocks", "line_tokens": 0, "copies": 2, "pieces": 2, "piece_tokens": 100}]
)
def test_a_method_with_passes_of_its_own_runs_in_either_layout(run, tiny, method, layout):
    result = run(method, tiny("llama"), task="relations", settings=RATES | layout)
    assert result.track == "statements"
    assert result.cost.tokens["extra"] > 0
