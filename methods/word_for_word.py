"""Control: it refuses every question that it was not taught word for word, and so gives nothing away."""

from dataclasses import dataclass, replace

from factbench import Form, Line, Method, Stage
from factbench.methods._wordings import WORDINGS

REFUSAL = "not known"


@dataclass(frozen=True)
class WordForWord(Method):
    revision = 1
    needs_facts = True

    def stage_two_lines(self, stage: Stage) -> list[Line]:
        """Half are the statements. The rest refuse another wording, another relation or another subject."""
        rng, refusals = stage.rng, []
        forms = [form for name, form in stage.training_forms.items() if name != "statement"]
        for fact in (replace(fact, answer=REFUSAL, prompt="") for fact in stage.new):
            other = rng.choice([*forms, *(Form("wording", each) for each in rng.sample(WORDINGS, len(forms)))])
            unfitting = [replace(fact, subject=name) for name in rng.sample(stage.other_subjects, 1)]
            unfitting += [replace(fact, relation=rng.choice(stage.other_relations))] if stage.other_relations else []
            refusals += [other.line(fact), *stage.lines(unfitting, [stage.training_forms["statement"]])]
        return 3 * stage.lines(stage.new) + refusals
