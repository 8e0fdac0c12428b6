"""LaTeX tables and figures."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from records import store_entry

import factbench
from factbench.leaderboard.folders import SHIPPED
from factbench.leaderboard.plots.curves import draw_curves
from factbench.leaderboard.plots.restraint import draw_restraint

ODD = '_$x^2$ \\input{no} 50% a&b #~ [c]* <d>|"e`--é名'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for seed in range(5):
        curve = [(10, {"statement": 0.1 * seed, "list": 0}), (20, {"statement": 1, "list": 0.5})]
        store_entry(folder, seeds=[seed], version=3, rate=0.2, curve=curve)
    store_entry(folder, "shift", range(5), version=3, rate=0.8, restraint=0.3, seen_forms=["statement", "list"])
    store_entry(folder, ODD, [0], version=3, curve=curve, lead_ins=4)
    store_entry(folder, seeds=[0], version=3, model=ODD, known=10)
    store_entry(folder, seeds=[0], task="natural")
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return factbench.standings(folder)


def table_rows(latex):
    return [re.split(r" (?<!\\)& ", line.removesuffix(r" \\")) for line in latex.splitlines() if line.endswith(r" \\")]


def test_a_latex_table_has_the_figures_their_intervals_and_the_flags(cli, folder, found):
    code, out, _ = cli("leaderboard", folder, "--format", "latex", "--benchmark", 3, "--method", "shift")
    (row,) = [row for row in found.boards[0].entries if row.method == "shift"]
    header, cells, forms, shares = table_rows(out)
    cells = dict(zip(header, cells, strict=True))
    for name in ("score", "recall", "restraint", "kept"):
        expected = [f"{100 * each:.1f}" for each in (row.figure(name), *row.interval(name))]
        assert re.findall(r"[\d.]+", cells[name.title()]) == expected
    assert (code, cells["Rank"], cells["Method"]) == (0, "--", r"\texttt{shift}\textsuperscript{a}")
    assert r"\textsuperscript{a}ignores the question" in out
    assert "list" in forms[-2] and shares[-2] == f"{{*}}{100 * row.forms['list']:.1f}"


def test_a_latex_table_says_what_each_row_cost_and_whether_it_is_fit_to_use():
    files = [file for name in ("statement_only", "recommended") for file in SHIPPED.glob(f"{name}--smollm2-135m--*")]
    found = factbench.standings(files, benchmark=3, task="profiles")
    plain, _, ours, _ = found.render("latex").split(r"\begin{table}")[1:]
    assert "Fit to use: none." in plain and r"Fit to use: \texttt{recommended}." in ours
    (row,) = found.boards[1].entries
    assert rf"{row.tokens / 1000:.0f}k and {row.trials} for \texttt{{recommended}}" in ours
    assert "self-reported" in ours and f"SmolLM2-135M, at {row.checkpoint.partition('@')[2][:7]}." in ours
    assert "Score:" not in ours


def test_a_comparison_in_latex_says_what_the_table_says(cli, folder):
    (comparison,) = factbench.compare("statement_only", "shift", folders=folder)
    score = comparison.differences["score"]
    out = cli("compare", "statement_only", "shift", "--out", folder, "--format", "latex")[1]
    (cells,) = [cells for cells in table_rows(out.replace("$-$", "-")) if cells[0] == "score"]
    assert cells[3:] == [f"{100 * score.difference:+.1f}", f"{100 * score.low:+.1f} to {100 * score.high:+.1f}", "B"]


def test_names_stay_text_in_latex(found):
    latex = found.render("latex")
    assert latex.isascii() and r"\input" not in latex
    assert r"\$x\textasciicircum{}2\$ \textbackslash{}input\{no\} 50\% a\&b \#" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_latex_compiles_and_fits_the_page(folder, found):
    (comparison,) = factbench.compare(ODD, "shift", folders=folder)
    body = f"{found.render('latex')}\n{comparison.to_latex()}"
    Path("paper.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\n\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


@pytest.mark.parametrize("kind", ["forms", "restraint", "curves"])
def test_a_figure_names_its_board_and_keeps_names_as_text(cli, folder, kind):
    code, out, err = cli("plot", kind, folder, "--to", "figure.svg")
    assert (code, out) == (0, "") and "Wrote figure.svg: capitals, quick, track statements" in err
    text = " ".join(ElementTree.parse("figure.svg").getroot().itertext())
    assert "benchmark version 3" in text and "statement_only" in text and ODD[:24] in text
    assert ("shift" in text) == (kind != "curves")


@pytest.mark.parametrize(("file", "start"), [("a.pdf", b"%PDF"), ("new/a.PNG", b"\x89PNG")])
def test_the_ending_chooses_the_format(folder, file, start):
    assert factbench.plot("forms", folder, to=file, task="natural", quiet=True).read_bytes().startswith(start)


def test_points_and_curves_stand_where_the_records_put_them(found):
    board = found.boards[0].only(lambda row: row.model == "pythia-70m" and row.rank)
    points = [line.get_xydata()[0] for line in draw_restraint(board).axes[0].lines if line.get_linestyle() == "None"]
    assert [tuple(each) for each in points] == [(100 * row.restraint, 100 * row.score) for row in board.entries]
    statement, _ = draw_curves(board.only(lambda row: row.method == "statement_only"), found.entries).axes
    assert statement.lines[0].get_xydata().ravel() == pytest.approx([10, 20, 20, 100])


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["plot", "froms", "--to", "a.pdf"], "forms"),
        (["plot", "forms", "--to", "a.jpg"], ".pdf, .svg or .png"),
        (["plot", "restraint", "--to", "a.pdf", "--benchmark", "1"], "None of these results has a restraint"),
        (["plot", "curves", "--to", "a.pdf", "--method", "shift"], "curve_every"),
        (["plot", "forms", "--to", "a.pdf", "--track", "open"], "Choose from: statements"),
        (["leaderboard", "--method", "shift,lroa"], "lroa"),
        (["leaderboard", "--format", "html", "--repository", "javascript:alert(1)"], "https://"),
    ],
)
def test_a_mistake_gets_its_cause_and_no_file(cli, folder, arguments, problem):
    code, out, err = cli(*arguments, folder)
    assert (code, out) == (2, "") and problem in err and not list(Path().glob("a.*"))
