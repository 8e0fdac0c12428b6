"""What users stored with a release still opens whole. Nothing in a release's folder in `released/` is ever edited."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import datasets
import pytest

import factbench
from factbench import UserError
from factbench.records.saved_folder import INNER_RECORD

pytestmark = pytest.mark.usefixtures("shared_replies")

RELEASED = Path(__file__).parent / "released"
PAPERS_TASKS = ["capitals", "birth_years", "relations", "natural", "documents"]
SAVED = {
    "0.1.0": [*PAPERS_TASKS, "own_facts", "counterfact"],
    "0.2.0": [*PAPERS_TASKS, "profiles", "batches", "corrections"],
}
SAVED["0.2.0"] += ["own_facts", "counterfact", "own_documents", "second_batch"]

each_release = pytest.mark.parametrize("release", SAVED)
each_saved_model = pytest.mark.parametrize(("release", "name"), [(at, name) for at in SAVED for name in SAVED[at]])


@pytest.fixture
def stored(release):
    """Unpacks what the release wrote into the working folder, and gives the files of all its records."""
    with tarfile.open(RELEASED / release / "runs.tar.xz") as archive:
        archive.extractall(filter="data")
    for name in ("results", "published"):
        if (RELEASED / release / name).is_dir():
            shutil.copytree(RELEASED / release / name, "results", dirs_exist_ok=True)
    return sorted(Path("results").glob("*.json*"))


def raw(file):
    return json.loads(gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes())


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def replies_and_marks(old):
    """What a record of schema 1 holds for each form and moment, read without the migration."""
    for bank in ("forms", "unseen_forms", "chat"):
        for form, said in old["answers"].get(bank, {}).items():
            yield f"chat_{form}" if bank == "chat" else form, said
    for name, own in old.get("question_sets", {}).items():
        for moment, forms in own["answers"].items():
            for form, said in forms.items():
                yield "_".join(filter(None, [name, form])) + f"@{moment}" * (moment != "end"), said


@each_release
def test_every_record_keeps_each_field_reply_and_mark(stored, release):
    assert len(stored) > len(SAVED[release])
    for file in stored:
        old, result = raw(file), factbench.read_result(file)
        for label, said in replies_and_marks(old):
            asked = [at for at, mark in enumerate(said["exact"]) if mark != "-"]
            found = [(row.reply, row.exact, row.pool) for row in result.table if row.label == label]
            pool = [mark == "1" for mark in said["pool"]] if "pool" in said else [None] * len(said["exact"])
            assert found == [(said["replies"][at], said["exact"][at] == "1", pool[at]) for at in asked]
        for label, marks in old["diagnostics"].pop("marks").items():
            assert "".join("01"[row.exact] for row in result.table if row.label == label) == marks
        assert [row.nll for row in result.rows("forms", "statement")] == old["answers"]["statement_nll"]
        unmoved = {key: value for key, value in old.items() if key not in ("schema", "answers", "question_sets")}
        assert holds(json.loads(result.to_json()), unmoved)
        Path("again.json").write_text(result.to_json())
        assert factbench.read_result("again.json") == result


@each_release
def test_every_record_is_shown_verified_and_rescored_and_stands_on_a_board(stored, cli):
    for file in [*stored, *Path("saved").iterdir()]:
        code, out, _ = cli("show", file)
        assert code == 0 and "misses in" in out
    assert cli("verify", "results")[:2] == (0, f"{len(stored)} of {len(stored)} records verified.\n")
    assert not any("score" in each.changes or each.problem for each in factbench.rescore("results", to="new"))
    assert cli("verify", "new")[0] == 0
    for folder in ("results", "new"):
        rows = [row for board in factbench.standings(folder).boards for row in board.entries]
        assert {run for row in rows for run in row.runs} == {raw(file)["id"] for file in stored}
        assert [row.method for row in rows if row.evidence == "reproduced"] == ["residual_shift"]
    for format in ("table", "markdown", "latex", "csv", "html"):
        code, out, _ = cli("leaderboard", "results", "--format", format)
        assert code == 0 and "statement" in out


@each_release
def test_two_stored_methods_compare(stored):
    (found,) = factbench.compare("residual_shift", "statement_only", folders="results", task="capitals", model="tiny")
    scores = {each["method"]: each["score"] for each in map(raw, stored) if each["id"] in ids(found, stored)}
    assert found.differences["score"].difference == pytest.approx(scores["residual_shift"] - scores["statement_only"])


def ids(comparison, stored):
    frame = factbench.to_frame([factbench.read_result(file) for file in stored])
    return set(frame[(frame["experiment"] == comparison.experiment) & (frame["model"] == "tiny")]["id"])


@pytest.mark.parametrize("release", ["0.1.0"])
def test_published_entries_of_version_1_keep_their_ranks_and_intervals(stored):
    (board,) = factbench.standings("results", model="pythia-70m").boards
    found = [(row.method, row.rank, round(100 * row.low), round(100 * row.high)) for row in board.entries]
    assert board.is_superseded and found[0] == ("five_form", 1, 50, 82) and found[1][:2] == ("statement_only", 2)


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_run_with_the_wrong_gradients_of_plain_bf16_says_so(stored, cli):
    (file,) = (each for each in stored if raw(each)["settings"]["protocol"]["precision"] == "bf16")
    assert "wrong gradients" in cli("show", file)[1]
    rows = [row for board in factbench.standings("results").boards for row in board.entries]
    assert [row.runs for row in rows if "known fault" in row.flags] == [[raw(file)["id"]]]


@each_saved_model
def test_a_saved_model_exports_the_questions_that_it_was_asked(stored, name):
    saved = factbench.read_result(Path("saved", name, INNER_RECORD))
    files = {"facts": saved.settings.facts_file, "documents": saved.settings.documents}
    factbench.export("out", model=f"saved/{name}", **{key: each and f"files/{each}" for key, each in files.items()})
    exported = [row for row in datasets.load_from_disk("out/dataset")["questions"] if row["form"] == "statement"]
    assert [(row["subject"], row["answer"]) for row in exported] == [
        (each.subject, each.answer) for each in saved.facts
    ]


@each_saved_model
def test_a_saved_model_takes_a_further_batch_and_is_asked_what_it_was_taught(stored, name, run):
    earlier = factbench.read_result(Path("saved", name, INNER_RECORD))
    Path("more.csv").write_text("subject,relation,answer\nGarrick Timber,CEO,Ola Brandt\n")
    result = run("statement_only", f"saved/{name}", facts="more.csv", out="more")
    assert (result.lineage.parent, result.lineage.original) == (earlier.id, "tiny")
    assert [fact.answer for fact in result.facts] == [*(fact.answer for fact in earlier.facts), "Ola Brandt"]
    assert factbench.verify("more")[0].problems == ()


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_saved_adapter_loads_with_peft(stored):
    import peft
    import transformers

    model = peft.PeftModel.from_pretrained(transformers.AutoModelForCausalLM.from_pretrained("tiny"), "saved/adapter")
    assert (
        model.peft_config["default"].r
        == factbench.read_result(f"saved/adapter/{INNER_RECORD}").settings.method["lora"]["rank"]
    )


@each_release
def test_a_method_from_the_template_still_runs(release, run):
    assert run(RELEASED / release / "my_method.py").track == "statements"


@each_release
def test_running_an_earlier_version_names_the_release_to_install(stored, release, run):
    with pytest.raises(UserError, match=f"install factbench {release}"):
        run(benchmark=factbench.read_result(stored[0]).benchmark)
    (checked,) = factbench.verify(next(Path("results").glob("residual_shift*.json")), rerun=True, quiet=True)
    assert f"install factbench {release}" in checked.problems[0]


@pytest.mark.parametrize("release", ["0.2.0"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda old: old["answers"]["forms"]["list"]["replies"].pop(), "differ in number"),
        (lambda old: old["answers"]["forms"].pop("list"), "the form list"),
        (lambda old: old.pop("answers"), "lacks 'answers'"),
        (lambda old: old.update(facts=7), "wrong kind"),
        (lambda old: old["question_sets"]["reverse"]["prompts"][""].reverse(), "not those that were hashed"),
        (lambda old: old["inputs"].update(benchmark_version=9), "Upgrade factbench"),
    ],
)
def test_a_damaged_record_is_refused_with_the_cause(stored, damage, message):
    old = next(each for each in map(raw, stored) if "reverse" in each["question_sets"])
    damage(old)
    Path("damaged.json").write_text(json.dumps(old))
    with pytest.raises(UserError, match=message):
        factbench.read_result("damaged.json")
