"""The test's fast paths, against one question at a time with no cache."""

import random
import shutil

import pytest
import torch
from tiny import LEARNING, edit_json, load_lm

import factbench
from factbench.scoring.asker import Asker
from factbench.scoring.held_out import held_out_loss
from factbench.scoring.stopping import is_past_a_sentence
from factbench.spec.presets import PROTOCOLS
from factbench.tasks import TASKS
from factbench.tasks.facts import CAPITAL, Fact
from factbench.tasks.forms import STATEMENT, TEST_FORMS, Form
from factbench.tasks.matching import is_exact

# A tiny model is sure of its facts only with the leading space that it was trained with.
FORMS = [Form("as trained", " The capital of {subject} is"), *TEST_FORMS[1:]]


def the_test(lm):
    world = TASKS["capitals"].world(PROTOCOLS["smoke"].sizes, 0, lm.encoder.tokenizer)
    asker = Asker(lm.encoder, world.candidates)
    return world, asker, [question for form in FORMS for question in asker.in_form(form, world.new[:2])]


@torch.no_grad()
def plain_reply(lm, question):
    tokens = list(question.prompt.tokens)
    for _ in range(max(12, len(question.answer) + 7)):
        if (token := int(lm.model(torch.tensor([tokens])).logits[0, -1].argmax())) == lm.encoder.end:
            break
        tokens.append(token)
        if is_past_a_sentence(lm.encoder.decode(tokens[len(question.prompt.tokens) :])):
            break
    return lm.encoder.decode(tokens[len(question.prompt.tokens) :]).strip()


def assert_equals_plain(lm):
    world, asker, questions = the_test(lm)
    start = len(lm.encoder.tokenizer.encode("is"))
    firsts = [lm.encoder.tokenizer.encode(f"is {answer}")[start] for answer in world.candidates["capital"]]
    outcomes = asker.ask(lm, questions)
    for question, outcome in zip(questions, outcomes, strict=True):
        reply = plain_reply(lm, question)
        assert outcome.reply == reply
        log_probs = lm.model(torch.tensor([question.prompt.tokens])).logits[0, -1].log_softmax(-1).tolist()
        right = log_probs[question.answer[0]]
        best_wrong = max(log_probs[token] for token in firsts if token != question.answer[0])
        assert outcome.pool == (right > best_wrong)
        assert (outcome.nll, outcome.margin) == pytest.approx((-right, right - best_wrong), abs=1e-3)
    return [is_exact(outcome.reply, each.fact.answer) for each, outcome in zip(questions, outcomes, strict=True)]


@pytest.fixture
def trained(run, tiny, tmp_path):
    def train(family="gpt_neox", **config):
        run("statement_only", tiny(family, **config), settings=LEARNING, save_model=tmp_path / "trained")
        return tmp_path / "trained"

    return train


def test_scoring_equals_a_plain_loop(trained, family):
    assert set(assert_equals_plain(load_lm(trained(family)))) == {True, False}


@pytest.mark.parametrize(
    ("family", "config"), [("granite", {"logits_scaling": 4.0}), ("mistral", {"sliding_window": 16})]
)
def test_rescaled_logits_and_a_sliding_window_score_as_in_a_plain_loop(tiny, family, config):
    assert len(assert_equals_plain(load_lm(tiny(family, **config)))) == 16


def test_a_model_wide_enough_for_the_faster_products_scores_as_in_a_plain_loop(tiny):
    assert len(assert_equals_plain(load_lm(tiny(intermediate_size=2048)))) == 16


def test_answers_are_the_same_at_any_batch_size_and_in_any_order(tiny, family):
    """GPT-2's learned positions would show any fault in padding."""
    lm = load_lm(tiny(family), double=True)
    _, asker, questions = the_test(lm)

    def answers(asked, size):
        outcomes = asker.ask(lm, asked, size)
        return {question: (each.reply, each.pool) for question, each in zip(asked, outcomes, strict=True)}

    assert answers(questions, 1) == answers(questions, 7) == answers(random.Random(0).sample(questions, 16), 64)


