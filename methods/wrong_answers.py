"""Control: stage one is in the key-value form, every subject with another subject's answer."""

from dataclasses import dataclass, replace

from factbench import Fact, Line, Method, Stage


@dataclass(frozen=True)
class WrongAnswers(Method):
    revision = 1

    def stage_one_lines(self, stage: Stage) -> list[Line]:
        by_relation: dict[str, list[Fact]] = {}
        for fact in stage.rng.sample(stage.old, len(stage.old)):
            by_relation.setdefault(fact.relation.name, []).append(fact)
        wrong = []
        for facts in by_relation.values():
            for index, fact in enumerate(facts):
                # The next answer along that differs, since a task's answers may repeat.
                others = (facts[(index + step) % len(facts)].answer for step in range(1, len(facts)))
                answer = next((other for other in others if other != fact.answer), fact.answer[::-1].title())
                wrong.append(replace(fact, answer=answer))
        return stage.lines(wrong, [stage.training_forms["key_value"]])
