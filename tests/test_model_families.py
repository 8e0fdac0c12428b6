"""Families whose passes differ from the usual five. Each must answer as plain transformers does."""

import shutil

import pytest
import torch
import transformers
from records import replies
from tiny import RATES, make_tokenizer

from factbench import UserError

SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
GATED = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
LINEAR = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2}


def save_multimodal_gemma(folder):
    tokenizer = make_tokenizer("bpe")
    text = SHAPE | GATED | {"vocab_size": len(tokenizer), "sliding_window": 6}
    vision = SHAPE | {"intermediate_size": 64, "image_size": 16, "patch_size": 8}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(params=["opt", "qwen3.5", "gemma3"])
def model(request, tiny, tmp_path):
    if request.param == "opt":
        return tiny("opt", ffn_dim=64, word_embed_proj_dim=32)
    if request.param == "qwen3.5":
        return tiny("qwen3_5_text", full_attention_interval=2, **LINEAR)
    return save_multimodal_gemma(tmp_path / "gemma")


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_trains_and_gives_the_replies_of_plain_transformers(run, model, tmp_path, precision):
    result = run("residual_shift", model, settings=RATES | {"precision": precision}, save_model=tmp_path / "saved")
    saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert result.retention.after != result.retention.before
    for fact, reply in zip(result.facts, replies(result, "colon"), strict=True):
        prompt = tokenizer(f"The capital of {fact.subject}:", return_tensors="pt")["input_ids"]
        generated = saved.generate(prompt, max_new_tokens=20)[0, prompt.shape[1] :]
        assert tokenizer.decode(generated).strip().startswith(reply)


@pytest.mark.parametrize("method", ["memit", "alpha_edit", "crisp_edit", "subject_anchor"])
def test_a_method_finds_the_width_in_a_nested_config(run, tmp_path, method):
    result = run(method, save_multimodal_gemma(tmp_path / "gemma"), settings={"withheld_stride": 1000})
    assert result.retention.after != result.retention.before


def test_a_token_that_the_model_lacks_is_refused_only_if_it_is_used(run, tiny):
    size = len(make_tokenizer("bpe"))
    with pytest.raises(UserError, match=rf"the model has only {size - 50} embeddings"):
        run(model=tiny(vocab_size=size - 50))
    folder = shutil.copytree(tiny(), "more-tokens")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([f"unused{number}" for number in range(500)])
    tokenizer.save_pretrained(folder)
    assert run("corrupted_inputs", folder).retention.after > 0
