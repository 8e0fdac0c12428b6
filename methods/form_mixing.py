"""A few facts that are never tested are taught in five forms, and the rest in one."""

from dataclasses import dataclass

from factbench import Form, Line, Method, Stage, UserError


@dataclass(frozen=True)
class FormMixing(Method):
    revision = 1

    fraction: float = 0.05  # the share of the new facts that come in five forms

    def forms(self, stage: Stage) -> list[Form]:
        return list(stage.training_forms.values())

    def check(self, stage: Stage) -> None:
        most = len(stage.spare) / len(stage.new)
        if not 0 < self.fraction <= most:
            raise UserError(f"Only spare facts are mixed, so fraction must be above 0 and at most {most:g} here.")

    def stage_two_lines(self, stage: Stage) -> list[Line]:
        count = max(1, round(self.fraction * len(stage.new)))
        mixed = dict.fromkeys(stage.rng.sample(stage.spare, count))
        plain = [fact for fact in stage.new if fact not in mixed]
        forms = self.forms(stage)
        # Every fact has as many lines as any other: one in each form, or that many statements.
        return stage.lines(mixed, forms) + stage.lines(plain) * len(forms)
