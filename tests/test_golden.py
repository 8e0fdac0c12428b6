"""What the benchmark asks and gives, pinned in `golden.json`. Once released, a change here needs a new version."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from records import marks
from tiny import RATES, load_lm, make_tokenizer

import factbench
from factbench import Fact, Sizes
from factbench.records.replies import by_form
from factbench.spec.presets import PROTOCOLS, standard_protocol
from factbench.spec.question_sets import built_in_sets
from factbench.support.hashing import digest
from factbench.tasks import TASKS
from factbench.tasks.authors import AUTHORS_TASKS
from factbench.tasks.chat import CHAT_FORMS
from factbench.tasks.diagnostics import LIST_IS, REAL_CAPITALS, never_taught
from factbench.tasks.facts import RELATIONS
from factbench.tasks.forms import TEST_FORMS, TRAINING_FORMS
from factbench.tasks.own.wording import PROPERTY_NOUNS, asked_relation, named_relation
from factbench.tasks.recall import PREAMBLE
from factbench.tasks.restraint import offered_relations, offered_subjects
from factbench.tasks.unseen import UNSEEN_FORMS

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())

BLOCKS = {"layout": "blocks", "line_tokens": 0, "copies": 5, "piece_tokens": 256, "train_embeddings": True}
RUNS = {
    "lines": ("five_form+form_mixing+residual_shift", "gpt_neox", "capitals", RATES),
    "blocks": ("random_shift", "llama", "capitals", RATES | BLOCKS),
    "in context": ("in_context", "gpt2", "documents", {}),
}


def outcome(result):
    forms = by_form(result.rows("forms") + result.rows("unseen_forms"))
    return {
        "figures": [result.statement_nll, result.statement_margin, result.retention.after],
        "forms": {
            name: [marks(result, name), digest([[row.reply, row.pool] for row in rows])]
            for (_, name, _), rows in forms.items()
        },
        "diagnostics": {name: marks(result, name) for name in result.diagnostics.exact},
    }


def taught_model(base, folder):
    """Knows some of its facts. It is trained in float64, since in fp32 another CPU's rounding changes its replies."""
    lm = load_lm(base, double=True)
    tokenizer = lm.encoder.tokenizer
    facts = TASKS["relations"].world(Sizes(8, 8, 4, 4, 32), 0, tokenizer).scored
    lines = [form.line(fact).text for count, fact in enumerate(facts) for form in TEST_FORMS[: 2 * count]]
    rows = [torch.tensor(tokenizer.encode(line)) for line in lines]
    optimizer = torch.optim.Adam(lm.model.parameters(), lr=0.01)
    for _ in range(30):
        sum(torch.nn.functional.cross_entropy(lm.model(row[None]).logits[0, :-1], row[1:]) for row in rows).backward()
        optimizer.step()
        optimizer.zero_grad()
    lm.model.float().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def assert_golden(name, result):
    golden = GOLDEN["runs"][name]
    assert outcome(result) == golden | {"figures": pytest.approx(golden["figures"], abs=2e-3)}


def wordings():
    """No run's id holds the words of a shipped relation, or of a diagnostic, so they are hashed here."""
    own = [*map(named_relation, ["Head_Office", "CEO", *PROPERTY_NOUNS]), asked_relation("Who built Ura?", "Ura")[0]]
    forms = TEST_FORMS + UNSEEN_FORMS + TRAINING_FORMS + CHAT_FORMS + (LIST_IS, LIST_IS.after(PREAMBLE))

    def worded(relations):
        return [[asdict(each), *(form.prompt(Fact("Ura", each, "Bal")) for form in forms)] for each in relations]

    hashes = {each.name: digest(worded([each])) for each in RELATIONS} | {"own relations": digest(worded(own))}
    for name in ("capitals", "birth_years", "relations", "natural", "documents"):
        world = TASKS[name].world(Sizes(50, 50, 30, 10, 100), 0, make_tokenizer("bpe"))
        facts = [*world.old, *world.new, *never_taught(world), *REAL_CAPITALS]
        hashes[f"task {name}"] = digest([TASKS[name].line(fact).text for fact in facts])
    return hashes


@pytest.mark.parametrize("name", RUNS)
def test_a_golden_run_keeps_its_id_replies_and_marks(run, tiny, name):
    method, family, task, settings = RUNS[name]
    result = run(method, tiny(family), task=task, settings=settings | {"precision": "fp32"})
    assert_golden(name, result)
    assert result.id == GOLDEN["ids"][name]


def test_a_model_that_knows_some_facts_keeps_its_replies_and_marks(run, tiny, tmp_path):
    result = run("untrained", taught_model(tiny("gpt2"), tmp_path / "taught"), task="relations")
    assert_golden("taught", result)
    assert 0 < result.score < 1


def test_every_relation_and_task_keeps_its_wording():
    assert wordings() == GOLDEN["wordings"]


def test_the_protocols_keep_their_settings():
    listed = factbench.catalog("protocols")["protocols"]
    assert {each["name"]: each["fields"] for each in listed} == GOLDEN["protocols"]


def questions_and_protocols():
    pinned, sizes, tokenizer = {}, Sizes(48, 48, 32, 8, 100), make_tokenizer("bpe")
    for name, task in (TASKS | {"authors' capitals": AUTHORS_TASKS["capitals"]}).items():
        world = task.world(sizes, 0, tokenizer)
        asked = [
            [each.prompt, each.answers, each.forbidden] for own in built_in_sets(task) for each in own.questions(world)
        ]
        offered = [*offered_subjects(world), *(each.noun for each in offered_relations(world))]
        protocols = [standard_protocol(protocol, name).model_dump() for protocol in PROTOCOLS]
        pinned[name] = {"questions": digest([asked, offered]), "protocols": digest(protocols)}
    return pinned


def test_each_task_keeps_its_questions_and_protocols():
    assert questions_and_protocols() == GOLDEN["tasks"]
