"""A shipped method is known by its name and its revision, and a user's by its source."""

import json
from pathlib import Path

import pytest
from revisions import PINNED, behaviour, revision

from factbench.methods.residual_shift import ResidualShift
from factbench.plugins import source_code
from factbench.plugins.method_registry import find_parts, shipped_methods
from factbench.plugins.recipe import Recipe

PINS = json.loads(PINNED.read_text())
SUBCLASS = """
from dataclasses import dataclass
from factbench.methods.residual_shift import ResidualShift

@dataclass(frozen=True)
class Mine(ResidualShift):
    pass
"""


def is_pinned(name, model):
    pinned = {key: each for key, each in PINS[name].items() if key != "revision"}
    near = {key: pytest.approx(each, abs=0.02) for key, each in pinned.items() if key.endswith("weights")}
    return behaviour(name, model) == pinned | near


def identity(method):
    return Recipe(find_parts(method), {}).source_hash


@pytest.mark.parametrize("name", shipped_methods())
def test_a_method_behaves_as_its_revision_did(name, tiny):
    assert PINS.get(name, {}).get("revision") == revision(name), "Pin the new revision: python tests/revisions.py"
    assert is_pinned(name, tiny()), f"{name} behaves otherwise now, so raise its revision."


def test_a_change_to_a_helpers_constant_is_noticed(tiny, monkeypatch):
    monkeypatch.setattr("factbench.methods._scramble.CAPITALISED", 0.5)
    assert not is_pinned("pair_anchor", tiny())


def test_the_text_of_a_shipped_method_is_in_no_id(monkeypatch):
    Path("mine.py").write_text(SUBCLASS)
    before, read = [identity(name) for name in ("pair_anchor", "mine.py")], source_code.read_source

    def edited(file):
        return read(file) + "renamed = 1\n" * (file.parent == source_code.SHIPPED)

    monkeypatch.setattr("factbench.plugins.loading.read_source", edited)
    assert [identity(name) for name in ("pair_anchor", "mine.py")] == before


def test_a_new_revision_gives_a_new_run_to_the_method_and_to_a_users_subclass(run, monkeypatch):
    Path("mine.py").write_text(SUBCLASS)
    before = [run(name) for name in ("residual_shift", "mine.py")]
    monkeypatch.setattr(ResidualShift, "revision", 99)
    after = [run(name) for name in ("residual_shift", "mine.py")]
    assert len({each.id for each in before + after}) == 4
    assert [each.revisions for each in after] == [{"residual_shift": 99}] * 2


def test_a_subclass_of_a_shipped_method_gets_the_code_that_runs_under_its_name(run):
    Path("mine.py").write_text(SUBCLASS)
    options = {"task": "birth_years", "settings": {"stage_two_rate": 1e-2}}
    assert run("mine.py", **options).table == run("residual_shift", **options).table


def test_an_object_and_a_name_are_the_same_method():
    assert identity(ResidualShift()) == identity("residual_shift")


def test_a_method_is_known_by_the_revisions_of_those_that_it_builds_on():
    assert {name.rpartition(".")[2] for name in find_parts("random_shift")[0].revisions()} == {
        "random_shift",
        "residual_shift",
    }


def test_a_new_file_in_methods_is_known_by_its_source_until_it_has_a_revision(monkeypatch, tmp_path):
    for module in ("source_code", "method_registry"):
        monkeypatch.setattr(f"factbench.plugins.{module}.SHIPPED", tmp_path)
    (tmp_path / "mine.py").write_text(text := "import factbench\nclass Mine(factbench.Method):\n    pass\n")
    (source,) = find_parts("mine")
    assert source.revisions() == {} and source.texts() == {"factbench.methods.mine": text}
