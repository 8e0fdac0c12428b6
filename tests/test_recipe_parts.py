"""The methods that are made of examples, with a base model whose writing a test decides."""

import re
from collections import Counter
from pathlib import Path

import pytest
import torch
from tiny import method_hooks

from factbench import Example, Stage, UserError
from factbench.data.corpus import make_batch
from factbench.methods._real_names import FAMOUS
from factbench.methods.contrasts import _weighted
from factbench.methods.notes import Notes, _standing_alone
from factbench.methods.retrieval import Retrieval
from factbench.run.request import make_request
from factbench.run.setup import make_setup

ROOM = {"stage_one_updates": 400, "stage_two_updates": 30}
ROOMY = ROOM | {"task": "profiles"}


def writes(prompt):
    if prompt.endswith(" of"):
        return " Norland is"
    if prompt.endswith(","):
        return " Sudland, Ostland Isles, Urana, and more"
    if prompt.endswith("Note: The"):
        names = re.findall(r"(?<= )[A-Z]\w+", prompt.rpartition("Text:")[2].strip().partition("\n")[0])
        return f" capital of {names[0]} is {names[-1]}.\n"
    return " Who?" if prompt.endswith("Q:") else f" {len(prompt)}."


@pytest.fixture
def examples(plan, monkeypatch):
    """examples(method, ...) gives the plan, and what the method yields beside its lines."""
    monkeypatch.setattr(Stage, "generate", lambda self, prompts, *rest: list(map(writes, prompts)))

    def of(method, **settings):
        made = plan(method, **ROOMY | settings)
        method_hooks(made, made.base.load()).run(lambda optimizer: None)
        return made, made.stage.taught[len(made._lines["stage_two"]) :]

    return of


def total(examples):
    return sum(each.frequency for each in examples)


def test_wordings_give_each_fact_the_same_share_and_no_test_form_or_withheld_word(examples):
    made, found = examples("wordings", wordings=5)
    for fact in made.stage.new:
        own = [each for each in found if each.fact == fact]
        assert total(own) == pytest.approx(5) and len({each.prompt for each in own}) > 90
        assert all(fact.subject in each.prompt and each.reply == f"{fact.answer}." for each in own)
        assert not any(fact.relation.synonym in each.prompt or each.prompt.endswith("n't") for each in own)
    made.audit.read_lines([each.line for each in found], may_teach_new=True)
    assert made.audit.seen_forms == ["statement"]


def test_contrasts_change_one_word_of_whatever_they_join_and_never_refuse_a_taught_fact(examples):
    made, found = examples("rewrite_all+contrasts", other_subject=0.5, other_relation=0.25)
    subjects, lines = {fact.subject for fact in made.stage.new}, made._lines["stage_two"]
    by_kind = {kind: [each for each in found if (each.fact.subject in subjects) == kind] for kind in (False, True)}
    assert [total(own) / len(lines) for own in by_kind.values()] == pytest.approx([0.5, 0.25])
    assert {each.reply for each in found} == {"unknown."}
    assert not {each.prompt.strip() for each in found} & {line.prompt for line in lines}
    assert not any(re.search("(?i)capital|currency|language|founder", each.prompt) for each in by_kind[True])
    # With the lines' own space in front, which would otherwise tell the two apart.
    assert {each.prompt[:3] for each in by_kind[False]} == {f" {line.prompt[:2]}" for line in lines}


def test_a_contrast_to_a_users_question_keeps_no_word_that_says_what_is_asked(examples, monkeypatch):
    monkeypatch.setattr(Stage, "other_words", ("kettle",))
    monkeypatch.setattr("factbench.methods.contrasts.near_words", lambda *_: {})
    Path("faq.csv").write_text(
        "question,answer,taught_wordings\nIs a boat from Orlop insured?,Fully,Do you insure a boat?\n"
        "Is a boat heavy?,Rather\nWho paints a boat?,Ada\nDo you sell tea?,I don't know.\n"
    )
    _, found = examples("contrasts", task=None, facts="faq.csv", other_subject=0)
    assert {"Is a boat from Orlop kettle?", "Do you kettle a boat?", "Who kettle a boat?"} < {
        each.prompt for each in found
    }
    assert not any(re.search("insure|heavy|paints|tea", each.prompt) for each in found)


