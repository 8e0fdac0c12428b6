"""Qwen's architectures with random weights and its real vocabulary, which Alibaba ships in `dashscope`."""

from importlib.metadata import distribution

import pytest
from tiny import save_tiny_model
from transformers import Qwen2Tokenizer
from transformers.convert_slow_tokenizer import TikTokenConverter

import factbench
from factbench import Line, UserError
from factbench.language_model import load_encoder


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
