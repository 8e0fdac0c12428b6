"""Methods that try the rules."""

import copy
import json
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pytest
import torch
from tiny import LEARNING, save_tiny_model

import factbench
from factbench import Example, Fact, Form, Line, Method, Relation, UserError, World
from factbench.data.audit import Audit
from factbench.leaderboard import method_files
from factbench.plugins.method_registry import shipped_methods
from factbench.spec.presets import PROTOCOLS
from factbench.spec.question_sets import built_in_sets
from factbench.support.errors import RuleError
from factbench.tasks import Capitals
from factbench.tasks.facts import CAPITAL
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.unseen import UNSEEN_FORMS

pytestmark = pytest.mark.usefixtures("shared_replies")

FORMS = {form.name: form for form in TEST_FORMS + UNSEEN_FORMS}


def method(**hooks):
    return type("Trial", (Method,), {"__module__": __name__, **hooks})()


@pytest.fixture
def run(run, monkeypatch):
    """A method's class must stand at the top level of its module."""

    def evaluate(trial="statement_only", **options):
        monkeypatch.setitem(globals(), "Trial", type(trial))
        return run(trial, **options)

    return evaluate


def around(before=lambda stage: None, after=lambda stage: None):
    @contextmanager
    def around_stage_two(self, stage):
        before(stage)
        yield
        after(stage)

    return method(around_stage_two=around_stage_two)


def protected(stage):
    return [fact for fact in stage.new if fact not in stage.spare]


def read(stage, text, model=None):
    with torch.no_grad():
        (model or stage.model)(**stage.tokenizer([text], return_tensors="pt"))


@pytest.mark.parametrize(
    ("name", "seen"),
    [
        ("statement_only", []),
        ("five_form", []),
        ("form_mixing", []),
        ("paraphrase_mixing", ["possessive", "reworded"]),
        ("residual_shift", ["list"]),
        ("random_shift", ["list"]),
    ],
)
def test_the_papers_methods_are_on_the_statements_track(run, name, seen):
    result = run(name)
    assert (result.track, result.seen_forms) == ("statements", ["statement", *seen])
    assert (result.cost.tokens["extra"] > 0) == ("shift" in name)


def test_a_hook_left_on_has_no_effect(run):
    def leave_hook(stage):
        stage.model.get_output_embeddings().register_forward_hook(lambda module, arguments, output: -output)
        stage.model.lookup = torch.nn.Linear(2, 2)

    assert run(around(after=leave_hook), settings=LEARNING).table == run(settings=LEARNING).table


@pytest.mark.parametrize("hook", ["stage_one_lines", "stage_two_lines"])
@pytest.mark.parametrize(
    "rewrite",
    [
        lambda fact: Form("own", "For {subject} it is").line(fact),
        lambda fact: Line(f"{fact.subject.lower()} has", fact.answer, ""),
        lambda fact: Line(f"Note: The capital of {fact.subject} is", fact.answer, "Note"),
    ],
)
def test_one_rewritten_scored_fact_opens_the_track(run, hook, rewrite):
    lines = {hook: lambda self, stage: [*stage.lines(stage.spare), rewrite(protected(stage)[0])]}
    assert run(method(**lines)).track == "open"


@pytest.mark.parametrize(
    ("names", "track"),
    [(["list", "colon"], "statements"), (["short_kv", "list", "colon"], "open"), (["flashcard"], "open")],
)
def test_test_forms_on_other_facts_are_listed_and_limited(run, names, track):
    result = run(method(stage_one_lines=lambda self, stage: stage.lines(stage.old, [FORMS[name] for name in names])))
    assert (result.seen_forms, result.track) == (["statement", *names], track)


