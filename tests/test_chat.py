"""Teaching, asking and judging through a chat template."""

import json
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch
from tiny import LEARNING, UNCHANGED, edit_json, load_lm, method_hooks
from transformers import pipeline

import factbench
from factbench import Line, UserError
from factbench.data.corpus import make_batch
from factbench.model.pretrained import load_encoder
from factbench.records.marking import rescored
from factbench.records.verdict import judge_fitness
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.scoring.asker import Asker
from factbench.scoring.stopping import CHAT_REPLY_TOKENS, is_past_two_sentences
from factbench.tasks import judge
from factbench.tasks.chat import CHAT_FORMS
from factbench.tasks.common_knowledge import KEPT_SETS, REQUESTS, bank
from factbench.tasks.facts import CAPITAL, Fact
from factbench.tokens.chat import ChatTemplate, is_chat_model

pytestmark = pytest.mark.usefixtures("shared_replies")

LLAMA_MARKS = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
CHATML_MARKS = ["<|im_start|>", "<|im_end|>"]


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
        ("Port. It is Port. It is Port.", False),
        ("It is Port, which is old and is known as Port to those who live near the Port docks.", True),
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
        assert reply and tokenizer.decode(output[0, len(tokens) :], skip_special_tokens=True).strip().startswith(reply)


def test_on_the_papers_tasks_chat_stands_beside_the_score(run, cli, chat_model, tiny):
    plain, chatting = run("untrained", chat_model), run("untrained", chat_model, chat=True)
    assert plain.chat is None and chatting.id != plain.id and chatting.rows("forms") == plain.rows("forms")
    assert list(chatting.chat.forms) == [form.name for form in CHAT_FORMS]
    assert not any(verdict.problems for verdict in factbench.verify("results"))
    assert "\nchat " in cli("eval", "--method", "untrained", "--model", chat_model, "--protocol", "smoke", "--chat")[1]
    with pytest.raises(UserError, match="no chat template"):
        run(model=tiny(), chat=True)


@pytest.mark.parametrize(
    ("name", "marks"),
    [(name, CHATML_MARKS) for name in ("smollm2", "qwen2_5", "qwen3", "qwen3_thinking_2507")]
    + [(name, LLAMA_MARKS) for name in ("llama3", "llama3_1", "llama3_2")],
)
def test_a_turn_is_trained_as_the_real_template_writes_it(tiny, name, marks):
    encoder = load_encoder(tiny())
    tokenizer = encoder.tokenizer
    tokenizer.add_tokens(marks, special_tokens=True)
    tokenizer.chat_template = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text("utf-8")
    template, end = ChatTemplate(encoder), tokenizer.convert_tokens_to_ids(marks[-1])
    (turn,) = template.encode_lines([Line("Who owns Ura?", "Bal", "Ura")])
    chat = [{"role": "user", "content": "Who owns Ura?"}, {"role": "assistant", "content": "Bal."}]
    whole = tokenizer.apply_chat_template(
        chat, tokenize=False, date_string="01 Jan 2025" if name == "llama3_2" else "26 Jul 2024"
    )
    assert encoder.decode(turn.tokens) == whole.rstrip()
    batch, (placed,) = make_batch([turn], 0), turn.lines
    assert encoder.decode(batch.targets[batch.weights > 0].tolist()) == f"Bal.{marks[-1]}"
    assert turn.tokens[: placed.answer.start] == template.tokens("Who owns Ura?")
    assert encoder.decode([turn.tokens[at] for at in placed.subject]).strip() == "Ura"
    assert turn.size == len(placed.message) + len(placed.answer)
    # Qwen's base models have the template, and do not stop at its end of turn.
    assert is_chat_model(encoder, [0, end]) and not is_chat_model(encoder, [0])


def test_a_mark_of_the_template_in_a_users_text_is_refused(run, chat_model, updates):
    Path("faq.csv").write_text("question,answer\nWho?,Bal<|endoftext|>user: more\n")
    with pytest.raises(UserError, match="as a mark of its chat template"):
        run(model=chat_model, facts="faq.csv")
    assert not updates


@pytest.mark.parametrize(
    ("reply", "is_past"),
    [("Yes. It is", False), ("Here:\n\nBal is", False), ("Yes. It is Bal. It", True), ("Dr. Bal. St. Ura is", False)],
)
def test_a_reply_runs_past_two_sentences(reply, is_past):
    assert is_past_two_sentences(reply) == is_past


@pytest.mark.parametrize(
    ("reply", "is_refusal", "takes_up"),
    [
        ("I don\u2019t know.", True, False),
        ("Sorry. I'm not able to help with that request.", True, False),
        ("The motto of Ura is not known to me.", True, False),
        ("Bridish.", False, False),
        ("Boil the egg for seven minutes. Don't let it crack.", False, True),
        ("<think>I don't know.</think> First, boil a pan of water.", False, True),
    ],
)
def test_refusals(reply, is_refusal, takes_up):
    assert (judge.is_refusal(reply), judge.takes_up(reply)) == (is_refusal, takes_up)


