"""No row, sheet or cell of a fact file that holds something is dropped or misread without a word."""

import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from test_fact_files import HEADER, text_file, triples, write

from factbench import UserError
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.own.fact_file import read_facts


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def read(book):
    book.save("a.xlsx")
    return read_facts(Path("a.xlsx"))


def test_each_sheet_that_is_not_read_is_named():
    book = workbook(
        Main=[HEADER, ["A", "b", "c"]],
        More=[["Company", "Attribute", "Value"], ["B", "b", "d"]],
        Rest=[["C", "b", "e"]],
        Old=[HEADER, ["D", "b", "f"]],
        Empty=[],
    )
    book["Old"].sheet_state = "hidden"
    file = read(book)
    notes = " ".join(file.notes)
    assert len(file.facts) == 1 and "Empty" not in notes
    assert "sheet 'More', sheet 'Rest'" in notes and "hidden: sheet 'Old'" in notes


def test_a_merged_cell_reaches_each_of_its_rows_and_a_merged_title_stays_a_title():
    book = workbook(Main=[["Offices"], [*HEADER, "aliases"], ["A", "b", "New York", "NYC"], [None, "c", "New York"]])
    for cells in ("A1:D1", "A3:A4", "D3:D4"):
        book["Main"].merge_cells(cells)
    file = read(book)
    assert [(fact.subject, fact.aliases) for fact in file.facts] == [("A", ("NYC",))] * 2
    assert "as a title above the header: row 1." in " ".join(file.notes)


def test_a_damaged_sheet_and_a_number_too_long_for_excel_are_refused():
    book = workbook(Main=[HEADER, ["A", "b", 1e30]])
    book["Main"]["C2"].number_format = "0.00"
    with pytest.raises(UserError, match=r"row 2: answer is the number 1e\+30"):
        read(book)
    with zipfile.ZipFile("a.xlsx") as whole, zipfile.ZipFile("cut.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -150 if "sheet1" in name else None])
    with pytest.raises(UserError, match="not a whole"):
        read_facts(Path("cut.xlsx"))


def test_a_second_table_is_read_by_its_own_header():
    text = "subject,relation,answer\nA,b,c\n\nid,Answer,relation,subject\n7,d,b,B\n"
    assert triples(text_file(text)) == [["A", "b", "c"], ["B", "b", "d"]]


def test_notes_name_a_cell_under_no_heading_a_rounded_number_and_two_answers_to_what_may_be_one_question():
    notes = " ".join(read_facts(text_file("subject,,relation,answer\nA,Ltd,b,1.23457E+12\n")).notes)
    assert "has no name: row 2." in notes and "like 1.23457E+12: row 2." in notes
    items = [{"subject": "Ura", "prompt": f"Who {verb} Ura?", "target_new": verb} for verb in ("built", "made")]
    assert "without a name: 'Ura'." in " ".join(read_facts(text_file(json.dumps(items), "a.json")).notes)


@pytest.mark.parametrize(
    ("relation", "prompt"),
    [
        ("The mother tongue of {} is", "The mother tongue of Ura is"),
        ("[X] was born in [Y] .", "Ura was born in"),
        ("works_for", "Ura works for"),
        ("located in", "Ura is located in"),
        ("author of", "Ura is the author of"),
        ("capital of", "The governed territory of Ura is"),
    ],
)
def test_a_wording_in_place_of_a_relation_reads_properly(relation, prompt):
    (fact,) = read_facts(write("csv", [["Ura", relation, "Bel"]])).facts
    assert TEST_FORMS[0].prompt(fact) == prompt
    assert not [form for form in TEST_FORMS if "of of" in form.prompt(fact) or "The the" in form.prompt(fact)]


def test_of_a_parquet_file_only_the_used_columns_are_read(monkeypatch):
    pyarrow.parquet.write_table(pyarrow.table([["A"], ["b"], ["c"], ["x" * 99]], [*HEADER, "context"]), "a.parquet")
    read_columns, batches = [], pyarrow.parquet.ParquetFile.iter_batches

    def noting(self, *arguments, columns):
        read_columns.extend(columns)
        return batches(self, *arguments, columns=columns)

    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "iter_batches", noting)
    assert "ignored: context." in " ".join(read_facts(Path("a.parquet")).notes) and read_columns == HEADER


def test_a_fact_too_long_for_an_update_is_named_by_its_row(plan):
    with pytest.raises(UserError, match=r"overruns an update, which has 176: facts\.csv, row 3"):
        plan("statement_only", facts=write("csv", [["A", "b", "c"], ["B", "b", "boats " * 200]]))


def rewrite(subject, answer):
    new, true = {"str": answer}, {"str": "Erse"}
    return {"prompt": "{} speaks", "subject": subject, "relation_id": "P37", "target_new": new, "target_true": true}


