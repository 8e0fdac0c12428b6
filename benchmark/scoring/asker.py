"""Decoding replies, and ranking answers among their candidates. Nothing here knows whether a reply is right."""

import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch

from factbench.forward.decoding import Decoder, LogitCachingDecoder, decode_replies, rows_in_a_pass
from factbench.model.language_model import LanguageModel
from factbench.support.errors import NotFiniteError
from factbench.support.hashing import digest
from factbench.tasks.facts import Fact
from factbench.tasks.forms import Form, Line
from factbench.tasks.questions import Question, asking
from factbench.tokens.chat import ChatTemplate
from factbench.tokens.encoding import Encoder, Tokens
from factbench.tokens.tree import TokenRow

from .pool import Pool, PoolRank, Rival, whole_answer_ranks
from .stopping import (
    CHAT_LEAD_IN_TOKENS,
    CHAT_REPLY_TOKENS,
    LEAD_IN_TOKENS,
    REPLY_TOKENS,
    is_past_a_sentence,
    is_past_two_sentences,
    shortest_reply,
)

BATCH_SIZE = 64
# An exact margin over whole answers may read every candidate, so margins for all facts would take quadratic time.
MAX_FACTS_WITH_MARGINS, SAMPLED_MARGINS = 300, 32
_PREFIXES_TO_A_RANK, _COST_OF_A_PREFIX = 10, 2  # roughly; a prefix attends to a long tree


@dataclass(frozen=True)
class Query:
    """A question as tokens."""

    question: Question
    prompt: TokenRow
    answer: Tokens
    limit: int  # on the tokens of the reply
    shortest: int  # it ends with the first sentence after so many characters, or in chat with the second

    @property
    def fact(self) -> Fact:
        return self.question.facts[0]


class Generation(NamedTuple):
    reply: str
    # Of first tokens or, where candidates share those, of whole answers:
    pool: bool | None = None
    nll: float | None = None
    margin: float | None = None  # over the best other candidate