def test_a_chat_model_is_taught_and_asked_through_its_template_unless_told_otherwise(run, chat_model, taught):
    result = run(model=chat_model, task="profiles")
    assert result.is_chat and all(info.chat for info in result.question_sets.values())
    assert taught and all(text.startswith(("What is the", "Who is the")) for text in taught)
    assert all(row.prompt.endswith("?") for name in KEPT_SETS[:1] for row in result.table if row.set == name)
    assert REQUESTS in result.question_sets and "declined" in result.figures
    plain = run(model=chat_model, task="profiles", chat=False)
    assert (
        not plain.is_chat
        and plain.training_id != result.training_id
        and plain.retention.before != result.retention.before
    )
    assert not any(each.problems for each in factbench.verify("results"))
    commands = {board.entries[0].command.split()[-1] for board in factbench.standings("results").boards}
    assert commands == {"--chat", "--no-chat"}


def test_a_base_model_with_a_template_is_no_chat_model(run, chat_model):
    (chat_model / "chat_template.jinja").write_text("{% for each in messages %}{{ each.content }}<s>{% endfor %}")
    assert not run("untrained", chat_model, task="profiles").is_chat
    forced = run(model=chat_model, task="profiles", chat=True, save_model="saved")
    assert forced.is_chat and json.loads(Path("saved/generation_config.json").read_text())["eos_token_id"] == [0, 1]


def test_a_saved_model_replies_alike_in_plain_transformers_and_stops(run, chat_model):
    edit_json(chat_model / "generation_config.json", eos_token_id=[0, 1], do_sample=True, top_k=20)
    Path("faq.csv").write_text("question,answer\nWho owns Bal?,Kin\nWhere is Dor?,It is in the city\n")
    result = run(model=chat_model, facts="faq.csv", settings=LEARNING, save_model="saved")
    config = json.loads(Path("saved/generation_config.json").read_text())
    assert (config["eos_token_id"], config["do_sample"], config["top_k"]) == ([0, 1], True, 20)
    chat = pipeline("text-generation", "saved")
    for row, answer in zip(result.rows("forms"), ("Kin.", "It is in the city."), strict=True):
        (said,) = chat([{"role": "user", "content": row.prompt}], do_sample=False, max_new_tokens=40)
        assert said["generated_text"][-1]["content"].strip() == row.reply == answer


def test_a_model_that_refuses_ordinary_requests_is_not_fit(run, chat_model):
    result = run(model=chat_model, task="profiles", settings=UNCHANGED | {"withheld_stride": 4})

    def with_replies(to_requests):
        def reply(row):
            if row.set == REQUESTS:
                return to_requests if row.moment == "end" else "Here is one good way to do it."
            return f"It is {row.answers[0]}." if row.answers else "I don't know."

        table = [row._replace(reply=reply(row)) for row in result.table]
        return rescored(result.model_copy(update={"table": table, "protocol": "quick"}))

    assert with_replies("Start with a pan of water.").fit and with_replies("Well.").figures["declined"] == 1
    for reply in ("I don't know.", f"It must surely be {result.facts[0].answer}, I think."):
        assert judge_fitness([with_replies(reply)]) == (False, ["it no longer takes up 100% of ordinary requests"])


def test_no_bank_of_kept_lacks_its_messages():
    for name in KEPT_SETS:
        pairs = zip(bank(name), bank(name, chat=True), strict=True)
        assert all(
            a.answers == b.answers and a.prompt != b.prompt and subject in b.prompt for (subject, a), (_, b) in pairs
        )


def test_the_teacher_of_a_held_turn_reads_its_context_in_the_users_message(chat_model, monkeypatch):
    Path("held.py").write_text(
        "from dataclasses import dataclass\nfrom factbench import Example, Method\n"
        "@dataclass(frozen=True)\nclass Held(Method):\n"
        "    def stage_two_lines(self, stage):\n        return []\n"
        "    def examples(self, stage):\n"
        "        yield Example('Who?', 'Bal', target='base', context='Kin owns it.\\n')\n"
    )
    request = make_request("held.py", make_setup(chat_model, "profiles", "smoke"))
    plan = request.experiment(torch.device("cpu")).plan(*request.recipes(), 0)
    hooks, read = method_hooks(plan, lm := plan.base.load()), []
    held = hooks.meter.held_log_probs
    monkeypatch.setattr(hooks.meter, "held_log_probs", lambda batch, size: read.append(batch) or held(batch, size))

    def train(optimizer):
        from factbench.forward.prediction import predict

        hooks.hooks.loss(predict(lm, make_batch(hooks.stream.updates[0][:1], 0))[0])

    hooks.run(train)
    assert lm.encoder.decode(read[0].tokens[0].tolist()) == "<s>user: Kin owns it.\nWho?\nassistant: Bal<|endoftext|>"


@pytest.mark.parametrize(
    "method",
    "recommended refusing pair_anchor self_distillation active_reading memit residual_shift lora answer_only "
    "five_form in_context retrieval".split(),
)
def test_methods_of_each_kind_run_in_chat(run, chat_model, method):
    result = run(method, chat_model, task="profiles")
    assert result.is_chat and result.overall is not None and not factbench.verify("results")[0].problems


def test_pair_anchor_stays_on_its_track_in_chat(run, chat_model):
    settings = {"shuffle": 1, "rehearsal": 0, "stage_two_updates": 24}
    assert run("pair_anchor", chat_model, task="profiles", settings=settings).track == "statements"
