"""First teaches other facts in five forms, and then the new facts in one."""

from dataclasses import dataclass

from factbench import Line, Method, Stage


@dataclass(frozen=True)
class FiveForm(Method):
    revision = 1

    def stage_one_lines(self, stage: Stage) -> list[Line]:
        return stage.lines(stage.old, stage.training_forms.values())
