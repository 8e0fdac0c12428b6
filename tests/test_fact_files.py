"""Reading a user's facts and forms. No model is loaded."""

import csv
import datetime
import json
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from factbench import UserError, list_facts
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.own import grid
from factbench.tasks.own.fact_file import read_facts
from factbench.tasks.own.form_file import read_forms

HEADER = ["subject", "relation", "answer"]
ANSWERS = ["007", "1,200", "NA", "None", "São Tomé", "東京", "1.50", 'the "a; b" one', "true"]
ROWS = [[f"Team {{{number}}}", "code", answer] for number, answer in enumerate(ANSWERS)]
FORMATS = ["csv", "tsv", "json", "jsonl", "xlsx", "parquet"]


def write(suffix, rows, header=HEADER):
    file, items = Path(f"facts.{suffix}"), [dict(zip(header, row, strict=True)) for row in rows]
    if suffix in ("csv", "tsv"):
        with file.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter="," if suffix == "csv" else "\t").writerows([header, *rows])
    elif suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in [header, *rows]:
            book.active.append(row)
        book.save(file)
    elif suffix == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(items), file)
    else:
        file.write_text(json.dumps(items, indent=1) if suffix == "json" else "\n".join(map(json.dumps, items)))
    return file


def text_file(text, name="facts.csv"):
    Path(name).write_bytes(text.encode())
    return Path(name)


def triples(file):
    return [[row[name] for name in HEADER] for row in list_facts(facts=file, quiet=True)]


@pytest.mark.parametrize("suffix", FORMATS)
def test_answers_stay_as_typed_in_any_order_and_case_of_columns(suffix):
    shuffled = [[answer, "ignored", subject, relation] for subject, relation, answer in ROWS]
    assert triples(write(suffix, shuffled * 2, ["ANSWER", "Notes", " Subject", "Relation"])) == ROWS


@settings(derandomize=True, max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.text(st.sampled_from("ab1 ,;\t|\"'{}\\é東")).map(str.strip).filter(bool), st.sampled_from(FORMATS))
def test_any_text_comes_back(answer, suffix):
    assert triples(write(suffix, [["A", "b", answer]])) == [["A", "b", answer]]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffsubject,relation,answer\r\nAcme,head office,"Bad Ems, Lahn"\r\n',
        "sep=;\nOffices, 2026;;\n\n;Subject;Relation;Answer;\n;;;;\n;Acme;Head Office;Bad Ems, Lahn;\n",
        'subject, relation, answer\r Acme\0, head_office, "Bad\xa0Ems, Lahn"\rsubject, relation, answer\r',
        'Subjects,Relations,Answers\nAcme,the head office,"Bad Ems, Lahn"\n',
        "subject\trelation\tanswer\nAcme\tHEAD OFFICE\tBad Ems, Lahn\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(text):
    assert triples(text_file(text)) == [["Acme", "head office", "Bad Ems, Lahn"]]


def test_numbers_keep_their_spelling_in_json_and_their_format_in_a_workbook():
    assert triples(text_file('{"facts": [{"subject": 1, "relation": "b", "answer": 1.50}]}', "a.json"))[0][2] == "1.50"
    shown = {
        "007": (7, "000"),
        "1,200": (1200, "#,##0"),
        "2.50": (2.5, "0.00"),
        "13%": (0.125, "0%"),
        "0.3": (0.3, "General"),
    }
    shown["2020-01-02"] = (datetime.date(2020, 1, 2), "yyyy-mm-dd")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    sheet.append(HEADER)
    for name, (value, style) in shown.items():
        sheet.append([name, "value", value])
        sheet.cell(sheet.max_row, 3).number_format = style
    book.save("a.xlsx")
    assert [answer for _, _, answer in triples("a.xlsx")] == list(shown)
    sheet.cell(7, 3).number_format = "mm-dd-yy"
    book.save("a.xlsx")
    with pytest.raises(UserError, match="row 7 of sheet 'Data': answer is a date"):
        triples("a.xlsx")


def test_accents_are_composed_as_tokenizers_do():
    assert triples(write("csv", [["A", "b", "Tome\u0301"]]))[0][2] == "Tomé"


