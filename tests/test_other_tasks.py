"""The tasks beside `capitals`, the paper's controls, `pool` over whole answers, and the diagnostics."""

import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from tiny import LEARNING, load_lm, make_tokenizer

from factbench.data.corpus import make_batch
from factbench.forward.prediction import predict
from factbench.methods.other_relation import OtherRelation
from factbench.methods.wrong_answers import WrongAnswers
from factbench.plugins.stage import Stage
from factbench.records.consistency import record_problems
from factbench.scoring.asker import Asker
from factbench.spec.presets import PROTOCOLS
from factbench.tasks import TASKS
from factbench.tasks.diagnostics import never_taught
from factbench.tasks.facts import CAPITAL, Fact, Sizes
from factbench.tasks.forms import STATEMENT, TEST_FORMS, TRAINING_FORMS

SIZES = Sizes(old=50, new=50, scored=30, spare=10, candidates=100)


def world(task, style="bpe"):
    return TASKS[task].world(SIZES, 0, make_tokenizer(style))


@pytest.mark.parametrize("task", TASKS)
def test_a_world_has_distinct_subjects_and_its_answers_are_candidates(task):
    made = world(task)
    facts = [*made.old, *made.new, *never_taught(made)]
    subjects = [(fact.subject, task in ("profiles", "batches") and fact.relation) for fact in facts]
    assert len(set(subjects)) == len(subjects) == 130
    assert all(fact.answer in made.candidates[fact.relation.name] for fact in made.new)


def test_relations_are_even_in_each_split_and_worded_for_themselves():
    made = world("relations")
    assert [set(Counter(fact.relation for fact in facts).values()) for facts in (made.old, made.scored)] == [{10}, {6}]
    for fact in made.scored:
        prompts = " ".join(form.prompt(fact) for form in TEST_FORMS + TRAINING_FORMS)
        assert ("city" in prompts, "Who" in prompts) == (fact.relation == CAPITAL, fact.relation.name == "founder")


def test_birth_years_follow_a_stage_one_on_capitals():
    made = world("birth_years")
    assert made.old == world("capitals").old and all(1000 <= int(fact.answer) <= 2099 for fact in made.new)


def test_natural_is_the_same_for_every_tokenizer_and_shares_first_words():
    made = world("natural")
    answers = [fact.answer for fact in made.old + made.new]
    assert made == world("natural", "sentencepiece")
    assert len({answer.split()[0] for answer in answers}) <= 8 < len(set(answers)) < len(answers)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_search_over_whole_answers_equals_scoring_every_candidate(tiny, family):
    lm = load_lm(tiny(family), double=True)
    candidates = ["1", "12", "123", "13", "2", "21", "7", "Bal Kin", "Bal Mar", "Kin"]
    asker = Asker(lm.encoder, {"capital": candidates})

    @torch.no_grad()
    def log_probability(prompt, answer):
        tokens = torch.tensor(lm.encoder.tokenizer.encode(f"{prompt} {answer}."))
        steps = lm.model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])
        return steps[len(lm.encoder.tokenizer.encode(prompt)) - 1 :].sum().item()

    facts, expected, losses = [], [], []
    for subject in ("Zorvia", "Ura"):
        scores = {answer: log_probability(f"The capital of {subject} is", answer) for answer in candidates}
        facts += [Fact(subject, CAPITAL, answer) for answer in candidates]
        losses += [-score for score in scores.values()]
        expected += [scores[a] - max(scores[b] for b in candidates if b != a) for a in candidates]
    questions = asker.in_form(STATEMENT, facts)
    assert [each.margin for each in asker.ask(lm, questions)] == pytest.approx(expected, abs=1e-5)
    assert [each.nll for each in asker.ask(lm, questions)] == pytest.approx(losses, abs=1e-5)
    assert [each.pool for each in asker.ask(lm, questions, margins=False)] == [margin > 0 for margin in expected]


@pytest.mark.parametrize("task", ["relations", "birth_years", "natural"])
def test_methods_run_on_every_task_and_each_relation_is_scored(run, task):
    settings = {"new_facts": 10, "scored_facts": 5}
    result = run("other_relation+paraphrase_mixing+random_shift+lora", task=task, settings=settings)
    assert set(result.relations) == {fact.relation.name for fact in world(task).scored}
    assert len(result.relations) == (5 if task == "relations" else 1)
    assert result.seen_forms == ["statement", "possessive", "reworded", "list"] and result.track == "open"


@pytest.mark.parametrize("task", TASKS)
def test_the_controls_teach_no_right_answer_in_stage_one(task):
    made = world(task)
    stage = Stage(TASKS[task], made, PROTOCOLS["smoke"], None, None)
    right = {stage.training_forms["key_value"].prompt(fact): fact.answer for fact in made.old}
    wrong, other = WrongAnswers().stage_one_lines(stage), OtherRelation().stage_one_lines(stage)
    assert sorted(line.prompt for line in wrong) == sorted(right)
    assert all(line.answer != right[line.prompt] and line.answer in right.values() for line in wrong)
    subjects = len({fact.subject for fact in made.old})
    assert Counter(line.prompt.split(" of ")[0] for line in other) == {
        "Currency": 3 * subjects,
        "The currency": 2 * subjects,
    }


def test_rewrite_all_is_open(run):
    assert run("rewrite_all").track == "open"


