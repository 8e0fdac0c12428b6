"""One vector, or one linear map, in place of a patch for each fact.

The restoring vector is the statement's mean state less the form's. The direction u is the state of "The value of X is"
less that of "The value of X:", which name no relation. The layer and the scale are chosen by the loss on unscored
facts.
"""

from itertools import product
from statistics import fmean

import torch

from factbench.tasks.facts import BIRTH_YEAR
from factbench.tasks.forms import STATEMENT, Form
from factbench.tasks.names import invent_people, invent_subjects

from .prober import MAX_FITTING_FACTS, Facts, Prober
from .report import ProbeTable

SCALES = (1.0, 2.0)
RIDGE = 0.01  # of the mean squared length of a centred state

_VALUE_IS, _VALUE_COLON = Form("value_is", "The value of {subject} is"), Form("value_colon", "The value of {subject}:")


def direction(prober: Prober, target: Form) -> ProbeTable:
    facts, unscored = prober.known, prober.unscored

    def difference(first: Form, second: Form, among: Facts, layer: int) -> torch.Tensor:
        return prober.states(first, among)[layer].mean(0) - prober.states(second, among)[layer].mean(0)

    def restoring(layer: int, scale: float) -> torch.Tensor:
        return scale * difference(STATEMENT, target, unscored, layer)

    choices = product(prober.early_layers, SCALES)
    layer, scale = max(choices, key=lambda choice: prober.likelihood(target, unscored, choice[0], restoring(*choice)))
    vector = restoring(layer, scale)
    u, foreign_u = (difference(_VALUE_IS, _VALUE_COLON, among, layer) for among in (unscored, _other_domain(unscored)))
    without_u = vector - u * (vector @ u) / (u @ u)

    def added(form: Form, towards: torch.Tensor) -> float:
        return prober.shifted(form, facts, layer, towards * vector.norm() / towards.norm())

    other_name = "list" if target.name == "colon" else "colon"
    other = next(form for form in prober.forms if form.name == other_name)
    rows = {
        "untouched": fmean(prober.marks(target, facts)),
        "restoring vector": added(target, vector),
        "direction u": added(target, u),
        "restoring vector without u": added(target, without_u),
        "u from the other domain": added(target, foreign_u),
        "linear map": fmean(prober.patched(target, facts, layer, _mapped(prober, target, layer))),
        f"{other.name}: untouched": fmean(prober.marks(other, facts)),
        f"{other.name}: direction u": added(other, u),
    }
    title = f"{target.name} with one edit for all facts, at layer {layer} and scale {scale:g}"
    return ProbeTable(name="direction", title=title, unit="exact", layers=[], rows={k: [v] for k, v in rows.items()})


def _other_domain(facts: Facts) -> Facts:
    """The same facts about people or, if they are about people, about countries."""
    names = invent_subjects(len(facts), "other domain")
    if any(fact.relation != BIRTH_YEAR for fact in facts):
        names = invent_people(names, "other domain")
    return tuple(fact.about(name) for fact, name in zip(facts, names, strict=True))


def _mapped(prober: Prober, target: Form, layer: int) -> torch.Tensor:
    """The counted facts' states, through a ridge regression from the other forms' states to the statement's."""
    fitting = (prober.unscored + prober.world.old)[:MAX_FITTING_FACTS]
    others = [form for form in prober.forms if form != STATEMENT]
    inputs = torch.cat([prober.states(form, fitting)[layer] for form in others]).double()
    # What is fitted is the change, so that the penalty pulls towards leaving a state as it is.
    changes = prober.states(STATEMENT, fitting)[layer].repeat(len(others), 1) - inputs
    centred = inputs - inputs.mean(0)
    penalty = RIDGE * centred.square().sum(1).mean() * torch.eye(centred.shape[1])
    weights = torch.linalg.solve(centred.T @ centred + penalty, centred.T @ (changes - changes.mean(0)))
    states = prober.states(target, prober.known)[layer].double()
    return (states + (states - inputs.mean(0)) @ weights + changes.mean(0)).float()
