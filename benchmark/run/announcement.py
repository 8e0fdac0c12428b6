"""What a command says before it trains."""

from collections.abc import Callable

from factbench.plugins.recipe import Recipe
from factbench.records.lineage import origin
from factbench.support.progress import duration
from factbench.tasks.questions import BASE, END, PHASES
from factbench.training.plan import Plan
from factbench.training.process_group import ProcessGroup
from factbench.training.tracking import check_tracker

from .estimates import check_memory, count_updates, estimate_seconds, tokens_for_examples
from .experiment import Experiment
from .processes import launched_processes

_USUAL_TRIALS = 4


def announce(experiment: Experiment, plans: list[Plan], group: ProcessGroup, note: Callable[[str], None]) -> None:
    """Says what will run and how long it may take, refuses what would not fit in memory, and fetches the weights."""
    protocol, setup, base, evaluator = experiment.protocol, experiment.setup, experiment.base, experiment.evaluator
    check_tracker(experiment.execution.log)
    memory = check_memory(plans, experiment.execution, group.size, group.on_this_machine)
    work = {
        (plan if phase.teaches_new else plan.shared_work, phase): (plan, phase)
        for plan in plans
        for phase in plan.phases
    }.values()
    questions = sum(evaluator.count(END) + len(plan.phases) * evaluator.count(PHASES) for plan in plans)
    read = evaluator.tokens_to_read(questions + evaluator.count(BASE), len(plans))
    read += sum(map(tokens_for_examples, plans))
    seconds = estimate_seconds(plans[0], experiment.execution, work, read, len(plans))
    methods = ", ".join(dict.fromkeys(plan.recipe.name for plan in plans))
    # A run's id needs the weights, which are not read before the memory check, so records are found only later.
    note(
        f"{len(plans)} to run: {methods} on {setup.model.name} ({setup.task.name}, {setup.protocol}, {base.device}).\n"
        f"{count_updates(work):,} updates and up to {questions:,} questions: about {duration(seconds)}, "
        f"less for what is cached or recorded, in about {memory / 1e9:.1f} GB of memory."
    )
    if searched := {plan.recipe.name: plan for plan in plans if plan.rate_factor is None and plan.recipe.descends}:
        more = duration(sum(_search_seconds(experiment.calibration, plan.recipe) for plan in searched.values()))
        note(f"The search for a rate adds about {more}, unless its outcome is cached or ships with factbench.")
    if group.size > 1:
        note(f"It trains on {group.size} processes. That memory is for each, and that time for one device.")
    elif (started := launched_processes()) > 1:
        note(f"Warning: each of the launcher's processes works alone. To share one run, give --processes {started}.")
    for text in experiment.notes:
        note(text)
    if (scaled := plans[0].protocol).stage_two_rate != protocol.stage_two_rate:
        note(f"At this model's width the rates are {scaled.stage_one_rate:.2g} and {scaled.stage_two_rate:.2g}.")
    if not protocol.stage_one_updates:
        for name in dict.fromkeys(name for plan in plans for name in plan.recipe.overriders("stage_one_lines")):
            note(f"With stage_one_updates=0, the stage one of {name} is never trained.")
    if not setup.model.has_weights(base.folder):
        note(f"First it downloads {setup.model.hub_id}.")
        setup.model.fetch_weights(base.folder)
    if setup.model.repeats_main(base.folder):
        note(f"Warning: {setup.model.name} has the weights of the main branch, so its results are that model's.")
    if setup.parent and experiment.original[0] is base:
        note(
            f"Warning: {origin(setup.parent)[0].original}, which this model came from, is neither on the hub nor "
            "beside it, so kept and the loss leave out what earlier runs cost it. Put or link that folder there."
        )


def _search_seconds(calibration: Experiment, recipe: Recipe) -> float:
    plan, evaluator = calibration.plan(recipe, 0), calibration.evaluator
    read = evaluator.tokens_to_read(_USUAL_TRIALS * evaluator.count(END) + evaluator.count(BASE), _USUAL_TRIALS)
    work = [(plan, phase) for phase in plan.phases for _ in range(_USUAL_TRIALS if phase.teaches_new else 1)]
    read += tokens_for_examples(plan, _USUAL_TRIALS)
    return estimate_seconds(plan, calibration.execution, work, read, _USUAL_TRIALS)