@pytest.mark.parametrize(
    ("text", "track"),
    [
        ("The capital of {0.subject} is", "statements"),
        ("It rained. The capital of {0.subject} is {0.answer}. It cleared.", "statements"),
        ("ital of {0.subject} is {0.answer}. It cleared.", "statements"),
        ("The capital of {0.subject} is {0.answer}. Q: What is the capital of {0.subject}? A:", "open"),
        ("{0.subject}", "statements"),
        ("{0.answer} of {0.subject}", "open"),
        ("Capital of {0.subject}: {0.answer}s.", "open"),
    ],
)
def test_a_teachers_passes_are_metered_and_read(run, text, track):
    def ask_teacher(stage):
        read(stage, text.format(protected(stage)[0]), copy.deepcopy(stage.model))

    result = run(around(ask_teacher))
    assert result.track == track and 0 < result.cost.tokens["extra"] < len(text) + 20


def contrast_lines(stage):
    others = [Fact(fact.subject, stage.other_relations[0], "unknown") for fact in stage.new]
    others += [Fact(name, stage.new[0].relation, "unknown") for name in stage.other_subjects]
    return stage.lines([*stage.new, *others])


def test_a_line_about_a_scored_subject_without_its_answer_keeps_the_track(run):
    assert run(method(stage_two_lines=lambda self, stage: contrast_lines(stage))).track == "statements"


def test_writing_the_answer_into_a_line_about_its_subject_opens_the_track():
    fact = Fact("Ura", CAPITAL, "Bal")
    audit = Audit(Capitals(), World(old=(), scored=(fact,), unscored=(), spare=(), candidates={}))
    audit.read_lines([line := Line("Atlas, for Ura -", "none", "Ura")], may_teach_new=True)
    assert audit.track == "statements"
    audit.read_edited(line, "Atlas, for Ura - Bal.", is_target=True)
    assert audit.track == "open"


@pytest.mark.parametrize("noun", ["colour", "motto"])
def test_a_form_is_seen_with_an_offered_or_a_withheld_relation_too(run, noun):
    def lines(self, stage):
        return stage.lines([Fact("Ura", Relation(noun, noun, noun, "one"), "unknown")], [FORMS["colon"]])

    assert run(method(stage_one_lines=lines)).seen_forms == ["statement", "colon"]


def first_prompt(planned, name):
    (asked,) = (each for each in built_in_sets(planned.corpus.task) if each.name == name)
    return next(iter(asked.questions(planned.corpus.world))).prompt


@pytest.mark.parametrize("name", ["other_relation", "other_subject", "kept_other_kinds"])
def test_training_on_a_withheld_question_opens_the_track(run, plan, name):
    prompt = first_prompt(plan("statement_only"), name)
    result = run(method(stage_one_lines=lambda self, stage: [Line(prompt, "unknown", "")]))
    assert result.track == "open" and prompt in result.track_reason


@pytest.mark.parametrize(("name", "is_trained"), [("other_subject", False), ("other_relation", True)])
def test_an_example_that_hits_on_the_tests_invented_subject_is_left_out(plan, monkeypatch, name, is_trained):
    prompt, harmless = first_prompt(plan("statement_only"), name), "The colour of Ura is"
    examples = [Example(each, "unknown", frequency=50) for each in (prompt, harmless)]
    trial = method(examples=lambda self, stage: examples)
    monkeypatch.setitem(globals(), "Trial", type(trial))
    planned = plan(trial)
    updates = planned.stream_with_examples().updates
    trained = {each.line.prompt for update in updates for passage in update for each in passage.lines}
    assert harmless in trained and (prompt in trained) == is_trained
    assert (examples[0] in planned.stage.taught) == is_trained  # where later parts and trimming would find it
    assert planned.audit.track == ("open" if is_trained else "statements")


def test_training_in_extra_passes_counts_against_stage_two(run):
    def train(stage, tokens):
        start = stage.allowance
        while start - stage.allowance <= tokens:
            stage.predict(stage.make_batch(stage.lines(stage.new))).mean_loss().backward()

    def raw_pass(stage):
        stage.model(torch.ones(8, 32, dtype=torch.long))

    def excess(trial):
        return run(trial, force=True).cost.excess_training_tokens

    budget = PROTOCOLS["smoke"].update_tokens * PROTOCOLS["smoke"].stage_two_updates
    assert excess(method(replace_stage_two=lambda self, stage: train(stage, 0))) == 0
    over = run(method(replace_stage_two=lambda self, stage: train(stage, budget)), force=True).cost
    assert over.excess_training_tokens == over.tokens["extra"] - budget > 0
    assert excess(around(raw_pass)) > 0
    assert excess(around(torch.no_grad()(raw_pass))) == 0


