"""The result tables of the manual are written from the shipped records."""

import csv
import re
import runpy
from pathlib import Path

import pytest
from records import store_entry

import factbench
from factbench.leaderboard.doc_tables import Tables
from factbench.leaderboard.folders import SHIPPED
from factbench.records.verdict import judge_fitness
from factbench.spec.version import VERSION
from factbench.support.progress import printable
from factbench.tasks.judge import first_sentences

ROOT = Path(__file__).parents[1]
OWN = Path("results")


@pytest.fixture(scope="module")
def shipped():
    return Tables()


def test_no_table_is_stale(shipped):
    pages = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
    assert "<!-- results:" in pages[ROOT / "README.md"]
    stale = [page.name for page, text in pages.items() if shipped.renewed(text) != text]
    assert not stale, "Run `make tables`, or `python -m factbench.leaderboard.doc_tables README.md docs/*.md`."


@pytest.mark.parametrize("page", ["README.md", "docs/board.md"])
def test_no_table_of_methods_is_typed(page):
    unmarked = re.sub(
        r"(?s)<!-- (results|differences|replies|trials):.*?<!-- end -->", "", (ROOT / page).read_text(encoding="utf-8")
    )
    assert not re.findall(r"(?m)^.*\| method \|.*`(?:score|overall)`.*", unmarked)


def written(mark):
    text = Tables(OWN).renewed(f"Before.\n<!-- {mark} -->\n| stale |\n<!-- end -->\nAfter.\n")
    assert text.startswith("Before.\n<!--") and text.endswith("<!-- end -->\nAfter.\n")
    assert Tables(OWN).renewed(text) == text
    header, _, *rows = (line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("|"))
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_a_table_has_the_chosen_entries_and_no_empty_column():
    store_entry(OWN, rate=0.2)
    store_entry(OWN, "subject_anchor", rate=0.9, seen_forms=["statement", "list"], rates={"list": 1})
    store_entry(OWN, "other_version", seeds=[0], version=2)
    store_entry(OWN, "other_protocol", seeds=[0], changed_protocol={"stage_two_updates": 7})
    (best,) = [row for board in factbench.standings(OWN).boards for row in board.entries if row.ours]
    first, second = written("results: benchmark=1 columns=rank,method,score,list,kept")
    assert first == {
        "rank": "1",
        "method": "`subject_anchor` (ours)",
        "`score`": f"{100 * best.score:.1f} ({100 * best.low:.0f} to {100 * best.high:.0f})",
        "`list`": "\\*100",
    }
    assert second["method"] == "`statement_only`"
    assert written("results: benchmark=1 top=1 intervals= columns=score") == [{"`score`": f"{100 * best.score:.1f}"}]
    (row,) = written("differences: benchmark=1 of=subject_anchor method=statement_only columns=method,score")
    lead = factbench.compare("subject_anchor", "statement_only", folders=OWN)[0].differences["score"]
    assert row["`score`"] == f"{100 * lead.difference:+.1f} ({100 * lead.low:.1f} to {100 * lead.high:.1f})"


def test_a_table_of_replies_has_what_the_record_holds(shipped):
    mark = "<!-- replies: task=capitals model=pythia-410m method=statement_only -->\n<!-- end -->"
    text = shipped.renewed(mark)
    (file,) = [each for each in SHIPPED.glob("statement_only--pythia-410m--seed0--*") if is_todays_capitals(each)]
    subject = re.search(r"“The capital of (\w+) is", text)[1]
    result = factbench.read_result(file)
    rows = [row for row in result.replies() if row["subject"] == subject and row["form"] in result.forms]
    assert len(rows) == 8
    for row in rows:
        (line,) = [each for each in text.splitlines() if each.startswith(f"| `{row['form']}` |")]
        reply = " ".join(printable(first_sentences(row["reply"])).split())
        assert line.replace("\\", "").endswith(f"| {'✓' if row['exact'] else '✗'} {reply} |".replace("\\", ""))
    with pytest.raises(factbench.UserError, match="no column for lroa"):
        shipped.renewed(mark.replace("statement_only", "lroa"))


