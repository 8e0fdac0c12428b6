import gzip
import json
import lzma
import shlex
import shutil
from pathlib import Path

import pytest
from records import store_entry

from factbench import UserError, read_result, rescore, standings, submit, verify
from factbench.leaderboard.reruns import Figures, disagreements
from factbench.records.store import Store

OWN, BOARD = Path("results"), Path("board")

METHOD = """from dataclasses import dataclass

from {helper} import forms

from factbench import Method


@dataclass(frozen=True)
class Mine(Method):
    count: int = 1
    pieces: int = 0  # the protocol has a field of this name too

    def stage_one_lines(self, stage):
        return stage.lines(stage.old, forms(stage)[: self.count])
"""
HELPER = "def forms(stage):\n    return list(stage.training_forms.values())\n"


def edit(file, path, value):
    record = holder = json.loads(file.read_text())
    *steps, last = path
    for step in steps:
        holder = holder[step]
    holder[last] = value
    file.write_text(json.dumps(record))


def only_row(folder):
    ((row,),) = (board.entries for board in standings(folder).boards)
    return row


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["score"], 0.99, "score is 0.99"),
        (["unseen_score"], 0.99, "unseen_score is"),
        (["forms", "list", "pool"], 0.99, "forms does not follow"),
        (["relations"], {}, "relations does not follow"),
        (["replies", "reply", 0], "Rome", "does not follow from the reply 'Rome'"),
        (["replies", "answers", 0], ["Rome"], "other answers than its facts"),
        (["replies", "subject", 0], "France", "one reply for each fact"),
        (["replies", "exact"], [], "columns differ in length"),
        (["replies", "counts", -1], False, "does not follow from the reply"),
        (["definition", "ranked_seeds"], [0], "definition is not the benchmark's"),
        (["revisions"], {"lora": 1}, "revisions are not those"),
        (["facts", 0, "answer"], "Paris", "facts are not those"),
        (["seed"], 9, "its id"),
        (["method"], "other", "its id"),
        (["seen_forms"], ["list", "colon", "reworded"], "makes it open"),
        (["seen_forms"], ["arrow"], "makes it open"),
        (["reference"], True, "`reference` and the tokens"),
        (["settings", "changed_protocol"], {"pieces": 1}, "changed_protocol"),
        (["settings", "changed_method"], {"rank": 1}, "changed_method"),
        (["schema"], 3, "Upgrade"),
    ],
)
def test_an_edit_fails_with_the_files_name(cli, path, value, message):
    edited, _ = store_entry(OWN, seeds=(0, 1), version=3)
    edit(edited, path, value)
    code, out, _ = cli("verify", OWN)
    assert code == 1 and "1 of 2 records verified" in out
    assert any(str(edited) in line and message in line for line in out.splitlines())
    with pytest.raises(UserError, match=message):
        submit(OWN, to=BOARD)
    assert not BOARD.exists()


def test_a_truncated_file_and_a_differing_twin_fail():
    cut, whole = store_entry(OWN, seeds=(0, 1))
    cut.write_text(cut.read_text()[:-100])
    twin = Path(shutil.copy(*store_entry(Path("other"), seeds=(1,), rate=1), OWN / "twin.json"))
    assert {verdict.file: bool(verdict.problems) for verdict in verify(OWN)} == {cut: True, whole: False, twin: True}


def test_submit_places_readable_source_and_runs_none_of_it(cli):
    code = "open('ran', 'w')  # é\n"
    files = store_entry(OWN, "mine", module="mine", code=code)
    exit_code, out, err = cli("submit", files[0], *(read_result(file).id[:8] for file in files[1:]), "--to", BOARD)
    (source,) = BOARD.rglob("*.py")
    assert (exit_code, source.name, source.read_text(encoding="utf-8")) == (0, "mine.py", code)
    assert str(source) in out and "no baseline" in err
    assert cli("verify", BOARD)[:2] == (0, "3 of 3 records verified.\n")
    assert f"--method {source} " in only_row(BOARD).command
    assert submit(OWN, to=BOARD) == []
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine.py", "pass  # only a comment\n", None),
        ("mine.py", "changed = 1\n", "not the source that ran"),
        ("mine.py", "(", "not the source that ran"),
        ("torch.py", "", "not part of the source"),
        ("index.json", "{", "damaged"),
        ("index.json", '{"parts": {}, "modules": ["../mine"]}', "damaged"),
    ],
)
def test_verify_checks_the_source(name, text, message):
    submit(store_entry(OWN, "mine", seeds=(0,), module="mine"), to=BOARD)
    next(BOARD.rglob("mine.py")).with_name(name).write_text(text)
    (verdict,) = verify(BOARD)
    assert [message in problem for problem in verdict.problems] == ([True] if message else [])


def test_submit_replaces_nothing():
    submit(store_entry(OWN), to=BOARD)
    before = only_row(BOARD)
    with pytest.raises(UserError, match="already submitted"):
        submit(store_entry(OWN, rate=1), to=BOARD)
    assert only_row(BOARD) == before


def test_a_checkout_takes_no_smoke_run_draft_own_facts_or_excess(monkeypatch):
    checkout = Path("leaderboard/results")
    checkout.mkdir(parents=True)
    Path("pyproject.toml").touch()
    with pytest.raises(UserError, match="never ranked"):
        submit(store_entry(OWN, protocol="smoke"))
    with pytest.raises(UserError, match="different versions of mine"):
        submit(store_entry(OWN, "mine") + store_entry(OWN, "mine", code="edited = 1\n"))
    with pytest.raises(UserError, match=r"holds the facts of staff\.csv"):
        submit(store_entry(OWN, "private", facts_file="staff.csv"))
    assert not any(checkout.iterdir())
    assert all(file.is_relative_to(checkout) and file.is_file() for file in submit(store_entry(OWN)))
    present = sum(file.stat().st_size for file in checkout.rglob("*") if file.is_file())
    monkeypatch.setattr("factbench.api.submit.MAX_SHIPPED_BYTES", present + 1000)
    with pytest.raises(UserError, match="Submit fewer"):
        submit(store_entry(OWN, "more"))


