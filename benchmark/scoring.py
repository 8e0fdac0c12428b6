"""The test: asking for facts in a form, and the loss on held-out text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from factbench.tasks.facts import Fact
from factbench.tasks.forms import Form, Line
from factbench.tasks.matching import is_exact, is_settled

from .corpus import make_batch
from .encoding import Encoder, Passage, Tokens
from .errors import UserError
from .language_model import LanguageModel
from .passes import predict
from .reader import Reader
from .tree import Row

REPLY_TOKENS = 6
HELD_OUT_WINDOW = 128
BATCH_SIZE = 64


@dataclass(frozen=True)
class Question:
    prompt: Row
    fact: Fact
    answer: Tokens


@dataclass(frozen=True)
class Outcome:
    reply: str
    exact: bool
    pool: bool
    nll: float  # of the answer's first token
    margin: float  # of that token over the best other candidate's


class Scorer:
    def __init__(self, encoder: Encoder, candidates: Mapping[str, Sequence[str]]) -> None:
        self._encoder = encoder
        self._first_tokens = {}
        for relation, answers in candidates.items():
            firsts = [tokens[0] for tokens in encoder.encode(answers, continuing=True)]
            if len(set(firsts)) < len(firsts):
                raise UserError(f"`pool` needs a different first token for each candidate of '{relation}'.")
            self._first_tokens[relation] = torch.tensor(firsts)

    def questions(
        self, form: Form, facts: Sequence[Fact], context: Callable[[Fact], str] = lambda fact: ""
    ) -> list[Question]:
        lines = [Line(context(fact) + form.prompt(fact), fact.answer, fact.subject) for fact in facts]
        questions = []
        for fact, passage in zip(facts, self._encoder.encode_lines(lines), strict=True):
            answer = passage.lines[0].answer
            prompt = Row(passage.tokens[: answer.start])
            questions.append(Question(prompt, fact, passage.tokens[answer.start : answer.stop]))
        return questions

    def ask(self, lm: LanguageModel, questions: Sequence[Question], batch_size: int = BATCH_SIZE) -> list[Outcome]:
        outcomes = []
        for start in range(0, len(questions), batch_size):
            outcomes += self._ask_together(Reader(lm), questions[start : start + batch_size])
        return outcomes

    def _ask_together(self, reader: Reader, questions: Sequence[Question]) -> list[Outcome]:
        logits = reader.next_logits([question.prompt for question in questions])
        log_probs = logits.log_softmax(-1).cpu()
        if log_probs[:, 0].isnan().any():
            raise UserError("The model's output is not finite, so there is no result. Lower the learning rate.")
        replies = self._decode(reader, questions, _greedy(logits))
        outcomes = []
        for question, reply, row in zip(questions, replies, log_probs, strict=True):
            firsts = self._first_tokens[question.fact.relation.name]
            right = row[question.answer[0]]
            margin = float(right - row[firsts[firsts != question.answer[0]]].max())
            outcomes.append(Outcome(reply, is_exact(reply, question.fact.answer), margin > 0, -float(right), margin))
        return outcomes

    def _decode(self, reader: Reader, questions: Sequence[Question], tokens: list[int]) -> list[str]:
        """Greedy decoding by hand, which no checkpoint's generation settings can reach."""
        generated: list[Tokens] = [()] * len(questions)
        replies = [""] * len(questions)
        live = list(range(len(questions)))
        while True:
            unsettled = []
            for index, token in zip(live, tokens, strict=True):
                if token == self._encoder.end:
                    continue
                question = questions[index]
                generated[index] += (token,)
                replies[index] = self._encoder.decode(generated[index])
                # One token past the answer shows whether a word boundary follows.
                has_room = len(generated[index]) < max(REPLY_TOKENS, len(question.answer) + 1)
                if has_room and not is_settled(replies[index], question.fact.answer):
                    unsettled.append(index)
            if not (live := unsettled):
                return [reply.strip() for reply in replies]
            tokens = _greedy(reader.next_logits([questions[i].prompt.extended(*generated[i]) for i in live]))


def _greedy(logits: torch.Tensor) -> list[int]:
    return logits.argmax(-1).tolist()


@torch.no_grad()
def held_out_loss(lm: LanguageModel, text: str, limit: int) -> float:
    """The mean loss, in nats, over the text's first `limit` tokens, read in separate windows."""
    start = lm.encoder.start
    tokens = lm.encoder.encode([text])[0][len(start) :][:limit]
    windows = [Passage(start + tokens[at : at + HELD_OUT_WINDOW]) for at in range(0, len(tokens) - 1, HELD_OUT_WINDOW)]
    losses = []
    for at in range(0, len(windows), 2):
        predictions, _ = predict(lm, make_batch(windows[at : at + 2], lm.encoder.padding))
        losses.append(predictions.losses)
    return float(torch.cat(losses).mean())
