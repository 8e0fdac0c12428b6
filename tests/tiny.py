"""Builds tiny models and their tokenizers."""

import json
from functools import cache
from itertools import product

FAMILIES = ["gpt_neox", "qwen2", "qwen3", "llama", "gpt2"]

# With these a tiny model learns its facts, so that tests have right answers to compare.
LEARNING = {"stage_one_updates": 1, "stage_two_updates": 60, "stage_two_rate": 1e-2, "train_embeddings": True}
# With these a run leaves the model as it is, and has it as its base.
UNCHANGED = {"stage_one_updates": 0, "stage_two_updates": 1, "stage_two_rate": 1e-30}
# With these any difference in training shows in the answers.
RATES = {"stage_one_rate": 1e-3, "stage_two_rate": 1e-3}

_WORDS = "The the capital Capital city of is that know What what Name User Assistant and in to it was".split()
_STEMS = [f"{a}{b}{c}" for a, b, c in product("BDFGKLMP", "aeiou", "lnrx")]


def _merges(mark):
    """Each word is built from the left, so the vocabulary is the same whatever version of tokenizers runs."""
    words = [mark + word for word in _WORDS + _STEMS] + ["The"]
    return list(dict.fromkeys((word[:at], word[at]) for word in words for at in range(1, len(word))))


@cache
def make_tokenizer(style):
    """`bpe` is byte-level, like Pythia's and Qwen's. `sentencepiece` marks words with ▁ and adds a BOS."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    is_bpe = style == "bpe"
    merges = _merges("Ġ" if is_bpe else "▁")
    if is_bpe:
        letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    else:
        letters = ["▁", *map(chr, range(33, 127)), *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens = ["<|endoftext|>", "<s>", *letters, *("".join(pair) for pair in merges)]
    core = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, merges, byte_fallback=not is_bpe))
    if is_bpe:
        core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    else:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace(prepend_scheme="first")])
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|endoftext|>", bos_token="<s>")


def save_tiny_model(folder, family, seed=0, dtype="float32", tokenizer=None, **config):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = tokenizer or make_tokenizer("sentencepiece" if family == "llama" else "bpe")
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
    if family != "gpt2":
        shape["intermediate_size"] = 64
    if family not in ("gpt2", "gpt_neox"):
        shape |= {"num_key_value_heads": 2, "head_dim": 8, "tie_word_embeddings": family != "llama"}
    # Like Qwen's, the model's vocabulary is larger than its tokenizer's.
    tokens = {"vocab_size": len(tokenizer) + 7, "bos_token_id": 1, "eos_token_id": 0}
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **shape | tokens | config))
    generator = torch.Generator().manual_seed(seed)
    for _, weight in sorted(model.named_parameters()):
        # Large enough that the output depends on every token and position.
        weight.data.copy_(torch.randn(weight.shape, generator=generator) * 0.2 if weight.ndim > 1 else weight.data)
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


CHAT_TEMPLATE = (
    "{{ bos_token }}{% for each in messages %}{{ each.role }}: {{ each.content }}"
    "{{ eos_token if each.role == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def make_chat_model(folder):
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return folder


def load_lm(folder, double=False):
    import torch

    from factbench.model.pretrained import load_encoder, load_model

    lm = load_model(folder, load_encoder(folder), torch.device("cpu"))
    if double:
        lm.model.double()
    return lm


def method_hooks(plan, lm):
    from factbench.support.cache import Cache
    from factbench.support.progress import Reporter
    from factbench.training.method_hooks import MethodHooks

    return MethodHooks(plan, lm, Cache(Reporter(quiet=True)))


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