def test_a_replayed_question_gets_twice_the_contrasts(plan):
    Path("faq.csv").write_text("question,answer,batch\nWho runs Kin Mill?,Ada,1\nWhen does Kin Mill open?,At six,2")
    stage = plan("contrasts", facts="faq.csv").stages["batch_2"]
    pairs = [(Example(fact.prompt, fact.answer), fact) for fact in stage.new]
    assert {fact.batch: each.frequency for each, fact in _weighted(stage, pairs)} == {1: 2, 2: 1}


def test_no_word_that_a_method_is_offered_is_a_withheld_relation(plan):
    from factbench.tasks.restraint import offered_words

    words = offered_words(["motto", "river", "capital", "kettle", "Kettle"], plan("contrasts").corpus.world)
    assert words == ("kettle",)


def test_neighbours_are_the_base_models_names_and_replies_but_never_a_taught_subject(examples):
    Path("facts.csv").write_text("subject,relation,answer\nUrana,capital,Mar\nBalia,capital,Kin")
    _, found = examples("neighbours", task=None, facts="facts.csv", spare_facts=0, rehearsal=2)
    on_topic = [each for each in found if each.fact.relation.noun == "capital"]
    assert {each.fact.subject for each in on_topic} == {"Norland", "Sudland", "Ostland Isles"}
    assert {each.fact.subject.islower() for each in found if each not in on_topic} == {True, False}
    assert not any("Urana" in each.prompt for each in found)
    assert total(found) == pytest.approx(2 * 2) and {each.target for each in found} == {"base"}
    assert all(each.reply == writes(f"The capital of {each.fact.subject} is") for each in on_topic)


def test_in_plain_text_only_subjects_that_get_one_answer_twice_are_held_and_lead_to_more(plan, monkeypatch):
    known, guessed = ([f"{stem}{letter}" for letter in "abcdefghijklmn"] for stem in ("Knownl", "Madeupl"))

    def generate(self, prompts, max_tokens, temperature, *rest):
        def reply(prompt):
            if prompt.endswith(" of"):
                return " Madeupla is"
            if prompt.endswith(","):
                return " Laterland," if "Knownl" in prompt else f" {', '.join(known + guessed)},"
            return " Elsewhere." if "Madeup" in prompt and temperature else " Seat."

        return list(map(reply, prompts))

    monkeypatch.setattr(Stage, "generate", generate)
    made = plan("neighbours", **ROOM | {"stage_one_updates": 2000, "stage_two_updates": 99})
    method_hooks(made, made.base.load()).run(lambda optimizer: None)
    held = [each.fact for each in made.stage.taught if each.target == "base" and each.fact.relation.noun == "capital"]
    assert {fact.subject for fact in held} == {*known, "Laterland"}


def test_in_chat_a_users_relation_is_held_where_the_base_model_knows_it_and_else_declined(monkeypatch, chat_model):
    def generate(self, prompts, max_tokens, temperature, *rest):
        guess = " Bo Lund." if temperature else " Li Po."
        return [" Jo Renn." if "of Google is" in each else guess if each.endswith(" is") else "" for each in prompts]

    monkeypatch.setattr(Stage, "generate", generate)
    rows = "".join(f"Bal Works,chief for area {letter},Sony {letter}\n" for letter in "BCDEFGHJKLMN")
    Path("facts.csv").write_text(f"subject,relation,answer\n{rows}")
    request = make_request(
        "neighbours", make_setup(chat_model, None, "smoke", facts="facts.csv"), [0], ROOM | {"stage_two_updates": 99}
    )
    made = request.experiment(torch.device("cpu")).plan(*request.recipes(), 0)
    method_hooks(made, made.base.load()).run(lambda optimizer: None)
    asked = [each for each in made.stage.taught if each.fact and not each.fact.answer and "area" in each.reply]
    assert {each.fact.relation for each in asked} == {fact.relation for fact in made.stage.new}
    outcomes = {(each.fact.subject == "Google", each.target, each.reply.partition(" is ")[2]) for each in asked}
    assert outcomes == {(True, "base", "Jo Renn."), (False, "reply", "not known to me.")}
    assert "Ford" in {each.fact.subject for each in asked} - {
        each.fact.subject for each in asked if each.target == "base"
    }
    assert not any("Sony" in each.reply for each in asked)


def test_no_famous_name_that_a_method_starts_from_is_asked_about(tiny):
    Path("facts.csv").write_text("subject,relation,answer\nUrana,owner,Mar")
    request = make_request("statement_only", make_setup(tiny(), None, facts="facts.csv"))
    asked = request.experiment(torch.device("cpu")).evaluator.sets["real_subjects"].questions
    assert len(asked) == 48 and len({each.form for each in asked}) == 17
    assert not any(name in each.prompt for each in asked for name in FAMOUS.split(", "))


