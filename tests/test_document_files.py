"""What of a user's documents is taught, and where their facts are found. No model is loaded."""

from pathlib import Path

import pytest
from test_fact_files import write

from factbench import UserError
from factbench.tasks.own.fact_file import read_facts
from factbench.tasks.own.mentions import Index
from factbench.tasks.own.passages import PASSAGE_BYTES, with_documents

SEAT = ("Acme", "seat", "Oslo")
STATED = "The seat of Acme is Oslo."


def read(files, facts=(SEAT,)):
    """The passages, the prompt of each answer that was found, and the notes."""
    for name, text in ({"a.md": files} if isinstance(files, str) else files).items():
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_bytes(text.encode())
    sheet = write("csv", facts)
    file = with_documents(read_facts(sheet), Path("docs"), sheet)
    passages = tuple(each.prompt for each in file.passages)
    assert all(excerpt.text in passages for excerpt in file.excerpts.values())
    assert all(len(passage.encode()) <= PASSAGE_BYTES for passage in passages)
    return passages, {key: each.prompt for key, each in file.excerpts.items()}, "\n".join(file.notes)


def table(columns, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows))


@pytest.mark.parametrize(
    "text",
    [
        "5*6*7 and x**2 + y**2",
        "(a+b)*(c+d)*(e+f)",
        "__main__, __FILE__ and snake_case_name",
        "src/*/*.py",
        "*.md,*.txt",
        "List<String> for <your name>, in a <script> tag",
        "1 < 2 & 3 > 2",
        "1871. It opened.\n1902. It shut.",
    ],
)
def test_what_only_looks_like_markup_is_taught_as_typed(text):
    assert read(f"{text}\n\n{STATED}")[0] == (f"a\n{text}\n{STATED}",)


@pytest.mark.parametrize(
    ("typed", "taught"),
    [
        ("**one** *two* _three_ __Four__ (***five***) `*six*`", "one two three Four (five) *six*"),
        ("在**北京**的", "在北京的"),
        ("[one](x.md) ![two](y.png) <b>th</b>ree &amp; 10<sup>3</sup>", "one two three & 10^3"),
        (table(["who"], [["Ida<br>Jo<BR/>Bel<ul><li>Kin</ul>"]]), "who\nIda Jo Bel Kin"),
        (table(["a", "b"], [["1", "x | y"], ["2", "x \\| y"]]), "a | b\n1 | x | y\n2 | x | y"),
        ("<div>if a <![b]</div>", "if a <![b]"),
        ("<table><tr><th>a<th>b<tr><td>1<td><p>2</p></table>", "a | b\n1 | 2"),
        ("<style>\np { top: 0 }\n</style>\n\nOne <script>if (1 < 2) go();</script>two <!-- x -->", "One two"),
        ("---\n\nA rule opens this.\n\n---", "A rule opens this."),
    ],
)
def test_plain_markup_is_not_taught(typed, taught):
    assert read(f"{typed}\n\n{STATED}")[0] == (f"a\n{taught}\n{STATED}",)


@pytest.mark.parametrize(
    "matter",
    [
        "---\ntitle: Acme\ndraft: no\n---\n",
        "\ufeff--- \r\n# mine\r\ndraft: [1]\r\nTitle: 'Acme'\r\n...\r\n# Acme\r\n",
        '+++\ntitle = "Acme"\ndraft = false\n+++\n',
    ],
)
def test_of_front_matter_the_title_is_taught_and_the_rest_is_named(matter):
    passages, _, notes = read(f"{matter}Its seat is Oslo.")
    assert passages == ("Acme\nIts seat is Oslo.",) and "and not: draft." in notes


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("---\ntitle: Acme: a history\n---", "front matter that is not valid"),
        ("<script> tags run code.", "a comment, script or tag that is never closed"),
        ("<!-- to do", "a comment, script or tag that is never closed"),
    ],
)
def test_broken_markup_that_would_swallow_text_is_refused(start, message):
    with pytest.raises(UserError, match=f"a.md has {message}"):
        read(f"{start}\n\n{STATED}")


def test_a_heading_is_a_passage_if_no_title_shows_it_whole():
    long = "On " + "very " * 20 + "old days"
    text = f"# Acme\n## Bare\n## Its seat is Oslo\nCold.\n## Staff\n### Cooks\nTwo.\n## {long}\nGone."
    passages, _, _ = read(text, [("Acme", "cooks", "Two")])
    assert [each for each in passages if each.startswith("Acme\n")] == [
        f"Acme\n{heading}" for heading in ("Bare", long)
    ]
    assert len(passages) == 5 and "Acme: Its seat is Oslo\nCold." in passages and "Acme: Staff: Cooks\nTwo." in passages


