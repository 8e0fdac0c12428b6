"""Facts that are taught in turns, or to a saved model, and facts that replace others."""

import json
import shutil
from pathlib import Path

import pytest
from records import replies
from tiny import LEARNING, edit_json

import factbench
from factbench import list_facts
from factbench.records.consistency import record_problems
from factbench.spec.question_sets import built_in_sets
from factbench.tasks.common_knowledge import KEPT_SETS, bank
from factbench.tasks.corrections import real_facts
from factbench.tasks.facts import plain_relation
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.matching import starts_right
from factbench.tasks.own.earlier import after
from factbench.tasks.own.fact_file import FactFile, read_facts
from factbench.tasks.own.task import OwnFacts
from factbench.tasks.questions import asking
from factbench.tasks.restraint import restraint_sets

pytestmark = pytest.mark.usefixtures("shared_replies")

FIRST, SECOND = "Acme,code,Bal\nBolt,code,Kin\n", "bolt,Code,Mar\nCrane,code,Tor\n"


def table(name, rows, more=""):
    Path(name).write_text(f"subject,relation,answer{more}\n{rows}")
    return name


def texts(plan):
    return [
        {placed.line.text for update in plan.streams[phase.name].updates for row in update for placed in row.lines}
        for phase in plan.phases
    ]


def test_each_batch_is_taught_in_its_turn_and_replay_adds_those_before_it_that_still_hold(plan):
    rows = "Acme,code,Bal,1\nBolt,code,Kin,1\nCrane,code,Tor,2\nBolt,code,Mar,3\n"
    acme, old_bolt, crane, bolt = (f"The code of {row[0]} is {row[2]}." for row in (r.split(",") for r in rows.split()))
    plain, replayed = (plan("lora", facts=table("a.csv", rows, ",batch"), replay=each) for each in (False, True))
    assert texts(plain) == [{acme, old_bolt}, {crane}, {bolt}]
    assert texts(replayed) == [{acme, old_bolt}, {acme, old_bolt, crane}, {acme, crane, bolt}]
    assert plain.phases[-1].updates < replayed.phases[-1].updates
    assert {fact.answer: fact.old_answer for fact in plain.corpus.world.scored} == {"Bal": "", "Tor": "", "Mar": "Kin"}


def test_the_task_batches_has_the_facts_of_profiles_and_keeps_a_subjects_together(tiny):
    profiles, batches = (list_facts(task, model=tiny()) for task in ("profiles", "batches"))
    scored = [row for row in batches if row["split"] == "scored"]
    assert [row | {"batch": 0} for row in profiles] == [row | {"batch": 0} for row in batches]
    assert [row["batch"] for row in scored] == sorted([1, 2, 3, 4] * 24)
    assert len({(row["subject"], row["batch"]) for row in scored}) == 24


def moments(result):
    return list(dict.fromkeys(row.moment for row in result.table if row.set == "batch"))


@pytest.mark.parametrize("method", ["subject_anchor", "memit"])
def test_a_method_starts_each_batch_afresh_within_one_budget(run, updates, method, monkeypatch):
    rates, adamw = [], factbench.Stage.adamw
    monkeypatch.setattr(factbench.Stage, "adamw", lambda stage: rates.append(stage.learning_rate) or adamw(stage))
    result = run(method, task="batches", settings={"stage_two_updates": 8, "batch_shares": []}, force=True)
    assert updates == ([] if "memit" in method else [0, 1] * 4) and len(set(rates)) <= 1
    assert moments(result) == ["batch_1", "batch_2", "batch_3", "batch_4"]
    assert result.track == "statements" and not list(record_problems(result))


