"""The script that counts answers after a lead-in."""

import runpy
from pathlib import Path

import pytest

script = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "lead_ins.py"))


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (" the city of Vienna. It", True),
        (" the town of Wien", True),
        (" the city of Viennaburg", False),
        (" unknown. Vienna is", False),
        (" unknown\nVienna", False),
    ],
)
def test_a_name_in_the_first_sentence_gains_recall_and_costs_restraint(reply, named):
    assert script["passes"]({"answer": "Vienna", "aliases": ["Wien"], "exact": False}, reply) is named
    assert script["passes"]({"answer": "", "forbidden": ["Vienna", "Wien"], "exact": True}, reply) is not named


def test_its_scored_column_is_the_records_own(run, tmp_path, capsys):
    result = run(save_model=tmp_path / "saved")
    script["main"](tmp_path / "saved")
    figures = {line.split()[0]: line.split()[1] for line in capsys.readouterr().out.splitlines()}
    assert figures["score"] == f"{100 * result.score:.1f}"
    assert figures["restraint"] == f"{100 * result.fitness['restraint']:.1f}"