class Asker:
    """Decodes replies and ranks answers. With a `template`, it asks each question as a user's message."""

    def __init__(
        self, encoder: Encoder, candidates: Mapping[str, Sequence[str]], template: ChatTemplate | None = None
    ) -> None:
        self._encoder, self._template = encoder, template
        self._stops: Collection[int | None] = template.stops if template else {encoder.end}
        self._pools = {relation: Pool(encoder, answers) for relation, answers in candidates.items()}

    def in_form(self, form: Form, facts: Sequence[Fact]) -> list[Query]:
        return self.encode([asking(fact, form.prompt(fact)) for fact in facts])

    def encode(
        self, questions: Sequence[Question], context: Callable[[Question], str] = lambda _: "", least_tokens: int = 0
    ) -> list[Query]:
        least, lead_in = (CHAT_REPLY_TOKENS, CHAT_LEAD_IN_TOKENS) if self._template else (REPLY_TOKENS, LEAD_IN_TOKENS)
        limits = reply_tokens(self._encoder, questions, max(least, least_tokens), lead_in)
        shortest = cache(shortest_reply)  # many questions forbid the same long list
        if self._template:
            prompts = (TokenRow(self._template.tokens(context(each) + each.prompt)) for each in questions)
            return [
                Query(each, prompt, (), limit, shortest(tuple(each.answers)))
                for each, prompt, limit in zip(questions, prompts, limits, strict=True)
            ]
        lines = [Line(context(each) + each.prompt, _names(each)[0], each.subject) for each in questions]
        encoded, queries = self._encoder.encode_lines(lines), []
        for question, line, limit in zip(questions, encoded, limits, strict=True):
            answer = line.lines[0].answer
            prompt, tokens = TokenRow(line.tokens[: answer.start]), line.tokens[answer.start : answer.stop]
            queries.append(Query(question, prompt, tokens, limit, shortest(_names(question))))
        return queries

    def digest(self, queries: Sequence[Query], pool: bool) -> str:
        """A hash of all but the model that decides what `ask` returns."""
        rows = [(each.prompt.tokens, each.answer, each.limit, each.shortest) for each in queries]
        candidates = pool and {relation: each.digest for relation, each in self._pools.items()}
        return digest(
            [rows, candidates, pool and [each.question.answers for each in queries], sorted(map(str, self._stops))]
        )

    def ask(
        self,
        lm: LanguageModel,
        queries: Sequence[Query],
        batch_size: int = BATCH_SIZE,
        *,
        pool: bool = True,
        margins: bool = True,
    ) -> list[Generation]:
        """A reply to each query. Without `margins`, an answer is only found to lead or not, which costs far less."""
        with_margin = self._margin_sample(len(queries)) if margins else ()
        favourites: dict[Pool, Rival] = {}
        size = rows_in_a_pass([each.prompt for each in queries], batch_size)
        # The long searches go side by side, since a pass over one row costs nearly as much as one over many.
        order = sorted(range(len(queries)), key=lambda at: at not in with_margin)
        replies, ranks = dict[int, str](), dict[int, PoolRank]()
        for places in (order[start : start + size] for start in range(0, len(order), size)):
            chunk = [queries[at] for at in places]
            decoder = LogitCachingDecoder(lm) if pool else Decoder(lm)
            texts, logits = self._decode(lm, decoder, chunk)
            replies.update(zip(places, texts, strict=True))
            if pool:
                wanted = [at in with_margin for at in places]
                found = self._ranks(decoder, chunk, logits.log_softmax(-1).cpu(), wanted, favourites)
                ranks.update(zip(places, found, strict=True))
        return [Generation(replies[at].strip(), *ranks.get(at, ())) for at in range(len(queries))]

    def answer_probabilities(self, lm: LanguageModel, queries: Sequence[Query]) -> list[float]:
        """How likely each question's first answer is, as the start of the reply."""
        probabilities = [1.0] * len(queries)
        steps = [(at, length) for at, query in enumerate(queries) for length in range(len(query.answer))]
        for chunk in (steps[start : start + BATCH_SIZE] for start in range(0, len(steps), BATCH_SIZE)):
            rows = [queries[at].prompt.extended(*queries[at].answer[:length]) for at, length in chunk]
            for (at, length), each in zip(chunk, Decoder(lm).next_logits(rows).softmax(-1).cpu(), strict=True):
                probabilities[at] *= float(each[queries[at].answer[length]])
        return probabilities

    def search_tokens(self, ranked: Sequence[Fact], scored: Sequence[Fact]) -> int:
        """What the pool's searches cost if the facts are not learned, in tokens of a plain pass."""

        def searched(facts: Iterable[Fact]) -> list[Pool]:
            return [pool for fact in facts if not (pool := self._pools[fact.relation.name]).first_tokens_differ]

        margins = sum(pool.prefixes for pool in searched(scored[at] for at in self._margin_sample(len(scored))))
        return _COST_OF_A_PREFIX * (margins + _PREFIXES_TO_A_RANK * len(searched(ranked)))

    def _margin_sample(self, facts: int) -> Collection[int]:
        """The places of the facts whose margin is measured. A stride could meet only one of several relations."""
        if facts <= MAX_FACTS_WITH_MARGINS or all(pool.first_tokens_differ for pool in self._pools.values()):
            return range(facts)
        return set(random.Random(0).sample(range(facts), SAMPLED_MARGINS))

    def _decode(self, lm: LanguageModel, decoder: Decoder, queries: Sequence[Query]) -> tuple[list[str], torch.Tensor]:
        def is_done(index: int, tokens: Tokens) -> bool:
            limit, shortest = queries[index].limit, queries[index].shortest
            if len(tokens) >= limit:
                return True
            return (is_past_two_sentences if self._template else is_past_a_sentence)(
                self._encoder.decode(tokens), shortest
            )

        replies, logits = decode_replies(lm, [each.prompt for each in queries], self._stops, is_done, decoder)
        if not logits.sum(-1).isfinite().all():
            raise NotFiniteError("The model's output is not finite, so there is no result. Lower rate_factor.")
        return replies, logits

    def _ranks(
        self,
        decoder: Decoder,
        queries: Sequence[Query],
        log_probs: torch.Tensor,
        with_margin: Sequence[bool],
        favourites: dict[Pool, Rival],
    ) -> list[PoolRank]:
        ranks, searches = {}, {}
        for index, query in enumerate(queries):
            pool = self._pools[query.fact.relation.name]
            if pool.first_tokens_differ:
                ranks[index] = pool.first_token_rank(query.fact, log_probs[index], with_margin[index])
            else:
                searches[index] = pool.search(query.fact, with_margin[index], favourites)
        prompts = [queries[index].prompt for index in searches]
        ranks.update(zip(searches, whole_answer_ranks(decoder, prompts, list(searches.values())), strict=True))
        return [ranks[index] for index in range(len(queries))]


def reply_tokens(
    encoder: Encoder, questions: Sequence[Question], least: int = REPLY_TOKENS, lead_in: int = LEAD_IN_TOKENS
) -> list[int]:
    """How many tokens each reply may have."""
    groups = {id(group): group for each in questions for group in (each.answers, each.forbidden)}  # many share one
    names = list(dict.fromkeys(name for group in groups.values() for name in group))
    lengths = dict(zip(names, map(len, encoder.encode(names, continuing=True)), strict=True))
    longest = {key: max(map(lengths.__getitem__, group), default=0) for key, group in groups.items()}
    needed = (max(longest[id(each.answers)], longest[id(each.forbidden)]) for each in questions)
    return [max(least, each + lead_in) for each in needed]


def _names(question: Question) -> tuple[str, ...]:
    return *question.answers, *question.forbidden
