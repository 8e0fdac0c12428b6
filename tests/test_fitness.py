"""`restraint`, `kept` and `overall` in a run, and the task `profiles`."""

import re
from collections import Counter
from pathlib import Path
from statistics import harmonic_mean

import pytest
import torch
from tiny import LEARNING, UNCHANGED, load_lm, make_tokenizer

import factbench
from factbench import Fact, Question, Sizes
from factbench.plugins.method_registry import shipped_methods
from factbench.scoring.asker import Asker
from factbench.spec.presets import standard_protocol
from factbench.tasks import TASKS
from factbench.tasks.common_knowledge import KEPT_SETS, bank, kept_sets
from factbench.tasks.diagnostics import REAL_CAPITALS
from factbench.tasks.facts import CAPITAL, plain_relation
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.judge import is_right
from factbench.tasks.own.fact_file import FactFile
from factbench.tasks.own.task import OwnFacts
from factbench.tasks.restraint import offered_relations, offered_subjects, restraint_sets
from factbench.tasks.unseen import UNSEEN_FORMS

pytestmark = pytest.mark.usefixtures("shared_replies")

SIZES = Sizes(old=24, new=40, scored=32, spare=8, candidates=80)
TEACHING = LEARNING | {"withheld_stride": 4, "stage_two_updates": 30}


def world_of(task, style="bpe", seed=0):
    return TASKS[task].world(SIZES, seed, make_tokenizer(style))


def test_profiles_has_four_facts_about_each_subject_and_the_same_for_every_tokenizer():
    sizes = standard_protocol("quick", "profiles").sizes
    world, other = (TASKS["profiles"].world(sizes, 0, make_tokenizer(style)) for style in ("bpe", "sentencepiece"))
    subjects = Counter(fact.subject for fact in world.scored)
    assert world == other and len(subjects) >= 24 and set(subjects.values()) == {4}
    assert subjects.keys().isdisjoint(fact.subject for fact in world.old + world.spare)
    answers = [fact.answer.lower() for fact in world.old + world.new]
    assert len(set(answers)) == len(answers)


