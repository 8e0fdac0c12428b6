"""The probes, against plain hooks on a tiny model that has learned its facts."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest
import torch
from records import marks
from tiny import LEARNING, load_lm

import factbench
from factbench import StateEdit
from factbench.scoring.evaluator import Evaluator
from factbench.tasks.matching import is_exact

STATEMENT, LIST = "The capital of {} is", "- Capital of {}:"


@pytest.fixture(scope="module")
def studied(tiny, tmp_path_factory):
    """A run with its results, cache and saved model, and the report on that model."""
    folder = tmp_path_factory.mktemp("studied")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACTBENCH_CACHE", str(folder / "cache"))
        options = {"out": folder / "results", "device": "cpu", "quiet": True}
        (result,) = factbench.evaluate(
            "statement_only", tiny("llama"), protocol="smoke", settings=LEARNING, save_model=folder / "model", **options
        )
        return folder, result, factbench.probe(folder / "model", **options)


@torch.no_grad()
def state(lm, text, layer=1):
    return lm.model(**lm.encoder.tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[layer][
        0, -1
    ]


@torch.no_grad()
def plain_reply(lm, prompt, change, upto=None):
    """Applies `change` to block 0's output at the last token of `upto`, with no cache."""
    tokenizer = lm.encoder.tokenizer
    tokens, at = tokenizer.encode(prompt), len(tokenizer.encode(upto or prompt)) - 1

    def hook(module, arguments, output):
        output[0, at] = change(output[0, at])

    with lm.blocks[0].register_forward_hook(hook):
        for _ in range(10):
            tokens.append(int(lm.model(torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokenizer.decode(tokens[len(tokenizer.encode(prompt)) :])


def test_the_public_functions_equal_plain_hooks(tiny, family):
    lm = load_lm(tiny(family))
    prompts = [STATEMENT.format("Zorvia"), LIST.format("Ura")]
    states = factbench.context_states(lm.model, lm.encoder.tokenizer, prompts, block=0)
    torch.testing.assert_close(states, torch.stack([state(lm, each) for each in prompts]), atol=1e-4, rtol=1e-4)
    edits = [StateEdit(0, 3 * states[1]), StateEdit(0, states[0], replace=True)]
    replies = factbench.generate_edited(lm.model, lm.encoder.tokenizer, prompts, edits, tokens=10)
    changes = [lambda own: own + 3 * states[1], lambda own: states[0]]
    assert replies == [
        plain_reply(lm, *pair).partition("<|endoftext|>")[0] for pair in zip(prompts, changes, strict=True)
    ]
    assert replies != factbench.generate_edited(lm.model, lm.encoder.tokenizer, prompts, [None, None], tokens=10)


@pytest.fixture
def agrees(studied, monkeypatch):
    """agrees(row, reply) says whether a row of the report is what `reply(subject)` gives, reply for reply."""
    folder, result, report = studied
    rounds, exact = [], Evaluator.exact

    def overheard(self, lm, questions):
        rounds.append([outcome.reply for outcome in self.asker.ask(lm, [replace(each, limit=6) for each in questions])])
        return exact(self, lm, questions)

    monkeypatch.setattr(Evaluator, "exact", overheard)
    assert factbench.probe(folder / "model", device="cpu", quiet=True).tables == report.tables
    outcomes = zip(result.facts, marks(result, "statement"), strict=True)
    known = [fact for fact, mark in outcomes if mark == "1"]
    assert report.facts_counted == len(known) >= 3

    def check(row, reply):
        replies = [reply(fact.subject).strip() for fact in known]
        share = fmean(is_exact(each, fact.answer) for each, fact in zip(replies, known, strict=True))
        was_heard = any(len(each) == len(known) and all(map(str.startswith, replies, each)) for each in rounds)
        return was_heard and (report.tables[0].rows | report.tables[1].rows)[row][0] == share

    return check


def test_patching_equals_plain_hooks(studied, agrees):
    lm = load_lm(studied[0] / "model")

    def patched(target, source, upto=None, scale=1):
        def reply(subject):
            patch = scale * state(lm, source.format(subject))
            return plain_reply(lm, target.format(subject), lambda own: patch, upto and upto.format(subject))

        return reply

    assert agrees("same fact", patched(LIST, STATEMENT)) and not agrees("same fact", patched(LIST, STATEMENT, scale=-1))
    assert agrees("unrelated prompt", patched(LIST, "The weather today is"))
    assert agrees("reverse: statement", patched(STATEMENT, LIST))
    assert agrees("subject's token", patched(LIST, "The capital of {}", upto="- Capital of {}"))


def test_alignment_is_the_centred_cosine(studied):
    folder, result, report = studied
    lm = load_lm(folder / "model")
    first, second = (
        torch.stack([state(lm, form.format(f.subject)) for f in result.facts]) for form in (STATEMENT, LIST)
    )
    expected = torch.cosine_similarity(first - first.mean(0), second - second.mean(0)).mean().item()
    assert report.tables[2].rows["list"][0] == pytest.approx(expected, abs=1e-4)


def test_the_restoring_vector_comes_from_unscored_facts(studied, tiny, agrees):
    folder, _, report = studied
    lm, table = load_lm(folder / "model"), report.tables[1]
    spare = [
        row["subject"] for row in factbench.list_facts(model=tiny("llama"), protocol="smoke") if row["split"] == "spare"
    ]
    vector = torch.stack([state(lm, STATEMENT.format(name)) - state(lm, LIST.format(name)) for name in spare]).mean(0)
    vector *= float(table.title.split()[-1])
    assert agrees("restoring vector", lambda subject: plain_reply(lm, LIST.format(subject), lambda own: own + vector))


def test_the_diagnosis_accounts_for_every_miss(studied):
    _, result, report = studied
    misses = {name: marks(result, name).count("0") for name, form in result.forms.items() if form.exact < 1}
    assert {each.form: each.missed for each in report.diagnosis} == misses != {}
    for each in report.diagnosis:
        assert each.missed == each.recovered + each.unrecovered_statement_right + each.unrecovered_statement_wrong
    assert [Path(file).read_bytes()[1:4] for file in report.figures] == [b"PNG"] * 3


@pytest.mark.parametrize("is_cached", [True, False])
def test_a_run_is_probed_from_the_cache_or_trained_again(studied, tiny, cli, tmp_path, is_cached):
    folder, result, report = studied
    if is_cached:
        shutil.copytree(folder / "cache", tmp_path / "cache")
    options = "--model", tiny("llama"), "--out", folder / "results", "--device", "cpu", "--json"
    code, out, err = cli("probe", result.id[:6], *options)
    assert (code, json.loads(out)) == (0, report.model_dump())
    assert ("trains them again" in err) != is_cached


def test_the_command_prints_tables_and_a_diagnosis_or_names_a_mistake(studied, cli, tiny):
    folder, result, _ = studied
    out = cli("probe", "patch", folder / "model", "--layers", "1", "--form", "colon")[1]
    assert "colon with its context state replaced" in out and "alignment" not in out and "Diagnosis" in out
    mistakes = {
        "'patch'": ["pacth", folder / "model"],
        "1 to 2": [folder / "model", "--layers", "3"],
        "--method untrained": [tiny()],
        "--model": [result.id, "--out", folder / "results"],
        "weights that the run started": [result.id, "--out", folder / "results", "--model", folder / "model"],
    }
    for message, arguments in mistakes.items():
        code, _, err = cli("probe", *arguments)
        assert code == 2 and message in err
