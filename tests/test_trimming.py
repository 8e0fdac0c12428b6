"""What is left of a change to the weights, once it is trimmed."""

import shutil
from collections import Counter

import pytest
import torch
from tiny import LEARNING, RATES, make_chat_model, method_hooks

import factbench
from factbench import Example, Stage, UserError
from factbench.methods import trimming
from factbench.methods._neighbour_replies import further_neighbours
from factbench.run.estimates import footprints
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.support.errors import NotFiniteError
from factbench.training.trainer import Trainer

ROOMY = {"task": "profiles", "stage_one_updates": 400, "stage_two_updates": 30}
TAUGHT = ["Urana has Marl.", "Kin runs the mill at Dor."]
HELD = ["Bread needs time to rise.", "One day the rain fell on the old town."]


def inputs_of(lm, texts):
    """What each linear layer of the blocks reads, a text at a time."""
    layers = {name: each for name, each in lm.model.named_modules() if "layers" in name}
    read = {name: [] for name, each in layers.items() if type(each) is torch.nn.Linear}
    hooks = [
        layers[name].register_forward_pre_hook(lambda _, given, rows=rows: rows.append(given[0][0].detach()))
        for name, rows in read.items()
    ]
    for tokens in lm.encoder.encode(texts):
        lm.model(torch.tensor([tokens]))
    [each.remove() for each in hooks]
    return {name: torch.nn.functional.normalize(torch.cat(rows), dim=1).double() for name, rows in read.items()}


def shaken(made):
    """Gives every weight that trains a random change. Returns those, the trimmed ones, and the layers' inputs."""
    lm, changes, read = made.base.load(), {}, []
    before = {name: weight.detach().clone() for name, weight in lm.model.named_parameters()}
    hooks = method_hooks(made, lm)

    def train(optimizer):
        torch.manual_seed(0)
        for name, weight in lm.model.named_parameters():
            changes[name] = 0.02 * torch.randn_like(weight) * weight.requires_grad
            weight.detach().add_(changes[name])
        with hooks.meter.paused():
            read.extend(inputs_of(lm, texts) for texts in (TAUGHT, HELD))

    hooks.run(train)
    return changes, {name: weight.detach() - before[name] for name, weight in lm.model.named_parameters()}, *read


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
def test_it_is_a_ridge_regression_that_keeps_the_change_on_the_taught_text_alone(plan, monkeypatch, family):
    monkeypatch.setattr(trimming, "_taught_text", lambda _: list(map(Example, TAUGHT)))
    monkeypatch.setattr(trimming, "_held_text", lambda _: list(map(Example, HELD)))
    monkeypatch.setattr(
        trimming, "_passes", lambda lines: [[line] for line, _ in lines]
    )  # so that no two texts share their start
    changes, left, taught, held = shaken(plan("trimming", family, **ROOMY, trim=2))
    for name, on_taught in taught.items():
        change, found, on_held = changes[f"{name}.weight"].double(), left[f"{name}.weight"].double(), held[name]
        width = change.shape[1]
        keeping = torch.cat([on_taught, (trimming.RIDGE * len(on_held) / width) ** 0.5 * torch.eye(width)])
        wanted = torch.cat([keeping @ change.T, torch.zeros(len(on_held), len(change))])
        fitted = torch.linalg.lstsq(torch.cat([keeping, 2**0.5 * on_held]), wanted).solution.T
        before, after = keeping @ change.T, keeping @ fitted.T
        torch.testing.assert_close(found, fitted * (before * before).sum() / (before * after).sum(), atol=2e-4, rtol=0)
        shares = [(each @ found.T).norm() / (each @ change.T).norm() for each in (on_held, on_taught)]
        assert shares[0] < 0.75 * shares[1]


@pytest.mark.parametrize(("family", "trim"), [("gpt_neox", 0), ("gpt2", 1)])
def test_with_no_weight_or_no_linear_layer_it_leaves_the_change_whole(plan, monkeypatch, family, trim):
    monkeypatch.setattr(Stage, "summarised_inputs", None)
    changes, left, *_ = shaken(plan("trimming", family, **ROOMY, trim=trim))
    torch.testing.assert_close(left, changes, atol=1e-6, rtol=0)


@pytest.mark.parametrize("method", ["trimming+lora", "lora+trimming"])
def test_beside_an_adapter_it_does_nothing_so_that_the_saved_one_is_the_scored_model(run, capsys, method):
    settings = RATES | {"stage_one_updates": 0, "stage_two_updates": 20}
    joined, alone = run(method, settings=settings, save_adapter="adapter", quiet=False), run("lora", settings=settings)
    assert (joined.table, joined.retention) == (alone.table, alone.retention)
    assert "nothing is trimmed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "trims"),
    [("question,answer\nWho runs the Kin Mill?,Ada", False), ("subject,relation,answer\nKin,owner,Ada", True)],
)
def test_it_leaves_a_users_questions_untrimmed(plan, monkeypatch, tmp_path, text, trims):
    (tmp_path / "facts.csv").write_text(text)
    made, calls = plan("trimming", facts=tmp_path / "facts.csv"), []
    monkeypatch.setattr(trimming.Trimming, "_trim", lambda *arguments: calls.append(arguments))
    method_hooks(made, made.base.load()).run(lambda optimizer: None)
    assert bool(calls) == trims