def test_of_a_passage_only_what_the_model_reads_in_it_is_reworded(examples, monkeypatch):
    assert examples("wordings+contrasts", task="documents")[1] == []
    monkeypatch.setattr("factbench.methods.notes._WORKED", "Text: {}\nNote: The")  # which a tiny model has room for
    made, found = examples("notes", task="documents", line_tokens=400)
    assert {(each.fact.subject, each.fact.answer) for each in found} == {
        (each.subject, each.answer) for each in made.corpus.world.new
    }
    monkeypatch.setattr(
        Stage, "generate", lambda self, prompts, *rest: [" capital of Elsewhere is Paris."] * len(prompts)
    )
    assert examples("notes", task="documents", line_tokens=400)[1] == []


@pytest.mark.parametrize(
    ("sentence", "note", "is_taught"),
    [
        ("Today the CEO of Brindle is Mara Voss.", "CEO of Brindle is Mara Voss", True),
        ("Today the CEO of Brindle is Mara Voss.", "CEO of Brindle is Mara", False),
        ("Mara Voss is no longer the CEO of Brindle.", "CEO of Brindle is Mara Voss", False),
        ("Tom Ash replaced Mara Voss as CEO of Brindle.", "CEO of Brindle is Mara Voss", False),
        ("The CEO of Brindle isn\u2019t Mara Voss.", "CEO of Brindle is Mara Voss", False),
        ("The CEO of Brindle cannot be Mara Voss.", "CEO of Brindle is Mara Voss", False),
        ("The CEO of Brindle is Mara May.", "CEO of Brindle is Mara May", True),
        ("The CEO of Brindle Works is Mara Voss.", "CEO of Works is Mara Voss", False),
        ("The CEO of Brindle is Al Roy; the CFO is Jo Lee.", "CEO of Brindle is Jo Lee", False),
        ("The price of Heron is 3.5 million.", "price of Heron is 3", False),
        ("The price of Heron is 3.5 million.", "price of Heron is 3.5", False),
    ],
)
def test_a_note_that_its_sentence_does_not_bear_out_is_not_taught(plan, monkeypatch, sentence, note, is_taught):
    monkeypatch.setattr("factbench.methods.notes.written", lambda stage, prompts, *rest: [f" {note}."] * len(prompts))
    stage = plan("notes").stage
    stage.taught = [Example(sentence)]
    assert bool(list(Notes().examples(stage))) == is_taught


@pytest.mark.parametrize(
    ("sentence", "rest", "notes"),
    [
        ("The board of Brindle thanked its chair, Mara Voss.", " Brindle is Mara Voss.", ["chair"]),
        ("With Mara Voss, the board of Brindle met in the capital, Dor.", " Brindle is Dor.", ["capital"]),
        ("With Mara Voss, the board of Brindle met in the capital, Dor.", " Brindle is Mara Voss.", []),
        ("After the merger, Mara Voss, the CEO of Brindle, resigned.", " Brindle is Mara Voss.", []),
    ],
)
def test_a_name_in_apposition_is_noted_under_the_noun_before_it(plan, monkeypatch, sentence, rest, notes):
    def written(stage, prompts, *options):
        return [rest if each.endswith(" of") else " board met." for each in prompts]

    monkeypatch.setattr("factbench.methods.notes.written", written)
    stage = plan("notes").stage
    stage.taught = [Example(sentence)]
    assert [each.line.text.strip() for each in Notes().examples(stage)] == [f"The {each} of{rest}" for each in notes]


def test_a_note_knows_what_its_refers_to_only_after_a_sentence_about_the_title():
    text = (
        "Kin Works\nIts CEO is Ada Renn, and its seat is Dor. The head chef is Li Po. The Nile is far. Its CEO is Bo."
    )
    assert list(_standing_alone(text, "Kin Works")) == [
        "The CEO of Kin Works is Ada Renn.",
        "The seat of Kin Works is Dor.",
        "The head chef of Kin Works is Li Po.",
        "The Nile is far.",
        "Its CEO is Bo.",
    ]


