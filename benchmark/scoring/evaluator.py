"""The second step of a run: all that it asks, and the replies, which are cached. No method sees this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from factbench.data.filler import held_out_chats, held_out_text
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
from factbench.tasks.common_knowledge import KEPT_SETS, OTHER_KINDS, REQUESTS
from factbench.tasks.facts import World
from factbench.tasks.forms import STATEMENT
from factbench.tasks.matching import starts_right
from factbench.tasks.questions import BASE, Question
from factbench.tasks.restraint import RESTRAINT_SETS
from factbench.tokens.chat import ChatTemplate

from .asker import Asker, Generation, Query
from .held_out import conversation_loss, held_out_loss
from .stopping import CHAT_DECODING, DECODING, QUOTING_TOKENS

_TOKENS_TO_A_QUESTION, _TOKENS_TO_A_MESSAGE = 14, 32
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
    def __init__(
        self,
        sets: Sequence[QuestionList],
        world: World,
        base: Pretrained,
        held_out_tokens: int,
        ranks_pool: bool = True,
    ) -> None:
        """Without `ranks_pool`, only the statement's answer is ranked among the candidates."""
        self._ranks_pool, self.has_base = ranks_pool and not world.is_chat, True
        self._ranks_statement = world.has_plain_forms
        self.sets, self.world, self._held_out_tokens = {each.name: each for each in sets}, world, held_out_tokens
        self.template = ChatTemplate(base.encoder) if any(each.chat for each in sets) else None
        self.asker, self._chat_asker = Asker(base.encoder, world.candidates), Asker(base.encoder, {}, self.template)
        self._asked = dict(self.sets)  # without the questions that `_drop_unlikely` leaves out
        # Not the half of `kept` that is in the taught wording, which a method meets if it rehearses what a model knows.
        withheld = (each for each in sets if each.name in (*RESTRAINT_SETS, OTHER_KINDS, REQUESTS))
        self.withheld_prompts = [question.prompt for each in withheld for question in each.questions]
        for each in sets:
            self._check(each, base.context)

    def without_base(self) -> "Evaluator":
        """A copy that asks the base model nothing, and leaves out the sets that mean nothing without it."""

        def needs_base(asked: QuestionList) -> bool:
            return asked.is_screened or (BASE in asked.when and (asked.name in BUILT_IN_SETS or len(asked.when) == 1))

        narrowed, own = copy(self), (each for each in self.sets.values() if not needs_base(each))
        narrowed.sets = {each.name: replace(each, when=[at for at in each.when if at != BASE]) for each in own}
        narrowed._asked, narrowed.has_base = dict(narrowed.sets), False
        return narrowed

    def count(self, when: str) -> int:
        return sum(len(each.questions) for each in self._due(when))

    def tokens_to_read(self, questions: int, runs: int) -> int:
        """Estimates the tokens that asking reads: the questions, and each run's pool searches and held-out text."""
        ranked = [
            question.facts[0] for each in self.sets.values() if self._has_pool(each) for question in each.questions
        ]
        each_run = self._held_out_tokens + self._ranks_statement * self.asker.search_tokens(ranked, self.world.scored)
        return (_TOKENS_TO_A_QUESTION if self._ranks_statement else _TOKENS_TO_A_MESSAGE) * questions + runs * each_run

    def ask_base(self, base: Pretrained, cache: Cache) -> tuple[float, list[Reply]]:
        """The base model's held-out loss and replies. They decide which questions of `kept` are asked afterwards."""
        model = AskedModel.pretrained(base)
        self._drop_unlikely(model, cache)
        return self.held_out_loss(model, cache), self.ask(model, BASE, cache)

    def _drop_unlikely(self, base: AskedModel, cache: Cache) -> None:
        """Leaves out the questions to whose answer the base model gives less than their set's `least_probability`."""
        for whole in (each for each in self.sets.values() if each.least_probability):
            key = f"probabilities-{digest([base.key, whole.hash])}"
            if (probabilities := cache.recall(key)) is None:
                plain = [replace(each, prompt=each.completion or each.prompt) for each in whole.questions]
                probabilities = self.asker.answer_probabilities(base.lm, self.asker.encode(plain))
                cache.remember(key, probabilities)
            pairs = zip(whole.questions, probabilities, strict=True)
            likely = [question for question, probability in pairs if probability >= whole.least_probability]
            self._asked[whole.name] = replace(whole, forms=grouped(likely, lambda question: question.form))

    def ask(
        self, model: AskedModel, when: str, cache: Cache, moment: str = "", context: Context = lambda _: ""
    ) -> list[Reply]:
        """The unmarked replies to each set that is due. `moment` names the phase, where `when` is after each."""
        batches = [(group, self._encode(group, context)) for group in self._groups(when)]
        keys = [self._key(model, *batch) for batch in batches]
        found = {key: None if model.is_asked_anew else cache.recall(key) for key in keys}
        missing, done = {key: batch for key, batch in zip(keys, batches, strict=True) if found[key] is None}, 0
        packing = packed_weights(model.lm.model) if missing else nullcontext()
        with packing, cache.reporter.bar("asking", sum(len(queries) for _, queries in missing.values())) as advance:
            for key, (group, queries) in missing.items():
                generations: list[Generation] = []
                for some in self._generate(model.lm, group[0], queries):
                    generations += some
                    advance(done := done + len(some))
                cache.remember(key, generations)
                found[key] = generations
        rows: dict[str, list[Reply]] = {}
        for key, (group, _) in zip(keys, batches, strict=True):
            in_order = iter(found[key] or ())
            rows |= {
                each.name: list(_rows(each, moment or when, islice(in_order, len(each.questions)))) for each in group
            }
        return [row for each in self._due(when) for row in rows[each.name]]

    def held_out_loss(self, model: AskedModel, cache: Cache) -> float:
        """For a chat model it is the mean of that on plain text and that on conversations."""
        key = f"loss-{digest([model.key, held_out_text(), self._held_out_tokens, self._chat_digest])}"
        if model.is_asked_anew or (loss := cache.recall(key)) is None:
            loss = held_out_loss(model.lm, held_out_text(), self._held_out_tokens)
            if self.template and self.world.is_chat:
                loss = (loss + conversation_loss(model.lm, self.template, held_out_chats(), self._held_out_tokens)) / 2
            cache.remember(key, loss)
        return loss

    def exact(self, lm: LanguageModel, queries: Sequence[Query]) -> list[bool]:
        """Marks for a curve or a probe. Their replies are not stored, so each ends one token after its answer."""
        short = [
            replace(each, limit=len(each.answer) + 1) if len(each.question.answers) == 1 else each for each in queries
        ]
        pairs = zip(self.asker.ask(lm, short, pool=False), (each.question for each in queries), strict=True)
        return [starts_right(said.reply, question.answers, question.forbidden) for said, question in pairs]

    def hashes(self) -> dict[str, Any]:
        """The part of a run's id that says what is asked, and how."""
        extra = [each.hash for name, each in self.sets.items() if name in (EXTRA_FORMS, CHAT)]
        built_in = [each.hash for name, each in self.sets.items() if name in BUILT_IN_SETS - {EXTRA_FORMS, CHAT}]
        return {
            "built_in_questions": digest(built_in),
            "extra_questions": digest([extra, self.template and self.template.digest]) if extra else None,
            "chat": self._chat_digest,
            "question_sets": {name: each.hash for name, each in self.sets.items() if name not in BUILT_IN_SETS} or None,
            "decoding": DECODING,
        }

    @cached_property
    def _chat_digest(self) -> str | None:
        return (
            digest([self.template.digest, CHAT_DECODING, repr(held_out_chats())])
            if self.template and self.world.is_chat
            else None
        )

    def _due(self, when: str) -> list[QuestionList]:
        return [each for each in self._asked.values() if when in each.when and each.forms]

    def asker_of(self, asked: QuestionList) -> Asker:
        return self._chat_asker if asked.chat else self.asker

    def _groups(self, when: str) -> list[list[QuestionList]]:
        """The sets that are asked and cached together. Those that every run has share their passes."""

        def name(asked: QuestionList) -> str:
            is_apart = (
                asked.name in (*[FORMS] * self._ranks_statement, EXTRA_FORMS, CHAT)
                or self._has_pool(asked)
                or asked.chat != self.world.is_chat
            )
            return asked.name if is_apart or asked.name not in BUILT_IN_SETS else ""

        return list(grouped(self._due(when), name).values())

    def _encode(self, group: list[QuestionList], context: Context) -> list[Query]:
        return [query for each in group for query in self.queries(each, each.questions, context)]

    def queries(
        self, asked: QuestionList, questions: Sequence[Question], context: Context = lambda _: ""
    ) -> list[Query]:
        may_quote = self.world.passages and not self.world.has_plain_forms and asked.name not in (*KEPT_SETS, REQUESTS)
        return self.asker_of(asked).encode(questions, context, QUOTING_TOKENS if may_quote else 0)

    def _key(self, model: AskedModel, group: list[QuestionList], queries: list[Query]) -> str:
        has_pool = self._has_pool(group[0])
        encoded = self.asker_of(group[0]).digest(queries, has_pool or group[0].name == FORMS), self._chat_digest
        return f"{REPLIES_PREFIX}{digest([model.key, [each.hash for each in group], DECODING, encoded, has_pool])}"

    def _generate(self, lm: LanguageModel, asked: QuestionList, queries: list[Query]) -> Iterator[list[Generation]]:
        """The replies in order, a few forms at a time. Small forms share their passes."""
        asker, has_pool = self.asker_of(asked), self._has_pool(asked)
        with_margins = (
            len(asked.forms[STATEMENT.name]) if asked.name == FORMS and self._ranks_statement else 0
        )  # it is the first form
        if with_margins:
            yield asker.ask(lm, queries[:with_margins])
        said: dict[object, Generation] = {}  # a question about a document is in two sets, and is decoded once
        for start in range(with_margins, len(queries), _QUESTIONS_AT_A_TIME):
            some = queries[start : start + _QUESTIONS_AT_A_TIME]
            keys = [id(each) if has_pool else (each.prompt, each.limit, each.shortest) for each in some]
            new = {key: each for key, each in zip(keys, some, strict=True) if key not in said}
            said |= dict(zip(new, asker.ask(lm, list(new.values()), pool=has_pool, margins=False), strict=True))
            yield [said[key] for key in keys]

    def _check(self, asked: QuestionList, context: float) -> None:
        """Refuses, before any training, a prompt that is too long or does not end at a token's edge."""
        longest = max(len(each.prompt.tokens) + each.limit for each in self.queries(asked, asked.questions))
        if longest > context and asked.name not in BUILT_IN_SETS:
            raise UserError(f"A question of {asked.name} needs {longest} tokens, and this model takes {context}.")

    def _has_pool(self, asked: QuestionList) -> bool:
        return self._ranks_pool and asked.name in FORM_SETS and not asked.chat


def _rows(asked: QuestionList, moment: str, generations: Iterable[Sequence[Any]]) -> Iterator[Reply]:
    has_shared = bool(asked.shared_forbidden)
    for each, (reply, pool, *losses) in zip(asked.questions, generations, strict=True):
        is_statement = (asked.name, each.form) == (FORMS, STATEMENT.name)
        nll, margin = (round(loss, 4) if is_statement and loss is not None else None for loss in losses)
        names = tuple(each.answers), () if has_shared else tuple(each.forbidden)
        yield Reply(
            asked.name, each.form, moment, each.prompt, each.subject, each.relation, *names, reply, pool, nll, margin
        )