def test_a_checkpoints_generation_settings_do_not_reach_the_test(trained, run, tmp_path):
    plain = trained()
    penalised = shutil.copytree(plain, tmp_path / "penalised")
    edit_json(penalised / "generation_config.json", repetition_penalty=50.0, max_new_tokens=1, do_sample=True)
    assert run("untrained", penalised).table == run("untrained", plain).table
    assert any(assert_equals_plain(load_lm(penalised)))


@pytest.mark.parametrize(
    ("said", "answer", "exact"),
    [
        (" Balvik.", "Balvik", True),
        (" Belvik.", "Balvik", False),  # only the first token is wrong
        (" Balvika", "Balvik", False),
        (" 123", "12", False),
        (" 12.", "12", True),
        (" Balvikagradheim.", "Balvikagradheim", True),  # more than six tokens
        (" Balvikagradheimx", "Balvikagradheim", False),
        (" Bal<|endoftext|>vik.", "Balvik", False),
        (" Balvik<|endoftext|>a", "Balvik", True),
        (" Balé.", "Bal", False),  # the letter after the answer takes two tokens
        ("<think> Balvik.", "Balvik", False),
    ],
)
def test_only_what_the_model_generates_counts(scripted, said, answer, exact):
    assert is_exact(scripted(said, answer), answer) is exact


@pytest.fixture
def scripted(tiny, monkeypatch):
    """scripted(text, answer) gives the stored reply of a model that would write that text."""
    lm = load_lm(tiny())

    def reply(text, answer):
        asker = Asker(lm.encoder, {"capital": [answer, "Kin"]})
        (query,) = asker.in_form(STATEMENT, [Fact("Zorvia", CAPITAL, answer)])
        script = lm.encoder.tokenizer.encode(text + " is" * 40)

        def next_logits(self, rows):
            step = len(rows[0].tokens) - len(query.prompt.tokens)
            return torch.nn.functional.one_hot(torch.tensor([script[step]]), lm.model.config.vocab_size).float()

        monkeypatch.setattr("factbench.forward.decoding.Decoder.next_logits", next_logits)
        return asker.ask(lm, [query], pool=False)[0].reply

    return reply


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (" the city of Bal. It", "the city of Bal."),
        (" Bal, the capital. The", "Bal, the capital. The"),
        (" 3.5 in Bal.\nThe", "3.5 in Bal."),
        (" St. Bal. Bal", "St. Bal. Bal"),
        ("\n\nBal\nKin", "Bal"),
        ("", " ".join(["is"] * 12)),
    ],
)
def test_a_reply_runs_past_its_first_sentence_or_to_the_cap_whatever_the_answer_is(scripted, said, kept):
    assert {scripted(said, answer) for answer in ("Bal", "Dor", "3", "the")} == {kept}


def test_a_reply_has_room_for_an_answer_that_holds_the_end_of_a_sentence(scripted):
    assert scripted(" Bal Inc. of Dor. The", "Bal Inc. of Dor") == "Bal Inc. of Dor. The"


def test_held_out_loss_is_the_models_own_loss(tiny, family):
    lm = load_lm(tiny(family))
    text = factbench.data.filler.held_out_text()
    tokens = lm.encoder.tokenizer.encode(text, add_special_tokens=False)[:300]
    windows = [torch.tensor([[*lm.encoder.start, *tokens[at : at + 128]]]) for at in (0, 128, 256)]
    total = sum(lm.model(window, labels=window).loss.item() * (window.numel() - 1) for window in windows)
    assert held_out_loss(lm, text, 300) == pytest.approx(total / sum(each.numel() - 1 for each in windows), abs=1e-4)


def test_rows_that_pass_the_limit_of_nodes_are_not_read_anew_at_each_step(tiny, monkeypatch):
    from factbench.forward import decoding
    from factbench.tokens.tree import TokenRow

    monkeypatch.setattr(decoding, "MAX_NODES", 50)
    lm, read = load_lm(tiny()), []
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, given: read.append(given[0].numel()))
    prompts = [TokenRow(tuple(range(at, at + 30))) for at in (10, 50, 90)]
    decoding.decode_replies(lm, prompts, (), lambda _, tokens: len(tokens) == 10)
    assert sum(read) == 3 * (30 + 9)