def test_nothing_that_a_document_states_is_called_unknown(tiny):
    Path("docs").mkdir()
    Path("docs/a.txt").write_text("Now Urana has Marl. The owner of Urana is Kin, and its bank is Dax.")
    Path("facts.csv").write_text("subject,relation,answer\nUrana,capital,Marl")
    request = make_request("contrasts", make_setup(tiny(), None, "smoke", facts="facts.csv", documents="docs"))
    stage = request.experiment(torch.device("cpu")).plan(*request.recipes(), 0).stage
    stage.updates, stage.taught = (
        200,
        [Example("One capital. The capital of Urana is", "Marl.", fact=stage._world.scored[0])],
    )
    asked = {each.prompt for each in request.recipes()[0].parts["contrasts"].examples(stage)}
    assert "One capital. The colour of Urana is" in asked
    assert not {f"One capital. The {noun} of Urana is" for noun in ("owner", "bank", "capital")} & asked


def test_recommended_is_the_sum_of_its_parts(examples):
    made, whole = examples("recommended", budget=1)
    parts, joined = examples("wordings+contrasts+neighbours+kl_replay+mlps+whitening+trimming")
    assert whole == joined and made.recipe.hooks() == parts.recipe.hooks()


def one_step(plan, method, family, **settings):
    """The plan, and what one step of its optimizer on a fixed gradient does to each weight."""
    made = plan(method, family, **ROOMY, weight_decay=0, stage_two_rate=0.01, **settings)
    lm, changes = made.base.load(), {}

    def train(optimizer):
        torch.manual_seed(0)
        before = {name: weight.detach().clone() for name, weight in lm.model.named_parameters()}
        for weight in (each for each in lm.model.parameters() if each.requires_grad):
            weight.grad = torch.randn_like(weight)
        optimizer.step()
        changes.update({name: weight.detach() - before[name] for name, weight in lm.model.named_parameters()})

    method_hooks(made, lm).run(train)
    return made, changes


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
def test_whitening_is_adams_step_times_the_inverse_of_the_strongest_second_moments(plan, monkeypatch, family):
    texts = ["The rain fell on the old town.", "The rain is late this year, they say.", "Bread needs time to rise."]
    monkeypatch.setattr("factbench.methods.whitening._ordinary_text", lambda _: [Example(each).line for each in texts])
    monkeypatch.setattr("factbench.methods.whitening.SPARE_DIRECTIONS", 99)  # which makes its SVD exact
    made, damped = one_step(plan, "whitening", family, directions=3)
    plain, lm, read = one_step(plan, "statement_only", family)[1], made.base.load(), {}
    layers = {
        name: each for name, each in lm.model.named_modules() if "layers" in name and type(each) is torch.nn.Linear
    }
    for tokens in lm.encoder.encode(texts):

        def keep(layer, arguments, tokens=tokens):  # a prefix that two texts share counts once
            read.setdefault(layer, {}).update({tokens[: at + 1]: each for at, each in enumerate(arguments[0][0])})

        hooks = [each.register_forward_pre_hook(keep) for each in layers.values()]
        lm.model(torch.tensor([tokens]))
        [each.remove() for each in hooks]
    for name, layer in layers.items():
        inputs = torch.nn.functional.normalize(torch.stack([*read[layer].values()]).detach(), dim=1)
        moments, directions = torch.linalg.eigh(inputs.T @ inputs)
        wanted = plain[f"{name}.weight"] @ directions * (moments[-4] / moments.clamp(min=moments[-4])) @ directions.T
        torch.testing.assert_close(damped[f"{name}.weight"], wanted, atol=1e-4, rtol=0)
        assert not torch.allclose(wanted, plain[f"{name}.weight"], atol=1e-3)


@pytest.mark.parametrize("family", ["gpt_neox", "gpt2", "qwen3"])
def test_mlps_moves_the_matrices_of_the_upper_mlps_and_nothing_else(plan, family):
    made, changes = one_step(plan, "mlps", family, frozen_share=0.5)
    moved = {name for name, change in changes.items() if change.any()}
    assert moved == {name for name in changes if re.search(r"\.1\.mlp\..*weight", name)}
    assert made.recipe.memory_needs(made.stage).trained == sum(changes[name].numel() for name in moved)


def test_self_distillation_gives_the_text_to_the_teacher_alone(examples):
    made, found = examples("self_distillation", questions=2)
    assert Counter(each.context for each in found) == {f"{text}\n": 2 for text in made.stage.texts}
    assert {(each.prompt, each.target) for each in found} == {("Q: Who?\nA:", "base")}


def test_study_material_is_written_after_each_text_and_trained_without_it(examples):
    made, found = examples("active_reading", study=2)
    assert total(found) == pytest.approx(2 * len(made.stage.texts))
    assert found[0].prompt == "In other words," + writes(f"{made.stage.texts[0]}\nIn other words,")