def test_a_learning_curve_changes_nothing_else_and_ends_at_the_score(run):
    plain = run(settings=LEARNING)
    curved = run(settings=LEARNING | {"curve_every": 20})
    first, *_, last = curved.diagnostics.curve
    assert (curved.id, curved.table, plain.diagnostics.curve) == (plain.id, plain.table, [])
    assert (first.update, last.update) == (20, LEARNING["stage_two_updates"])
    assert last.exact == {name: plain.forms[name].exact for name in ("statement", "list")}
    assert {"list_is", "never_taught", *(f"preamble_{each.name}" for each in TEST_FORMS[1:])} <= set(
        plain.diagnostics.exact
    )
    assert plain.diagnostics.exact["never_taught"] < plain.forms["statement"].exact


def test_a_task_of_ones_own_runs_and_its_wording_is_in_the_id(run, cli, tiny):
    manual = (Path(__file__).parents[1] / "docs/extending.md").read_text()
    example, *_ = re.findall(r"```python\n(.*?)```", manual, re.S)
    Path("mascots.py").write_text(example)
    first = run("residual_shift", task="mascots.py")
    assert (first.task, list(first.relations), first.seen_forms) == ("mascots", ["mascot"], ["statement", "list"])
    Path("mascots.py").write_text(example.replace("team mascot", "own mascot"))
    assert run("residual_shift", task="mascots.py").id != first.id
    for old, new, message in [("Team{number}", "Team", "more than once"), ("rng.choice", "rng.chose", "mascots.py:15")]:
        Path("mascots.py").write_text(example.replace(old, new))
        assert message in cli("facts", "--task", "mascots.py", "--model", tiny())[2]


def test_margins_over_many_whole_answers_take_linear_work(tiny, monkeypatch):
    from factbench.forward.decoding import Decoder

    monkeypatch.setattr("factbench.scoring.asker.MAX_FACTS_WITH_MARGINS", 8)
    monkeypatch.setattr("factbench.scoring.asker.SAMPLED_MARGINS", 4)
    lm, read, next_logits = load_lm(tiny()), [], Decoder.next_logits
    monkeypatch.setattr(Decoder, "next_logits", lambda self, rows: read.append(len(rows)) or next_logits(self, rows))
    totals = []
    for count in (20, 200):
        facts = [Fact(f"Land{n}", CAPITAL, str(10_007 + 433 * n)) for n in range(count)]
        asker = Asker(lm.encoder, {"capital": [fact.answer for fact in facts]})
        outcomes = asker.ask(lm, asker.in_form(STATEMENT, facts))
        totals.append(sum(read))
        assert sum(each.margin is not None for each in outcomes) == 4
        read.clear()
    assert totals[1] <= 12 * totals[0]


def test_a_record_with_sampled_margins_verifies(run, monkeypatch):
    monkeypatch.setattr("factbench.scoring.asker.MAX_FACTS_WITH_MARGINS", 3)
    monkeypatch.setattr("factbench.scoring.asker.SAMPLED_MARGINS", 2)
    result = run("untrained", task="birth_years")
    first, second = (row.margin for row in result.table if row.margin is not None)
    assert result.statement_margin == pytest.approx((first + second) / 2)
    assert not list(record_problems(result))


@pytest.mark.parametrize("seed", range(3))
def test_wide_searches_that_share_a_favourite_equal_scoring_every_candidate(tiny, seed):
    lm, rng = load_lm(tiny("llama", seed=seed), double=True), random.Random(seed)
    answers = [str(number) for number in rng.sample(range(100, 30_000), 120)]
    facts = [Fact(f"Land{rng.randrange(9)}", CAPITAL, answer) for answer in answers[:24]]
    expected = []
    for fact in facts:
        lines = lm.encoder.encode_lines([STATEMENT.line(replace(fact, answer=answer)) for answer in answers])
        with torch.no_grad():
            found = predict(lm, make_batch(lines, lm.encoder.padding))[0]
        scores = torch.zeros(len(answers), dtype=torch.float64).index_add_(0, found.rows, -found.losses).tolist()
        own = scores.pop(answers.index(fact.answer))
        expected.append(own - max(scores))
    asker = Asker(lm.encoder, {"capital": answers})
    queries = asker.in_form(STATEMENT, facts)
    assert [each.margin for each in asker.ask(lm, queries, 5)] == pytest.approx(expected, abs=1e-4)
    assert [each.pool for each in asker.ask(lm, queries, 5, margins=False)] == [each > 0 for each in expected]


def test_the_sample_of_margins_meets_relations_that_take_turns(tiny):
    asker = Asker(load_lm(tiny()).encoder, {"capital": ["12", "13"]})
    assert {at % 5 for at in asker._margin_sample(640)} == set(range(5))


@pytest.mark.parametrize("margins", [False, True])
def test_answers_that_begin_each_other_stand_the_same_in_any_order(tiny, margins):
    lm, answers = load_lm(tiny(), double=True), ["3.5", "3", "7.1", "7", "3.5.1", "88"]
    asker = Asker(lm.encoder, {"capital": answers})
    queries = asker.in_form(STATEMENT, [Fact(name, CAPITAL, each) for each in answers for name in ("Ura", "Zorvia")])
    alone = [asker.ask(lm, [query], margins=margins)[0] for query in queries]
    for first in range(len(queries)):
        for found, expected in zip(
            asker.ask(lm, [queries[first], *queries], 1, margins=margins)[1:], alone, strict=True
        ):
            assert found[2:] == pytest.approx(expected[2:], abs=1e-5)