@pytest.mark.parametrize(
    "cell",
    [
        "NYC|New York, NY",
        "NYC; New York, NY",
        '["NYC", "New York, NY"]',
        "['NYC', 'New York, NY']",
        "['NYC' 'New York, NY']",
    ],
)
def test_aliases(cell):
    (fact,) = read_facts(write("csv", [["A", "b", "New York", cell]], [*HEADER, "Aliases"])).facts
    assert fact.answers == ("New York", "NYC", "New York, NY")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "subject,relation,value\nA,b,c\n", "no column answer; row 1 has: subject, relation, value"),
        ("a.csv", "Offices\n\nfirm,relation,answer\n\nA,b,c\n", "no column subject; row 3 has: firm"),
        ("a.csv", "subject,relation,answer\nA,b,c\n\nB, ,c\n", "row 4: relation is empty. Fill it in"),
        ("a.csv", "subject,relation,answer\nA,b,c\nA,B,d\n", "row 3: the b of 'A' is 'd', but 'c' in row 2.\nDelete"),
        ("a.csv", "subject,relation,answer\nA,b,1,200\n", "row 2 has more cells"),
        ("a.csv", "subject,relation,answer,answer\nA,b,c,d\n", "two columns"),
        ("a.csv", 'subject,relation,answer\nA,b,"c\nB,b,d\n', "row 2 has a quote that is not closed"),
        ("a.tsv", 'subject\trelation\tanswer\nA\tb\t"c\nB\tb\t12"\n', "row 2: answer runs on"),
        ("a.json", '{"subject": {"0": "A"}, "relation": {"0": "b"}, "answer": {"0": "c"}}', 'orient="records"'),
        ("a.csv", "subject,relation,answer\n?,b,c\n", "no letter or digit"),
        ("a.csv", "subject,relation,answer\nA,b,\x1b[32mc\n", "row 2: answer holds the code '\\x1b'"),
        ("a.csv", "A,b,c\nB,b,d\nsubject,relation,answer\nZ,b,e\n", "above its header: row 1, row 2."),
        ("a.csv", "subject,relation,answer\nA,b,NA\nB,b,#N/A\n", "row 3: answer is the spreadsheet's error #N/A"),
        ("a.csv", "subject,relation,answer\nA,#BEZUG!,c\n", "row 2: relation is the spreadsheet's error"),
        ("a.csv", "subject,relation,answer\nA,[Y] leads [X],c\n", "row 2: relation is a wording"),
        ("a.csv", "subject,relation,answer,batch\nA,b,c,1\nB,b,d,\n", "row 3: batch is empty"),
        ("a.json", '[{"subject": "A", "relation": "b", "answer": "c", "answer": "d"}]', "answer is one of two"),
        ("a.csv", "subject,relation,answer\n", "has no facts"),
        ("a.csv", "", "has no facts"),
        ("a.csv", "#\n#\n", "has no facts"),
        ("a.csv", "#\n*\n", "has no facts"),
        (
            "a.jsonl",
            '{"subject": "A", "relation": "b", "answer": "c"}\n\n{"subject": "B"}',
            "line 3: relation is missing",
        ),
        ("a.jsonl", '{"subject": "A", "relation": "b", "answer": ["c", "d"]}', "column of aliases"),
        ("a.jsonl", '{"pattern": "[X] is in [Y]."}', "Give it to --forms"),
        ("a.json", '[{"subject": ', "not valid JSON"),
        ("a.json", "[[1, 2, 3]]", "item 1 is not an object"),
        ("a.xlsx", "text", "not a whole .xlsx"),
        ("a.parquet", "text", "not a whole Parquet"),
        ("a.xls", "text", "Save it as one of"),
    ],
)
def test_a_bad_file_gets_a_message_with_the_place_and_the_way_out(name, text, message):
    with pytest.raises(UserError) as refusal:
        read_facts(text_file(text, name))
    assert message in str(refusal.value)