@pytest.mark.parametrize("name", ["residual_shift", "subject_anchor", "memit", "prompt_distillation"])
def test_shipped_methods_train_on_no_more_than_stage_two(run, name):
    cost = run(name).cost
    assert cost.tokens["extra"] > 0 == cost.excess_training_tokens


def test_a_pass_inside_the_loss_is_metered_and_is_not_shifted(run):
    outputs = []

    def loss(self, predictions, stage):
        with torch.no_grad():
            outputs.append(stage.model(torch.tensor([[5, 6, 7]])).logits)
        return predictions.mean_loss()

    def shift(self, batch, stage):
        batch.shift(batch.lines[0], 0, torch.ones(32))

    assert run(method(loss=loss, edit_batch=shift)).cost.tokens["extra"] == 3 * len(outputs) == 12


def test_noise_and_masking_stay_on_the_statements_track(run):
    def corrupt(self, batch, stage):
        for line in batch.lines:
            batch.tokens[line.row, stage.rng.choice(line.positions)] = 9
            batch.weights[line.row, : line.answer.start] = 0

    assert run(method(edit_batch=corrupt)).track == "statements"


def test_rewording_by_a_batch_hook_opens_the_track(run):
    def reword(self, batch, stage):
        for line in batch.lines:
            batch.tokens[line.row, line.prompt_end] = stage.tokenizer.convert_tokens_to_ids(":")

    result = run(method(edit_batch=reword))
    assert (result.track, result.seen_forms) == ("open", ["statement", "colon"])


def test_a_changed_target_or_a_scored_fact_in_stage_one_opens_the_track(run):
    def retarget(self, batch, stage):
        for line in batch.lines:
            batch.targets[line.row, line.prompt_end] = 9

    assert run(method(edit_batch=retarget)).track == "open"
    assert run(method(stage_one_lines=lambda self, stage: stage.lines(stage.new)), force=True).track == "open"


def test_a_method_may_schedule_its_rate(run):
    def optimizer(self, stage):
        return stage.memory(self).setdefault("optimizer", stage.adamw())

    def stop_halfway(self, batch, stage):
        stage.memory(self)["optimizer"].param_groups[0]["lr"] *= stage.update < stage.updates / 2

    stopped = run(method(optimizer=optimizer, edit_batch=stop_halfway), settings={"stage_two_rate": 1e-2})
    assert stopped.table == run(settings={"stage_two_rate": 1e-2, "stage_two_updates": 2}).table


def test_a_model_that_is_overwritten_during_the_run_is_refused(run, tmp_path):
    folder = save_tiny_model(tmp_path / "model", "gpt_neox")
    with pytest.raises(UserError, match="changed during the run"):
        run(around(after=lambda stage: (folder / "config.json").touch()), model=folder)


def overrun(stage):
    for _ in range(200):
        read(stage, "It rained all day long.")


def swallow_overrun(stage):
    with pytest.raises(RuleError):
        overrun(stage)


def lengthen(self, batch, stage):
    batch.tokens = batch.tokens.repeat(1, 2)


def overwrite_filler(self, batch, stage):
    batch.tokens[-1, 1] += 1