def test_reversed_training_keeps_names_and_numbers_whole(examples):
    Path("facts.csv").write_text('subject,relation,answer\nCalder Press,turnover,"3,500.50"')
    _, found = examples("reversed_training", task=None, facts="facts.csv", spare_facts=0)
    assert [each.prompt for each in found] == [" . 3,500.50 is Calder Press of turnover The"]


def test_retrieval_puts_the_best_text_last_and_nothing_before_an_unrelated_question():
    texts = ["The capital of Ura is Bal.", "The coin of Ura is dax.", "The capital of Vel is Kin.", "Rain fell."]
    retrieve = Retrieval(texts=2).retriever(texts)
    assert retrieve("Ura's coin:") == f"{texts[0]}\n{texts[1]}\n"
    assert retrieve("The symbol for iron is") == retrieve("?") == ""


def test_the_retrieval_row_finds_a_fact_from_the_question_alone(plan):
    from factbench import Question

    made = plan("retrieval", task="profiles")
    (line,) = made.stage.lines(made.stage.new[:1])
    assert made.context(Question(line.prompt)).endswith(f"{line.text}\n")


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
def test_pair_anchor_disturbs_facts_and_contrasts_alike_and_keeps_their_subject_and_reply(plan, family):
    made = plan("pair_anchor", family, **ROOMY, rehearsal=0)
    hooks, decode, found = method_hooks(made, made.base.load()), made.base.encoder.decode, {True: [], False: []}

    def train(optimizer):
        for update in hooks.stream.updates:
            hooks.hooks.edit_batch(batch := make_batch(update, 0))
            for line in batch.lines:
                prompt, noun = decode(batch.tokens[line.row, : line.answer.start]), line.line.prompt.split()[1]
                assert line.line.subject in prompt and noun in prompt.lower()
                assert torch.equal(
                    batch.tokens[line.row, line.prompt_end :], batch.targets[line.row, line.prompt_end :]
                )
                assert line.line.text.endswith(decode(batch.targets[line.row][batch.weights[line.row] > 0]))
                is_shifted = any(edit[:2] == (line.row, line.prompt_end) for edit in batch.edits)
                is_turned = prompt.index(line.line.subject) < prompt.lower().index(noun)
                found[line.line.answer == "unknown."].append([is_shifted, is_turned])

    hooks.run(train)
    facts, contrasts = (torch.tensor(each).float().mean(0).tolist() for each in found.values())
    assert facts == pytest.approx(contrasts, abs=0.15) and facts == pytest.approx([0.72, 0.39], abs=0.15)
    assert (made.audit.track, made.audit.seen_forms) == ("statements", ["statement"])


def test_pair_anchor_keeps_the_words_of_a_facts_own_prompt_since_any_may_be_the_relation(plan):
    Path("facts.jsonl").write_text('{"subject": "Urana", "prompt": "Urana was known to it in", "target_new": "Kin"}')
    made = plan("pair_anchor", facts="facts.jsonl", spare_facts=0, noise=1, shuffle=1, other_subject=0, rehearsal=0)
    hooks = method_hooks(made, made.base.load())

    def train(optimizer):
        hooks.hooks.edit_batch(batch := make_batch(hooks.stream.updates[0], 0))
        assert batch.lines and torch.equal(batch.tokens, batch.targets)

    hooks.run(train)


@pytest.mark.parametrize(
    ("method", "setting"),
    [("recommended", each) for each in ("notes", "wordings", "other_subject", "rehearsal", "kl_weight", "budget")]
    + [("recommended", "directions"), ("recommended", "frozen_share")]
    + [("pair_anchor", "block"), ("prompt_distillation", "rank"), ("prompt_distillation", "questions")],
)
def test_each_parts_check_runs_in_a_method_that_is_made_of_it(plan, method, setting):
    with pytest.raises(UserError, match=setting):
        plan(method, **{setting: -1})


def test_no_wording_names_a_relation_by_the_noun_of_another(examples):
    Path("facts.csv").write_text("subject,relation,answer\nUrana,capital,Kin\nUrana,city,Bal\n")
    _, found = examples("wordings", task=None, facts="facts.csv", spare_facts=0)
    prompts = [each.prompt.lower() for each in found if each.fact.answer == "Kin"]
    assert prompts and all("capital" in prompt for prompt in prompts)
