"""Control: stage one teaches the old subjects' currencies, with three key-value lines to two statements."""

from dataclasses import dataclass

from factbench import Fact, Line, Method, Relation, Stage

CURRENCY = Relation("currency", "currency", "official currency", "money")
SYLLABLES = "ba den flo gil kro li mar no pe qua ru shi ta vo zen".split()


@dataclass(frozen=True)
class OtherRelation(Method):
    revision = 1

    def stage_one_lines(self, stage: Stage) -> list[Line]:
        subjects, forms = dict.fromkeys(fact.subject for fact in stage.old), stage.training_forms
        facts = [Fact(subject, CURRENCY, "".join(stage.rng.sample(SYLLABLES, 3))) for subject in subjects]
        return stage.lines(facts, 3 * [forms["key_value"]] + 2 * [forms["statement"]])
