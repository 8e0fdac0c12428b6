"""The second step of a run: all that it asks, and the replies, which are cached by set. No method sees this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from factbench.data.filler import held_out_text
from factbench.hardware.kernels import packed_weights
from factbench.model.language_model import LanguageModel
from factbench.model.pretrained import Pretrained
from factbench.plugins.question_sets import QuestionList
from factbench.records.replies import Reply
from factbench.spec.question_sets import BUILT_IN_SETS, CHAT, EXTRA_FORMS, FORM_SETS, FORMS
from factbench.support.cache import REPLIES_PREFIX, Cache
from factbench.support.errors import UserError
from factbench.support.grouping import grouped
from factbench.support.hashing import digest
from factbench.tasks.facts import World
from factbench.tasks.forms import STATEMENT
from factbench.tasks.questions import Question, judge

from .asker import Asker, Generation, Query
from .chat import ChatTemplate
from .held_out import held_out_loss
from .stopping import DECODING

_CURVE_FORMS = ("statement", "list")
_TOKENS_TO_A_QUESTION = 14
_QUESTIONS_AT_A_TIME = 256

Context = Callable[[Question], str]


@dataclass
class AskedModel:
    """A model that is loaded only if the cache lacks something that is asked of it."""

    key: str  # stands for its weights, configuration, tokenizer and device
    load: Callable[[], LanguageModel]
    is_asked_anew: bool = False  # whatever the cache holds

    @classmethod
    def pretrained(cls, base: Pretrained) -> "AskedModel":
        return cls(digest([base.hashes, base.device.type]), base.load)

    @classmethod
    def trained(cls, lm: LanguageModel, base: Pretrained, anew: bool = False) -> "AskedModel":
        return cls(digest([base.hashes | {"weights": lm.weights_hash()}, base.device.type]), lambda: lm, anew)

    @cached_property
    def lm(self) -> LanguageModel:
        return self.load()


class Evaluator:
    def __init__(self, sets: Sequence[QuestionList], world: World, base: Pretrained, held_out_tokens: int) -> None:
        self.sets, self.world, self._held_out_tokens = {each.name: each for each in sets}, world, held_out_tokens
        self.template = ChatTemplate(base.encoder) if any(each.chat for each in sets) else None
        self.asker = Asker(base.encoder, world.candidates)
        self._chat_asker = Asker(base.encoder, {}, self.template)
        self._asked = dict(self.sets)  # without the questions that `drop_unlikely` leaves out
        self.withheld_prompts = [question.prompt for each in sets if each.is_screened for question in each.questions]
        for each in sets:
            self._check(each, base.context)

    def count(self, when: str) -> int:
        return sum(len(each.questions) for each in self._due(when))

    def tokens_to_read(self, questions: int, runs: int) -> int:
        """Estimates the tokens that asking reads: the questions, and each run's pool searches and held-out text."""
        ranked = [question.facts[0] for each in self.sets.values() if _has_pool(each) for question in each.questions]
        each_run = self.asker.search_tokens(ranked, self.world.scored) + self._held_out_tokens
        return _TOKENS_TO_A_QUESTION * questions + runs * each_run

    def drop_unlikely(self, base: AskedModel, cache: Cache) -> None:
        """Leaves out the questions to whose answer the base model gives less than their set's `least_probability`."""
        for whole in (each for each in self.sets.values() if each.least_probability):
            key = f"probabilities-{digest([base.key, whole.hash])}"
            if (probabilities := cache.recall(key)) is None:
                probabilities = self.asker.answer_probabilities(base.lm, self.asker.encode(whole.questions))
                cache.remember(key, probabilities)
            pairs = zip(whole.questions, probabilities, strict=True)
            likely = [question for question, probability in pairs if probability >= whole.least_probability]
            self._asked[whole.name] = replace(whole, forms=grouped(likely, lambda question: question.form))

    def ask(
        self, model: AskedModel, when: str, cache: Cache, moment: str = "", context: Context = lambda _: ""
    ) -> list[Reply]:
        """The unmarked replies to each set that is due. `moment` names the phase, where `when` is after each."""
        due = self._due(when)
        queries = {each.name: self._asker_of(each).encode(each.questions, context) for each in due}
        keys = {each.name: self._key(model, each, queries[each.name]) for each in due}
        found: dict[str, Any] = {name: None if model.is_asked_anew else cache.recall(key) for name, key in keys.items()}
        missing, done = [each for each in due if found[each.name] is None], 0
        packing = packed_weights(model.lm.model) if missing else nullcontext()
        with packing, cache.reporter.bar("asking", sum(len(each.questions) for each in missing)) as advance:
            for each in missing:
                found[each.name] = []
                for generations in self._generate(model.lm, each, queries[each.name]):
                    found[each.name] += generations
                    advance(done := done + len(generations))
                cache.remember(keys[each.name], found[each.name])
        return [row for each in due for row in _rows(each, moment or when, found[each.name])]

    def held_out_loss(self, model: AskedModel, cache: Cache) -> float:
        key = f"loss-{digest([model.key, held_out_text(), self._held_out_tokens])}"
        if model.is_asked_anew or (loss := cache.recall(key)) is None:
            cache.remember(key, loss := held_out_loss(model.lm, held_out_text(), self._held_out_tokens))
        return loss

    def curve_point(self, lm: LanguageModel) -> dict[str, float]:
        forms = self.sets[FORMS].forms
        return {name: fmean(self.exact(lm, self.asker.encode(forms[name]))) for name in _CURVE_FORMS}

    def exact(self, lm: LanguageModel, queries: Sequence[Query]) -> list[bool]:
        """Marks for a curve or a probe. Their replies are not stored, so each ends one token after its answer."""
        short = [
            replace(each, limit=len(each.answer) + 1) if len(each.question.answers) == 1 else each for each in queries
        ]
        replies = [each.reply for each in self.asker.ask(lm, short, pool=False)]
        return judge([each.question for each in queries], replies, chat=False)

    def hashes(self) -> dict[str, Any]:
        """The part of a run's id that says what is asked, and how."""
        extra = [each.hash for name, each in self.sets.items() if name in (EXTRA_FORMS, CHAT)]
        built_in = [each.hash for name, each in self.sets.items() if name in BUILT_IN_SETS - {EXTRA_FORMS, CHAT}]
        return {
            "built_in_questions": digest(built_in),
            "extra_questions": digest([extra, self.template and self.template.sample]) if extra else None,
            "question_sets": {name: each.hash for name, each in self.sets.items() if name not in BUILT_IN_SETS} or None,
            "decoding": DECODING,
        }

    def _due(self, when: str) -> list[QuestionList]:
        return [each for each in self._asked.values() if when in each.when and each.forms]

    def _asker_of(self, asked: QuestionList) -> Asker:
        return self._chat_asker if asked.chat else self.asker

    def _key(self, model: AskedModel, asked: QuestionList, queries: list[Query]) -> str:
        encoded = self._asker_of(asked).digest(queries, _has_pool(asked))
        return f"{REPLIES_PREFIX}{digest([model.key, asked.hash, DECODING, encoded])}"

    def _generate(self, lm: LanguageModel, asked: QuestionList, queries: list[Query]) -> Iterator[list[Generation]]:
        """The replies in order, a few forms at a time. Small forms share their passes."""
        asker, has_pool = self._asker_of(asked), _has_pool(asked)
        with_margins = len(asked.forms[STATEMENT.name]) if asked.name == FORMS else 0  # it is the first form
        if with_margins:
            yield asker.ask(lm, queries[:with_margins])
        for start in range(with_margins, len(queries), _QUESTIONS_AT_A_TIME):
            yield asker.ask(lm, queries[start : start + _QUESTIONS_AT_A_TIME], pool=has_pool, margins=False)

    def _check(self, asked: QuestionList, context: float) -> None:
        """Refuses, before any training, a prompt that is too long or does not end at a token's edge."""
        queries = self._asker_of(asked).encode(asked.questions)
        longest = max(len(each.prompt.tokens) + each.limit for each in queries)
        if longest > context and asked.name not in BUILT_IN_SETS:
            raise UserError(f"A question of {asked.name} needs {longest} tokens, and this model takes {context}.")


def _has_pool(asked: QuestionList) -> bool:
    return asked.name in FORM_SETS and not asked.chat


def _rows(asked: QuestionList, moment: str, generations: Sequence[Sequence[Any]]) -> Iterator[Reply]:
    has_shared = bool(asked.shared_forbidden)
    for each, (reply, pool, *losses) in zip(asked.questions, generations, strict=True):
        is_statement = (asked.name, each.form) == (FORMS, STATEMENT.name)
        nll, margin = (round(loss, 4) if is_statement and loss is not None else None for loss in losses)
        names = tuple(each.answers), () if has_shared else tuple(each.forbidden)
        yield Reply(
            asked.name, each.form, moment, each.prompt, each.subject, each.relation, *names, reply, pool, nll, margin
        )
