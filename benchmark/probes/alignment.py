"""How alike a fact's states are in two forms."""

import torch

from factbench.tasks.forms import STATEMENT, Form

from .prober import Prober
from .report import ProbeTable


def alignment(prober: Prober, target: Form) -> ProbeTable:
    facts = prober.world.scored

    def cosines(form: Form, roll: int = 0) -> list[float]:
        # Without each form's mean, what is left of a state is what tells the facts apart.
        first, second = (torch.stack(list(prober.states(each, facts).values())) for each in (STATEMENT, form))
        first, second = first - first.mean(1, keepdim=True), second - second.mean(1, keepdim=True)
        return torch.cosine_similarity(first, second.roll(roll, 1), dim=-1).mean(1).tolist()

    rows = {form.name: cosines(form) for form in prober.forms if form != STATEMENT}
    rows[f"{target.name}, another fact"] = cosines(target, roll=1)
    title = "a fact's context state in each form against the statement's"
    return ProbeTable(name="alignment", title=title, unit="centred cosine", layers=prober.layers, rows=rows)
