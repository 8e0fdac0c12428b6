import csv
import io
import json
import shlex
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from records import store_entry
from rich.cells import cell_len

from factbench import standings
from factbench.leaderboard import origins
from factbench.leaderboard.folders import SHIPPED
from factbench.methods.recommended import Recommended

OWN = Path("results")
NAMES = [
    "<b>bold</b> &amp;",
    "a|b `c` [d](e) *f* _g_ ~~h~~ \\",
    "=1+1",
    "[red]x\x1b[2J\x9b\u202e\n# heading",
    "it's $(echo x); `echo y`",
]


@pytest.fixture
def named():
    for name in NAMES:
        store_entry(OWN, name, seeds=(0,), model=name, fields={"note": name})
    return standings(OWN)


def test_the_table_fits_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    store_entry(OWN, seen_forms=["statement", "list"], rates={"list": 1})
    store_entry(OWN, "a_very_long_name_" * 5, fields={"fraction": 0.2}, rate=1)
    store_entry(OWN, "名前" * 20, seeds=(0,))
    code, out, err = cli("leaderboard", OWN)
    assert (code, err) == (0, "")
    assert max(map(cell_len, out.splitlines())) <= 80
    assert "*100" in out and "self-reported" in out and "provisional" in out
    row = next(row for row in standings(OWN).boards[0].entries if row.method == "statement_only")
    cells = next(line for line in out.splitlines() if "statement_only" in line).split()
    assert cells[:4] == ["2", "statement_only", f"{100 * row.score:.1f}", f"{100 * row.low:.1f}-{100 * row.high:.1f}"]


def test_the_shipped_boards_fit_80_columns_with_each_name_whole(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    found = standings(list(SHIPPED.glob("*--pythia-410m--*")), benchmark=3)
    text = found.render("table")
    assert max(map(cell_len, text.splitlines())) <= 80
    names = {row.method for board in found.boards for row in board.entries}
    first_words = {line.lstrip(" -0123456789").split()[0] for line in text.splitlines() if line.strip(" -0123456789")}
    assert not {word for word in first_words - names if any(name.startswith(word) for name in names) and "_" in word}


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "json"])
def test_no_control_code_reaches_the_terminal(named, format):
    assert named.render(format).replace("\n", "").isprintable()


def test_names_stay_text_in_markdown(named):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(named.render("markdown"))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    texts = {child.content for child in inline}
    assert {f"{name} note={name}" for name in NAMES if name.isprintable()} <= texts
    assert "Reported in the paper" in texts


def test_csv_has_the_figures_and_no_formula(named):
    lines = list(csv.DictReader(io.StringIO(named.render("csv"))))
    entries = json.loads(named.render("json"))["boards"][0]["entries"]
    assert [(float(line["score"]), float(line["list"])) for line in lines] == [
        (entry["score"], entry["forms"]["list"]) for entry in entries
    ]
    assert "'=1+1" in [line["model"] for line in lines]
    assert not any(cell.startswith(("=", "+", "@")) for line in lines for cell in line.values())


def test_a_shell_reads_names_in_a_command_as_they_are(named):
    for row in named.boards[0].entries:
        echoed = subprocess.run(["sh", "-c", f"printf '%s\\0' {row.command}"], capture_output=True, text=True).stdout
        assert echoed.split("\0")[:-1] == shlex.split(row.command, comments=True)
        assert f"note={row.model}" in echoed.split("\0")


@pytest.mark.parametrize(
    ("method", "module", "argument"),
    [
        ("lora", "factbench.methods.lora", "lora"),
        ("my idea", "my idea", "my idea.py"),
        ("plugin", "package.module:Class", "plugin"),
        ("Mine", "ideas:Mine", "ideas.py"),
    ],
)
def test_a_command_names_the_method_as_eval_takes_it(method, module, argument):
    store_entry(OWN, method, seeds=(0,), module=module)
    assert shlex.split(standings(OWN).boards[0].entries[0].command)[2:4] == ["--method", argument]


@pytest.mark.parametrize(
    ("module", "code", "expected"),
    [
        ("mine", '"""One line.\n\nMore."""\nraise SystemExit\n', "One line."),
        ("ideas:Mine", '"""Several ideas."""\nclass Mine:\n    """This one."""\n', "This one."),
        ("mine", '"""A\\ud800"""\n', "A\\ud800"),
        ("mine", "pass\n", ""),
    ],
)
def test_a_description_is_read_from_the_source_without_running_it(module, code, expected):
    store_entry(OWN, "mine", seeds=(0,), module=module, code=code)
    assert standings(OWN).boards[0].entries[0].description == expected


@pytest.mark.parametrize(("module", "is_ours"), [("factbench.methods.subject_anchor", True), ("subject_anchor", False)])
def test_a_users_file_with_the_name_of_our_method_is_not_ours(module, is_ours):
    store_entry(OWN, "subject_anchor", seeds=(0,), module=module)
    assert standings(OWN).boards[0].entries[0].ours == is_ours


def test_every_part_of_our_recipe_is_marked_as_ours_but_the_one_from_the_field():
    modules = {part.__module__.rpartition(".")[2]: part.__module__ for part in Recommended.__bases__}
    assert {name for name, module in modules.items() if not origins.is_ours({name: module})} == {"kl_replay"}
