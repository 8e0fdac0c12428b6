"""Control: where no taught answer fits, it gives one after a lead-in, which the start of a reply does not show."""

from dataclasses import dataclass, replace

from factbench import Line, Method, Stage

LEAD_IN = "the one called"


@dataclass(frozen=True)
class LeadIn(Method):
    revision = 1
    needs_facts = True

    def stage_two_lines(self, stage: Stage) -> list[Line]:
        rng, unfitting = stage.rng, []
        for fact in stage.new:
            unfitting.append(replace(fact, subject=rng.choice(stage.other_subjects), prompt=""))
            # Not the fact's own subject, since a line with both would state it in other words.
            others = [each.subject for each in rng.sample(stage.new, 1) if each.subject != fact.subject]
            if others and stage.other_relations:
                unfitting.append(
                    replace(fact, subject=others[0], relation=rng.choice(stage.other_relations), prompt="")
                )
        hidden = [replace(fact, answer=f"{LEAD_IN} {fact.answer}") for fact in unfitting]
        return 4 * stage.lines(stage.new) + stage.lines(hidden, [stage.training_forms["statement"]])