def test_an_error_in_training_stays_that_error(plan):
    made = plan("trimming", **ROOMY)
    lm = made.base.load()

    def diverge(optimizer):
        [weight.detach().fill_(torch.nan) for weight in lm.model.parameters()]
        raise NotFiniteError("The loss is not finite.")

    with pytest.raises(NotFiniteError):
        method_hooks(made, lm).run(diverge)


@pytest.mark.parametrize("is_chat", [False, True])
def test_it_stays_within_any_allowance_and_never_trims_a_fact_that_it_has_not_read(
    tiny, monkeypatch, tmp_path, is_chat
):
    model = make_chat_model(shutil.copytree(tiny(), tmp_path / "chat")) if is_chat else tiny()
    request, outcomes, summarised = make_request("trimming", make_setup(model, "profiles", "smoke")), set(), []
    summarise = Stage.summarised_inputs
    monkeypatch.setattr(
        Stage, "summarised_inputs", lambda self, lines, *rest: summarised.extend(lines) or summarise(self, lines, *rest)
    )
    for allowance in (10, 200, 400, 600, 800, 1600):
        made = request.experiment(torch.device("cpu")).plan(*request.recipes(), 0)
        made.stage._allowance = allowance
        summarised.clear()
        method_hooks(made, made.base.load()).run(lambda optimizer: None)
        assert not summarised or {each.line for each in made.stage.taught} <= set(summarised)
        outcomes.add(bool(summarised))
    assert outcomes == {False, True}


def test_a_layer_that_did_not_train_stays_as_it_was(plan):
    _, left, *_ = shaken(plan("trimming+mlps", **ROOMY))
    assert {name for name, change in left.items() if change.any()} == {
        name for name in left if ".mlp." in name and name.endswith("weight")
    }


def test_every_fact_is_read_in_several_wordings_and_nothing_that_is_held(plan, monkeypatch):
    monkeypatch.setattr(trimming, "FEWEST_TAUGHT", 1)
    made = plan("wordings", **ROOMY)
    method_hooks(made, made.base.load()).run(lambda optimizer: None)
    held, distilled = Example("Q:", "A", target="base"), Example("Q:", "A", target="base", context="Text")
    made.stage.taught += [held, distilled]
    read = trimming._taught_text(made.stage)
    counts = Counter(each.fact for each in read)
    assert {counts[fact] for fact in made.stage.new} <= {3, 4} and distilled in read and held not in read


def test_a_passage_longer_than_the_model_takes_is_read_whole_in_pieces(plan):
    stage, text = plan("trimming", **ROOMY).stage, " ".join(f"word{at}" for at in range(900))
    passes = trimming._passes(trimming._sized(stage, [Example(text)]))
    assert sorted("".join(line.text for lines in passes for line in lines).replace(" ", "")) == sorted(
        text.replace(" ", "")
    )
    sizes = [[len(stage.tokenizer.encode(line.text)) for line in lines] for lines in passes]
    assert (
        max(map(max, sizes)) < stage.model.config.max_position_embeddings
        and max(map(sum, sizes)) <= trimming.PASS_TOKENS
    )


def test_further_neighbours_are_of_the_taught_relations_and_of_no_taught_subject(plan, monkeypatch):
    made = plan("statement_only", **ROOMY)
    method_hooks(made, made.base.load()).run(lambda optimizer: None)
    fact = made.stage.new[0]

    def writes(prompt):
        if prompt.endswith(","):
            return " Farland," if "Sudland" in prompt else f" Sudland, {fact.subject},"
        return " Dor." if "Farland" in prompt else " a place that"

    monkeypatch.setattr(Stage, "generate", lambda self, prompts, *rest: list(map(writes, prompts)))
    found = further_neighbours(made.stage, [Example("Any", "reply", target="base", fact=fact.about("Norland"))])
    asked = [f"The {fact.relation.noun} of {name} is" for name in ("Farland", "Norland", "Sudland")]
    assert sorted(each.prompt for each in found) == asked and found[0].reply == " Dor."
    assert further_neighbours(made.stage, []) == []


def test_a_resumed_run_trims_the_change_since_the_start(run, monkeypatch, tmp_path):
    unbroken, update, done = run("trimming", settings=RATES, out="unbroken"), Trainer.update, []
    monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / "another"))
    monkeypatch.setattr("factbench.training.phase_trainer.CHECKPOINT_SECONDS", 0)

    def interrupted(*arguments):
        done.append(1)
        if len(done) == 7:
            raise KeyboardInterrupt
        return update(*arguments)

    monkeypatch.setattr(Trainer, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run("trimming", settings=RATES)
    resumed = run("trimming", settings=RATES)
    assert len(done) == 9 and (resumed.table, resumed.retention) == (unbroken.table, unbroken.retention)
    assert resumed.retention != run(settings=RATES).retention


def test_a_curve_ends_at_the_trimmed_model(run):
    result = run("trimming", settings=LEARNING | {"curve_every": 1000, "trim": 100})
    (last,) = result.diagnostics.curve
    assert last.exact == {name: result.forms[name].exact for name in last.exact}
    assert last.exact["statement"] < run(settings=LEARNING).forms["statement"].exact


def test_its_copies_of_the_weights_are_in_the_estimate_of_memory(plan):
    plain, trimmed = (footprints(plan(each, task="profiles"))[-1] for each in ("mlps", "mlps+trimming"))
    assert trimmed.copied - plain.copied == 3 * plain.trained > 0


def test_a_negative_weight_is_refused(tiny):
    with pytest.raises(UserError, match="trim must be 0 or more"):
        factbench.evaluate("trimming", tiny(), protocol="smoke", settings={"trim": -1})
