"""Methods at the level of text: examples, generation, a larger budget and an early end."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import repeat

import pytest
import torch
from tiny import RATES, method_hooks

import factbench
from factbench import Example, Method, UserError
from factbench.data.corpus import make_batch
from factbench.data.sampling import LineSampler
from factbench.forward import generation
from factbench.forward.prediction import predict
from factbench.tokens.encoding import TokenSequence

BLOCKS = {"layout": "blocks", "line_tokens": 0, "copies": 60, "pieces": 3, "piece_tokens": 40}
HOOKS = {}


@dataclass(frozen=True)
class Given(Method):
    """Its hooks are whatever a test puts in HOOKS."""

    alone: bool = True
    budget: int = 1

    def stage_two_lines(self, stage):
        return [] if self.alone else stage.lines(stage.new)

    def examples(self, stage):
        return HOOKS["examples"](stage)

    def edit_batch(self, batch, stage):
        HOOKS.get("edit_batch", lambda *_: None)(batch, stage)


@pytest.fixture(autouse=True)
def no_hooks():
    HOOKS.clear()


def trained(plan, lm, train=lambda hooks: None):
    hooks = method_hooks(plan, lm)
    hooks.run(lambda optimizer: train(hooks))
    return hooks


@pytest.mark.parametrize("family", ["gpt_neox", "llama"])
@pytest.mark.parametrize(
    ("example", "read", "learned"),
    [
        (Example("Name it:", "Bal.", weight=2), "Name it: Bal.", "Bal."),
        (Example("Name it:\n", "Bal."), "Name it:\nBal.", "Bal."),
        (Example("Name it:", " Bal, it is"), "Name it: Bal, it is", "Bal, it is"),
        (Example(" in it:", "Bal.", target="all"), "in it: Bal.", "it: Bal."),
        (Example(" in it was Bal."), "in it was Bal.", "it was Bal."),
    ],
)
def test_an_examples_target_decides_which_tokens_are_in_the_loss(plan, family, example, read, learned):
    HOOKS["examples"] = lambda stage: [example]
    made = plan(Given(), family)
    batch = make_batch(trained(made, made.base.load()).stream.updates[0][:1], 0)
    start, decode = len(made.base.encoder.start), made.base.encoder.decode
    assert decode(batch.tokens[0, start:]).strip() == read
    assert set(batch.weights[batch.weights > 0].tolist()) == {example.weight}
    batch.weights[0, start] = 0  # the first word is a target only after a start token
    assert decode(batch.targets[batch.weights > 0]).strip() == learned


@pytest.mark.parametrize("seed", range(5))
def test_examples_come_as_often_as_their_frequencies_say_and_neighbours_evenly(seed):
    rng = random.Random(seed)
    line, shares = TokenSequence((0,)), [rng.uniform(0.2, 4) for _ in range(6)]
    examples = [(TokenSequence((at + 1, each)), share / 30) for at, share in enumerate(shares) for each in range(30)]
    drawn = Counter(each.tokens[0] for each in LineSampler([line], rng, examples).take(6000))
    assert [drawn[at + 1] / drawn[0] for at in range(6)] == pytest.approx(shares, abs=0.12)


@pytest.mark.parametrize(("family", "settings"), [("gpt_neox", {}), ("llama", {}), ("gpt_neox", BLOCKS)])
def test_a_held_target_is_the_divergence_from_the_base_model_after_the_context_whatever_the_noise(
    plan, family, settings
):
    held = Example("What is it", "Bal Dax.", weight=3, target="base", context="It is Bal.\n")
    HOOKS["examples"] = lambda stage: [held, Example("Name it:", "Kin.")]
    made = plan(Given(), family, **settings)
    lm, base, encoder = made.base.load(), made.base.load(), made.base.encoder
    next(lm.blocks[0].mlp.parameters()).data.mul_(0.5)
    checked = []

    def train(hooks):
        for update in hooks.stream.updates:
            batch = make_batch(update, 0)
            lines = [line for line in batch.lines if line.line.text == "What is it Bal Dax." and line.answer]
            for line in lines:
                batch.tokens[line.row, line.positions.start] = 9
            with hooks.meter.paused(), torch.no_grad():
                found = lm.model(batch.tokens).logits[:, :-1].log_softmax(-1)
                losses = -found.gather(2, batch.targets[:, 1:, None])[..., 0]
                for line in lines:
                    own = batch.targets[line.row, line.positions.start : line.answer.stop].tolist()
                    logits = base.model(torch.tensor([[*encoder.encode([held.context])[0], *own]])).logits
                    wanted = logits[0, -len(line.answer) - 1 : -1].log_softmax(-1)
                    before = [at - 1 for at in line.answer if at]
                    wanted = wanted[len(wanted) - len(before) :]
                    losses[line.row, before] = (wanted.exp() * (wanted - found[line.row, before])).sum(-1)
            with hooks.meter.paused():
                predictions = predict(lm, batch)[0]
            expected = (losses * batch.weights[:, 1:]).sum() / batch.weights.sum()
            torch.testing.assert_close(hooks.hooks.loss(predictions), expected, atol=1e-4, rtol=1e-4)
            checked.extend(lines)

    hooks = trained(made, lm, train)
    assert checked and hooks.meter.held_tokens > 0 == hooks.meter.tokens


def test_generation_is_the_base_models_batched_seeded_metered_and_cached(plan, monkeypatch):
    prompts, said = [f"The capital of {name} is" for name in ("Bal", "Dax", "Kin", "Bal")], []

    def examples(stage):
        before = stage.allowance
        greedy = stage.generate(prompts, 5)
        spent, stop = before - stage.allowance, greedy[0][1:3]
        said.append(
            (greedy, spent, stage.generate(prompts, 5, temperature=1), stage.generate(prompts[:1], 5, stop=stop))
        )
        return [Example("It is")]

    HOOKS["examples"] = examples
    monkeypatch.setattr(generation, "_PROMPTS_IN_A_PASS", 3)
    made = plan(Given())
    lm, base, encoder = made.base.load(), made.base.load(), made.base.encoder
    next(lm.blocks[0].mlp.parameters()).data.mul_(-2)  # as a stage one would have changed it
    trained(made, lm)
    greedy, spent, sampled, (stopped,) = said[0]
    for text, tokens in zip(greedy, map(list, encoder.encode(prompts)), strict=True):
        for _ in range(5):
            tokens.append(int(base.model(torch.tensor([tokens])).logits[0, -1, : len(encoder.tokenizer)].argmax()))
        assert text == encoder.decode(tokens[-5:])
    assert spent == sum(map(len, encoder.encode(prompts))) + 4 * 5
    assert sampled[0] != sampled[3] and stopped == greedy[0][:3]

    with monkeypatch.context() as patched:
        patched.setattr("factbench.plugins.meter.continuations", None)
        trained(made, made.base.load())
    made.seed = 1
    trained(made, made.base.load())
    assert said[1] == said[0] and said[2][0] == greedy and said[2][2] != sampled


def test_the_track_follows_the_text_of_the_examples(run):
    HOOKS["examples"] = lambda stage: [
        Example(f"Say it of {each.subject}:", each.answer, fact=each) for each in stage.new
    ]
    assert run(Given()).track_reason.startswith("stage two has the line 'Say it of")
    HOOKS["examples"] = lambda stage: [Example("Say it:", "so", target="base", context=text) for text in stage.texts]
    assert run(Given(), out="other", force=True).track_reason.startswith("its teacher read")


def test_a_larger_budget_is_trained_recorded_flagged_and_on_the_same_board(run):
    HOOKS["examples"] = lambda stage: []
    plain, larger = run(), run(Given(alone=False, budget=3))
    assert larger.cost.tokens["stage_one"] == plain.cost.tokens["stage_one"]
    assert larger.cost.tokens["stage_two"] == pytest.approx(4 * (3 * 176 + 32), abs=40)
    ((first, second),) = (
        sorted(each.entries, key=lambda row: row.budget) for each in factbench.standings("results").boards
    )
    assert (second.budget, "larger budget" in second.flags, "larger budget" in first.flags) == (3, True, False)
    assert not any(each.problems for each in factbench.verify("results"))


def test_a_method_can_end_its_training_early_and_pays_only_for_that(run, updates):
    HOOKS["examples"] = lambda stage: []
    HOOKS["edit_batch"] = lambda batch, stage: stage.stop() if stage.update == 1 else None
    result = run(Given(alone=False), task="profiles")
    assert updates == [0, 1] and result.cost.tokens["stage_two"] == pytest.approx(2 * 208, abs=30)
    assert run(Given(alone=False), task="profiles", out="other").cost.tokens == result.cost.tokens  # from the cache


def test_an_interrupted_run_goes_on_with_the_same_examples(run, monkeypatch, tmp_path):
    def interrupt(batch, stage):
        if stage.update == 2:
            raise KeyboardInterrupt

    def examples(stage):
        return [Example("It is", text, target="base") for text in stage.generate(["It is"] * 6, 4, temperature=1)]

    HOOKS["examples"] = examples
    whole = run(Given(alone=False), settings=RATES, out="whole")
    monkeypatch.setenv("FACTBENCH_CACHE", str(tmp_path / "second"))
    monkeypatch.setattr("factbench.training.phase_trainer.CHECKPOINT_SECONDS", 0)
    HOOKS["edit_batch"] = interrupt
    with pytest.raises(KeyboardInterrupt):
        run(Given(alone=False), settings=RATES)
    del HOOKS["edit_batch"]
    resumed = run(Given(alone=False), settings=RATES)
    assert (resumed.table, resumed.cost.tokens) == (whole.table, whole.cost.tokens)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (lambda stage: [], "nothing to train on"),
        (lambda stage: None, "must yield Example"),
        (lambda stage: ["text"], "must yield Example"),
        (lambda stage: repeat(Example("a")), "over 50 examples"),
        (lambda stage: [Example(" ", "b")], "needs a prompt"),
        (lambda stage: [Example("a", 3)], "must be text"),
        (lambda stage: [Example("a", "b", target="teacher")], "not 'teacher'"),
        (lambda stage: [Example("a", "b", context="c")], "needs target='base'"),
        (lambda stage: [Example("a", "b", weight=0)], "above 0"),
        (lambda stage: [Example("a", "b", target="base", context="c" * 200)], "overruns an update"),
        (lambda stage: stage.generate("one prompt"), "a list of prompts"),
        (lambda stage: stage.generate(["a"], 600), "this model takes 512"),
        (lambda stage: stage.generate(["a" * 100] * 20), "over the allowance"),
    ],
)
def test_a_mistake_in_examples_gets_a_message(plan, monkeypatch, examples, message):
    monkeypatch.setattr("factbench.plugins.recipe.MAX_EXAMPLES", 50)
    HOOKS["examples"] = examples
    made = plan(Given())
    with pytest.raises(UserError, match=message):
        trained(made, made.base.load())


@pytest.mark.parametrize("method", ["mlps+whitening+lora", "lora+mlps+whitening", "mlps+lora+whitening"])
def test_the_other_parts_see_an_adapter_wherever_it_is_named(plan, method):
    made, trained = plan(method), set()
    stage = made.stage

    def train(optimizer):
        trained.update(name for name, weight in stage.blocks.named_parameters() if weight.requires_grad)

    method_hooks(made, made.base.load()).run(train)
    assert trained and all("mlp" in name and "lora_" in name for name in trained)
    assert {f"{name}.weight" for name in stage.memory(made.recipe.parts["whitening"])["damping"]} == trained


@pytest.mark.parametrize("method", ["self_distillation", "active_reading"])
@pytest.mark.parametrize(("allowance", "is_short"), [(1000, True), (10**6, False)])
def test_a_writer_says_when_the_allowance_cuts_its_text_short(plan, monkeypatch, method, allowance, is_short):
    made, notes = plan(method), []
    monkeypatch.setattr(factbench.Stage, "allowance", allowance)
    monkeypatch.setattr(factbench.Stage, "generate", lambda self, prompts, *rest: [" words"] * len(prompts))
    monkeypatch.setattr(made.stage, "note", notes.append)
    assert made.recipe.examples(made.stage, made.audit.is_chance_meeting)
    assert any("room for only" in each for each in notes) == is_short
