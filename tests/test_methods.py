"""The shipped methods, joining them, and loading others."""

import ast
from collections import Counter

import peft
import pytest
import torch
from tiny import RATES, load_lm, method_hooks

import factbench
from factbench import UserError
from factbench.methods.residual_shift import ResidualShift
from factbench.model.adapters import merged_adapter
from factbench.plugins.method_registry import shipped_methods
from factbench.plugins.source_code import source_hash

ADAPTERS = ["lora", "rslora", "dora", "pissa", "lora_plus"]


def test_five_form_changes_stage_one_only(plan):
    plain, five = plan("statement_only"), plan("five_form")
    assert plain.streams["stage_two"].digest() == five.streams["stage_two"].digest()
    assert (
        plain.streams["stage_one"].digest()
        == plan("residual_shift").streams["stage_one"].digest()
        != five.streams["stage_one"].digest()
    )


@pytest.mark.parametrize("name", ["form_mixing", "paraphrase_mixing"])
def test_mixing_gives_five_forms_to_a_fraction_of_the_spare_facts(plan, name):
    made = plan(name, new_facts=40, spare_facts=8, fraction=0.1)
    lines = made.recipe.parts[name].stage_two_lines(made.stage)
    assert set(Counter(line.subject for line in lines).values()) == {5}
    mixed = {subject for subject, forms in Counter(line.subject for line in set(lines)).items() if forms == 5}
    assert len(mixed) == 4 and mixed <= {fact.subject for fact in made.stage.spare}
    assert len(set(lines)) == 36 + 20


def directions_and_shifts(plan, name):
    made = plan(name, stage_two_updates=60)
    lm = made.base.load()
    two, drawn = method_hooks(made, lm), []

    def train(optimizer):
        for update in made.streams["stage_two"].updates:
            batch = factbench.data.corpus.make_batch(update, 0)
            two.hooks.edit_batch(batch)
            edits = {(row, position): id(edit.vector) for row, position, edit in batch.edits}
            drawn.extend(edits.pop((line.row, line.prompt_end), None) for line in batch.lines)
            assert not edits

    two.run(train)
    return made, lm, made.stage.memory(made.recipe.parts[name])["directions"], drawn


def test_the_shift_draws_evenly_from_no_shift_and_three_mean_differences(plan):
    made, lm, directions, drawn = directions_and_shifts(plan, "residual_shift")

    def mean_state(template):
        prompts = (lm.encoder.tokenizer(template.format(fact.subject), return_tensors="pt") for fact in made.stage.old)
        return torch.stack(
            [lm.model(**each, output_hidden_states=True).hidden_states[1][0, -1] for each in prompts]
        ).mean(0)

    templates = ["- Capital of {}:", "Capital of {}:", "Q: What is the capital of {}? A:"]
    for direction, template in zip(directions, templates, strict=True):
        torch.testing.assert_close(
            direction, mean_state(template) - mean_state("The capital of {} is"), atol=1e-4, rtol=0
        )
    shares = [count / len(drawn) for count in Counter(drawn).values()]
    assert shares == pytest.approx([0.25] * 4, abs=0.06)


def test_the_random_shift_keeps_only_the_norms(plan):
    real, random = (torch.stack(directions_and_shifts(plan, name)[2]) for name in ("residual_shift", "random_shift"))
    torch.testing.assert_close(real.norm(dim=1), random.norm(dim=1))
    assert torch.cosine_similarity(real, random).abs().max() < 0.6


@pytest.mark.parametrize(("depth", "block"), [(2, 0), (6, 0), (24, 4), (28, 4)])
def test_the_shifts_block_follows_depth(depth, block):
    assert ResidualShift().chosen_block(type("Stage", (), {"blocks": range(depth)})) == block


@pytest.mark.parametrize("family", ["gpt2", "qwen3"])
def test_each_adapter_trains_and_gives_a_result_of_its_own(run, tiny, family):
    settings = {"rank": 4, "alpha": 8, "stage_two_rate": 1e-3}
    losses = [run(name, tiny(family), settings=settings).retention.after for name in ADAPTERS]
    assert len({*losses, run(model=tiny(family), settings={"stage_two_rate": 1e-12}).retention.after}) == 6


def test_joined_parts_each_take_effect(run):
    names = ["lora", "five_form+lora", "residual_shift+lora", "five_form+residual_shift+lora"]
    results = [run(name, settings={"stage_one_rate": 1e-2, "stage_two_rate": 1e-3}) for name in names]
    assert [result.method for result in results] == names
    assert len({result.statement_nll for result in results}) == 4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lora+dora", "each is an adapter"),
        ("form_mixing+paraphrase_mixing", "each sets stage_two_lines"),
        ("memit+lora", "nothing would train lora"),
        ("untrained+lora", "reference"),
        ("five_form+five_form", "twice"),
    ],
)
def test_parts_that_conflict_are_refused(run, name, message):
    with pytest.raises(UserError, match=message):
        run(name)


def test_merging_and_reloading_keep_the_logits_of_a_tied_model(tiny, tmp_path):
    lm, tokens = load_lm(tiny("qwen2")), torch.tensor([[5, 6, 7]])
    base = lm.model(tokens).logits
    with merged_adapter(lm.model, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)):
        adapted = lm.model(tokens).logits
    lm.model.save_pretrained(tmp_path / "merged")
    lm.encoder.tokenizer.save_pretrained(tmp_path / "merged")
    assert not torch.allclose(base, adapted, atol=1e-2)
    for model in (lm.model, load_lm(tmp_path / "merged").model):
        torch.testing.assert_close(model(tokens).logits, adapted, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "family"), [("lora", "gpt_neox"), ("random_shift", "gpt2")])
def test_a_method_after_another_equals_it_alone(run, tiny, monkeypatch, tmp_path, name, family):
    alone = run(name, tiny(family), settings=RATES)
    monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / "another"))
    run("pissa", tiny(family), settings=RATES | {"rank": 4})
    torch.rand(3)
    after = run(name, tiny(family), settings=RATES, force=True)
    assert (after.id, after.table) == (alone.id, alone.table)
    assert run(name, tiny(family), settings=RATES, seeds=[1]).table != alone.table


@pytest.mark.parametrize("name", shipped_methods())
def test_a_shipped_method_uses_only_the_public_api(name):
    for node in ast.walk(ast.parse(shipped_methods()[name].read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("factbench"):
            is_public = node.module == "factbench" and {alias.name for alias in node.names} <= set(factbench.__all__)
            assert is_public or node.module.startswith("factbench.methods.")
        if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            assert node.value.id == "self"


def test_only_comments_and_docstrings_are_left_out_of_the_source_hash():
    def hashed(text):
        return source_hash({"module": text})

    plain = 'def f():\n    return """a\n\n# b"""\n'
    assert hashed(
        '"""Doc."""\n\n# note\ndef f():  # why\n    """More\n    doc."""\n\n    return """a\n\n# b"""\n\n'
    ) == hashed(plain)
    assert len({hashed(plain), hashed(plain.replace("# b", "# c")), hashed(plain.replace("\n\n", "\n"))}) == 3