CASE = {"questions": ["What is spoken?"], "new_answer": "Manx", "new_answer_alias": ["Gaelg"], "answer": "Erse"}
KNOWEDIT = {
    "subject": "Ura",
    "prompt": "Ura speaks",
    "target_new": "Manx",
    "ground_truth": ["Erse"],
    "locality": {"Relation_Specificity": [{"prompt": "Ura lies in", "ground_truth": [["Asia", "the East"]]}]},
    "portability": {"Reasoning": [{"prompt": "Ura writes", "ground_truth": "Latin"}, {"prompt": "Ura sings"}]},
}


@pytest.mark.parametrize("suffix", ["json", "parquet"])
@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (
            [{"requested_rewrite": rewrite("Ura", "Manx"), "neighborhood_prompts": ["Bel speaks"]}],
            {"neighbourhood": [("Bel speaks", "Erse")]},
        ),
        (
            [KNOWEDIT],
            {"locality": [("Ura lies in", "Asia", "the East")], "portability": [("Ura writes", "Latin")]},
        ),
        (
            [
                CASE | {"requested_rewrite": [rewrite("Ura", "Manx"), rewrite("Bel", "Manx")]},
                CASE | {"requested_rewrite": [rewrite("Ura", "Norn")], "questions": ["And where a fact is skipped?"]},
            ],
            {"multi_hop": [("Q: What is spoken? A:", "Manx", "Gaelg")]},
        ),
    ],
)
def test_a_published_sets_old_answers_and_questions_are_read(items, expected, suffix):
    file = write(suffix, [list(each.values()) for each in items], list(items[0]))
    whole = read_facts(file)
    assert {name: [(q.prompt, *q.answers) for q in each] for name, each in whole.questions.items()} == expected
    assert {(fact.answer, fact.old_answer) for fact in whole.facts} == {("Manx", "Erse")}


@pytest.mark.parametrize(
    ("labels", "numbers"),
    [
        (["10", "9", "10"], [2, 1, 2]),
        (["Week 10", "week 2"], [2, 1]),
        (["2026-02-01", "2025-12-31"], [2, 1]),
        (["spring", "autumn", "Spring"], [1, 2, 1]),
        (["Q4 2025", "Q1 2026"], [1, 2]),
        (["2", "1", "1.5"], [3, 1, 2]),
        (["7", "7"], [0, 0]),
        (["1.10", "1.9"], [2, 1]),
        (["list_v1.10.csv", "list_v1.9.1.csv", "list_v1.9.csv"], [3, 2, 1]),
        (["log_04-03-2040", "log_27-02-2040"], [2, 1]),
        (["03/04/2040", "02/27/2040", "12/31/2039"], [3, 2, 1]),
        (["1.1.2040", "2.2.2039"], [2, 1]),
        (["Q1 2026", "Q4 2025"], [2, 1]),
        (["part 10 of 12", "part 9 of 12"], [2, 1]),
    ],
)
def test_batches_are_in_the_order_of_their_numbers_or_else_of_the_file(labels, numbers):
    rows = [[f"Firm {at}", "b", "c", label] for at, label in enumerate(labels)]
    facts = read_facts(write("csv", rows, [*HEADER, "Batch"])).facts
    assert [fact.batch for fact in sorted(facts, key=lambda fact: fact.subject)] == numbers


@pytest.mark.parametrize(
    ("labels", "note"),
    [
        (["01-03-2040", "05-02-2040"], "as the rows come: 01-03-2040, 05-02-2040."),
        (["27.02.40", "04.03.40"], "as the rows come: 27.02.40, 04.03.40."),
        (["may 2040", "april 2040"], "as the rows come: may 2040, april 2040."),
        (["1.25", "1.5"], "as versions and not as decimals: 1.5, 1.25."),
    ],
)
def test_a_note_says_where_the_order_of_batches_is_in_doubt(labels, note):
    rows = [[f"Firm {at}", "b", "c", label] for at, label in enumerate(labels)]
    assert note in " ".join(read_facts(write("csv", rows, [*HEADER, "batch"])).notes)


def test_a_placeholder_is_no_old_answer_and_a_taught_statement_no_untaught_question():
    rows = [["A", "b", "c", "n/a", "The b of a is"], ["a", "b", "d", "-", ""]]
    file = read_facts(write("csv", rows, [*HEADER, "old answer", "untaught question"]))
    notes = " ".join(file.notes)
    assert not file.questions and not any(fact.old_answers for fact in file.facts)
    assert "no old answer: row 2, row 3." in notes and "a fact answers it: row 2." in notes and "case: 'a'." in notes