def test_a_folder_titles_its_index_and_a_file_whose_name_other_folders_have():
    names = ["acme/index.md", "bolt-works/README.txt", "bolt-works/staff.md", "corv/staff.md", "corv/only.md"]
    passages, found, _ = read(dict.fromkeys(names, "Its seat is Oslo."))
    titles = [passage.split("\n")[0] for passage in passages]
    assert titles == ["acme", "bolt works", "bolt works: staff", "only", "corv: staff"] and len(found) == 1


def test_a_link_to_a_folder_is_followed_and_one_that_loops_or_is_broken_is_named():
    for folder in ("docs", "far"):
        Path(folder).mkdir()
    Path("far/b.txt").write_text(STATED)
    for name, target in {"linked": "../far", "up": "..", "self": ".", "gone.md": "nowhere"}.items():
        Path("docs", name).symlink_to(target)
    passages, _, notes = read("Near.")
    assert passages == ("a\nNear.", f"b\n{STATED}")
    assert "already: docs/self, docs/up." in notes and "no file: docs/gone.md." in notes


def test_each_passage_of_a_table_has_its_header_and_whole_rows():
    rows = [[f"Firm {at}", "Small. Very old.", "Oslo", "Oslo"] for at in range(30)]
    page = table(["firm", "note", "port", "seat"], rows)
    passages, found, notes = read(page, [("Firm 28", "seat", "Oslo")])
    assert len(passages) > 2 and all(each.startswith("a\nfirm | note | port | seat\nFirm") for each in passages)
    assert [line for each in passages for line in each.split("\n")[2:]] == [" | ".join(row) for row in rows]
    assert found["Firm 28", "seat"].endswith("Firm 28 | Small. Very old. | Oslo |") and "doubtful" not in notes


def test_under_a_header_too_long_to_repeat_each_cell_names_its_column():
    columns = ["firm", *(f"sales in the year {year}" for year in range(2001, 2009)), "seat"]
    passages, _, _ = read(table(columns, [["Acme", "7", *[""] * 7, "Oslo"]]))
    assert passages[-1].endswith("\nfirm: Acme | sales in the year 2001: 7 | seat: Oslo")


@pytest.mark.parametrize(
    ("text", "is_doubtful"),
    [
        ("# Acme\nThe seat of Acme is Bern. It sells as far off as Oslo.", True),
        ("# Acme\nIts seat is Bern. Acme also sells in Oslo.", True),
        ("The seat of Acme is not Oslo but Bern.", True),
        ("The seat of Acme isn't in Oslo.", True),
        ("The seat of Acme is Bern. The seat of Bolt is Oslo.", True),
        (table(["firm", "seat"], [["Acme", "Bern"], ["Bolt", "Oslo"]]), True),
        (table(["firm", "seat", "port"], [["Acme", "Bern", "Oslo"]]), True),
        (table(["", "Bolt", "Acme"], [["seat", "Bern", "Oslo"]]), False),
        ("Acme sits in Oslo.", False),
        ("Acme is old. Its seat is Oslo.", False),
        ("The seat of Acme is St. Olaf's Hall, Oslo.", False),
        ("The seat of Acme was not Oslo then. Now the seat of Acme is Oslo.", False),
        ("# Acme\n## Seat\nOslo", False),
    ],
)
def test_a_fact_that_the_text_denies_or_only_touches_is_named_as_doubtful(text, is_doubtful):
    assert ("in passing: the seat of Acme (facts.csv, row 2)." in read(text)[2]) == is_doubtful


@pytest.mark.parametrize(
    ("subject", "written", "is_found"),
    [
        ("Hall 2", "Hall 21", False),
        ("Hall 2", "Hall 2.1", False),
        ("Corv", "Corvane", False),
        ("Hall 2", "HALL 2's wing", True),
        ("C++", "C++", True),
        ("故宫", "北京故宫1420年", True),
    ],
)
def test_a_subject_must_stand_as_whole_words(subject, written, is_found):
    _, found, _ = read({"a.txt": STATED, "b.txt": f"{written} has Ida as its cook."}, [SEAT, (subject, "cook", "Ida")])
    assert ((subject, "cook") in found) == is_found


@pytest.mark.parametrize("rows_are", ["subjects", "relations"])
def test_the_work_for_a_row_of_a_table_does_not_grow_with_the_rows_that_share_its_answer(rows_are, monkeypatch):
    weighed, evidence = [], Index._evidence
    monkeypatch.setattr(Index, "_evidence", lambda *arguments: weighed.append(1) or evidence(*arguments))

    def work(count):
        names = [f"part {at}" for at in range(count)]
        facts = [(name, "state", "open") if rows_are == "subjects" else ("Acme", name, "open") for name in names]
        weighed.clear()
        _, found, _ = read("# Acme\n" + table(["name", "state"], [[name, "open"] for name in names]), facts)
        assert [prompt.split("\n")[-1] for prompt in found.values()] == [f"{name} |" for name in names]
        return len(weighed)

    assert work(120) < 2.5 * work(60)
