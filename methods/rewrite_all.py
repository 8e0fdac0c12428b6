"""Every new fact comes in the five training forms. This rewords the scored facts, so its track is open."""

from dataclasses import dataclass

from factbench import Line, Method, Stage


@dataclass(frozen=True)
class RewriteAll(Method):
    revision = 1
    needs_facts = True

    def stage_two_lines(self, stage: Stage) -> list[Line]:
        return stage.lines(stage.new, stage.training_forms.values())
