"""Qwen's architectures with random weights and its real vocabulary, which Alibaba ships in `dashscope`.

Its chat templates come from `trl`.
"""

import unicodedata
from importlib.metadata import distribution
from types import SimpleNamespace

import pytest
import torch
from tiny import load_lm, save_tiny_model
from transformers import Qwen2Tokenizer
from transformers.convert_slow_tokenizer import TikTokenConverter

import factbench
from factbench import Line, UserError
from factbench.methods._edits import word_tokens
from factbench.model.pretrained import load_encoder, load_skeleton
from factbench.scoring.asker import Asker
from factbench.scoring.pool import Pool
from factbench.tasks.facts import BIRTH_YEAR, Fact
from factbench.tasks.forms import STATEMENT
from factbench.tasks.matching import is_exact
from factbench.tokens.chat import ChatTemplate


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    file = distribution("dashscope").locate_file("dashscope/resources/qwen.tiktoken")
    vocabulary, merges = TikTokenConverter().extract_vocab_merges_from_model(str(file))
    tokenizer = Qwen2Tokenizer(vocabulary, merges)
    return save_tiny_model(tmp_path_factory.mktemp("qwen"), "qwen2", tokenizer=tokenizer, vocab_size=151_936)


def test_the_papers_world_has_2000_first_tokens(qwen):
    encoder = load_encoder(qwen)
    answers = [row["answer"] for row in factbench.list_facts(model=qwen, protocol="paper")]
    assert encoder.start == () and len(encoder.encode(["1984"], continuing=True)[0]) == 5
    assert len({tokens[0] for tokens in encoder.encode(answers, continuing=True)}) == 2000


def test_a_token_that_spans_prompt_and_answer_is_refused(qwen):
    with pytest.raises(UserError, match="token's edge"):
        load_encoder(qwen).encode_lines([Line("It is ", " Belgard", "It")])


def test_a_run_works(run, qwen):
    result = run("residual_shift", qwen, settings={"stage_one_updates": 1, "stage_two_updates": 1})
    assert result.seen_forms == ["statement", "list"] and result.retention.after != result.retention.before


def test_numbers_are_scored_whole_though_each_digit_is_a_token(qwen):
    lm, years = load_lm(qwen), ["198", "1984", "1985", "19845", "2084"]
    tokens = torch.tensor([lm.encoder.tokenizer.encode("The birth year of Ura is 1984.")])
    optimizer = torch.optim.Adam(lm.model.parameters(), lr=0.03)
    for _ in range(25):
        lm.model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    asker = Asker(lm.encoder, {BIRTH_YEAR.name: years})
    outcomes = asker.ask(lm, asker.in_form(STATEMENT, [Fact("Ura", BIRTH_YEAR, year) for year in years]))
    assert [(is_exact(each.reply, year), each.pool) for each, year in zip(outcomes, years, strict=True)] == [
        (year == "1984",) * 2 for year in years
    ]


@pytest.mark.parametrize(
    ("name", "ending"),
    [("qwen2_5", ""), ("qwen3", "<think>\n\n</think>\n\n"), ("qwen3_thinking_2507", "<think>\n\n</think>\n\n")],
)
def test_its_chat_template_is_used_with_thinking_off(qwen, name, ending):
    encoder = load_encoder(qwen)
    tokenizer = encoder.tokenizer
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text("utf-8")
    chat = ChatTemplate(encoder)
    assert encoder.decode(chat.tokens("Hello")).endswith(f"user\nHello<|im_end|>\n<|im_start|>assistant\n{ending}")
    assert tokenizer.convert_tokens_to_ids("<|im_end|>") in chat.stops


def test_a_lone_number_is_not_ranked_by_its_bare_space(qwen):
    encoder = load_encoder(qwen)
    assert Pool(encoder, ["Paris", "Rome"]).first_tokens_differ
    assert not Pool(encoder, ["Paris", "1984"]).first_tokens_differ


@pytest.mark.parametrize(("answer", "has_chinese"), [("Belgard", False), ("\u5317\u4eac", True)])
def test_noise_is_in_the_scripts_of_the_taught_text(qwen, answer, has_chinese):
    tokenizer, fact = load_encoder(qwen).tokenizer, Fact("Ura", BIRTH_YEAR, answer)
    lines = lambda facts: [STATEMENT.line(each) for each in facts]  # noqa: E731
    stage = SimpleNamespace(tokenizer=tokenizer, new=[fact], lines=lines, model=load_skeleton(qwen))
    letters = {each for each in tokenizer.decode(word_tokens(stage)) if not each.isascii() and each.isalnum()}
    assert {unicodedata.name(each)[:3] for each in letters} == ({"CJK"} if has_chinese else set())
