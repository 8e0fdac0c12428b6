"""`--documents`: reading them, finding the facts in them, and training on them."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
import torch

import factbench
from factbench import UserError, list_facts
from factbench.data.corpus import make_batch
from factbench.plugins.task_registry import find_task
from factbench.records.consistency import record_problems
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.tasks.own import document_files
from factbench.tasks.own.passages import PASSAGE_BYTES

pytestmark = pytest.mark.usefixtures("shared_replies")

HANDBOOK = """# Acme Works

We have 1,200 staff and 200 vans. Our **CEO** is Mara
Voss, and [the head office](https://example.org) is in Yorkshire (York).

## Rivals

Bolt's code is 007. The code of Bolt: 007. I know that the code of Bolt is 007.

| firm | code |
| --- | --- |
| Crane | 東京 |
"""
FACTS = [
    ("Acme Works", "fleet", "200"),
    ("Acme Works", "CEO", "Mara Voss"),
    ("Acme Works", "head office", "York"),
    ("Bolt", "code", "007"),
    ("Crane", "code", "東京"),
    ("Dune", "founder", "Ida Rask"),
]


def write(facts=FACTS, **files):
    Path("docs").mkdir(exist_ok=True)
    for name, text in (files or {"handbook_md": HANDBOOK, "notes_txt": "Nothing is asked of this."}).items():
        Path("docs", name.replace("_", ".")).write_bytes(text.encode())
    Path("facts.json").write_text(json.dumps([{"subject": s, "relation": r, "answer": a} for s, r, a in facts]))
    return {"facts": "facts.json", "documents": "docs"}


def source(**files):
    return find_task(None, **write(**files))


def test_facts_are_found_as_whole_words_and_one_that_is_in_no_document_is_named():
    found = source(handbook_md=HANDBOOK, logo_png="")
    ends = [(line.prompt[-9:], line.gap, line.answer) for line in found.own.excerpts.values()]
    assert ends[:3] == [("staff and", " ", "200"), ("ur CEO is", " ", "Mara Voss"), ("rkshire (", "", "York")]
    assert found.own.passages[1].prompt.startswith("Acme Works: Rivals\n") and ends[4] == ("e\nCrane |", " ", "東京")
    notes = " ".join(found.own.notes)
    assert (
        sum(fact.in_documents for fact in found.own.facts) == 5
        and "the founder of Dune (facts.json, item 6)" in notes
        and "logo.png" in notes
    )


def test_the_mention_that_states_the_fact_is_chosen():
    text = (
        "Oslo is cold.\n\n" + "It rains. " * 60 + "Acme sells in Oslo. The head office of Acme is in Oslo. Go to Oslo."
    )
    (line,) = source(facts=[("Acme", "head office", "Oslo")], a_txt=text).own.excerpts.values()
    assert line.prompt.endswith("The head office of Acme is in")


@pytest.mark.parametrize("seed", range(20))
def test_passages_hold_all_the_text_once_whatever_is_asked(seed):
    rng = random.Random(seed)
    words = rng.choices(["ab", "cde.", "é" * 30, "東" * 150, "\n\n", "fgh,"], [20, 3, 2, 1, 1, 3], k=400)
    facts = [(f"Firm{at}", "code", f"Port. Key {at} x") for at in range(8)]
    for _, _, answer in facts:
        words.insert(rng.randrange(len(words)), answer)
    words += [subject for subject, _, _ in facts]
    text = " ".join(f"{at} {word}" for at, word in enumerate(words))
    own = source(facts=facts, a_txt=text).own
    bodies = [passage.prompt.removeprefix("a\n") for passage in own.passages]
    assert all(len(passage.prompt.encode()) <= PASSAGE_BYTES for passage in own.passages)
    # A passage that comes twice is kept once.
    assert "".join("".join(bodies).split()).replace("東", "") == "".join(text.split()).replace("東", "")
    assert [line.answer for line in own.excerpts.values()] == [answer for _, _, answer in facts]
    assert find_task(None, documents="docs").own.passages == own.passages


def test_the_formats_give_the_same_passages_and_the_file_of_facts_is_no_document():
    text = "The code of Bolt\r\nis 007.\r\n\r\nIt is old."
    asked = write(Wiki_txt=f"\ufeff{text}", Wiki_MD=text, b_jsonl=json.dumps({"Title": "Wiki", "Text": text}))
    Path("facts.json").rename("docs/facts.jsonl")
    row, *_ = [each for each in list_facts(**asked | {"facts": "docs/facts.jsonl"}, quiet=True) if "passage" in each]
    assert [each.prompt for each in find_task(None, "docs/facts.jsonl", documents="docs").own.passages] == [
        row["passage"]
    ]
    assert row["passage"] == "Wiki\nThe code of Bolt is 007.\nIt is old."


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a_pdf": "007"}, "holds no text to teach"),
        ({"a_txt": "0\x000\x007"}, "holds the code"),
        ({"a_jsonl": '{"text": "007"}\n{"page": "007"}'}, "line 2 has no text"),
        ({"a_txt": "007 " * 300}, "over the limit of 0.001 MB"),
        ({f"{at}_txt": "007" for at in range(4)}, "more than 3 files"),
    ],
)
def test_bad_documents_are_refused(files, message, monkeypatch):
    monkeypatch.setattr(document_files, "MAX_MEGABYTES", 0.001)
    monkeypatch.setattr(document_files, "MAX_FILES", 3)
    with pytest.raises(UserError, match=message):
        source(**files)


def test_documents_need_a_place():
    with pytest.raises(UserError, match="Cannot read nowhere"):
        find_task(None, **write() | {"documents": "nowhere"})


@pytest.mark.parametrize("method", ["statement_only", "recommended"])
def test_documents_without_facts_have_only_the_figures_that_need_no_questions(cli, tiny, taught, method):
    write()
    code, out, _ = cli(
        "eval",
        "--method",
        method,
        "--model",
        tiny(),
        "--documents",
        "docs",
        "--protocol",
        "smoke",
        "--save-model",
        "saved",
    )
    result = factbench.read_result(next(Path("results").glob("*.json")))
    assert code == 0 and "kept" in out and "recall" not in out and any("Acme" in each for each in taught)
    assert (result.score, result.recall, result.restraint, result.overall, result.fit) == (None,) * 5
    assert not list(record_problems(result)) and cli("show", "saved")[0] == 0
    assert "asked no questions" in cli("leaderboard", "results")[2]


def plan_of(model, **options):
    request = make_request(
        "statement_only", make_setup(model, protocol="smoke", **options), [0], {"stage_two_updates": 9}
    )
    return request.experiment(torch.device("cpu")).plan(*request.recipes(), 0)


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
def test_every_passage_and_each_further_fact_is_read_equally(tiny, family):
    plan = plan_of(tiny(family), **write())
    encoder, rows = plan.base.encoder, [row for each in plan.streams["stage_two"].updates for row in each if row.lines]
    counts = Counter(encoder.decode(row.tokens[len(encoder.start) :]).strip() for row in rows)
    assert counts.keys() == {*(each.prompt for each in plan.corpus.world.passages), "The founder of Dune is Ida Rask."}
    assert max(counts.values()) - min(counts.values()) <= 1
    assert {line.line.answer for line in make_batch(rows, 0).lines} == {"", "Ida Rask"}


def test_what_is_asked_changes_nothing_that_a_method_gets(tiny):
    some, others = (plan_of(tiny(), **write(facts)) for facts in (FACTS[:2], FACTS[3:5]))
    assert some.stage.new == others.stage.new and all(fact.is_passage for fact in some.stage.new)
    assert some.streams["stage_two"] == others.streams["stage_two"]
    assert (some.stage.other_words, some.stage.other_relations) == (
        others.stage.other_words,
        others.stage.other_relations,
    )
    built_in = plan_of(tiny(), task="documents")
    assert {fact for fact in built_in.stage.new if not fact.is_passage} == set(built_in.stage.spare)


@pytest.mark.parametrize("method", ["kl_replay", "form_mixing", "one_layer", "quotes"])
def test_only_a_method_that_rewords_the_text_leaves_the_track(run, method):
    result = run(method, **write(), settings={"stage_two_updates": 12})
    assert result.track == ("open" if method == "quotes" else "statements"), result.track_reason
    assert "as_taught" in result.diagnostics.exact and not list(record_problems(result))


@pytest.mark.parametrize("method", ["subject_anchor", "memit", "rewrite_all", "residual_shift"])
def test_a_method_that_must_be_told_the_facts_is_refused(run, method, updates):
    with pytest.raises(UserError, match="documents are taught whole"):
        run(method, **write())
    assert not updates


def test_an_edit_to_any_document_makes_another_run_and_the_boards_command_names_them(run):
    first = run("untrained", **write())
    Path("docs/notes.txt").write_text("Nor of this.")
    assert run("untrained", facts="facts.json", documents="docs", out="other").id != first.id
    assert "--documents docs" in factbench.standings("results").boards[0].entries[0].command


def test_a_date_a_comment_or_a_document_about_another_subject_states_no_fact():
    page = "owner: Jo Lee\n<div>Acme, since 2020-03-25</div>\n\n<!-- Oslo -->\n\nIt <b>grew</b>."
    facts = [("Acme", "owner", "Jo Lee"), ("Acme", "leave", "25"), ("Acme", "seat", "Oslo"), ("Corv", "staff", "12")]
    found = source(facts=facts, a_md=page, b_txt="See page 12.")
    assert [fact.answer for fact in found.own.facts if fact.in_documents] == ["Jo Lee"]
    assert found.own.passages[0].prompt == "a\nowner: Jo Lee\nAcme, since 2020-03-25\nIt grew."
