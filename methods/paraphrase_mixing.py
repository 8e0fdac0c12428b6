"""A few facts that are never tested are taught in five paraphrases, and the rest in one."""

from dataclasses import dataclass

from factbench import Form, Stage
from factbench.methods.form_mixing import FormMixing

PARAPHRASES = [
    Form("possessive", "{subject}'s {relation} is"),
    Form("reworded", "The {long_relation} of {subject} is"),
    Form("serves", "The {kind} that serves as the {relation} of {subject} is"),
    Form("fronted", "In {subject}, the {relation} is"),
]


@dataclass(frozen=True)
class ParaphraseMixing(FormMixing):
    revision = 1

    def forms(self, stage: Stage) -> list[Form]:
        return [stage.training_forms["statement"], *PARAPHRASES]
