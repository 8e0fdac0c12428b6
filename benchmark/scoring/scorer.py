"""The one scorer: from the questions of a form to a model's replies and their marks."""

import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from factbench.model.encoding import Encoder, Tokens
from factbench.model.language_model import LanguageModel
from factbench.model.reader import Reader, RecallingReader, greedy_replies
from factbench.model.tree import TokenRow
from factbench.support.errors import UserError
from factbench.tasks import chat
from factbench.tasks.facts import Fact
from factbench.tasks.forms import Form, Line
from factbench.tasks.matching import MAX_PARTIAL_TOKENS, hangs_on_a_character, is_settled
from factbench.tasks.questions import Question, asking, judge

from .chat import ChatTemplate
from .pool import Pool, Rival, Standing, whole_answer_standings

REPLY_TOKENS = 6
BATCH_SIZE = 64
CHAT_BATCH_SIZE = 32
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
    goes_on: bool = False  # to the limit, since more than its start is read

    @property
    def fact(self) -> Fact:
        return self.question.facts[0]


class Outcome(NamedTuple):
    reply: str
    exact: bool
    pool: bool | None = None
    # Of first tokens or, where candidates share those, of whole answers:
    nll: float = 0.0
    margin: float | None = None  # over the best other candidate


class Scorer:
    """With a `template`, it asks as a user's message, and finds the answer anywhere in the reply."""

    def __init__(
        self, encoder: Encoder, candidates: Mapping[str, Sequence[str]], template: ChatTemplate | None = None
    ) -> None:
        self._encoder, self._template = encoder, template
        self._pools = {relation: Pool(encoder, answers) for relation, answers in candidates.items()}

    def in_form(self, form: Form, facts: Sequence[Fact]) -> list[Query]:
        return self.encode([asking(fact, form.prompt(fact)) for fact in facts])

    def encode(
        self, questions: Sequence[Question], context: Callable[[Question], str] = lambda _: "", lead_in_tokens: int = 0
    ) -> list[Query]:
        lines = [Line(context(each) + each.prompt, _names(each)[0], each.subject) for each in questions]
        if self._template:
            longest = max(map(len, self._encoder.encode([line.answer for line in lines], continuing=True)))
            prompts, limit = (
                [TokenRow(self._template.tokens(line.prompt)) for line in lines],
                max(chat.REPLY_TOKENS, 2 * longest),
            )
            return [
                Query(each, prompt, (), limit, goes_on=True) for each, prompt in zip(questions, prompts, strict=True)
            ]
        passages, queries = self._encoder.encode_lines(lines), []
        for question, passage, limit in zip(questions, passages, reply_tokens(self._encoder, questions), strict=True):
            answer = passage.lines[0].answer
            prompt = TokenRow(passage.tokens[: answer.start])
            tokens = passage.tokens[answer.start : answer.stop]
            queries.append(Query(question, prompt, tokens, limit + lead_in_tokens, goes_on=lead_in_tokens > 0))
        return queries

    def ask(
        self,
        lm: LanguageModel,
        queries: Sequence[Query],
        batch_size: int = BATCH_SIZE,
        *,
        pool: bool = True,
        margins: bool = True,
        readable: bool = True,
    ) -> list[Outcome]:
        """Without `margins`, whole answers are only told to be ahead or behind, which costs far less."""
        with_margin = self._margin_sample(len(queries)) if margins else ()
        favourites: dict[Pool, Rival] = {}
        size = min(batch_size, CHAT_BATCH_SIZE) if self._template else batch_size
        # The long searches go side by side, since a pass over one row costs nearly as much as one over many.
        order = sorted(range(len(queries)), key=lambda at: at not in with_margin)
        replies, standings = [""] * len(queries), dict[int, Standing]()
        for places in (order[start : start + size] for start in range(0, len(order), size)):
            chunk = [queries[at] for at in places]
            reader = RecallingReader(lm) if pool else Reader(lm)
            said, logits = self._reply(lm, reader, chunk, readable)
            for at, reply in zip(places, said, strict=True):
                replies[at] = reply.strip()
            if pool:
                wanted = [at in with_margin for at in places]
                found = self._standings(reader, chunk, logits.log_softmax(-1).cpu(), wanted, favourites)
                standings.update(zip(places, found, strict=True))
        marks = judge([each.question for each in queries], replies, chat=bool(self._template))
        return [Outcome(replies[at], marks[at], *standings.get(at, ())) for at in range(len(queries))]

    def marks(self, lm: LanguageModel, queries: Sequence[Query]) -> list[bool]:
        """`exact` alone, for which a reply can stop sooner."""
        return [outcome.exact for outcome in self.ask(lm, queries, pool=False, readable=False)]

    def knows(self, lm: LanguageModel, queries: Sequence[Query], least_probability: float) -> list[bool]:
        """Whether each reply is right, and the question's first answer at least that likely."""
        known = self.marks(lm, queries)
        right = [at for at, is_right in enumerate(known) if is_right and least_probability]
        for places in (right[start : start + BATCH_SIZE] for start in range(0, len(right), BATCH_SIZE)):
            steps = [(at, length) for at in places for length in range(len(queries[at].answer))]
            rows = [queries[at].prompt.extended(*queries[at].answer[:length]) for at, length in steps]
            probabilities = dict.fromkeys(places, 1.0)
            for (at, length), each in zip(steps, Reader(lm).next_logits(rows).softmax(-1), strict=True):
                probabilities[at] *= float(each[queries[at].answer[length]])
            for at, probability in probabilities.items():
                known[at] = probability >= least_probability
        return known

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

    def _reply(
        self, lm: LanguageModel, reader: Reader, queries: Sequence[Query], readable: bool
    ) -> tuple[list[str], torch.Tensor]:
        def is_done(index: int, tokens: Tokens) -> bool:
            limit = queries[index].limit
            if queries[index].goes_on:
                return len(tokens) >= limit
            reply, names = self._encoder.decode(tokens), _names(queries[index].question)
            if hangs_on_a_character(reply, names):
                limit += MAX_PARTIAL_TOKENS
            return len(tokens) >= limit or all(is_settled(reply, name, readable) for name in names)

        stops = self._template.stops if self._template else {self._encoder.end}
        replies, logits = greedy_replies(lm, [each.prompt for each in queries], stops, is_done, reader)
        if not logits.sum(-1).isfinite().all():
            raise UserError("The model's output is not finite, so there is no result. Lower the learning rate.")
        return replies, logits

    def _standings(
        self,
        reader: Reader,
        queries: Sequence[Query],
        log_probs: torch.Tensor,
        with_margin: Sequence[bool],
        favourites: dict[Pool, Rival],
    ) -> list[Standing]:
        standings, searches = {}, {}
        for index, query in enumerate(queries):
            pool = self._pools[query.fact.relation.name]
            if pool.first_tokens_differ:
                standings[index] = pool.first_token_standing(query.fact, log_probs[index], with_margin[index])
            else:
                searches[index] = pool.search(query.fact, with_margin[index], favourites)
        prompts = [queries[index].prompt for index in searches]
        standings.update(zip(searches, whole_answer_standings(reader, prompts, list(searches.values())), strict=True))
        return [standings[index] for index in range(len(queries))]


def reply_tokens(encoder: Encoder, questions: Sequence[Question]) -> list[int]:
    """How long each reply may be. One token past the answer shows whether a word boundary follows."""
    groups = {id(group): group for each in questions for group in (each.answers, each.forbidden)}  # many share one
    names = list(dict.fromkeys(name for group in groups.values() for name in group))
    lengths = dict(zip(names, map(len, encoder.encode(names, continuing=True)), strict=True))
    longest = {key: max(map(lengths.__getitem__, group), default=0) for key, group in groups.items()}
    return [max(REPLY_TOKENS, longest[id(each.answers)] + 1, longest[id(each.forbidden)] + 1) for each in questions]


def _names(question: Question) -> tuple[str, ...]:
    return *question.answers, *question.forbidden