@pytest.mark.parametrize(
    ("seeds", "change", "agrees"),
    [
        (1, {"score": 0.66}, True),
        (1, {"score": 0.67}, False),
        (1, {"unseen_score": 0.33}, False),
        (5, {"forms": {"list": 0.64}}, True),
        (1, {"loss": 4.1}, True),
        (1, {"loss": 4.2}, False),
        (1, {"track": "open"}, False),
        (3, {"score": 0.59}, True),
        (3, {"score": 0.60}, False),
        (5, {"forms": {"list": 0.65}}, False),
        (3, {"loss": 4.1}, False),
        (8, {"score": 0.56}, False),
    ],
)
def test_the_tolerance_narrows_with_more_seeds(seeds, change, agrees):
    first = Figures(
        track="statements", reference=False, seen_forms=[], score=0.5, unseen_score=0.5, loss=4, forms={"list": 0.2}
    )
    assert (disagreements([first] * seeds, [first.model_copy(update=change)] * seeds) == []) == agrees


@pytest.mark.slow
def test_from_a_file_to_reproduced(run, tiny, cli):
    Path("mine.py").write_text(METHOD.format(helper="helper"))
    Path("helper.py").write_text(HELPER)
    result = run("mine.py+random_shift", settings={"count": 2, "mine.pieces": 1, "protocol.pieces": 3})
    submit(result.id, to=BOARD)
    for file in ("mine.py", "helper.py"):
        Path(file).unlink()

    shutil.copytree(tiny(), tiny().name)
    code, out, err = cli(*shlex.split(only_row(BOARD).command)[1:], "--out", "again", "--json")
    assert code == 0, err
    assert json.loads(out)[0]["id"] == result.id

    shutil.rmtree("cache")
    code, out, err = cli("verify", BOARD, "--rerun", "--device", "cpu")
    assert (code, out) == (0, "1 of 1 records verified; 1 reproduced.\n")
    assert "runs the submitted code" in err and not Path("cache").exists()
    assert only_row(BOARD).evidence == "reproduced"

    submit(BOARD, to="copy")
    assert only_row("copy").evidence == "self-reported"
    edit(next(BOARD.glob("*.json")), ["retention", "after"], 0.1)
    assert only_row(BOARD).evidence == "self-reported"
    assert "about another record" in verify(BOARD)[0].problems[0]


@pytest.mark.slow
def test_a_rerun_of_a_packages_class_catches_an_edited_loss(run, tiny, monkeypatch):
    package = Path("site/their_package")
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "method.py").write_text(METHOD.format(helper=".helper"))
    (package / "helper.py").write_text(HELPER)
    monkeypatch.syspath_prepend(package.parent.resolve())
    from their_package.method import Mine

    submit(run(Mine(count=2)).id, to=BOARD)
    shutil.rmtree("site")
    edit(next(BOARD.glob("*.json")), ["retention", "after"], 0.1)
    (verdict,) = verify(BOARD, rerun=True, model=tiny(), device="cpu", quiet=True)
    assert not verdict.reproduced and "held-out loss was 0.100" in verdict.problems[0]
    assert only_row(BOARD).evidence == "rerun differs"


@pytest.mark.slow
def test_a_rerun_on_other_weights_shows_nothing(run, tiny):
    run()
    assert "Say where that is with --model" in verify(OWN, rerun=True, quiet=True)[0].problems[0]
    (verdict,) = verify(OWN, rerun=True, model=tiny("gpt2"), device="cpu", quiet=True)
    assert "other inputs (model name, weights" in verdict.problems[0]
    assert only_row(OWN).evidence == "self-reported"


def test_a_rerun_needs_the_shipped_method_at_the_same_revision(run, tiny, monkeypatch):
    run()
    monkeypatch.setattr("factbench.methods.statement_only.StatementOnly.revision", 99)
    assert "has changed since" in verify(OWN, rerun=True, model=tiny(), quiet=True)[0].problems[0]


def test_a_checkouts_records_are_compressed_and_read_like_any_other():
    Path("pyproject.toml").touch()
    (shipped := Path("leaderboard/results")).mkdir(parents=True)
    (file,) = store_entry(Path("results"), seeds=(0,))
    (record,) = [each for each in submit(file, quiet=True) if each.parent == shipped]
    assert record.name == f"{file.name}.xz" and read_result(record) == read_result(file)
    assert [each.problems for each in verify(shipped)] == [()] and not submit(file, quiet=True)
    assert Store(shipped).find(read_result(file).id[:8]) == read_result(file)
    record.write_bytes(record.read_bytes()[:-20])
    assert "not a whole result record" in verify(shipped)[0].problems[0]


@pytest.mark.parametrize(("ending", "codec"), [(".gz", gzip), (".xz", lzma)])
def test_a_record_compressed_by_another_program_is_found_and_stays_compressed(ending, codec):
    (file,) = store_entry(Path("results"), seeds=(0,))
    result, packed = read_result(file), file.with_name(file.name + ending)
    packed.write_bytes(codec.compress(file.read_bytes()))
    file.unlink()
    assert Store(Path("results")).get(result.id) == result
    rescore("results", to="again")
    assert json.loads(codec.decompress(Path("again", packed.name).read_bytes()))["id"] == result.id
    packed.write_bytes(b"{}")
    with pytest.raises(UserError, match="not a whole result record"):
        read_result(packed)
