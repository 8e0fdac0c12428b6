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
    ends = [(line.prompt[-9:], line.gap, line.answer) for line in found.documents.excerpts.values()]
    assert ends[:3] == [("staff and", " ", "200"), ("ur CEO is", " ", "Mara Voss"), ("rkshire (", "", "York")]
    assert found.documents.passages[1].startswith("Acme Works: Rivals\n") and ends[4] == ("e\nCrane |", " ", "東京")
    notes = " ".join(found.own.notes)
    assert len(found.own.facts) == 5 and "the founder of Dune (facts.json, item 6)" in notes and "logo.png" in notes


def test_the_mention_that_states_the_fact_is_chosen():
    text = (
        "Oslo is cold.\n\n" + "It rains. " * 60 + "Acme sells in Oslo. The head office of Acme is in Oslo. Go to Oslo."
    )
    (line,) = source(facts=[("Acme", "head office", "Oslo")], a_txt=text).documents.excerpts.values()
    assert line.prompt.endswith("The head office of Acme is in")


@pytest.mark.parametrize("seed", range(20))
def test_passages_hold_all_the_text_once_and_cut_no_answer(seed):
    rng = random.Random(seed)
    words = rng.choices(["ab", "cde.", "é" * 30, "東" * 150, "\n\n", "fgh,"], [20, 3, 2, 1, 1, 3], k=400)
    facts = [(f"Firm{at}", "code", f"Port. Key {at} x") for at in range(8)]
    for _, _, answer in facts:
        words.insert(rng.randrange(len(words)), answer)
    words += [subject for subject, _, _ in facts]
    text = " ".join(f"{at} {word}" for at, word in enumerate(words))
    documents = source(facts=facts, a_txt=text).documents
    bodies = [passage.removeprefix("a\n") for passage in documents.passages]
    assert all(len(passage.encode()) <= PASSAGE_BYTES for passage in documents.passages)
    # A passage that comes twice is kept once.
    assert "".join("".join(bodies).split()).replace("東", "") == "".join(text.split()).replace("東", "")
    assert [line.answer for line in documents.excerpts.values() if line.text in documents.passages] == [
        answer for _, _, answer in facts
    ]


def test_the_formats_give_the_same_passages_and_the_file_of_facts_is_no_document():
    text = "The code of Bolt\r\nis 007.\r\n\r\nIt is old."
    asked = write(Wiki_txt=f"\ufeff{text}", Wiki_MD=text, b_jsonl=json.dumps({"Title": "Wiki", "Text": text}))
    Path("facts.json").rename("docs/facts.jsonl")
    (row,) = list_facts(**asked | {"facts": "docs/facts.jsonl"}, quiet=True)
    assert find_task(None, "docs/facts.jsonl", documents="docs").documents.passages == (row["passage"],)
    assert row["passage"] == "Wiki\nThe code of Bolt is 007.\nIt is old."


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a_pdf": "007"}, "holds no text to teach"),
        ({"a_txt": "Nothing."}, "No document in docs has a fact"),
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


def test_documents_need_facts_and_a_place():
    with pytest.raises(UserError, match="Give both"):
        find_task(None, documents="docs")
    with pytest.raises(UserError, match="Cannot read nowhere"):
        find_task(None, **write() | {"documents": "nowhere"})


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
def test_every_passage_is_read_equally_and_each_fact_is_placed_in_it(tiny, family):
    request = make_request(
        "statement_only", make_setup(tiny(family), protocol="smoke", **write()), [0], {"stage_two_updates": 9}
    )
    plan = request.experiment(torch.device("cpu")).plan(*request.recipes(), 0)
    encoder, rows = plan.base.encoder, [row for each in plan.streams["stage_two"].updates for row in each if row.lines]
    counts = Counter(encoder.decode(row.tokens[len(encoder.start) :]).strip() for row in rows)
    assert (
        counts.keys() == set(request.setup.task.documents.passages) and max(counts.values()) - min(counts.values()) <= 1
    )
    batch = make_batch(list(dict.fromkeys(rows)), 0)
    answers = {encoder.decode(batch.tokens[line.row, line.answer].tolist()).strip(" (") for line in batch.lines}
    assert answers == {"", *(answer for _, _, answer in FACTS[:5])}
    for row, length in enumerate(batch.lengths):
        covered = [at for line in batch.lines if line.row == row for at in line.positions]
        assert covered == list(range(len(encoder.start), length))


@pytest.mark.parametrize("method", ["subject_anchor", "memit", "form_mixing", "rewrite_all"])
def test_only_a_method_that_teaches_the_questions_leaves_the_track(run, method):
    result = run(method, **write(), settings={"stage_two_updates": 12})
    assert result.track == ("open" if method == "rewrite_all" else "statements"), result.track_reason
    assert "as_taught" in result.diagnostics.exact and not list(record_problems(result))


def test_an_edit_to_any_document_makes_another_run_and_the_boards_command_names_them(run):
    first = run("untrained", **write())
    Path("docs/notes.txt").write_text("Nor of this.")
    assert run("untrained", facts="facts.json", documents="docs", out="other").id != first.id
    assert "--documents docs" in factbench.standings("results").boards[0].entries[0].command


def test_a_date_a_comment_or_a_document_about_another_subject_states_no_fact():
    page = "owner: Jo Lee\n<div>Acme, since 2020-03-25</div>\n\n<!-- Oslo -->\n\nIt <b>grew</b>."
    facts = [("Acme", "owner", "Jo Lee"), ("Acme", "leave", "25"), ("Acme", "seat", "Oslo"), ("Corv", "staff", "12")]
    found = source(facts=facts, a_md=page, b_txt="See page 12.")
    assert [fact.answer for fact in found.own.facts] == ["Jo Lee"]
    assert found.documents.passages[0] == "a\nowner: Jo Lee\nAcme, since 2020-03-25\nIt grew."
