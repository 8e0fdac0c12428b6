"""The last step of a run: from its replies to its record."""

from factbench.hardware.resources import environment
from factbench.records.fields import Cost, Diagnostics, ExternalBase, Passage, Retention, scored_facts
from factbench.records.figures import derive_figures
from factbench.records.lineage import history_of
from factbench.records.marking import JUDGE_REVISION, mark
from factbench.records.replies import Reply
from factbench.records.result import Result
from factbench.records.verdict import with_verdict
from factbench.scoring.evaluator import Evaluator
from factbench.spec.figures import definition_for
from factbench.training.phases import Training

from .experiment import Experiment
from .original import identity

_UNSEEN_TRAINING = "the harness did not see what it was trained on"


def make_record(
    experiment: Experiment,
    evaluator: Evaluator,
    training: Training,
    replies: list[Reply],
    retention: Retention,
    cost: Cost,
) -> Result:
    setup, world, plan, log = experiment.setup, experiment.world, training.plan, training.log
    settings = experiment.settings(plan)
    settings.execution["micro_batch"] = log.micro_batch
    if log.processes > 1:
        settings.execution["processes"] = log.processes
    facts, passes_on = scored_facts(world.scored), not setup.parent or plan.recipe.reference
    sets = {name: each.info for name, each in evaluator.sets.items()}
    definition = definition_for(setup.protocol, setup.task.name, world.is_chat, [fact.is_question for fact in facts])
    table = mark(replies, sets, facts)
    passages = world.passages if setup.task.own else ()
    curve = [experiment.curve.marked(point, table, definition) for point in log.curve]
    original, lineage = experiment.original
    base = None
    if setup.base:
        base = ExternalBase(name=setup.base.name, checkpoint=identity(original), hashes=original.hashes)
    # Weights that came with no pass through any model were made somewhere else.
    is_external = bool(setup.base or (plan.recipe.overriders("replace_stage_two") and not log.extra_tokens))
    result = Result(
        id=experiment.run_id(plan),
        method=plan.recipe.name,
        model=setup.model.name,
        task=setup.task.name,
        protocol=setup.protocol,
        seed=plan.seed,
        track="open" if is_external else plan.audit.track,
        track_reason=_UNSEEN_TRAINING if is_external else plan.audit.reason,
        reference=plan.recipe.reference is not None,
        seen_forms=plan.audit.seen_forms,
        revisions=plan.recipe.source.revisions_by_name,
        judge=JUDGE_REVISION,
        retention=retention,
        settings=settings,
        inputs=experiment.inputs(plan.recipe),
        checkpoint=identity(plan.base),
        base=base,
        external=is_external,
        lineage=lineage,
        history=history_of(setup.saved) if setup.saved and passes_on else None,
        rate_search=plan.rate_search,
        cost=cost,
        environment=environment(plan.base.device, *training.numerics),
        facts=facts,
        passages=[Passage(title=each.subject, text=each.prompt, batch=each.batch) for each in passages],
        definition=definition,
        question_sets=sets,
        replies=table,
        **derive_figures(table, sets, definition, Diagnostics(curve=curve)),
    )
    return with_verdict(result)
