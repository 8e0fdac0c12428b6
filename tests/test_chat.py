"""Asking through a chat template."""

import shutil

import pytest
import torch
from tiny import load_lm

import factbench
from factbench import UserError
from factbench.model.pretrained import load_encoder
from factbench.scoring.asker import Asker
from factbench.scoring.chat import ChatTemplate
from factbench.scoring.stopping import CHAT_REPLY_TOKENS
from factbench.tasks import judge
from factbench.tasks.chat import CHAT_FORMS
from factbench.tasks.facts import CAPITAL, Fact

TEMPLATE = "{{ bos_token }}User: {{ messages[0].content }}{% if add_generation_prompt %} Assistant:{% endif %}"


@pytest.fixture
def chat_model(tiny, tmp_path):
    folder = shutil.copytree(tiny("llama"), tmp_path / "chatty")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.mark.parametrize(
    ("reply", "is_right"),
    [
        ("Port", True),
        ("The capital of Isle of Port is **Port**.", True),
        ("It is Haven.", True),
        ("<think>Kin? No.</think>\n\nPort", True),
        ("<think>Port</think> I do not know.", False),
        ("<think>It must be Port", False),
        ("Port, surely</think> Hm.", False),
        ("Isle of Port has no capital.", False),
        ("Kin or Port", False),
        ("Port Louis", False),
        ("Portland", False),
        ("", False),
    ],
)
def test_the_rule_for_finding_the_answer(reply, is_right):
    assert (
        judge.is_right(reply, ("Port", "Haven"), (), "Isle of Port", rivals=("Port Louis", "Kin"), chat=True)
        == is_right
    )


@pytest.mark.parametrize(
    ("reply", "answer", "is_right"),
    [
        ("The capital of Monaco is Kin.", "Monaco", False),
        ("The capital of Monaco is Monaco.", "Monaco", True),
        ("Monaco.", "Monaco", True),
        ("It has 1,200.", "200", False),
        ("It is 3.5", "3", False),
        ("It is 3.", "3", True),
        ("Politician.", "politician", True),
        ("首都是北京。", "北京", True),
    ],
)
def test_the_rule_on_numbers_scripts_and_a_subject_that_is_its_own_answer(reply, answer, is_right):
    assert judge.is_right(reply, (answer,), (), "Monaco", chat=True) == is_right


@pytest.mark.parametrize("template", ["{{ tools|length }}", "{{ messages[0].content[0].text }}"])
def test_a_template_that_fails_or_drops_the_message_is_refused(chat_model, template):
    (chat_model / "chat_template.jinja").write_text(template)
    with pytest.raises(UserError, match="chat template"):
        ChatTemplate(load_encoder(chat_model))


def test_replies_equal_plain_greedy_decoding_with_one_start_token(chat_model):
    lm, facts = load_lm(chat_model, double=True), [Fact(name, CAPITAL, "Bal") for name in ("Ura", "Zorvia")]
    tokenizer, form = lm.encoder.tokenizer, CHAT_FORMS[-1]
    asker = Asker(lm.encoder, {}, ChatTemplate(lm.encoder))
    replies = [each.reply for each in asker.ask(lm, asker.in_form(form, facts), pool=False)]
    for fact, reply in zip(facts, replies, strict=True):
        message = [{"role": "user", "content": form.prompt(fact)}]
        tokens = tokenizer.apply_chat_template(message, add_generation_prompt=True)["input_ids"]
        assert tokens.count(tokenizer.bos_token_id) == 1
        output = lm.model.generate(
            torch.tensor([tokens]), max_new_tokens=CHAT_REPLY_TOKENS, do_sample=False, eos_token_id=[0, 1]
        )
        assert reply == tokenizer.decode(output[0, len(tokens) :], skip_special_tokens=True).strip()


def test_chat_stands_beside_the_score(run, cli, chat_model, tiny):
    plain, chatting = run("untrained", chat_model), run("untrained", chat_model, chat=True)
    assert plain.chat is None and chatting.id != plain.id and chatting.rows("forms") == plain.rows("forms")
    assert list(chatting.chat.forms) == [form.name for form in CHAT_FORMS]
    assert not any(verdict.problems for verdict in factbench.verify("results"))
    assert "\nchat " in cli("eval", "--method", "untrained", "--model", chat_model, "--protocol", "smoke", "--chat")[1]
    with pytest.raises(UserError, match="no chat template"):
        run(model=tiny(), chat=True)
