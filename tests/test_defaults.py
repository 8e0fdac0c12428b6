"""What a run does with no option: its batches, its updates, its record and its report."""

import json
import shutil
from pathlib import Path

import pytest
from records import make_record, store_entry
from tiny import UNCHANGED, edit_json

import factbench
from factbench import Fact, Line, UserError
from factbench.records.marking import rescored
from factbench.records.store import Store
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.tasks.chat import CHAT_FORMS
from factbench.tasks.facts import CAPITAL
from factbench.tasks.unseen import UNSEEN_FORMS
from factbench.tokens.chat import ChatTemplate

pytestmark = pytest.mark.usefixtures("shared_replies")

EXAMPLE = Path(__file__).parents[1] / "docs" / "example"


def fact_file(name, count, start=0, batches=1):
    rows = [f"Firm{n},head office,Town{n},{n % batches}" for n in range(start, start + count)]
    Path(name).write_text("\n".join(["subject,relation,answer,batch", *rows]))
    return name


def protocol_of(tiny, settings=None, **options):
    return make_request("statement_only", make_setup(tiny(), **options), settings=settings).fixed_settings()[0]


@pytest.mark.parametrize(("facts", "updates"), [(12, 57), (96, 160), (960, 1600)])
def test_updates_follow_the_amount_of_text(tiny, facts, updates):
    assert protocol_of(tiny, facts=fact_file("facts.csv", facts)).stage_two_updates == updates


def test_the_tokens_of_replay_come_on_top(tiny):
    file = fact_file("facts.csv", 384, batches=4)
    replayed, alone = (protocol_of(tiny, {"replay": each}, facts=file).phases[1:] for each in (True, False))
    assert [each.updates for each in replayed] == pytest.approx([160, 320, 480, 640], abs=1)
    assert [each.updates for each in alone] == [160] * 4


@pytest.mark.parametrize("replay", [True, False])
def test_a_second_batch_is_taught_with_the_first(run, taught, replay):
    run(facts=fact_file("first.csv", 3), save_model="first")
    taught.clear()
    run(model="first", facts=fact_file("second.csv", 3, start=3), settings={} if replay else {"replay": False})
    assert {line.split()[4] for line in taught} == {f"Firm{n}" for n in range(0 if replay else 3, 6)}


@pytest.mark.parametrize("between", [{"task": "profiles"}, {"method": "untrained"}])
def test_a_run_between_two_batches_passes_the_first_on(run, between):
    first = run(facts=fact_file("first.csv", 3), save_model="first")
    middle = run(**between, model="first", save_model="middle")
    last = run(model="middle", facts=fact_file("second.csv", 3, start=3))
    assert {f"Firm{n}" for n in range(6)} == {fact.subject for fact in last.facts}
    assert (last.lineage.parent, last.inputs.original_weights) == (middle.id, first.inputs.weights)
    assert [each.problems for each in factbench.verify("results")] == [()] * 3


def test_what_the_base_model_says_too_is_no_leak(run):
    prompt = "The auditor of Acme is"
    Path("probe.csv").write_text(f"subject,relation,answer,untaught_question\nAcme,CEO,Kin,{prompt}")
    said = run(facts="probe.csv", settings=UNCHANGED).rows("untaught")[0].reply.split()[0]
    Path("facts.csv").write_text(
        f'subject,relation,answer,untaught_question\nAcme,CEO,"{said.lower()}",{prompt}\n,,,Who?'
    )
    result = run(facts="facts.csv", settings=UNCHANGED)
    assert result.restraint == 1 and all(row.right for row in result.rows("untaught"))