def test_a_table_gives_each_rows_own_verdict(shipped):
    mark = "results: task=profiles model=smollm2-135m columns=method,fit_to_use,why_not"
    table = shipped.renewed(f"<!-- {mark} -->\n<!-- end -->")
    said = set()
    for method in ("recommended", "statement_only", "retrieval"):
        records = map(factbench.read_result, SHIPPED.glob(f"{method}--smollm2-135m--*"))
        runs = [each for each in records if (each.inputs.benchmark_version, each.task) == (VERSION, "profiles")]
        fit, reasons = judge_fitness(runs)
        verdict = "" if runs[0].reference else "yes" if fit else "no"
        why_not = "a reference is not a method to use" if runs[0].reference else "; ".join(reasons)
        (line,) = [line for line in table.splitlines() if line.startswith(f"| `{method}`")]
        assert line.replace("\\", "").endswith(f"| {verdict} | {why_not} |")
        said.add(verdict)
    assert len(said) == 3


def test_a_table_of_trials_has_the_rows_of_its_methods():
    store_entry(OWN, seeds=[0])
    Path("trials.csv").write_text("method,settings,recall\nlora,rank=2 alpha=4,12.5\nmemit,,3.0\nlora,rank=8,40.0\n")
    tables, mark = Tables(OWN, Path("trials.csv")), "<!-- trials: method=lora columns=settings,recall -->\n<!-- end -->"
    rows = [line for line in tables.renewed(mark).splitlines() if line.startswith("|")]
    assert rows[2:] == ["| `rank=2 alpha=4` | 12.5 |", "| `rank=8` | 40.0 |"]
    for right, wrong in (("lora", "lroa"), ("recall", "recal")):
        with pytest.raises(factbench.UserError, match=wrong):
            tables.renewed(mark.replace(right, wrong))


def test_every_shipped_short_trial_is_of_todays_method():
    revision = runpy.run_path(str(ROOT / "scripts" / "trials.py"))["revision"]
    rows = list(csv.DictReader((ROOT / "leaderboard" / "short_trials.csv").read_text().splitlines()))
    stale = [row for row in rows if not row["overall"] or row["revision"] != revision(row["method"])]
    assert rows and not stale, "Run `python scripts/trials.py leaderboard/short_trials.csv`, or delete those rows."


def test_every_shipped_row_names_its_models_commit(shipped):
    rows = [row for board in shipped.boards for row in board.entries]
    assert rows and all(re.fullmatch(r"[\w-]+/[\w.-]+@[0-9a-f]{40}", row.checkpoint) for row in rows)


def is_todays_capitals(file):
    result = factbench.read_result(file)
    return (result.inputs.benchmark_version, result.task) == (VERSION, "capitals")


def anchors(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_every_link_of_the_manual_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_rows_of_two_models_need_a_column_that_tells_them_apart():
    for model in ("small", "large"):
        store_entry(OWN, seeds=[0], model=model)
    with pytest.raises(factbench.UserError, match="are of large, small"):
        written("results: benchmark=1 columns=method,score")
    assert len(written("results: benchmark=1 columns=model,method,score")) == 2


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        ("<!-- results: benchmark=1 columns=scroe -->\n<!-- end -->", "Unknown column 'scroe'"),
        ("<!-- results: benchmark=1 columns=score method=statement_only,lroa -->\n<!-- end -->", "no row for lroa"),
        ("<!-- results: columns=score -->\n<!-- end -->", "No shipped entry"),
        ("<!-- results: columns=score modle=x -->\n<!-- end -->", "modle"),
        ("<!-- result: columns=score -->\n<!-- end -->", "no directive above"),
        ("<!-- results: columns=score -->\nText.\n<!-- end -->", "followed by"),
    ],
)
def test_a_mistaken_mark_is_refused(page, problem):
    store_entry(OWN, seeds=[0])
    with pytest.raises(factbench.UserError, match=problem):
        Tables(OWN).renewed(page)