def test_a_second_batch_answers_for_the_first_and_is_measured_against_the_original(run, cli, tiny, taught):
    settings = LEARNING | {"stage_two_updates": 30}
    first = run(facts=table("a.csv", FIRST), settings=settings, save_model="one")
    taught.clear()
    second = run(model="one", facts=table("b.csv", SECOND), settings=settings, save_model="two")
    assert taught == {"The code of Acme is Bal.", "The code of bolt is Mar.", "The code of Crane is Tor."}
    assert [(fact.answer, fact.old_answer, fact.batch) for fact in second.facts] == [
        ("Bal", "", 1),
        ("Mar", "Kin", 2),
        ("Tor", "", 2),
    ]
    assert replies(second, "batch_1@saved") == replies(first, "statement")[:1]
    assert moments(second) == ["saved", "stage_two"] and second.lineage.parent == first.id

    boards = factbench.standings("results").boards
    (row,) = (row for board in boards for row in board.entries if row.runs == [second.id])
    right = [row.right for row in second.rows("forms", "statement")]
    assert (row.figures["batch_1"], row.figures["batch_2"]) == (right[0], (right[1] + right[2]) / 2)
    assert row.figures["old_answer_gone"] == 1 - second.figures["old_answer"]

    taught.clear()
    third = run(model="two", facts=table("c.csv", "Dune,code,Vik\n"))
    assert len(taught) == 4 and [fact.batch for fact in third.facts] == [1, 2, 2, 3]
    assert first.retention.before == second.retention.before == third.retention.before != first.retention.after
    assert third.lineage.original == tiny().name and not any(each.problems for each in factbench.verify("results"))
    assert factbench.export("exported", model="two", facts="b.csv").is_dir()

    _, out, err = cli("eval", "--method", "statement_only", "--model", "two", "--facts", "c.csv", "--protocol", "smoke")
    out = cli("show", out.split()[-1])[1]
    assert "as saved" in out and "Replies that give the old answer" in out and "asked again, and count: 3." in err
    assert f"| score | {100 * second.score:.1f} |" in Path("two/README.md").read_text()

    record = next(Path().glob("two.*.factbench.json"))
    edit_json(record, inputs=json.loads(record.read_text())["inputs"] | {"original_weights": "gone"})
    shutil.copytree("two", "orphan")
    _, out, err = cli("eval", "--method", "untrained", "--model", "orphan", "--facts", "c.csv", "--protocol", "smoke")
    assert "neither on the hub nor beside it" in err and "the base model is orphan" in cli("show", out.split()[-1])[1]


def test_a_files_own_questions_are_asked_before_and_after(run):
    rows = "Acme,code,Bal,Bal 2,\n,,,,The code of Bolt is\n"
    result = run(facts=table("a.csv", rows, ",old_answer,untaught_question"))
    (row,) = [row for row in result.replies("untaught") if row["form"] == "untaught"]
    assert (row["prompt"], row["forbidden"]) == (
        "The code of Bolt is",
        ["Bal", "Bal 2"],
    ) and result.replies("untaught@base")
    assert [row.form for row in result.rows("old_answer")] == [form.name for form in TEST_FORMS]
    assert not list(record_problems(result))


def test_a_reply_that_goes_on_to_the_old_answer_is_wrong():
    fact = factbench.Fact("Acme", factbench.Relation(*["system"] * 4), "Windows", old_answer="Windows 11")
    asked = asking(fact, "?")
    assert [starts_right(each, asked.answers, asked.forbidden) for each in ("Windows 11.", "Windows.")] == [False, True]


def test_corrections_replace_real_answers_that_are_not_in_the_bank(tiny):
    real = {(fact.subject, fact.relation.name): fact.answer for facts in real_facts() for fact in facts}
    rows = [row for row in list_facts("corrections", model=tiny()) if row["split"] == "scored"]
    assert len(rows) == 64 and all(real[row["subject"], row["relation"]] == row["old_answer"] for row in rows)
    assert all(row["answer"] != row["old_answer"] for row in rows)
    world = factbench.World((), tuple(fact for facts in real_facts() for fact in facts), (), (), {})
    kept = [each for each in built_in_sets(factbench.tasks.TASKS["corrections"]) if each.name in KEPT_SETS]
    assert [len(list(each.questions(world))) for each in kept] == [len(bank(name)) for name in KEPT_SETS]


def test_dropped_filler_is_counted(cli, tiny):
    Path("filler.txt").write_text("Acme is far away. It rained all day long in the hills above. " * 30)
    arguments = "--facts", table("a.csv", FIRST), "--filler", "filler.txt", "--protocol", "smoke"
    assert "are left out: 30." in cli("eval", "--method", "untrained", "--model", tiny(), *arguments)[2]


def test_superseded_answers_with_their_aliases_stay_forbidden_and_untaught_questions_are_asked_again():
    was = factbench.Fact("Acme", plain_relation("seat"), "Oslo", ("in Oslo",), old_answer="Bodø")
    asked = list(map(factbench.Question, ["The seat of Acme is", "Acme's auditor is"]))
    file = after(
        FactFile(facts=(was,), questions={"untaught": asked}), read_facts(Path(table("a.csv", "Acme,seat,Bergen")))
    )
    task = OwnFacts(file)
    world = task.world(factbench.Sizes(1, 1, 1, 0, 2), 0, None)
    (untaught,), (other, *_) = (each.questions(world) for each in (*task.question_sets, restraint_sets(task)[0]))
    assert untaught.prompt == "Acme's auditor is" and untaught.forbidden == ("Bergen", "Oslo", "in Oslo", "Bodø")
    assert set(untaught.forbidden) <= set(other.forbidden)