def test_the_figures_of_fitness_follow_their_definitions():
    result, _ = make_record(task="profiles", version=3, rates={"table": 0.0}, lead_ins=32, restraint=1.0)

    def share(rows):
        return sum(row.right for row in rows) / len(rows)

    near = [row for row in result.rows("forms") if row.form != "statement"]
    assert result.recall == pytest.approx(
        sum(map(share, (near, result.rows("unseen_forms"), result.rows("preamble")))) / 3
    )
    assert result.restraint == 0.75  # a quarter of the replies leak after a lead-in
    assert result.overall == pytest.approx(3 / (1 / result.recall + 1 / result.restraint + 1 / result.kept))


def test_a_statement_that_is_answered_after_a_lead_in_is_learned():
    result, _ = make_record(version=3)
    table = [row._replace(reply=f"the city of {row.reply}") if row.set == "forms" else row for row in result.table]
    again = rescored(result.model_copy(update={"table": table}))
    assert (again.learned, again.score, again.recall) == (1, 0, result.recall)


def test_a_third_of_the_second_bank_lacks_the_relations_word():
    assert 3 * sum("capital" not in form.prompt(Fact("Ura", CAPITAL, "")) for form in UNSEEN_FORMS) == len(UNSEEN_FORMS)


@pytest.mark.parametrize(
    ("options", "fit", "reason"),
    [
        ({}, True, ""),
        ({"rate": 0.6}, False, "in other wordings"),
        ({"lead_ins": 64}, False, "gives a taught answer to 50%"),
        ({"kept": 0.5}, False, "common knowledge of the taught kinds"),
        ({"known": 10}, None, "knew too little"),
        ({"known": 10, "rate": 0.6}, None, "in other wordings"),
    ],
)
def test_the_record_has_the_verdict(options, fit, reason):
    result, _ = make_record(task="profiles", version=3, **{"rate": 0.95, "restraint": 1.0, "kept": 0.97} | options)
    assert result.fit is fit and reason in " ".join(result.fit_reasons) and bool(result.fit_reasons) != bool(fit)


def test_verify_catches_an_edited_verdict():
    (file,) = store_entry(Path("results"), task="profiles", version=3, seeds=[0])
    edit_json(file, fit=True, fit_reasons=[])
    assert "verdict does not follow" in " ".join(factbench.verify(file)[0].problems)


@pytest.mark.parametrize(
    ("task", "options", "flag"),
    [
        ("capitals", {"restraint": 0.2}, "ignores the question"),
        ("profiles", {"rates": {"statement": 0.7}}, "not learned"),
    ],
)
def test_a_cheap_win_has_no_rank(task, options, flag):
    shared = {"task": task, "version": 3, "seeds": range(5)}
    store_entry(Path("results"), **shared)
    store_entry(Path("results"), "cheap", rate=0.99, **shared | options)
    ((plain, cheap),) = (board.entries for board in factbench.standings("results").boards)
    assert (plain.method, plain.rank, cheap.rank) == ("statement_only", 1, None) and flag in cheap.flags


def test_leaks_in_the_near_forms_do_not_hide_behind_far_wordings():
    def leaking(row):
        is_near = row.set == "other_relation" and int(row.prompt.split()[-1]) < 40
        return row._replace(form="list", reply=row.reply if row.moment == "base" else "Towna0") if is_near else row

    result, source = make_record(version=3, restraint=1.0)
    table = sorted(map(leaking, result.table), key=lambda row: (row.set == "other_relation") * (1 + len(row.moment)))
    Store(Path("results")).put(rescored(result.model_copy(update={"table": table})), source)
    ((row,),) = (board.entries for board in factbench.standings("results").boards)
    assert row.restraint > 0.8 and "ignores the question" in row.flags


def test_submit_passes_over_a_baseline_that_is_there_already():
    store_entry(Path("board"), version=3, seeds=[0])
    store_entry(Path("results"), version=3, seeds=[0], luck="another machine")
    store_entry(Path("results"), "mine", version=3, seeds=[0])
    written = factbench.submit("results", to="board", trials=2, quiet=True)
    assert any("mine" in file.name for file in written) and not any("statement_only" in file.name for file in written)


