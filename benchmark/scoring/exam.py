"""All that a run asks. No method sees it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import compress
from statistics import fmean

from factbench.data.filler import held_out_text
from factbench.model.kernels import packed_weights
from factbench.model.language_model import LanguageModel
from factbench.model.pretrained import Pretrained
from factbench.plugins.question_sets import Sheet
from factbench.support.errors import UserError
from factbench.support.grouping import grouped
from factbench.support.hashing import digest
from factbench.tasks.facts import World
from factbench.tasks.forms import STATEMENT
from factbench.tasks.questions import BASE, Question
from factbench.versions.version import BANKS, EXTRA_FORMS, FORMS, UNSEEN_FORMS, Version

from .chat import ChatTemplate
from .held_out import held_out_loss
from .scorer import Outcome, Scorer
from .transcripts import Said, for_each_fact, transcribe

_CURVE_FORMS = ("statement", "list")
_TOKENS_TO_A_QUESTION = 10

Known = dict[str, list[bool]]  # by question set


class Exam:
    def __init__(
        self, version: Version, sheets: Sequence[Sheet], world: World, base: Pretrained, held_out_tokens: int
    ) -> None:
        self.version, self.world, self._held_out_tokens = version, world, held_out_tokens
        self.sheets = {sheet.name: sheet for sheet in sheets}
        self.template = ChatTemplate(base.encoder) if any(sheet.chat for sheet in sheets) else None
        self.scorer = Scorer(base.encoder, world.candidates)
        self._chat_scorer = Scorer(base.encoder, {}, self.template)
        self.transcripts = {sheet.name: transcribe(sheet, world.scored) for sheet in sheets}
        self._screened = [sheet for sheet in sheets if sheet.base_knows is not None]  # with all their questions
        self.withheld_prompts = [each.prompt for sheet in self._screened for each in sheet.questions]
        for sheet in sheets:
            self._check(sheet, base.context)

    def count(self, when: str) -> int:
        return sum(len(sheet.questions) for sheet in self._due(when))

    def tokens_to_read(self, questions: int, runs: int) -> int:
        """Roughly, for so many questions, and each run's searches of the pool and held-out loss."""
        banks = (self.sheets[name] for name in (FORMS, UNSEEN_FORMS, EXTRA_FORMS) if name in self.sheets)
        ranked = [each.facts[0] for sheet in banks for asked in sheet.forms.values() for each in asked]
        each_run = self.scorer.search_tokens(ranked, self.world.scored) + self._held_out_tokens
        return _TOKENS_TO_A_QUESTION * questions + runs * each_run

    def ask(
        self,
        lm: LanguageModel,
        when: str,
        context: Callable[[Question], str] = lambda _: "",
        advance: Callable[[int], None] = lambda _: None,
    ) -> Said:
        """The outcomes of each set that is due, by form. `advance` takes how many questions are done."""
        said: dict[str, dict[str, list[Outcome]]] = {}
        done = 0
        with packed_weights(lm.model) if self.count(when) else nullcontext():
            for sheet in self._due(when):
                scorer, said[sheet.name] = self._scorer(sheet), {}
                pool = sheet.name in BANKS and not sheet.chat
                for form, questions in sheet.forms.items():
                    queries = scorer.encode(questions, context, self._lead_in_tokens(sheet))
                    said[sheet.name][form] = scorer.ask(lm, queries, pool=pool, margins=form == STATEMENT.name)
                    done += len(questions)
                    advance(done)
        return said

    def screen(self, base: LanguageModel) -> Known:
        """Which questions the base model knows, of the sets that ask only those."""
        return {
            sheet.name: self.scorer.knows(base, self.scorer.encode(sheet.questions), sheet.base_knows or 0.0)
            for sheet in self._screened
        }

    def leave_out_unknown(self, known: Known) -> None:
        for whole in self._screened:
            asked = list(compress(whole.questions, known[whole.name]))
            sheet = self.sheets[whole.name] = replace(whole, forms=grouped(asked, lambda each: each.form))
            how_asked = {"left_out": len(whole.questions) - len(asked), "lead_in_tokens": self._lead_in_tokens(sheet)}
            self.transcripts[whole.name] = transcribe(sheet, self.world.scored).model_copy(update=how_asked)

    def curve_point(self, lm: LanguageModel) -> dict[str, float]:
        forms = self.sheets[FORMS].forms
        return {name: fmean(self.scorer.marks(lm, self.scorer.encode(forms[name]))) for name in _CURVE_FORMS}

    def held_out_loss(self, lm: LanguageModel) -> float:
        return held_out_loss(lm, held_out_text(), self._held_out_tokens)

    def base_hash(self) -> str:
        """Of all that is put to the base model."""
        sheets = [*self._due(BASE), *self._screened]
        asked = [(sheet.name, sheet.base_knows, transcribe(sheet, ()).questions_hash()) for sheet in sheets]
        return digest([asked, self.template and self.template.sample, held_out_text(), self._held_out_tokens])

    def hashes(self) -> dict[str, object]:
        """For a run's id, to which the version's own sets add nothing."""
        forms = self.sheets[EXTRA_FORMS].forms if EXTRA_FORMS in self.sheets else {}
        prompts = {
            form: for_each_fact(self.world.scored, questions, [each.prompt for each in questions])
            for form, questions in forms.items()
        }
        sample = self.template and self.template.sample
        own = [name for name in self.sheets if name not in self.version.set_names]
        return {
            "extra_questions": digest([prompts, sample]) if prompts or sample else None,
            "question_sets": {name: self.transcripts[name].questions_hash() for name in own} or None,
        }

    def _due(self, when: str) -> list[Sheet]:
        return [sheet for sheet in self.sheets.values() if when in sheet.when]

    def _scorer(self, sheet: Sheet) -> Scorer:
        return self._chat_scorer if sheet.chat else self.scorer

    def _lead_in_tokens(self, sheet: Sheet) -> int:
        return self.version.lead_in_tokens if sheet.name in self.version.restraint_sets else 0

    def _check(self, sheet: Sheet, context: float) -> None:
        """Encoding refuses a prompt that does not end at a token's edge, and that should not wait for the training."""
        for questions in sheet.forms.values():
            longest = max(len(each.prompt.tokens) + each.limit for each in self._scorer(sheet).encode(questions))
            if longest > context and sheet.name not in self.version.set_names:
                raise UserError(f"A question of {sheet.name} needs {longest} tokens, and this model takes {context}.")