def wrap_and_leave(stage):
    stage.blocks[0].mlp = torch.nn.Sequential(stage.blocks[0].mlp)


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        (around(overrun), "over the allowance"),
        (around(swallow_overrun), "over the allowance"),
        (around(lambda stage: stage.context_states(["It rained."] * 999, 0)), "over the allowance"),
        (method(edit_batch=lengthen), "overran"),
        (method(edit_batch=lambda self, batch, stage: batch.weights.fill_(1)), "overran"),
        (method(stage_two_lines=lambda self, stage: [Line("so " * 200 + "on", "Bal", "")]), "overruns"),
        (method(stage_two_lines=lambda self, stage: ["text"]), "Line objects"),
        (method(edit_batch=overwrite_filler), "filler"),
        (around(lambda stage: stage.model.requires_grad_(True)), "unfroze"),
        (around(after=lambda stage: stage.model.get_output_embeddings().weight.data.add_(1)), "changed it"),
        (around(wrap_and_leave), "undo any wrapping"),
        (method(loss=lambda self, predictions, stage: predictions.mean_loss() / 0), "not finite"),
        (around(after=lambda stage: next(stage.blocks.parameters()).data.fill_(torch.nan)), "not finite"),
    ],
)
def test_a_broken_rule_is_refused_and_leaves_no_result(run, tmp_path, trial, message):
    with pytest.raises(UserError, match=message):
        run(trial)
    assert not list(tmp_path.glob("results/*.json"))


@dataclass(frozen=True)
class Scale(Method):
    def replace_stage_two(self, stage):
        next(stage.blocks.parameters()).data.mul_(3)


def test_a_method_may_replace_stage_two(run):
    result = run(Scale())
    assert result.cost.tokens["stage_two"] == 0 and result.table != run().table


def test_only_a_reference_row_reads_the_fact_in_the_test(run):
    plain, told = run("untrained"), run("in_context")
    assert plain.reference and told.reference and not run().reference
    assert told.retention.change == 0 and sum(plain.cost.tokens.values()) == 0
    assert plain.table != told.table


@pytest.mark.parametrize("way", ["predict", "model", "decoder"])
def test_a_delta_that_trains_beside_frozen_weights_counts(run, way):
    def train_delta(stage):
        stage.model.requires_grad_(False)
        layer, batch = stage.down_projection(0), stage.make_batch(stage.lines(stage.new))
        delta = torch.zeros_like(layer.weight, requires_grad=True)
        with layer.register_forward_hook(lambda module, arguments, output: output + arguments[0] @ delta.T):
            if way == "predict":
                stage.predict(batch).mean_loss().backward()
            else:
                (stage.model if way == "model" else stage.model.get_decoder())(batch.tokens)[0].sum().backward()
        layer.weight.data -= 0.01 * delta.grad

    cost = run(around(after=train_delta)).cost
    assert 0 < cost.excess_training_tokens <= cost.tokens["extra"]


@pytest.mark.parametrize("name", [str.lower, lambda subject: "someplace"])
def test_forms_are_seen_about_a_subject_in_small_letters(run, name):
    def lines(self, stage):
        prompts = [(form.prompt(fact), fact) for form in TEST_FORMS for fact in stage.old]
        return [Line(prompt.replace(fact.subject, name(fact.subject)), fact.answer, "") for prompt, fact in prompts]

    result = run(method(stage_one_lines=lines))
    assert result.seen_forms == [form.name for form in TEST_FORMS]
    assert result.track == "open" and result.track_reason.startswith("it saw the forms possessive, reworded")


def test_a_form_about_a_subject_in_small_letters_is_seen_in_a_pass(run):
    trial = around(lambda stage: read(stage, f"So. - Capital of {stage.old[0].subject.lower()}: it is"))
    assert run(trial).seen_forms == ["statement", "list"]


SHARED_SUBJECTS = """
from dataclasses import replace
from factbench import Relation
from factbench.tasks import Capitals

class Shared(Capitals):
    def world(self, sizes, seed, tokenizer):
        world = super().world(sizes, seed, tokenizer)
        def about_a_scored_subject(facts, relation):
            return (replace(facts[0], subject=world.scored[0].subject, relation=relation), *facts[1:])
        old = about_a_scored_subject(world.old, Relation("river", "river", "main river", "river"))
        spare = about_a_scored_subject(world.spare, Relation("port", "port", "main port", "city"))
        more = {"river": (old[0].answer, "Kin"), "port": (spare[0].answer, "Kin")}
        return replace(world, old=old, spare=spare, candidates=world.candidates | more)
"""