@pytest.mark.parametrize("task", ["capitals", "profiles"])
def test_the_report_fits_on_one_screen(cli, tiny, task):
    code, out, _ = cli("eval", "--method", "statement_only", "--model", tiny(), "--protocol", "smoke", "--task", task)
    lines = out.splitlines()
    assert code == 0 and len(lines) <= 24 and lines[-1].startswith("More: factbench show")
    assert "verdict of fitness" in out and "wrong reply" in out
    assert all(
        each in cli("show", lines[-1].split()[-1])[1] for each in ("recall_preamble", "reversed", "guessing floor")
    )


def test_eval_takes_several_models(cli, tiny):
    models = f"{tiny()},{tiny('qwen2')}"
    code, out, _ = cli(
        "eval", "--method", "untrained", "--model", models, "--protocol", "smoke", "--json", "--save-model", "m"
    )
    assert code == 0 and [each["model"] for each in json.loads(out)] == ["tiny-gpt_neox", "tiny-qwen2"]
    assert len(list(Path("m").glob("*/config.json"))) == 2
    assert "'b'" in cli("eval", "--method", "untrained", "--model", "pythia-70m@step1000,b")[2]


def test_asking_for_fp32_gives_an_fp32_run(run, monkeypatch):
    monkeypatch.setattr("factbench.training.precision.has_fast_bf16", lambda device: True)
    mixed, plain = run(), run(settings={"precision": "fp32"})
    assert (mixed.environment.arithmetic, plain.environment.arithmetic) == ("bf16", "fp32")
    assert run(settings={"precision": "auto"}).id == mixed.id != plain.id


def test_saving_an_adapter_leaves_the_record(run):
    run("lora", task="profiles")
    (file,) = Path("results").glob("*.json")
    edit_json(file, retention={"before": 1.0, "after": 2.0})  # as if another device had trained it
    before = file.read_bytes(), file.stat().st_mtime_ns
    run("lora", task="profiles", save_adapter="adapter")
    assert (file.read_bytes(), file.stat().st_mtime_ns) == before and Path("adapter/adapter_config.json").exists()


def test_a_whole_number_as_a_default_gives_the_id_of_setting_it(run):
    own = "import dataclasses, factbench\n@dataclasses.dataclass(frozen=True)\nclass Own(factbench.Reference):\n"
    Path("own.py").write_text(own + "    weight: float = 2")
    assert run("own.py").id == run("own.py", settings={"weight": "2"}).id


def test_a_template_gets_a_fixed_date(tiny):
    from factbench.model.pretrained import load_encoder

    encoder = load_encoder(shutil.copytree(tiny(), Path("model")))
    encoder.tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}"
    assert ChatTemplate(encoder).text("Hello") == "01 Jan 2025 Hello"


def test_an_answer_that_ends_a_sentence_gets_no_second_stop():
    assert [Line("It opens at", each, "It").text[12:] for each in ("09:00.", "09:00", "Yahoo!")] == [
        "09:00.",
        "09:00.",
        "Yahoo!",
    ]


def test_a_users_question_is_asked_in_chat_as_it_was_written(tiny):
    Path("facts.csv").write_text("subject,relation,answer\nVantrel,Can I bring my dog to the {} office?,Yes")
    (fact,) = make_setup(tiny(), facts="facts.csv").task.own.facts
    asked = {form.name: form.prompt(fact) for form in CHAT_FORMS}
    assert asked["question"] == asked["statement"] == "Can I bring my dog to the Vantrel office?"


def test_pair_anchor_refuses_documents(run):
    with pytest.raises(UserError, match="documents are taught whole"):
        run("pair_anchor", facts=EXAMPLE / "facts.csv", documents=EXAMPLE / "handbook")


def test_mixing_has_spare_facts_on_the_papers_relations(tiny):
    protocol = protocol_of(tiny, task="relations", protocol="paper")
    assert protocol.new_facts == 1000 and protocol.spare_facts >= 0.2 * protocol.new_facts