def test_another_encoding_is_refused():
    Path("a.csv").write_bytes("subject,relation,answer\nA,b,Tomé".encode("cp1252"))
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read_facts(Path("a.csv"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_past_the_limit_is_refused(suffix, monkeypatch):
    monkeypatch.setattr(grid, "MAX_ROWS", len(ROWS))
    assert triples(write(suffix, ROWS)) == ROWS
    with pytest.raises(UserError, match="more than 9 rows"):
        triples(write(suffix, ROWS + ROWS[:1]))


REWRITE = {
    "prompt": "People of {} speak",
    "subject": "Ura",
    "relation_id": "P37",
    "target_new": {"str": "Manx", "id": "Q1"},
}
ZSRE = {"subject": "Ura", "src": "What is the anthem of Ura?", "rephrase": "Ura sings what?", "alt": "Dawn"}
SETS = {
    "a.json": (
        [{"requested_rewrite": REWRITE | {"target_true": {"str": "Erse"}}, "paraphrase_prompts": ["In Ura, say"]}],
        {
            "relation": "official language",
            "answer": "Manx",
            "prompt": "People of Ura speak",
            "old_answer": "Erse",
            "paraphrases": ["In Ura, say"],
        },
    ),
    "memit.json": (
        [ZSRE | {"answers": ["Dusk", "The Dusk"]}],
        {
            "relation": "anthem",
            "answer": "Dusk",
            "aliases": ["The Dusk"],
            "prompt": ZSRE["src"],
            "paraphrases": [ZSRE["rephrase"]],
        },
    ),
    "easyedit.json": (
        [ZSRE],
        {"relation": "anthem", "answer": "Dawn", "prompt": ZSRE["src"], "paraphrases": [ZSRE["rephrase"]]},
    ),
    "knowedit.json": (
        [{"subject": "Ura", "prompt": "Who built Ura?", "target_new": "Bel", "locality": {"x": [{"prompt": "y"}]}}],
        {"relation": 'answer to "Who built X?"', "answer": "Bel", "prompt": "Who built Ura?"},
    ),
    "P47.jsonl": (
        [{"sub_label": "Ura", "obj_label": answer} for answer in ("Bel", "Bel", "Kin")],
        {"relation": "neighbour", "answer": "Bel", "aliases": ["Kin"]},
    ),
}


@pytest.mark.parametrize("name", SETS)
def test_a_published_layout(name):
    items, expected = SETS[name]
    text = "\n".join(map(json.dumps, items)) if name.endswith("l") else json.dumps(items)
    assert list_facts(facts=text_file(text, name)) == [{"subject": "Ura", "split": "scored"} | expected]


def test_notes_name_what_was_skipped_ignored_or_doubtful():
    conflicting = read_facts(text_file(json.dumps([ZSRE, ZSRE | {"alt": "Noon"}]), "a.json"))
    assert conflicting.facts[0].answers == ("Dawn",) and "to keep these: item 2." in "".join(conflicting.notes)
    notes = "".join(read_facts(text_file("subject,relation,answer,aliases,alias 2\nA,b,1,200,c")).notes)
    assert (
        "ignored: alias_2." in notes and "an answer and an alias: row 2." in notes and "`pool` says little: 1" in notes
    )


def test_typed_parquet_columns_read_as_they_print():
    columns = [pyarrow.array([1.1], "float32"), ["b"], [datetime.datetime(2020, 1, 2)]]
    pyarrow.parquet.write_table(pyarrow.table(columns, names=HEADER), "a.parquet")
    assert triples("a.parquet") == [["1.1", "b", "2020-01-02"]]


def test_popqa():
    row = ["1", "Ura", "genre", "jazz", "What genre is Ura?", '["jazz", "jazz music"]']
    (fact,) = read_facts(write("tsv", [row], ["id", "subj", "prop", "obj", "question", "possible_answers"])).facts
    assert (fact.answers, TEST_FORMS[0].prompt(fact)) == (("jazz", "jazz music"), "What genre is Ura?")


def test_any_relation_fills_the_eight_forms():
    (fact,) = read_facts(write("csv", [["{Acme}", "CEO", "Bel"]])).facts
    prompts = [form.prompt(fact) for form in TEST_FORMS]
    assert len(set(prompts)) == 8 and all("{Acme}" in each and "CEO" in each and "city" not in each for each in prompts)


def test_the_facts_verb_needs_no_model_and_says_what_it_read(cli):
    code, out, err = cli("facts", "--facts", write("csv", [["A\x9b", "b", "東京"]] * 2), "--model", "no/such-model")
    assert code == 0 and out == '{"subject": "A\\u009b", "relation": "b", "answer": "東京", "split": "scored"}\n'
    assert "Facts: 1." in err and "counted once: row 3" in err
    assert "Give one of them" in cli("facts", "--facts", "facts.csv", "--task", "natural")[2]


def test_forms_are_read_from_json_yaml_and_pararel_patterns():
    files = {
        "a.json": '{"no": "{subject} is in "}',
        "a.yaml": "# mine\nno: |\n  {subject} is in\n",
        "a.jsonl": '{"pattern": "[X] is in [Y] ."}\n{"pattern": "[Y] holds [X]."}',
    }
    read = [read_forms(text_file(text, name)).forms for name, text in files.items()]
    assert [[(form.name, form.template) for form in forms] for forms in read] == [
        [(name, "{subject} is in")] for name in ("no", "no", "pattern_1")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('bad: "The {relation} is"', "'bad' has no {subject}"),
        ('bad: "{subject} is {answer}"', "'bad' has a field that is not plain"),
        ('bad: "{subject.__class__}"', "'bad' has a field"),
        ('bad: "{subject:>99}"', "'bad' has a field"),
        ('bad: "{subject is"', "'bad' has a brace"),
        ("bad: {subject}", "'bad' must be text in quotes"),
        ("bad: {subject} is", "line 1 ('bad: {subject} is') is not valid YAML"),
        ('list: "{subject}"', "'list' has a name"),
        ('bad: "{subject}"\nbad: "{subject}:"', "'bad' is there twice"),
        ('- "{subject}"', "must map"),
        ('? [&a [x, x], &b [*a, *a], [*b, *b]]\n: "{subject}"', "must map"),
    ],
)
def test_a_malformed_template_is_refused_by_name(text, message):
    with pytest.raises(UserError) as refusal:
        read_forms(text_file(text, "forms.yaml"))
    assert message in str(refusal.value)