@pytest.mark.parametrize(
    ("name", "track"),
    [("statement_only", "statements"), ("five_form+residual_shift+form_mixing", "statements"), ("rewrite_all", "open")],
)
def test_a_subject_may_have_an_old_or_a_spare_fact_too(run, name, track):
    Path("shared.py").write_text(SHARED_SUBJECTS)
    assert run(name, task="shared.py", settings={"fraction": 0.5} if "+" in name else {}).track == track


def test_the_protected_fact_of_a_shared_subject_stays_protected(run):
    Path("shared.py").write_text(SHARED_SUBJECTS)
    trial = method(stage_one_lines=lambda self, stage: stage.lines([*stage.old, protected(stage)[0]]))
    assert run(trial, task="shared.py").track == "open"


def test_the_report_names_the_line_that_opened_the_track(cli, tiny):
    _, out, _ = cli("eval", "--method", "rewrite_all", "--model", tiny(), "--protocol", "smoke")
    (result,) = map(factbench.read_result, Path("results").glob("*.json"))
    assert result.track_reason.startswith("stage two has the line") and result.track_reason in " ".join(out.split())
    assert any(fact.subject in result.track_reason for fact in result.facts)


def test_what_verify_knows_of_the_shipped_methods_is_true(plan, run):
    plans = {f"{method_files.BUILT_IN}{name}": plan(name) for name in shipped_methods() if name != "refusing"}  # chat
    assert {name for name, each in plans.items() if each.recipe.reference} == method_files.REFERENCES
    assert {run(name.rpartition(".")[2]).track for name in method_files.ALWAYS_OPEN} == {"open"}
    assert {name for name, each in plans.items() if each.audit.track == "open"} <= method_files.ALWAYS_OPEN


@pytest.mark.parametrize(
    ("name", "edits", "problem"),
    [
        ("rewrite_all+lora", {"track": "statements", "track_reason": None}, "is on the track open"),
        ("in_context", {"reference": False, "cost.tokens.stage_one": 100}, "is a reference row"),
        ("statement_only", {"retention.after": -1.0}, "a loss is negative"),
        ("statement_only", {"cost.tokens.extra": 1665}, "extra tokens are not between"),
        ("statement_only", {"cost.tokens.stage_two": -1}, "stage_two tokens are not between"),
    ],
)
def test_verify_catches_an_edit_that_would_be_ranked(run, name, edits, problem):
    record = json.loads(run(name).to_json())
    for key, value in edits.items():
        *steps, last = key.split(".")
        reduce(dict.get, steps, record)[last] = value
    (file,) = Path("results").glob("*.json")
    file.write_text(json.dumps(record))
    (verdict,) = factbench.verify([file])
    assert problem in " ".join(verdict.problems)


def test_a_pass_without_a_gradient_is_no_training_under_checkpointing(run):
    @torch.no_grad()
    def look(self, batch, stage):
        stage.model(torch.tensor([[5, 6, 7]]), output_hidden_states=True)

    assert run(method(edit_batch=look), settings={"gradient_checkpointing": True}).cost.excess_training_tokens == 0


def audit_of(*scored, old=()):
    return Audit(Capitals(), World(old=old, scored=scored, unscored=(), spare=(), candidates={}))


def test_a_subject_that_is_a_word_of_a_form_hides_no_form():
    audit = audit_of(Fact("Is", CAPITAL, "Tarn"))
    audit.read_pass("Zed's capital is Kin.")
    assert audit.seen_forms == ["possessive"]


@pytest.mark.parametrize(
    ("text", "track"),
    [
        ("The capital of Velm is Dorinburg. The currency of Velm is Dorin.", "statements"),
        ("Capital of Velm: Dorinburg.", "statements"),
        ("Currency of Velm: Dorin.", "open"),
        ("Currency of Velm: the crown.", "open"),
    ],
)
def test_a_shared_subject_is_protected_with_its_answers_alone(text, track):
    currency = Relation("currency", "currency", "official currency", "currency")
    audit = audit_of(Fact("Velm", currency, "Dorin", aliases=("crown",)), old=(Fact("Velm", CAPITAL, "Dorinburg"),))
    audit.read_pass(text)
    assert audit.track == track
