"""Stage one teaches the old facts in five forms; stage two is unchanged."""

from dataclasses import dataclass

from factbench import Line, Method, Stage


@dataclass(frozen=True)
class FiveForm(Method):
    def stage_one_lines(self, stage: Stage) -> list[Line]:
        return stage.lines(stage.old, stage.training_forms.values())