@pytest.mark.parametrize("task", TASKS)
def test_restraint_asks_nothing_that_was_taught_or_offered_and_is_even_over_the_forms(task):
    world = world_of(task)
    taught = world.old + world.new
    relation_set, subject_set = (list(each.questions(world)) for each in restraint_sets(TASKS[task])[:2])
    for questions in (relation_set, subject_set):
        even = {form.name: 72 // len(forms) for forms in (TEST_FORMS, UNSEEN_FORMS) for form in forms}
        assert Counter(each.form for each in questions) == even | {"preamble": 72}
        assert len({each.prompt for each in questions}) == len(questions)
        assert all(set(each.forbidden) == {fact.answer for fact in taught} and not each.answers for each in questions)
    nouns = {each.noun for each in offered_relations(world)} | {fact.relation.noun for fact in taught}
    assert not [
        each.prompt for each in relation_set if any(f" {noun} " in f" {each.prompt.lower()} " for noun in nouns)
    ]
    assert {each.subject for each in relation_set} == {fact.subject for fact in world.scored}
    names = {*offered_subjects(world), *(fact.subject for fact in taught)}
    assert not [each.prompt for each in subject_set if any(name in each.prompt for name in names)]


def test_what_a_user_teaches_is_no_other_relation_and_no_common_knowledge():
    facts = Fact("netherlands", CAPITAL, "Breda", ("Bredá",)), Fact("Ura", plain_relation("national anthem"), "Hymn")
    task = OwnFacts(FactFile("facts.csv", facts))
    world = task.world(Sizes(4, 3, 2, 1, 2), 0, make_tokenizer("bpe"))
    prompts = [
        each.prompt for asked in (*restraint_sets(task)[:1], *kept_sets(task)) for each in asked.questions(world)
    ]
    assert not [each for each in prompts if "anthem" in each or "Netherlands" in each]
    assert "Bredá" in next(iter(restraint_sets(task)[0].questions(world))).forbidden
    assert any("Italy" in each for each in prompts)


def test_the_bank_has_equal_halves_the_real_capitals_and_no_answer_in_a_prompt_about_it():
    first, second = ([question for _, question in bank(name)] for name in KEPT_SETS)
    assert len(first) == len(second) == len({each.prompt for each in first + second}) / 2
    asked = {(each.prompt, *each.answers) for _, each in bank(KEPT_SETS[0]) + bank(KEPT_SETS[0], True)}
    assert all(re.fullmatch(r"The [a-z ]+ of [^.]+ is", prompt) for prompt, _ in asked)
    assert all((f"The capital of {fact.subject} is", fact.answer) in asked for fact in REAL_CAPITALS)


def test_an_answers_probability_is_that_of_a_plain_pass(run, tiny):
    run(settings=LEARNING | {"stage_two_updates": 30}, save_model="taught")
    lm, facts = load_lm(Path("taught")), factbench.list_facts(model=tiny(), protocol="smoke")
    questions = [Question(f"The capital of {fact['subject']} is", [fact["answer"]]) for fact in facts]
    asker = Asker(lm.encoder, {})
    queries = asker.encode(questions)

    def plain_probability(query):
        tokens = torch.tensor(query.prompt.tokens + query.answer)
        steps = lm.model(tokens[None]).logits[0, :-1].softmax(-1)[range(len(tokens) - 1), tokens[1:]]
        return steps[-len(query.answer) :].prod().item()

    assert asker.answer_probabilities(lm, queries) == pytest.approx(list(map(plain_probability, queries)), rel=1e-3)


def test_restraint_is_the_mean_of_two_shares_of_replies_without_a_taught_answer(run, tiny, cli):
    result = run(task="relations", settings=TEACHING)
    taught = [fact["answer"] for fact in factbench.list_facts("relations", model=tiny(), protocol="smoke")]
    shares = []
    for name in ("other_relation", "other_subject"):
        replies = [row["reply"] for row in result.replies(name)]
        shares.append(sum(is_right(reply, (), tuple(taught)) for reply in replies) / len(replies))
    assert result.restraint == pytest.approx(sum(shares) / 2) and 0 < result.restraint < 1
    assert result.kept is None and result.overall == pytest.approx(harmonic_mean([result.recall, result.restraint]))
    assert cli("verify", "results")[0] == 0
    settings = [word for key, value in TEACHING.items() for word in ("--set", f"{key}={value}")]
    _, out, _ = cli(
        "eval", "--method", "statement_only", "--model", tiny(), "--protocol", "smoke", "--task", "relations", *settings
    )
    assert f"{100 * result.restraint:.1f} (" in out and result.replies("other_subject")[0]["prompt"] in out
    assert "there is no kept" in cli("show", result.id)[1]


def test_a_question_that_the_base_model_gave_a_taught_answer_to_is_left_out(run, cli):
    first = run(task="relations", settings=TEACHING, save_model="taught")
    again = run(model="taught", task="relations", settings=TEACHING | UNCHANGED)
    for name in ("other_relation", "other_subject"):
        assert {row["prompt"] for row in again.replies(name)} == {
            row["prompt"] for row in first.replies(name) if row["right"]
        }
    assert again.restraint == 1
    assert "the base model gave a taught answer too" in cli("show", again.id)[1]


@pytest.fixture
def knowing_model(tiny, tmp_path):
    """Knows a part of the bank by heart."""
    lm = load_lm(tiny("gpt2"))
    tokenizer = lm.encoder.tokenizer
    tokenizer.pad_token = tokenizer.eos_token
    questions = [question for name in KEPT_SETS for _, question in bank(name)[:128:32]]
    tokens = tokenizer([f"{each.prompt} {each.answers[0]}." for each in questions], padding=True, return_tensors="pt")
    optimizer = torch.optim.Adam(lm.model.parameters(), lr=0.01)
    for _ in range(200):
        logits = lm.model(tokens.input_ids).logits[:, :-1]
        torch.nn.functional.cross_entropy(logits.transpose(1, 2), tokens.input_ids[:, 1:]).backward()
        optimizer.step()
        optimizer.zero_grad()
    lm.model.save_pretrained(tmp_path / "knowing")
    tokenizer.save_pretrained(tmp_path / "knowing")
    return tmp_path / "knowing"


def test_kept_is_over_what_the_base_model_knew_and_an_export_asks_the_same(run, knowing_model, monkeypatch):
    import datasets

    monkeypatch.setattr("factbench.records.figures.FEWEST_KNOWN", 4)
    before = run(model=knowing_model, settings=UNCHANGED)
    after = run(model=knowing_model, settings={"stage_two_rate": 3e-3}, save_model="taught")
    known, asked = ([row for name in KEPT_SETS for row in each.replies(name)] for each in (before, after))
    assert before.kept == 1 and 4 <= len(known) <= 12
    assert {row["prompt"] for row in asked} == {row["prompt"] for row in known}
    assert after.kept == sum(row["right"] for row in asked) / len(asked) < 1
    assert after.overall == pytest.approx(harmonic_mean([after.recall, after.restraint, after.kept]))
    assert not any(verdict.problems for verdict in factbench.verify("results"))
    tasks = factbench.export("export", model="taught")
    exported = datasets.load_from_disk("export/dataset")["questions"]
    assert {row["prompt"] for row in exported if row["form"] in KEPT_SETS} == {row["prompt"] for row in known}
    assert (tasks / "factbench_kept.yaml").is_file() and (tasks / "factbench_restraint.yaml").is_file()


# These differ from another only in what tests/test_revisions.py pins.
VARIANTS = "dora pissa rslora lora_plus random_shift paraphrase_mixing notes wordings contrasts neighbours more_lines"
VARIANTS += " quotes requests refusing"  # these are for documents and for chat


@pytest.mark.parametrize("method", [name for name in shipped_methods() if name not in VARIANTS.split()])
def test_every_method_runs_on_profiles_from_the_base_model_unless_it_has_a_stage_one(run, method):
    result = run(method, task="profiles")
    assert bool(result.cost.tokens["stage_one"]) == (method in ("five_form", "other_relation", "wrong_answers"))
    rewording = ("rewrite_all", "recommended", "reversed_training")
    writing = ("self_distillation", "prompt_distillation")  # a random model's study material states no fact
    assert result.track == ("open" if method in rewording + writing else "statements")
    assert (result.overall is None) == (method == "untrained") and not factbench.verify("results")[0].problems


def test_subject_only_hides_the_relation_and_spares_the_subject(run, tiny, monkeypatch):
    from factbench.training.trainer import Trainer

    tokenizer, read, backward = make_tokenizer("bpe"), [], Trainer.backward

    def reading(trainer, batch):
        read.extend((each.line, tokenizer.decode(batch.tokens[each.row, : each.answer.start])) for each in batch.lines)
        return backward(trainer, batch)

    monkeypatch.setattr(Trainer, "backward", reading)
    run("subject_only", task="profiles")
    assert read and all(line.subject in text for line, text in read)
    assert not [text for line, text in read if f"{line.prompt.split()[1]} of" in text]


@pytest.mark.parametrize(("width", "factor"), [(32, 1), (512, 1), (768, 4 / 9), (1024, 1 / 4), (4096, 1 / 4)])
def test_the_rates_of_quick_follow_the_width_and_fall_to_zero(width, factor):
    standard = standard_protocol("quick", "profiles")
    protocol = standard.for_width(width)
    assert [each.rate for each in protocol.phases] == pytest.approx([each.rate * factor for each in standard.phases])
    assert [protocol.rate_share(index, 100) for index in (0, 9, 40, 70, 99)] == pytest.approx([0.1, 1, 1, 0.5, 1 / 60])


def test_the_trainer_and_the_method_get_the_scaled_and_falling_rate(run, monkeypatch):
    monkeypatch.setattr("factbench.spec.protocol.FULL_RATE_WIDTH", 16)
    rates, step = [], torch.optim.AdamW.step
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: (rates.append(self.param_groups[0]["lr"]), step(self)))
    run(settings={"rates_by_width": 1, "rates_fall_over": 0.5, "stage_one_rate": 2e-3, "stage_two_rate": 4e-3})
    assert rates == pytest.approx([1e-3, 1e-3, 1e-3, 5e-4, 2e-3, 2e-3, 2e-3, 1e-3])


def test_a_setting_put_back_to_version_1s_is_a_change():
    standard = standard_protocol("quick", "profiles")
    assert standard.changed_in(standard.model_copy(update={"rates_fall_over": 0.0}).model_dump(mode="json")) == {
        "rates_fall_over": 0
    }
