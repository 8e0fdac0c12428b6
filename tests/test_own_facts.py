"""Runs on a user's facts and forms, and on `documents`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from records import marks
from tiny import LEARNING, UNCHANGED, load_lm, make_tokenizer

import factbench
from factbench import UserError
from factbench.plugins.task_registry import find_task
from factbench.records.saved_folder import STAMP_FILE
from factbench.scoring.asker import Asker
from factbench.spec.presets import PROTOCOLS
from factbench.tasks import TASKS
from factbench.tasks.facts import CAPITAL, Fact
from factbench.tasks.forms import STATEMENT, TEST_FORMS
from factbench.tasks.matching import starts_right
from factbench.tasks.questions import asking

pytestmark = pytest.mark.usefixtures("shared_replies")

FACTS = {"Acme {x}": "007", "Bolt": "1,200", "Crane": "São Tomé", "Dune": "東京"}


def write_facts(facts=FACTS, name="facts.json"):
    Path(name).write_text(json.dumps([{"subject": key, "relation": "code", "answer": facts[key]} for key in facts]))
    return name


@pytest.mark.parametrize("protocol", PROTOCOLS.values())
def test_the_budget_grows_with_the_number_of_facts(protocol):
    usual = protocol.new_facts - protocol.spare_facts
    assert protocol.with_facts(usual) == protocol.model_copy(update={"scored_facts": usual})
    whole = protocol.new_facts
    sizes = [whole], [10 * whole], [whole / 4], [whole, whole / 4, whole / 4]
    times = [protocol.for_text(each).stage_two_updates / protocol.stage_two_updates for each in sizes]
    assert times == [1, 10, 0.5, 2]


def test_the_spare_facts_may_be_left_out():
    protocol = find_task(None, write_facts()).protocol(PROTOCOLS["quick"], {"spare_facts": "0"})
    assert (protocol.new_facts, protocol.scored_facts, protocol.spare_facts) == (4, 4, 0)


def test_the_generator_avoids_the_users_subjects():
    generated = TASKS["natural"].world(PROTOCOLS["smoke"].sizes, 0, None)
    task = find_task(None, write_facts({fact.subject: "a" for fact in generated.old}))
    _, world = task.build(task.protocol(PROTOCOLS["smoke"], {}), None)
    assert len({fact.subject for fact in world.old + world.new}) == 8 + 8 + 8


def test_every_fact_is_taught_and_scored_and_what_was_known_is_apart(run, cli, taught):
    result = run(facts=write_facts(), settings=LEARNING | {"stage_two_updates": 100}, save_model="saved")
    assert {fact.subject: fact.answer for fact in result.facts} == FACTS and result.track == "statements"
    assert {f"The code of {subject} is {answer}." for subject, answer in FACTS.items()} == taught
    assert "1" in (learned := marks(result, "statement")) and list(result.prior) == ["unknown"]

    write_facts(FACTS | {"Echo": "Nine"}, "more.json")
    bare = shutil.copytree("saved", "bare", ignore=lambda *_: [STAMP_FILE])
    again = run(model=bare, facts="more.json", settings=UNCHANGED)
    known, unknown = again.prior["known"], again.prior["unknown"]
    assert marks(again, "prior@base") == f"{learned}0" and known.facts == 5 - unknown.facts == learned.count("1")
    assert (known.forms["statement"].exact, unknown.forms["statement"].exact) == (1, 0)
    _, out, _ = cli(
        "eval", "--method", "statement_only", "--model", "bare", "--facts", "more.json", "--protocol", "smoke"
    )
    assert (
        "already knew" in out
        and "unknown" in cli("show", again.id)[1]
        and not any(verdict.problems for verdict in factbench.verify("results"))
    )
    assert factbench.probe("saved", "alignment", facts="facts.json", quiet=True).facts_counted == known.facts


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
def test_answers_of_any_script_are_matched_whole(tiny, family):
    lm, facts = load_lm(tiny(family)), [Fact(subject, CAPITAL, answer) for subject, answer in FACTS.items()]
    rows = [torch.tensor([lm.encoder.tokenizer.encode(STATEMENT.line(fact).text)]) for fact in facts]
    optimizer = torch.optim.Adam(lm.model.parameters(), lr=0.01)
    for _ in range(60):
        sum(lm.model(row, labels=row).loss for row in rows).backward()
        optimizer.step()
        optimizer.zero_grad()
    asker = Asker(lm.encoder, {})
    shortened = [Fact(fact.subject, CAPITAL, fact.answer[:-1]) for fact in facts]
    queries = asker.in_form(STATEMENT, facts + shortened)
    said = [each.reply for each in asker.ask(lm, queries, pool=False)]
    assert [starts_right(one, each.question.answers) for one, each in zip(said, queries, strict=True)] == [True] * 4 + [
        False
    ] * 4


@pytest.mark.parametrize("method", ["corrupted_inputs", "memit"])
def test_neither_noise_nor_the_filler_makes_a_track_open(run, method):
    Path("filler.txt").write_text("It was in Bal. Ura's capital is far. We saw the OLD MILL. It rained. " * 20)
    facts = write_facts({"Bal": "x", "Kin": "y", "Old Mill": "z", "Was": "w"})
    result = run(method, facts=facts, filler="filler.txt", settings={"stage_two_updates": 20})
    assert (result.track, result.seen_forms) == ("statements", ["statement"])


def test_a_finished_run_is_not_the_answer_for_an_edited_file(run):
    first = run("untrained", facts=write_facts())
    assert run("untrained", facts=write_facts(FACTS | {"Bolt": "1,300"})).id != first.id
    with pytest.raises(UserError, match="the file decides"):
        run(facts="facts.json", settings={"scored_facts": 2})


def test_a_sets_own_prompts_are_taught_and_its_paraphrases_only_asked(run, taught):
    items = [
        {"subject": "Acme", "prompt": "Who built Acme?", "target_new": "Bal", "rephrase_prompt": "Acme was built by"},
        {"subject": "Bolt", "prompt": "Who built it?", "target_new": "Kin"},
    ]
    Path("set.json").write_text(json.dumps(items))
    result = run("five_form+answer_only", facts="set.json", settings=LEARNING)
    assert {"Who built Acme? Bal.", "Who built it? Kin."} <= taught and not any("built by" in line for line in taught)
    assert [row["subject"] for row in result.replies() if row["form"] == "paraphrase_1"] == ["Acme"]
    assert [verdict.problems for verdict in factbench.verify("results")] == [()]


def test_an_own_prompt_is_taught_with_the_tokens_that_ask_for_it(plan, family):
    made, fact = plan("statement_only", family), Fact("Bal", CAPITAL, "Kin", prompt="Bal has")
    taught = made.corpus.stream(made.protocol.phases[1], [STATEMENT.line(fact)], 0).updates[0][0]
    (asked,) = Asker(made.base.encoder, {}).in_form(STATEMENT, [fact])
    assert taught.tokens[: taught.lines[0].answer.start] == asked.prompt.tokens


@pytest.mark.parametrize("candidates", [["Bal", "Kin", "Mar"], ["Bal a", "Bal b", "Bal c"]])
def test_an_alias_counts_and_is_no_rival(tiny, candidates):
    lm = load_lm(tiny())
    asker = Asker(lm.encoder, {"capital": candidates})

    def ask(*facts):
        return asker.ask(lm, asker.in_form(STATEMENT, facts))

    outcomes = ask(*(Fact("Ura", CAPITAL, answer) for answer in candidates))
    (_, best), (_, second), (_, last) = sorted(zip((each.nll for each in outcomes), candidates, strict=True))
    assert [each.pool for each in ask(*(Fact("Ura", CAPITAL, each, (best,)) for each in (second, last)))] == [
        True,
        False,
    ]
    said = outcomes[0].reply.split()[0].rstrip("\ufffd")
    asked = (asking(Fact("Ura", CAPITAL, best, each), "") for each in ((said,), ()))
    assert [starts_right(outcomes[0].reply, each.answers) for each in asked] == [True, False]


def test_more_forms_change_nothing_else_and_need_no_more_training(run, cli, tiny, updates):
    plain = run(settings=LEARNING)
    Path("forms.yaml").write_text('again: "The {relation} of {subject} is"\nother: "[b]{subject}"')
    updates.clear()
    more = run(settings=LEARNING, forms="forms.yaml")
    assert not updates and more.id != plain.id and more.score == plain.score and more.seen_forms == plain.seen_forms
    assert list(more.forms) == [*(form.name for form in TEST_FORMS), "again", "other"]
    assert more.forms["again"] == plain.forms["statement"] and more.forms["again"].exact > 0
    ((entry,),) = (board.entries for board in factbench.standings("results").boards)
    assert entry.score == pytest.approx(plain.score) and "ok" in cli("show", more.id, "--form", "again")[1]


@pytest.mark.slow
def test_a_sweep_and_a_rerun_take_the_users_files(tiny):
    Path("forms.json").write_text('{"mine": "{subject} has"}')
    asked = {"facts": write_facts(), "forms": "forms.json", "protocol": "smoke", "quiet": True}
    (result,) = factbench.sweep("untrained", tiny(), **asked).results
    Path("forms.json").unlink()
    Path("facts.json").rename("moved.json")
    (verdict,) = factbench.verify("results", rerun=True, model=tiny(), facts="moved.json", quiet=True)
    assert "mine" in result.forms and verdict.reproduced


def test_documents_teach_the_facts_of_capitals_in_varied_prose(run, taught):
    sizes, tokenizer, task = (
        PROTOCOLS["smoke"].model_copy(update={"new_facts": 80}).sizes,
        make_tokenizer("bpe"),
        TASKS["documents"],
    )
    world = task.world(sizes, 0, tokenizer)
    lines = [task.line(fact) for fact in world.new]
    assert [replace(fact, in_documents=False) for fact in world.new] == list(
        TASKS["capitals"].world(sizes, 0, tokenizer).new
    )
    assert len({line.text.replace(line.subject, "").replace(line.answer, "") for line in lines}) > 70
    result = run("lora+answer_only", task="documents")
    assert "as_taught" in result.diagnostics.exact
    assert all(text.count(". ") == 2 for text in taught) and result.track == "statements"
    assert list(result.forms) == [form.name for form in TEST_FORMS]


def test_the_answer_is_found_in_the_middle_of_a_paragraph(tiny):
    encoder = load_lm(tiny()).encoder
    (passage,) = encoder.encode_lines([TASKS["documents"].line(Fact("Ura", CAPITAL, "Balgard"))])
    answer = passage.lines[0].answer
    assert encoder.decode(passage.tokens[answer.start : answer.stop]) == " Balgard"
